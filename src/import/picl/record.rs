//! One line: `record event time processor process count [descriptor data…]`, with blanks between.

use crate::import::scan::Scan;

pub const MARK: i32 = -2;
pub const ENTRY: i32 = -3;
pub const EXIT: i32 = -4;
pub const LABEL: i32 = -5;
pub const DESCRIPTOR: i32 = -6;
pub const MESSAGE: i32 = -7;
pub const TIMES: i32 = -101;
pub const COUNTS: i32 = -102;
pub const BYTES_SENT: i32 = -103;
pub const BYTES_RECEIVED: i32 = -104;
pub const VOLUME: i32 = -105;
pub const PROCESSORS: i32 = -201;
pub const PROCESSES: i32 = -202;
pub const EVENTS: i32 = -203;

pub struct Record<'a> {
    pub kind: i32,
    pub event: i32,
    /// Nanoseconds from an arbitrary origin.
    pub ns: i64,
    /// `None` stands for all processors, or some.
    pub processor: Option<u32>,
    /// The rest of the line, from the descriptor on. The stated count of fields is not reliable.
    rest: &'a [u8],
}

#[inline]
fn blanks(scan: &mut Scan<'_>) {
    while let [b' ' | b'\t', rest @ ..] = scan.0 {
        scan.0 = rest;
    }
}

/// Skips the blanks after a field. `None` if the field has not ended.
#[inline]
fn field_end(scan: &mut Scan<'_>) -> Option<()> {
    match scan.0 {
        [] => {}
        [b' ' | b'\t', rest @ ..] => {
            scan.0 = rest;
            blanks(scan);
        }
        _ => return None,
    }
    Some(())
}

#[inline]
pub fn integer<T: TryFrom<i64>>(scan: &mut Scan<'_>) -> Option<T> {
    let number = scan.signed()?;
    field_end(scan).map(|()| number)
}

/// Parses seconds into nanoseconds.
#[inline]
pub fn time(scan: &mut Scan<'_>) -> Option<i64> {
    let mut usual = *scan;
    if let Some(microseconds) = usual.fixed::<6>()
        && field_end(&mut usual).is_some()
    {
        *scan = usual;
        return microseconds.checked_mul(1_000)?.try_into().ok();
    }
    let word = scan.take_while(|byte| !byte.is_ascii_whitespace());
    let ns = str::from_utf8(word).ok()?.parse::<f64>().ok()? * 1e9;
    blanks(scan);
    (ns.abs() < i64::MAX as f64).then(|| ns.round() as i64)
}

#[inline]
pub fn parse(text: &[u8]) -> Option<Record<'_>> {
    let scan = &mut Scan(text);
    blanks(scan);
    let (kind, event, ns) = (integer(scan)?, integer(scan)?, time(scan)?);
    let processor = integer::<i32>(scan)?.try_into().ok();
    let (_process, _count): (i64, u32) = (integer(scan)?, integer(scan)?);
    Some(Record { kind, event, ns, processor, rest: scan.0 })
}

impl<'a> Record<'a> {
    pub fn is_standard(&self) -> bool {
        matches!(self.kind, MESSAGE..=MARK | VOLUME..=TIMES | EVENTS..=PROCESSORS)
    }

    /// What follows the descriptor, which is a number or a quoted format that may hold blanks.
    #[inline]
    pub fn data(&self) -> Scan<'a> {
        let mut scan = Scan(self.rest);
        if scan.accept("\"") {
            scan.take_while(|byte| byte != b'"');
        }
        scan.take_while(|byte| !byte.is_ascii_whitespace());
        blanks(&mut scan);
        scan
    }

    /// The first three data fields, as far as they are numbers. Some writers add more.
    #[inline]
    pub fn numbers(&self) -> [Option<i64>; 3] {
        let mut numbers = [None; 3];
        if !self.rest.is_empty() {
            let mut data = self.data();
            for number in &mut numbers {
                let Some(found) = integer(&mut data) else { break };
                *number = Some(found);
            }
        }
        numbers
    }

    /// The data as text, without quotes around it.
    pub fn text(&self) -> String {
        String::from_utf8_lossy(self.data().0).trim_matches('"').into()
    }
}

/// Whether a line is a record of PICL 1.x: `kind seconds microseconds node…` in integers, or with
/// keywords between them. Gives whether it is the one that starts a trace.
pub fn version_one(text: &[u8]) -> Option<bool> {
    let words: Vec<_> = str::from_utf8(text).ok()?.split_ascii_whitespace().collect();
    if let [_, "clock", _, _, "node", ..] = words[..] {
        return Some(true);
    }
    let numbers: Vec<i64> = words.iter().map(|word| word.parse().ok()).collect::<Option<_>>()?;
    match numbers[..] {
        [kind @ 1..=22, (0..), 0..1_000_000, _, ref data @ ..] => {
            Some(kind == 1 && data.len() == 3)
        }
        _ => None,
    }
}
