//! The hash behind ids and table keys.
//!
//! Nodes derive the same trace id without talking, so it has no random seed and is the same on
//! every machine and in every release.

/// Combines two words. Every bit of the result depends on every bit of both.
#[inline]
pub const fn mix(state: u64, word: u64) -> u64 {
    fold(fold(state ^ 0x2d35_8dcc_aa6c_78a5).wrapping_add(word))
}

#[inline]
pub fn words(words: &[u64]) -> u64 {
    words.iter().fold(0, |state, &word| mix(state, word))
}

#[inline]
pub fn text(text: &str) -> u64 {
    bytes(text.as_bytes())
}

#[inline]
pub fn bytes(bytes: &[u8]) -> u64 {
    let mut state = fold(bytes.len() as u64 + 1);
    let (whole, rest) = bytes.as_chunks::<8>();
    for word in whole {
        state = fold(state ^ u64::from_le_bytes(*word));
    }
    // The last eight bytes overlap what was read, which spares a loop over the rest.
    let tail = match bytes.last_chunk::<8>() {
        Some(word) => u64::from_le_bytes(*word),
        None => rest.iter().fold(0, |word, &byte| word << 8 | u64::from(byte)),
    };
    fold(state ^ tail)
}

/// One wide multiplication, with its halves folded together.
#[inline]
pub const fn fold(word: u64) -> u64 {
    let product = word as u128 * 0x9e37_79b9_7f4a_7c15;
    (product >> 64) as u64 ^ product as u64
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::HashSet;

    #[test]
    fn consecutive_numbers_fill_the_bits_that_sampling_reads_evenly() {
        let mut sixteenths = [0; 16];
        for step in 0..160_000 {
            sixteenths[(words(&[7, step]) >> 52 & 15) as usize] += 1;
        }
        assert!(sixteenths.iter().all(|n| (9_600..10_400).contains(n)), "{sixteenths:?}");
    }

    #[test]
    fn similar_names_get_different_keys() {
        let names = (0..50_000).flat_map(|n| [format!("{n}"), format!("src/solver/part{n}.c")]);
        assert_eq!(names.map(|name| text(&name)).collect::<HashSet<_>>().len(), 100_000);
    }
}
