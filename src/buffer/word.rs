//! The unit that buffers are made of, and text in such units.

use std::sync::atomic::{AtomicU64, Ordering};

/// `ring` takes the fence from here, so that a model checker can replace it together with [`Word`].
pub use std::sync::atomic::fence;

/// Longer names and paths are truncated.
pub const MAX_NAME_BYTES: usize = 1024;

/// One entry of a ring.
pub type Slot = [Word; 8];

/// A word with one writer. It is atomic only so that another process may read it at any time.
#[repr(transparent)]
pub struct Word(pub AtomicU64);

impl Word {
    #[inline(always)]
    pub fn get(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }

    #[inline]
    pub fn set(&self, value: u64) {
        self.0.store(value, Ordering::Relaxed);
    }

    /// A plain load and store: with one writer, a locked addition would only cost time.
    #[inline]
    pub fn add(&self, amount: u64) {
        self.set(self.get().wrapping_add(amount));
    }

    #[inline]
    pub fn raise(&self, value: u64) {
        if value > self.get() {
            self.set(value);
        }
    }

    /// Makes all earlier writes visible to whoever sees this value through [`Word::acquire`].
    #[inline]
    pub fn publish(&self, value: u64) {
        self.0.store(value, Ordering::Release);
    }

    #[inline]
    pub fn acquire(&self) -> u64 {
        self.0.load(Ordering::Acquire)
    }

    pub fn get_known(&self) -> Option<u32> {
        u32::try_from(self.get().checked_sub(1)?).ok()
    }

    pub fn set_known(&self, number: Option<u32>) {
        self.set(number.map_or(0, |number| u64::from(number) + 1));
    }
}

/// Stores bytes in words, padded with zeros.
#[inline]
pub fn store_bytes(words: &[Word], bytes: &[u8]) {
    let (whole, rest) = bytes.as_chunks();
    words.iter().zip(whole).for_each(|(word, chunk)| word.set(u64::from_le_bytes(*chunk)));
    if let Some(word) = words.get(whole.len()).filter(|_| !rest.is_empty()) {
        word.set(rest.iter().rev().fold(0, |padded, &byte| padded << 8 | u64::from(byte)));
    }
}

pub fn load_bytes(words: &[Word], length: usize) -> impl Iterator<Item = u8> {
    words.iter().flat_map(|word| word.get().to_le_bytes()).take(length)
}

/// Stores a length and then the text, which need not be UTF-8.
pub fn store_text(words: &[Word], text: &[u8]) {
    if let [length, rest @ ..] = words {
        store_bytes(rest, text);
        length.set(text.len() as u64);
    }
}

pub fn load_raw_text(words: &[Word]) -> Vec<u8> {
    let [length, rest @ ..] = words else { return Vec::new() };
    load_bytes(rest, MAX_NAME_BYTES.min(length.get() as usize)).collect()
}

pub fn load_text(words: &[Word]) -> String {
    String::from_utf8_lossy(&load_raw_text(words)).into_owned()
}
