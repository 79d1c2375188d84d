//! Spans that have begun and not closed.
//!
//! The registry could hold these as extensions, at the price of an allocation, and of a lookup and
//! a lock on each use. A table of our own costs a third of that.

use super::values::Values;
use crate::buffer::Site;
use crate::buffer::writer::{Entered, Writer};
use crate::model::{Runtime, hash};
use std::cell::RefCell;
use std::sync::{Mutex, MutexGuard, PoisonError};
use tracing::{Metadata, span::Id};

const BUCKETS: usize = 1024;
/// The most closed spans that a thread keeps for reuse. A thread that only closes spans would
/// otherwise collect them without end.
const SPARES: usize = 64;

thread_local! {
    #[allow(clippy::vec_box, reason = "a box moves to a bucket without copying")]
    static SPARE: RefCell<Vec<Box<OpenSpan>>> = const { RefCell::new(Vec::new()) };
}

pub struct OpenSpan {
    pub values: Values,
    /// The id that this span's children name as their parent.
    pub region: u64,
    pub parent: u64,
    pub thread: u32,
    pub start: u64,
    pub last_exit: Option<u64>,
    /// Time spent entered, without what was nested.
    pub own_ticks: u64,
    /// One entry for each thread that is inside the span now.
    entries: Vec<ThreadEntry>,
}

struct ThreadEntry {
    thread: u32,
    site: Site<'static>,
    entered: Entered,
}

impl OpenSpan {
    #[inline]
    pub fn take(metadata: &'static Metadata<'static>, runtime: Runtime) -> Box<Self> {
        let Ok(Some(mut span)) = SPARE.try_with(|spare| spare.borrow_mut().pop()) else {
            return Self::new(metadata, runtime);
        };
        span.values.reset(metadata, runtime);
        (span.region, span.parent, span.last_exit, span.own_ticks) = (0, 0, None, 0);
        span.entries.clear();
        span
    }

    #[cold]
    fn new(metadata: &'static Metadata<'static>, runtime: Runtime) -> Box<Self> {
        let (values, entries) = (Values::new(metadata, runtime), Vec::new());
        Box::new(Self {
            values,
            region: 0,
            parent: 0,
            thread: 0,
            start: 0,
            last_exit: None,
            own_ticks: 0,
            entries,
        })
    }

    #[inline]
    pub fn give_back(self: Box<Self>) {
        let _ = SPARE.try_with(|spare| {
            let mut spare = spare.borrow_mut();
            if spare.len() < SPARES {
                spare.push(self);
            }
        });
    }

    #[inline]
    pub fn enter(&mut self, writer: Writer<'static>, now: u64) {
        let site = self.values.site(writer);
        let entered = writer.enter(site, self.values.numbers.peer, self.region, now);
        self.entries.push(ThreadEntry { thread: writer.thread(), site, entered });
    }

    #[inline]
    pub fn exit(&mut self, writer: Writer<'static>, now: u64) {
        if let Some(place) = self.entries.iter().rposition(|entry| entry.thread == writer.thread())
        {
            let ThreadEntry { site, entered, .. } = self.entries.remove(place);
            self.own_ticks += writer.leave(site, self.region, entered, now);
            self.last_exit = Some(now);
        }
    }
}

type Bucket = Vec<(u64, Box<OpenSpan>)>;

/// Any thread may enter or close any span, so the table is shared. Its locks are hardly ever contended.
pub struct OpenSpans(Box<[Mutex<Bucket>]>);

impl Default for OpenSpans {
    fn default() -> Self {
        Self((0..BUCKETS).map(|_| Mutex::default()).collect())
    }
}

impl OpenSpans {
    #[inline]
    fn bucket(&self, id: &Id) -> MutexGuard<'_, Bucket> {
        // A registry's ids carry a generation in their top bits. Without it, a loop's spans share
        // a bucket, which stays in the cache.
        let place = hash::fold(id.into_u64() << 14) as usize % BUCKETS;
        self.0[place].lock().unwrap_or_else(PoisonError::into_inner)
    }

    #[inline]
    pub fn insert(&self, id: &Id, span: Box<OpenSpan>) {
        self.bucket(id).push((id.into_u64(), span));
    }

    #[inline]
    pub fn with<T>(&self, id: &Id, work: impl FnOnce(&mut OpenSpan) -> T) -> Option<T> {
        let mut bucket = self.bucket(id);
        bucket.iter_mut().find(|(key, _)| *key == id.into_u64()).map(|(_, span)| work(span))
    }

    #[inline]
    pub fn remove(&self, id: &Id) -> Option<Box<OpenSpan>> {
        let mut bucket = self.bucket(id);
        let place = bucket.iter().position(|(key, _)| *key == id.into_u64())?;
        Some(bucket.swap_remove(place).1)
    }

    pub fn region_of(&self, id: &Id) -> u64 {
        self.with(id, |span| span.region).unwrap_or(0)
    }
}
