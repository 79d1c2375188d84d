//! A ring with one writer, which never waits, and one reader, which may be overtaken.
//!
//! This is all of the memory ordering between the two, and `tests/ordering.rs` checks it with `loom`.
//! It is a seqlock whose sequence is the head: the reader copies slots, and then asks how far the
//! writer may have come meanwhile.

use super::word::{Slot, Word, fence};
use std::ops::Range;
use std::sync::atomic::Ordering;

#[derive(Clone, Copy)]
pub struct Ring<'a> {
    /// Slots ever published.
    pub head: &'a Word,
    /// As many as a power of two.
    pub slots: &'a [Slot],
    /// The most slots past the head that the writer fills before it publishes them.
    pub max_record_slots: u64,
}

impl<'a> Ring<'a> {
    #[inline(always)]
    pub fn slot(self, position: u64) -> &'a Slot {
        &self.slots[position as usize & (self.slots.len() - 1)]
    }

    /// For the writer, once it has filled the slots before `head`.
    #[inline(always)]
    pub fn publish(self, head: u64) {
        self.head.publish(head);
        // Keeps the next slots behind this head: a reader that has seen one of them, and then passes
        // the fence in `first_intact`, sees the head too.
        fence(Ordering::Release);
    }

    /// For the reader, before it copies: the positions that are worth copying.
    pub fn readable(self) -> Range<u64> {
        let head = self.head.acquire();
        self.oldest(head)..head
    }

    /// For the reader, after it has copied: what it took from before this position may be torn.
    pub fn first_intact(self) -> u64 {
        // Answers the fence in `publish`.
        fence(Ordering::Acquire);
        self.oldest(self.head.get())
    }

    fn oldest(self, head: u64) -> u64 {
        head.saturating_sub(self.slots.len() as u64 - self.max_record_slots)
    }
}
