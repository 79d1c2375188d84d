//! The agent's place in one thread's buffer.

use super::polling::PollLoop;
use super::process::Target;
use super::sites::{Site, Sites};
use crate::buffer::layout::Buffer;
use crate::buffer::record::{Mark, Position};
use crate::buffer::{Mapping, clock, reader::Until};
use crate::model::Level;
use std::collections::VecDeque;
use std::sync::Arc;

const MARKS_AT_ONCE: u64 = 256;

pub struct Thread {
    mapping: Arc<Mapping>,
    /// Its process's folder in `/proc`.
    in_proc: Option<u32>,
    /// The first record that has been neither read nor skipped.
    pub cursor: Position,
    /// The end of the records as it was before the marks were last looked at. So no mark that is
    /// still unseen lies before it.
    pub settled: Position,
    next_mark: u64,
    marks: VecDeque<Mark>,
    sites: Vec<Option<KnownSite>>,
    /// The heads of the records and the marks at the last [`Thread::filled`].
    heads: [u64; 2],
    /// Its accounted ticks, and when they were last seen to change.
    progress: (u64, u64),
    /// The start of its polling loop, and whom that has been seen to wait for.
    pub polled: Option<(u64, Target)>,
    pub poll_loop: Option<PollLoop>,
}

/// A site, with what one buffer says of it.
#[derive(Clone)]
pub struct KnownSite {
    pub site: Arc<Site>,
    pub operation: u16,
    pub level: Level,
}

impl Thread {
    /// It goes on where an earlier agent left off.
    pub fn new(mapping: Arc<Mapping>, in_proc: Option<u32>) -> Self {
        let bookmark = &mapping.buffer().tables.checkpoint;
        let cursor = Position { slot: bookmark.slot.get(), number: bookmark.number.get() as u32 };
        let next_mark = bookmark.free_marks.get();
        Self {
            mapping,
            in_proc,
            poll_loop: None,
            cursor,
            settled: cursor,
            next_mark,
            marks: VecDeque::new(),
            sites: Vec::new(),
            heads: [cursor.slot, next_mark],
            progress: (0, 0),
            polled: None,
        }
    }

    pub fn buffer(&self) -> Buffer<'_> {
        self.mapping.buffer()
    }

    pub fn settle(&mut self) {
        self.settled = self.buffer().end_of_records();
    }

    /// Where reading from `cursor` would stop.
    pub fn position_at(&self, mut cursor: Position, until: Until) -> Position {
        self.buffer().skip(&mut cursor, until);
        cursor
    }

    /// The oldest mark that has not been taken.
    pub fn first_mark(&mut self) -> Option<Mark> {
        // The newest mark may still move behind a region, so its copy is never relied on.
        if self.marks.len() <= 1 {
            self.next_mark = self.untaken_mark();
            let mut marks = Vec::from(std::mem::take(&mut self.marks));
            marks.clear();
            self.mapping.buffer().read_marks(&mut self.next_mark, MARKS_AT_ONCE, &mut marks);
            self.marks = marks.into();
        }
        self.marks.front().copied()
    }

    fn untaken_mark(&self) -> u64 {
        self.next_mark.saturating_sub(self.marks.len() as u64)
    }

    pub fn has_one_mark(&self) -> bool {
        self.marks.len() == 1
    }

    pub fn take_mark(&mut self) {
        self.marks.pop_front();
    }

    pub fn site(&mut self, id: u16, sites: &mut Sites) -> Option<&KnownSite> {
        let buffer = self.mapping.buffer();
        if usize::from(id) >= self.sites.len() {
            let new = self.sites.len() as u16..buffer.site_count();
            self.sites.extend(new.map(|id| sites.read(buffer, id, self.in_proc)));
        }
        self.sites.get(usize::from(id))?.as_ref()
    }

    pub fn leave_bookmark(&self, needs_records: bool) {
        let bookmark = &self.buffer().tables.checkpoint;
        bookmark.slot.set(self.cursor.slot);
        bookmark.number.set(self.cursor.number.into());
        // Release stores, so that the writer reuses no slot that is still being read.
        bookmark.free_records.publish(if needs_records { self.cursor } else { self.settled }.slot);
        bookmark.free_marks.publish(self.untaken_mark());
        bookmark.heartbeat.set(clock::monotonic_ns());
    }

    /// The share of its fuller ring that it has written since the last call. Records of a step that is
    /// not being read matter only once steps end, or to a writer that waits.
    pub fn filled(&mut self, is_reading: bool) -> f64 {
        let buffer = self.mapping.buffer();
        let rings = [buffer.record_ring(), buffer.mark_ring()];
        let [records, marks] = [0, 1].map(|which| {
            let head = rings[which].head.get();
            let written = head.saturating_sub(std::mem::replace(&mut self.heads[which], head));
            written as f64 / rings[which].slots.len() as f64
        });
        let matters = is_reading || marks > 0.0 || buffer.tables.settings.waits.get() != 0;
        if matters { records.max(marks).min(1.0) } else { 0.0 }
    }

    /// When it was last seen to have finished a call.
    pub fn last_progress(&mut self, now: u64) -> u64 {
        let accounted = self.buffer().tables.activity.accounted.get();
        if accounted != self.progress.0 {
            self.progress = (accounted, now);
        }
        self.progress.1
    }
}
