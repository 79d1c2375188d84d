//! Chooses steps by OpenTelemetry's consistent probability sampling.
//!
//! A step is kept when the low 56 bits of its trace id reach a threshold. Every rank derives the
//! same id, so all come to the same choice without talking.

use super::world::StepKey;
use crate::model::settings::Sample;
use std::{collections::BTreeMap, ops::Range, time::Instant};

const RANGE: u64 = 1 << 56;

/// `auto` keeps a step with the probability of its duration times this. Most of a program's steps
/// are the microseconds between two reductions, and say little.
const STEPS_A_SECOND: f64 = 5.0;
/// It keeps these too, so that a short job shows something.
const FIRST_STEPS: u64 = 64;
/// Its bound for a node, on average and at once.
const SPANS_A_SECOND: f64 = 10_000.0;
const BURST_SPANS: f64 = 50_000.0;
const REMEMBERED_CHOICES: usize = 4096;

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
    /// Spans that `auto` may still take, and when that was worked out. A recording has no such limit.
    allowance: Option<(f64, Instant)>,
}

/// What `auto` has chosen for one world. Ranks time a step a little differently, so the first to
/// finish it decides for all of the node's.
#[derive(Default)]
pub struct Choices {
    decided_through: Option<(u64, u64)>,
    kept: BTreeMap<(u64, u64), Threshold>,
}

impl Sampler {
    pub fn new(sample: Sample, is_replay: bool) -> Self {
        Self { sample, allowance: (!is_replay).then(|| (BURST_SPANS, Instant::now())) }
    }

    /// The threshold that a step has passed, or `None` if it is not kept, or not yet. Its `seconds`
    /// are known once it has ended.
    pub fn choose(
        &mut self,
        step: StepKey,
        randomness: u64,
        seconds: Option<f64>,
        choices: &mut Choices,
    ) -> Option<Threshold> {
        let threshold = match self.sample {
            Sample::Off => return None,
            Sample::All => Threshold::EVERYTHING,
            Sample::Ratio(ratio) => Threshold::for_probability(ratio),
            Sample::Auto => return self.choose_by_duration(step, randomness, seconds, choices),
        };
        threshold.admits(randomness).then_some(threshold)
    }

    fn choose_by_duration(
        &mut self,
        step: StepKey,
        randomness: u64,
        seconds: Option<f64>,
        choices: &mut Choices,
    ) -> Option<Threshold> {
        let key = (step.number, step.part);
        if Some(key) <= choices.decided_through {
            return choices.kept.get(&key).copied();
        }
        let probability = if step.number < FIRST_STEPS { 1.0 } else { seconds? * STEPS_A_SECOND };
        choices.decided_through = Some(key);
        let threshold = Threshold::for_probability(probability);
        (threshold.admits(randomness) && self.has_allowance()).then(|| {
            choices.kept.insert(key, threshold);
            if choices.kept.len() > REMEMBERED_CHOICES {
                choices.kept.pop_first();
            }
            threshold
        })
    }

    fn has_allowance(&mut self) -> bool {
        let Some((spans, since)) = &mut self.allowance else { return true };
        let earned =
            std::mem::replace(since, Instant::now()).elapsed().as_secs_f64() * SPANS_A_SECOND;
        *spans = (*spans + earned).min(BURST_SPANS);
        *spans > 0.0
    }

    /// A step is kept whole, so it may overdraw the allowance. Later steps then wait.
    pub fn spend(&mut self, spans: usize) {
        if let Some((allowance, _)) = &mut self.allowance {
            *allowance -= spans as f64;
        }
    }

    /// How many of the spans of these steps, which were never seen, would have been kept.
    pub fn share_of(&self, steps: Range<u64>, spans: u64) -> u64 {
        let share = match self.sample {
            Sample::Off => 0.0,
            Sample::All => 1.0,
            Sample::Ratio(ratio) => ratio,
            Sample::Auto => {
                steps.end.min(FIRST_STEPS).saturating_sub(steps.start) as f64
                    / (steps.end - steps.start) as f64
            }
        };
        (spans as f64 * share).round() as u64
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

    #[test]
    fn auto_keeps_five_steps_a_second_by_their_duration_and_the_same_for_every_rank() {
        let (mut sampler, mut choices, mut random) =
            (Sampler::new(Sample::Auto, true), Choices::default(), fastrand::Rng::with_seed(6));
        let mut kept = [0; 2];
        // Nine steps in ten are tiny, and all take 200 seconds.
        for number in FIRST_STEPS..FIRST_STEPS + 200_000 {
            let (step, randomness, is_long) =
                (StepKey { number, part: 0, id: 0 }, random.u64(..), number % 10 == 0);
            let seconds = if is_long { 0.01 } else { 1e-6 };
            assert_eq!(sampler.choose(step, randomness, None, &mut choices), None);
            let first = sampler.choose(step, randomness, Some(seconds), &mut choices);
            assert_eq!(sampler.choose(step, randomness, Some(seconds * 3.0), &mut choices), first);
            kept[usize::from(is_long)] += u32::from(first.is_some());
        }
        assert!(kept[0] < 10 && (900..1_100).contains(&kept[1]), "{kept:?}");
    }

    #[test]
    fn auto_keeps_nothing_while_its_allowance_is_overdrawn() {
        let (mut sampler, mut choices) = (Sampler::new(Sample::Auto, false), Choices::default());
        assert!(sampler.choose(StepKey::default(), 0, None, &mut choices).is_some());
        sampler.spend(100_000_000);
        assert!(
            sampler
                .choose(StepKey { number: 1, part: 0, id: 0 }, 0, Some(9.0), &mut choices)
                .is_none()
        );
    }
}
