//! The agent's place in one thread's buffer.

use super::sites::{Site, Sites};
use crate::buffer::Mapping;
use crate::buffer::layout::Buffer;
use crate::buffer::record::{Mark, Position};
use std::collections::VecDeque;
use std::sync::Arc;

const MARKS_AT_ONCE: u64 = 256;

pub struct Thread {
    mapping: Arc<Mapping>,
    /// The first record that has been neither read nor skipped.
    pub cursor: Position,
    /// The end of the records as it was before the marks were last looked at. So no mark that is
    /// still unseen lies before it.
    pub settled: Position,
    next_mark: u64,
    marks: VecDeque<Mark>,
    sites: Vec<Option<(Arc<Site>, u16)>>,
}

impl Thread {
    pub fn new(mapping: Arc<Mapping>) -> Self {
        Self {
            mapping,
            cursor: Position::default(),
            settled: Position::default(),
            next_mark: 0,
            marks: VecDeque::new(),
            sites: Vec::new(),
        }
    }

    pub fn buffer(&self) -> Buffer<'_> {
        self.mapping.buffer()
    }

    /// The buffer, and the cursor to move through it.
    pub fn records(&mut self) -> (Buffer<'_>, &mut Position) {
        (self.mapping.buffer(), &mut self.cursor)
    }

    /// The oldest mark that has not been taken.
    pub fn first_mark(&mut self) -> Option<Mark> {
        // The newest mark may still move behind a region, so its copy is never relied on.
        if self.marks.len() <= 1 {
            self.next_mark = self.next_mark.saturating_sub(self.marks.len() as u64);
            let mut marks = Vec::from(std::mem::take(&mut self.marks));
            marks.clear();
            self.mapping.buffer().read_marks(&mut self.next_mark, MARKS_AT_ONCE, &mut marks);
            self.marks = marks.into();
        }
        self.marks.front().copied()
    }

    pub fn has_one_mark(&self) -> bool {
        self.marks.len() == 1
    }

    pub fn take_mark(&mut self) {
        self.marks.pop_front();
    }

    /// A site, and the number of its operation in this buffer.
    pub fn site(&mut self, id: u16, sites: &mut Sites) -> Option<&(Arc<Site>, u16)> {
        let buffer = self.mapping.buffer();
        if usize::from(id) >= self.sites.len() {
            let new = self.sites.len() as u16..buffer.site_count();
            self.sites.extend(new.map(|id| sites.read(buffer, id)));
        }
        self.sites.get(usize::from(id))?.as_ref()
    }
}
