//! The prefixes of GASNet's lines.
//!
//! ```text
//! 0(5536f6c0) 0.306879s> [threads.c:7] (L) HSL_LOCK: …     an event; thread and place are optional
//! 0> Total application run time: …                         a header, statistics or footer line
//! ```

use crate::import::scan::Scan;

/// Ten years, so that no sum of times overflows.
const LATEST_US: u64 = 10 * 365 * 86_400 * 1_000_000;

#[derive(Clone, Copy)]
pub struct EventLine<'a> {
    pub rank: u32,
    pub thread: Option<u32>,
    /// Nanoseconds since the rank's own start.
    pub ns: u64,
    /// All that follows the time. [`tagged`] parses it.
    pub rest: &'a [u8],
}

/// An event's text, with the place and the category letter before it.
pub struct Tagged<'a> {
    pub place: Option<(&'a [u8], u32)>,
    pub letter: u8,
    pub text: Scan<'a>,
}

pub enum Line<'a> {
    Event(EventLine<'a>),
    Info { rank: u32, text: Scan<'a> },
}

#[inline(always)]
pub fn parse(line: &[u8]) -> Option<Line<'_>> {
    let mut scan = Scan(line);
    let rank = scan.number()?;
    if scan.accept(">") {
        return (scan.accept(" ") || scan.0.is_empty()).then_some(Line::Info { rank, text: scan });
    }
    let mut thread = None;
    if scan.accept("(") {
        thread = Some(scan.hexadecimal()?);
        scan.literal(")")?;
    }
    scan.literal(" ")?;
    let ns = stamp(scan.spaces())?;
    scan.literal("s> ")?;
    Some(Line::Event(EventLine { rank, thread, ns, rest: scan.0 }))
}

/// Parses what follows an event's time. Without a category letter, the line is no event after all.
pub fn tagged(rest: &[u8]) -> Option<Tagged<'_>> {
    let mut scan = Scan(rest);
    let place = if scan.accept("[") { Some(place(&mut scan)?) } else { None };
    let [b'(', letter @ b'A'..=b'Z', b')', ref rest @ ..] = *scan.0 else { return None };
    let text = Scan(rest.strip_prefix(b" ").unwrap_or(rest));
    // Line 0 stands for GASNet itself.
    Some(Tagged { place: place.filter(|(_, line)| *line != 0), letter, text })
}

/// Parses a timestamp into nanoseconds.
#[inline(always)]
pub fn stamp(scan: &mut Scan<'_>) -> Option<u64> {
    Some(scan.fixed::<6>().filter(|&us| us < LATEST_US)? * 1000)
}

/// A file's name may hold anything, so it ends only at `:LINE] (`.
fn place<'a>(scan: &mut Scan<'a>) -> Option<(&'a [u8], u32)> {
    let bytes = scan.0;
    for end in memchr::memchr2_iter(b']', b'>', bytes) {
        let (before, after) = bytes.split_at(end);
        match (before, after) {
            // Another record's prefix follows, so this record was torn.
            ([.., b'0'..=b'9', b's'], [b'>', ..]) => return None,
            (_, [b']', b' ', b'(', _, b')', ..]) => {
                let colon = before.iter().rposition(|byte| !byte.is_ascii_digit())?;
                scan.0 = &after[2..];
                return (before[colon] == b':')
                    .then_some((&before[..colon], Scan(&before[colon + 1..]).number()?));
            }
            _ => {}
        }
    }
    None
}

/// The places after the start of a line where a record may begin: behind a launcher's label, behind
/// output of the program, or behind the stump of a torn record.
///
/// That output may end in digits, so the rank is the longest number that `is_rank` allows.
pub fn later_starts(line: &[u8], is_rank: impl Fn(u32) -> bool) -> impl Iterator<Item = usize> {
    memchr::memchr_iter(b'>', line).filter_map(move |arrow| {
        let mut before = &line[..arrow];
        if let Some(stamp) = before.strip_suffix(b"s") {
            before =
                without_last(stamp, |byte| byte.is_ascii_digit() || byte == b'.').trim_ascii_end();
            if let Some(thread) = before.strip_suffix(b")") {
                before =
                    without_last(thread, |byte| byte.is_ascii_hexdigit()).strip_suffix(b"(")?;
            }
        }
        let first_digit = without_last(before, |byte| byte.is_ascii_digit())
            .len()
            .max(before.len().saturating_sub(9));
        let is_whole = |start: &usize| before[*start] != b'0' || start + 1 == before.len();
        let mut starts = (first_digit..before.len()).filter(is_whole);
        starts
            .find(|&start| Scan(&before[start..]).number().is_some_and(&is_rank))
            .filter(|&start| start > 0)
    })
}

fn without_last(bytes: &[u8], belongs: impl Fn(u8) -> bool) -> &[u8] {
    &bytes[..bytes.iter().rposition(|&byte| !belongs(byte)).map_or(0, |place| place + 1)]
}

/// A line without the label that `srun -l`, `mpiexec -l` or Open MPI's `--tag-output` puts first.
pub fn without_label(line: &[u8]) -> &[u8] {
    let mut scan = Scan(line);
    let is_label = if scan.accept("[") {
        scan.take_while(|byte| byte.is_ascii_digit() || byte == b',');
        scan.accept("]")
            && (scan.accept("<stdout>:")
                || scan.accept("<stderr>:")
                || scan.accept(" ")
                || scan.0.is_empty())
    } else {
        scan.spaces().number::<u32>().is_some()
            && scan.accept(":")
            && (scan.accept(" ") || scan.0.is_empty())
    };
    if is_label { scan.0 } else { line }
}
