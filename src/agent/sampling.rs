//! Chooses steps by OpenTelemetry's consistent probability sampling.
//!
//! A step is kept when the low 56 bits of its trace id reach a threshold. Every rank derives the
//! same id, so all come to the same choice without talking.

use crate::model::settings::Sample;

const RANGE: u64 = 1 << 56;

/// A kept step stands for `2^56 / (2^56 - threshold)` steps.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Threshold(u64);

impl Threshold {
    pub const EVERYTHING: Self = Self(0);

    fn for_probability(probability: f64) -> Self {
        Self(RANGE - ((probability * RANGE as f64) as u64).clamp(1, RANGE))
    }

    fn admits(self, randomness: u64) -> bool {
        randomness % RANGE >= self.0
    }

    pub fn trace_state(self) -> String {
        let digits = format!("{:014x}", self.0);
        format!("ot=th:{}", &digits[..digits.trim_end_matches('0').len().max(1)])
    }
}

pub struct Sampler {
    sample: Sample,
}

impl Sampler {
    pub fn new(sample: Sample) -> Self {
        Self { sample }
    }

    /// The threshold that a step has passed, or `None` if it is not kept.
    pub fn choose(&self, randomness: u64) -> Option<Threshold> {
        let threshold = match self.sample {
            Sample::Off => return None,
            Sample::All => Threshold::EVERYTHING,
            Sample::Ratio(ratio) => Threshold::for_probability(ratio),
        };
        threshold.admits(randomness).then_some(threshold)
    }

    /// How many of the spans of steps that were never seen would have been kept.
    pub fn share_of(&self, spans: u64) -> u64 {
        match self.sample {
            Sample::Off => 0,
            Sample::All => spans,
            Sample::Ratio(ratio) => (spans as f64 * ratio).round() as u64,
        }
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
        let sampler = Sampler::new(Sample::Ratio(0.25));
        assert!(sampler.choose(0x00c0_0000_0000_0000).is_some());
        assert!(sampler.choose(0xffbf_ffff_ffff_ffff).is_none());
    }
}
