//! Counts puts and gets whose lines differ only in their time, without parsing each.
//!
//! They are the bulk of a large trace. Their time matters only to a span, so this serves imports
//! that make none.

use super::operations::Operation;
use super::thread::Stamped;
use crate::import::event::{Event, emit};
use crate::import::scan::Scan;
use crate::model::hash;
use std::sync::Arc;

const PLACES: usize = 1024;
/// Counts are handed on after this many, so that metrics along the way do not lag.
const MOST_WAITING: u64 = 1 << 15;

pub struct Repeats {
    /// Each line's key, in the place that this gives, and how often it has come again.
    counts: Box<[(u64, u64); PLACES]>,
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
            counts: Box::new([(0, 0); PLACES]),
            transfers: (0..PLACES).map(|_| None).collect(),
            waiting: 0,
            unknown: None,
        }
    }

    /// Counts the line if it is known, and then gives its rank and its stamp.
    #[inline(always)]
    pub fn count(&mut self, input: usize, line: &[u8]) -> Option<(u32, u64)> {
        self.unknown = None;
        // A transfer's line ends in a number, and few others do.
        line.last().filter(|byte| byte.is_ascii_digit())?;
        let mut scan = Scan(line);
        let owner = scan.take_while(|byte| byte != b' ');
        let stamp = super::line::stamp(scan.spaces())?;
        let key = hash::mix(hash::bytes(owner) ^ input as u64, hash::bytes(scan.0)) | 1 << 63;
        let place = key as usize % PLACES;
        if self.counts[place].0 != key {
            self.unknown = Some(key);
            return None;
        }
        self.counts[place].1 += 1;
        self.waiting += 1;
        if self.waiting == MOST_WAITING {
            self.hand_on();
        }
        Some((self.transfers[place].as_ref()?.rank, stamp))
    }

    /// What follows is only a part of the line.
    pub fn forget_line(&mut self) {
        self.unknown = None;
    }

    /// Says what the line that [`Repeats::count`] did not know has turned out to be.
    pub fn learn(
        &mut self,
        operation: &'static Operation,
        thread: Option<u32>,
        line: &Stamped<'_>,
        bytes: Option<u64>,
    ) {
        let Some(key) = self.unknown.take() else { return };
        let place = key as usize % PLACES;
        self.emit(place);
        let source = line.place.map(|(file, number)| (file.clone(), number));
        let Stamped { rank, ns, peer, .. } = *line;
        self.counts[place] = (key, 0);
        self.transfers[place] =
            Some(Transfer { operation, rank, thread, ns, peer, bytes, place: source });
    }

    #[cold]
    pub fn hand_on(&mut self) {
        if std::mem::take(&mut self.waiting) > 0 {
            (0..PLACES).for_each(|place| self.emit(place));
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
