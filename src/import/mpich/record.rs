//! One line of the log: `WORLD RANK THREAD[PID] CLASS SECONDS FILE LINE MESSAGE`, with tabs between.

use crate::import::scan::{Scan, whole_lines};

/// The process and thread that wrote a record. Most lines have the same as the line before.
#[derive(Clone, Copy, PartialEq)]
pub struct RecordSource {
    pub is_spawned: bool,
    /// Unknown until late in `MPI_Init`.
    pub rank: Option<u32>,
    pub thread: u32,
    pub pid: u32,
}

pub struct Record<'a> {
    /// A bit, or -1 for all classes.
    pub class: i64,
    /// Nanoseconds since the process entered `MPI_Init`.
    pub ns: u64,
    /// The file in MPICH's own source that logged the record.
    pub file: &'a [u8],
    pub line: u32,
    pub message: &'a [u8],
}

pub enum Routine<'a> {
    Entering(&'a [u8]),
    Leaving(&'a [u8]),
}

/// Parses the first three fields, and gives the rest of the line.
pub fn author(text: &[u8]) -> Option<(RecordSource, &[u8])> {
    let mut scan = Scan(text);
    let is_spawned = scan.accept("1\t");
    if !is_spawned {
        scan.literal("0\t")?;
    }
    let rank = if scan.accept("-1") { None } else { Some(scan.number()?) };
    scan.literal("\t")?;
    let thread = scan.hexadecimal()?;
    scan.literal("[")?;
    scan.accept("-");
    let pid = scan.number()?;
    scan.literal("]\t")?;
    Some((RecordSource { is_spawned, rank, thread, pid }, scan.0))
}

/// Parses the last five fields.
#[inline]
pub fn parse(text: &[u8]) -> Option<Record<'_>> {
    let mut scan = Scan(text);
    let class = scan.signed()?;
    scan.literal("\t")?;
    // The clock may be stepped back to before the start.
    let is_negative = scan.accept("-");
    let ns = scan.fixed::<6>()?.checked_mul(if is_negative { 0 } else { 1_000 })?;
    scan.literal("\t")?;
    let (file, rest) = scan.0.split_at(memchr::memchr(b'\t', scan.0)?);
    let mut scan = Scan(&rest[1..]);
    let line = scan.number()?;
    scan.literal("\t").or(scan.end())?;
    Some(Record { class, ns, file, line, message: scan.0 })
}

/// Where the line's record starts. A program's unfinished output, or a launcher's label, may come first.
pub fn find(text: &[u8]) -> Option<(usize, RecordSource, &[u8])> {
    memchr::memchr_iter(b'\t', text).find_map(|tab| {
        let start = tab.checked_sub(1)?;
        let (author, rest) = author(&text[start..])?;
        parse(rest).map(|_| (start, author, rest))
    })
}

/// The rank in the `[2] ` that `mpiexec -l` put at the end of this text.
pub fn label(before: &[u8]) -> Option<u32> {
    let before = before.strip_suffix(b"] ")?;
    let mut scan = Scan(&before[memchr::memrchr(b'[', before)? + 1..]);
    scan.number().filter(|_| scan.0.is_empty())
}

/// The records among some whole lines.
pub fn all(bytes: &[u8]) -> impl DoubleEndedIterator<Item = Record<'_>> {
    whole_lines(bytes).filter_map(|text| parse(find(text)?.2))
}

impl<'a> Record<'a> {
    /// The name is whatever follows. [`is_name`] tells it from prose that begins alike.
    #[inline]
    pub fn routine(&self) -> Option<Routine<'a>> {
        match self.message.strip_prefix(b"Entering ") {
            Some(name) => Some(Routine::Entering(name)),
            None => self.message.strip_prefix(b"Leaving ").map(Routine::Leaving),
        }
    }
}

pub fn is_name(text: &[u8]) -> bool {
    !text.is_empty() && text.iter().all(|&byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

pub fn contains(text: &[u8], part: &str) -> bool {
    Scan(text).past(part).is_some()
}
