//! The segmenter's place in one thread's two rings.

use crate::buffer::layout::Buffer;
use crate::buffer::record::{Mark, Position};
use std::collections::VecDeque;

const MARKS_AT_ONCE: u64 = 256;

pub struct ThreadCursor {
    /// The first record that is in no segment yet.
    pub next_record: Position,
    /// The end of the records as it was before the marks were last read. So no unseen mark lies before it.
    pub settled: Position,
    /// The marks that have been read and not taken, and the position behind them.
    marks: VecDeque<Mark>,
    next_mark: u64,
}

impl ThreadCursor {
    /// It goes on where an earlier agent left off.
    pub fn new(buffer: Buffer<'_>) -> Self {
        let checkpoint = &buffer.tables.checkpoint;
        let start =
            Position { slot: checkpoint.slot.get(), number: checkpoint.number.get() as u32 };
        Self {
            next_record: start,
            settled: start,
            marks: VecDeque::new(),
            next_mark: checkpoint.free_marks.get(),
        }
    }

    /// The oldest mark that has not been taken.
    pub fn first_mark(&mut self, buffer: Buffer<'_>) -> Option<Mark> {
        // The newest mark may still move behind a region, so its copy is never relied on.
        if self.marks.len() <= 1 {
            self.next_mark = self.first_mark_position();
            let mut marks = Vec::from(std::mem::take(&mut self.marks));
            marks.clear();
            buffer.read_marks(&mut self.next_mark, MARKS_AT_ONCE, &mut marks);
            self.marks = marks.into();
        }
        self.marks.front().copied()
    }

    pub fn first_mark_position(&self) -> u64 {
        self.next_mark.saturating_sub(self.marks.len() as u64)
    }

    /// Whether the thread has written nothing since this mark, which is its first untaken one.
    pub fn ends_with(&self, mark: Mark) -> bool {
        self.marks.len() == 1 && self.settled.slot <= mark.records.slot
    }

    pub fn skip_marks(&mut self, count: u64) {
        self.next_mark = self.first_mark_position().saturating_add(count);
        self.marks.clear();
    }

    pub fn take_mark(&mut self) {
        self.marks.pop_front();
    }
}
