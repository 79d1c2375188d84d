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
    /// The number of slots is a power of two.
    pub slots: &'a [Slot],
    /// The most slots past the head that the writer fills before it publishes them.
    pub max_record_slots: u64,
}

impl<'a> Ring<'a> {
    #[inline(always)]
    pub fn slot(self, position: u64) -> &'a Slot {
        &self.slots[position as usize & (self.slots.len() - 1)]
    }

    /// Publishes the slots before `head`. The writer calls it after filling them.
    #[inline(always)]
    pub fn publish(self, head: u64) {
        self.head.publish(head);
        // Keeps the next slots behind this head: a reader that has seen one of them, and then passes
        // the fence in `first_intact`, sees the head too.
        fence(Ordering::Release);
    }

    /// The positions that are worth copying. The reader calls it before it copies.
    pub fn readable(self) -> Range<u64> {
        let head = self.head.acquire();
        self.oldest(head)..head
    }

    /// Slots before the returned position may have been torn. The reader calls it after it has copied.
    pub fn first_intact(self) -> u64 {
        // Pairs with the fence in `publish`.
        fence(Ordering::Acquire);
        self.oldest(self.head.get())
    }

    fn oldest(self, head: u64) -> u64 {
        head.saturating_sub(self.slots.len() as u64 - self.max_record_slots)
    }
}
