//! Counts the operations without a duration that differ only in their time, and emits each kind once.
//!
//! They are the bulk of a large trace. Their time matters only to a span, so this serves imports that make
//! none. A put or a get is known by its line, which is not parsed again. The line of an active message has
//! addresses and arguments, so it is known by what was parsed from it.

use super::operations::Operation;
use crate::import::event::{Event, emit};
use crate::import::scan::Scan;
use crate::model::hash;
use std::rc::Rc;

const CACHE_SLOTS: usize = 1024;
/// Counts are emitted after this many lines, so that intermediate metrics do not lag.
const MOST_WAITING: u64 = 1 << 15;

pub struct Repeats {
    /// A direct-mapped table of each line's key, and how often the line has been repeated.
    counts: Box<[(u64, u64); CACHE_SLOTS]>,
    instants: Box<[Option<PlacedInstant>]>,
    waiting: u64,
    /// The key of the line that is being parsed, if it may be a transfer's.
    unknown: Option<u64>,
}

/// An operation with its source file and line.
type PlacedInstant = (Instant, Option<(Rc<str>, u32)>);

/// An operation without a duration.
#[derive(Clone, Copy)]
pub struct Instant {
    pub operation: &'static Operation,
    pub rank: u32,
    pub thread: Option<u32>,
    pub ns: u64,
    pub peer: Option<u32>,
    pub bytes: Option<u64>,
    /// Its bytes are those of another operation.
    pub is_carrier: bool,
}

impl Repeats {
    pub fn new() -> Self {
        Self {
            counts: Box::new([(0, 0); CACHE_SLOTS]),
            instants: (0..CACHE_SLOTS).map(|_| None).collect(),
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
        self.add_one(place);
        Some((self.instants[place].as_ref()?.0.rank, stamp))
    }

    /// Counts an operation that has been parsed.
    #[inline(always)]
    pub fn count_instant(&mut self, instant: Instant, source: Option<(&Rc<str>, u32)>) {
        let Instant { operation, rank, thread, peer, bytes, is_carrier, .. } = instant;
        let number = |number: Option<u32>| number.map_or(0, |number| u64::from(number) + 1);
        // A slot holds on to its file's name, so no other name can have the same address.
        let (file, line) = source.map_or((0, 0), |(file, line)| (file.as_ptr() as u64, line));
        let what = hash::mix(
            std::ptr::from_ref(operation) as u64 + u64::from(is_carrier),
            bytes.map_or(0, |bytes| bytes + 1),
        );
        let who = hash::mix(number(thread) << 24 | u64::from(rank), number(peer));
        let key = (hash::mix(what, who) ^ hash::mix(file, line.into())) | 1 << 63;
        let place = key as usize % CACHE_SLOTS;
        if self.counts[place].0 != key {
            self.replace(key, instant, source);
        }
        self.add_one(place);
    }

    #[inline(always)]
    fn add_one(&mut self, place: usize) {
        self.counts[place].1 += 1;
        self.waiting += 1;
        if self.waiting == MOST_WAITING {
            self.emit_counts();
        }
    }

    /// Keeps the current line out of the cache, because only a part of it is parsed.
    pub fn forget_line(&mut self) {
        self.unknown = None;
    }

    /// Caches the transfer that was parsed from the line which [`Repeats::count`] did not know.
    pub fn learn(&mut self, transfer: Instant, source: Option<(&Rc<str>, u32)>) {
        if let Some(key) = self.unknown.take() {
            self.replace(key, transfer, source);
        }
    }

    fn replace(&mut self, key: u64, instant: Instant, source: Option<(&Rc<str>, u32)>) {
        let place = key as usize % CACHE_SLOTS;
        self.emit(place);
        self.counts[place] = (key, 0);
        self.instants[place] = Some((instant, source.map(|(file, line)| (file.clone(), line))));
    }

    #[cold]
    pub fn emit_counts(&mut self) {
        if std::mem::take(&mut self.waiting) > 0 {
            (0..CACHE_SLOTS).for_each(|place| self.emit(place));
        }
    }

    fn emit(&mut self, place: usize) {
        let times = std::mem::take(&mut self.counts[place].1);
        let Some((instant, source)) = self.instants[place].as_ref().filter(|_| times > 0) else {
            return;
        };
        let Instant { operation, rank, thread, ns, peer, bytes, is_carrier } = *instant;
        let (file, line) = source.as_ref().map(|(file, line)| (&**file, *line)).unzip();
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
        emit!("gasnet", INFO, &event, rankspan.again = times - 1, rankspan.carrier = is_carrier);
    }
}
