//! Counts puts and gets whose lines differ only in their time, without parsing each.
//!
//! They are the bulk of a large trace. Their time matters only to a span, so this serves imports
//! that make none.

use super::operations::Operation;
use super::thread::TimedLine;
use crate::import::event::{Event, emit};
use crate::import::scan::Scan;
use crate::model::hash;
use std::sync::Arc;

const CACHE_SLOTS: usize = 1024;
/// Counts are emitted after this many lines, so that intermediate metrics do not lag.
const MOST_WAITING: u64 = 1 << 15;

pub struct Repeats {
    /// A direct-mapped table of each line's key, and how often the line has been repeated.
    counts: Box<[(u64, u64); CACHE_SLOTS]>,
    transfers: Box<[Option<Transfer>]>,
    waiting: u64,
    /// The key of the line that is being parsed, if it may be a transfer's.
    unknown: Option<u64>,
}

struct Transfer {
    operation: &'static Operation,
    rank: u32,
    thread: Option<u32>,
    ns: u64,
    peer: Option<u32>,
    bytes: Option<u64>,
    place: Option<(Arc<str>, u32)>,
}

impl Repeats {
    pub fn new() -> Self {
        Self {
            counts: Box::new([(0, 0); CACHE_SLOTS]),
            transfers: (0..CACHE_SLOTS).map(|_| None).collect(),
            waiting: 0,
            unknown: None,
        }
    }

    /// If the line repeats a known one, counts it and gives its rank and timestamp.
    #[inline(always)]
    pub fn count(&mut self, input: usize, line: &[u8]) -> Option<(u32, u64)> {
        self.unknown = None;
        // A transfer's line ends in a number, and few others do.
        line.last().filter(|byte| byte.is_ascii_digit())?;
        let mut scan = Scan(line);
        let owner = scan.take_while(|byte| byte != b' ');
        let stamp = super::line::stamp(scan.spaces())?;
        let key = hash::mix(hash::bytes(owner) ^ input as u64, hash::bytes(scan.0)) | 1 << 63;
        let place = key as usize % CACHE_SLOTS;
        if self.counts[place].0 != key {
            self.unknown = Some(key);
            return None;
        }
        self.counts[place].1 += 1;
        self.waiting += 1;
        if self.waiting == MOST_WAITING {
            self.emit_counts();
        }
        Some((self.transfers[place].as_ref()?.rank, stamp))
    }

    /// Keeps the current line out of the cache, because only a part of it is parsed.
    pub fn forget_line(&mut self) {
        self.unknown = None;
    }

    /// Caches the transfer that was parsed from the line which [`Repeats::count`] did not know.
    pub fn learn(
        &mut self,
        operation: &'static Operation,
        thread: Option<u32>,
        line: &TimedLine<'_>,
        bytes: Option<u64>,
    ) {
        let Some(key) = self.unknown.take() else { return };
        let place = key as usize % CACHE_SLOTS;
        self.emit(place);
        let source = line.place.map(|(file, number)| (file.clone(), number));
        let TimedLine { rank, ns, peer, .. } = *line;
        self.counts[place] = (key, 0);
        self.transfers[place] =
            Some(Transfer { operation, rank, thread, ns, peer, bytes, place: source });
    }

    #[cold]
    pub fn emit_counts(&mut self) {
        if std::mem::take(&mut self.waiting) > 0 {
            (0..CACHE_SLOTS).for_each(|place| self.emit(place));
        }
    }

    fn emit(&mut self, place: usize) {
        let times = std::mem::take(&mut self.counts[place].1);
        let Some(transfer) = self.transfers[place].as_ref().filter(|_| times > 0) else { return };
        let Transfer { operation, rank, thread, ns, peer, bytes, .. } = *transfer;
        let (file, line) = transfer.place.as_ref().map(|(file, line)| (&**file, *line)).unzip();
        let event = Event {
            op: &operation.name,
            class: operation.letter,
            rank,
            thread,
            start_ns: ns,
            end_ns: None,
            peer,
            bytes,
            file,
            line,
        };
        emit!("gasnet", INFO, &event, rankspan.again = times - 1);
    }
}
