//! OpenTelemetry's consistent probability sampling.
//!
//! A step is kept when the low 56 bits of its trace id reach a threshold. Every rank derives the
//! same id, so all come to the same choice without talking.

use crate::export::trace_state::{self, RANGE};

/// A kept step stands for `2^56 / (2^56 - threshold)` steps.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Threshold(u64);

impl Threshold {
    pub const EVERYTHING: Self = Self(0);

    pub fn for_probability(probability: f64) -> Self {
        Self(RANGE - ((probability * RANGE as f64) as u64).clamp(1, RANGE))
    }

    pub fn admits(self, randomness: u64) -> bool {
        trace_state::admits(self.0, randomness)
    }

    /// The number that the trace state holds.
    pub fn value(self) -> u64 {
        self.0
    }

    #[cfg(test)]
    pub fn weight(self) -> f64 {
        trace_state::weight(self.0)
    }

    pub fn trace_state(self) -> String {
        trace_state::with_threshold(self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn thresholds_are_written_as_the_specification_does() {
        let state = |probability| Threshold::for_probability(probability).trace_state();
        assert_eq!([state(1.0), state(0.5), state(0.25)], ["ot=th:0", "ot=th:8", "ot=th:c"]);
        assert_eq!(state(1e-30), "ot=th:ffffffffffffff");
    }

    #[test]
    fn only_the_low_56_bits_count_and_high_values_are_kept() {
        assert!(Threshold::for_probability(0.25).admits(0x00c0_0000_0000_0000));
        assert!(!Threshold::for_probability(0.25).admits(0xffbf_ffff_ffff_ffff));
    }
}
