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

#[inline(always)]
pub fn text(text: &str) -> u64 {
    bytes(text.as_bytes())
}

/// The first and the last few bytes are read as overlapping words, so most names need no loop.
#[inline(always)]
pub fn bytes(bytes: &[u8]) -> u64 {
    let mut state = (bytes.len() as u64 + 1).wrapping_mul(0x2d35_8dcc_aa6c_78a5);
    let last = match *bytes {
        [.., _, _, _, _, _, _, _, _] => {
            let (whole, _) = bytes[..bytes.len() - 1].as_chunks();
            state = whole.iter().fold(state, |state, word| fold(state ^ u64::from_le_bytes(*word)));
            bytes.last_chunk().map_or(0, |word| u64::from_le_bytes(*word))
        }
        [a, b, c, d, ..] => {
            let last = bytes.last_chunk().map_or(0, |half| u32::from_le_bytes(*half));
            u64::from(u32::from_le_bytes([a, b, c, d])) << 32 | u64::from(last)
        }
        [first, ..] => {
            u32::from_le_bytes([first, bytes[bytes.len() / 2], bytes[bytes.len() - 1], 0]).into()
        }
        [] => 0,
    };
    fold(state ^ last)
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
