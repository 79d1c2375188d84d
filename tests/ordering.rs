//! Checks the ring's memory ordering with `loom`, which tries all that the memory model allows.
//!
//! The ring's own source is compiled here over `loom`'s atomics, with slots of two words.

#[path = "../src/buffer/ring.rs"]
mod ring;

mod word {
    use loom::sync::atomic::{AtomicU64, Ordering};

    pub use loom::sync::atomic::fence;
    pub type Slot = [Word; 2];

    #[derive(Default)]
    pub struct Word(AtomicU64);

    impl Word {
        pub fn get(&self) -> u64 {
            self.0.load(Ordering::Relaxed)
        }

        pub fn set(&self, value: u64) {
            self.0.store(value, Ordering::Relaxed);
        }

        pub fn publish(&self, value: u64) {
            self.0.store(value, Ordering::Release);
        }

        pub fn acquire(&self) -> u64 {
            self.0.load(Ordering::Acquire)
        }
    }
}

use ring::Ring;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use word::{Slot, Word};

#[derive(Default)]
struct Memory(Word, [Slot; 2]);

impl Memory {
    fn ring(&self) -> Ring<'_> {
        Ring { head: &self.0, slots: &self.1, max_record_slots: 1 }
    }
}

/// A writer laps the ring while a reader copies from it. Says whether any copy was ever trusted.
fn race(publish: fn(Ring<'_>, u64)) -> bool {
    let has_trusted = Arc::new(AtomicBool::new(false));
    let trusted = has_trusted.clone();
    loom::model(move || {
        let memory = Arc::new(Memory::default());
        let theirs = memory.clone();
        let reader = loom::thread::spawn(move || {
            let ring = theirs.ring();
            let copy = |position| (position, ring.slot(position).each_ref().map(Word::get));
            let mut copies = Vec::from_iter(ring.readable().map(copy));
            let first = ring.first_intact();
            copies.retain(|(position, _)| *position >= first);
            copies
        });
        for position in 0..3 {
            memory.ring().slot(position).iter().for_each(|word| word.set(position + 1));
            publish(memory.ring(), position + 1);
        }
        for (position, words) in reader.join().unwrap() {
            assert_eq!(words, [position + 1; 2], "a torn slot");
            trusted.store(true, Ordering::Relaxed);
        }
    });
    has_trusted.load(Ordering::Relaxed)
}

#[test]
fn a_reader_never_trusts_a_slot_that_is_stale_or_torn() {
    assert!(race(|ring, head| ring.publish(head)));
}

#[test]
#[should_panic(expected = "a torn slot")]
fn the_check_notices_a_writer_without_its_fence() {
    race(|ring, head| ring.head.publish(head));
}
