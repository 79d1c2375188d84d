//! Chooses the steps that become spans, and keeps a node within its budgets.

mod allowance;
mod eras;
mod notable;
mod threshold;

pub use eras::{Cut, Eras};
pub use notable::{Notables, Reason, Usual};
pub use threshold::Threshold;

use super::step::StepKey;
use crate::model::settings::Sample;
use allowance::SpanBudget;
use std::ops::{Range, RangeInclusive};

/// A rate keeps these too, so that a short job shows something.
const FIRST_STEPS: u64 = 64;
/// Its bound for a node: on average for each rank, within these limits, and at once. A span costs the
/// agent about a microsecond, so this takes a thousandth of the ranks' cores.
const SPANS_A_RANK_SECOND: f64 = 1_000.0;
const SPANS_A_SECOND: RangeInclusive<f64> = 2_000.0..=10_000.0;
const BURST_SPANS: f64 = 20_000.0;
/// The same for steps that are kept after the fact.
const NOTABLE_SPANS_A_SECOND: f64 = 2_000.0;
const NOTABLE_BURST_SPANS: f64 = 200_000.0;
/// When no step has fitted the budget for this long, the next one is kept with its last calls.
const LONGEST_SILENCE_SECONDS: f64 = 2.0;
/// A rank keeps this many calls of a kept step, whatever is left.
const LEAST_CALLS: u64 = 256;
const REMEMBERED_CHOICES: u64 = 4096;

pub struct Sampler {
    /// A recording has none: it is read as fast as it can be.
    budgets: Option<Budgets>,
}

struct Budgets {
    spans: SpanBudget,
    notable_spans: SpanBudget,
    notable_steps: notable::Budget,
    silent_seconds: f64,
}

/// Why a step is kept, which says whose budget pays for it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kept {
    /// By `all` or a ratio, which have no budget.
    Always(Threshold),
    /// By a rate. If it did not fit, each rank gets this many calls.
    ByRate(Threshold, Option<u64>),
    AfterTheFact,
}

/// What is known of a step once one rank has finished it.
pub struct Finished<F> {
    /// Infinite if the process ended with it, which is always worth seeing.
    pub seconds: f64,
    /// Counts that rank's calls.
    pub calls: F,
    /// On this node.
    pub ranks: u64,
}

/// What a rate has chosen for one world. Ranks time a step a little differently, so the first to
/// finish it decides for all of the node's.
#[derive(Default)]
pub struct Choices(Vec<Option<(StepKey, Option<Kept>)>>);

impl Kept {
    pub fn threshold(self) -> Option<Threshold> {
        match self {
            Self::Always(threshold) | Self::ByRate(threshold, _) => Some(threshold),
            Self::AfterTheFact => None,
        }
    }
}

impl Sampler {
    pub fn new(is_replay: bool) -> Self {
        let budgets = Budgets {
            spans: SpanBudget::new(BURST_SPANS),
            notable_spans: SpanBudget::new(NOTABLE_BURST_SPANS),
            notable_steps: notable::Budget::new(),
            silent_seconds: LONGEST_SILENCE_SECONDS,
        };
        Self { budgets: (!is_replay).then_some(budgets) }
    }

    pub fn earn(&mut self, seconds: f64, ranks: usize) {
        if let Some(budgets) = &mut self.budgets {
            let rate = (ranks as f64 * SPANS_A_RANK_SECOND)
                .clamp(*SPANS_A_SECOND.start(), *SPANS_A_SECOND.end());
            budgets.spans.earn(seconds * rate);
            budgets.notable_spans.earn(seconds * NOTABLE_SPANS_A_SECOND);
            budgets.notable_steps.earn(seconds);
            budgets.silent_seconds += seconds;
        }
    }

    /// `None` if the step is not kept, or not yet.
    pub fn choose(
        &mut self,
        sample: Sample,
        (step, randomness): (StepKey, u64),
        finished: Option<Finished<impl FnOnce() -> u64>>,
        choices: &mut Choices,
    ) -> Option<Kept> {
        let passes = |threshold: Threshold| threshold.admits(randomness).then_some(threshold);
        let rate = match sample {
            Sample::Off => return None,
            Sample::All => return Some(Kept::Always(Threshold::EVERYTHING)),
            Sample::Ratio(ratio) => {
                return passes(Threshold::for_probability(ratio)).map(Kept::Always);
            }
            Sample::Rate(_) if step.number < FIRST_STEPS && self.budgets.is_none() => {
                return Some(Kept::Always(Threshold::EVERYTHING));
            }
            Sample::Rate(rate) => rate,
        };
        choices.0.resize(REMEMBERED_CHOICES as usize, None);
        let choice =
            &mut choices.0[(step.number.wrapping_add(step.part) % REMEMBERED_CHOICES) as usize];
        let is_exit = finished.as_ref().is_some_and(|step| step.seconds.is_infinite());
        if let Some((_, kept)) =
            choice.filter(|(known, kept)| *known == step && (kept.is_some() || !is_exit))
        {
            return kept;
        }
        // Most of a program's steps are the microseconds between two reductions, and say little.
        let finished = finished?;
        let probability = if step.number < FIRST_STEPS { 1.0 } else { finished.seconds * rate };
        let kept = passes(Threshold::for_probability(probability));
        let kept = kept.and_then(|threshold| self.fit(threshold, finished));
        *choice = Some((step, kept));
        kept
    }

    fn fit(&mut self, threshold: Threshold, step: Finished<impl FnOnce() -> u64>) -> Option<Kept> {
        let Some(budgets) = &mut self.budgets else { return Some(Kept::Always(threshold)) };
        let (calls, share) = ((step.calls)(), budgets.spans.unpromised() / step.ranks.max(1));
        let is_due = budgets.silent_seconds >= LONGEST_SILENCE_SECONDS && share > 0;
        let kept = match calls < share {
            true => Kept::ByRate(threshold, None),
            false if is_due => Kept::ByRate(threshold, Some(share)),
            false if step.seconds.is_infinite() => {
                Kept::ByRate(threshold, Some(share.max(LEAST_CALLS)))
            }
            false => return None,
        };
        budgets.silent_seconds = 0.0;
        budgets.spans.promise((calls.min(share) + 1).saturating_mul(step.ranks));
        Some(kept)
    }

    /// Whether a step that was not sampled may be kept for this reason. `spans` is an estimate.
    pub fn grants(&mut self, reason: Reason, spans: u64) -> bool {
        let Some(Budgets { notable_spans, notable_steps, .. }) = &mut self.budgets else {
            return true;
        };
        let is_granted = notable_steps.grants(reason, notable_spans.unpromised() > 0);
        notable_spans.promise(if is_granted { spans } else { 0 });
        is_granted
    }

    /// How many calls of a kept step the next rank may have.
    pub fn quota(&self, kept: Kept) -> u64 {
        match (kept, &self.budgets) {
            (Kept::Always(_), _) | (_, None) => u64::MAX,
            (Kept::ByRate(_, Some(calls)), _) => calls,
            (Kept::ByRate(_, None), Some(budgets)) => budgets.spans.left().max(LEAST_CALLS),
            // Half, so that one rank never takes all.
            (Kept::AfterTheFact, Some(budgets)) => {
                (budgets.notable_spans.left() / 2).max(LEAST_CALLS)
            }
        }
    }

    pub fn spend(&mut self, kept: Kept, spans: u64) {
        match (kept, &mut self.budgets) {
            (Kept::Always(_), _) | (_, None) => {}
            (Kept::ByRate(..), Some(budgets)) => budgets.spans.spend(spans),
            (Kept::AfterTheFact, Some(budgets)) => budgets.notable_spans.spend(spans),
        }
    }
}

/// How many of the spans of these steps, which were never seen, would have been kept.
pub fn share_of(sample: Sample, steps: Range<u64>, spans: u64) -> u64 {
    let share = match sample {
        Sample::Off => 0.0,
        Sample::All => 1.0,
        Sample::Ratio(ratio) => ratio,
        Sample::Rate(_) => {
            steps.end.min(FIRST_STEPS).saturating_sub(steps.start) as f64
                / steps.end.saturating_sub(steps.start).max(1) as f64
        }
    };
    (spans as f64 * share).round() as u64
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Runs steps of these durations on four ranks. Gives each kept step's place, start and spans.
    fn run(durations: impl Iterator<Item = f64>, calls_a_second: f64) -> Vec<(usize, f64, u64)> {
        let (mut sampler, mut choices) = (Sampler::new(false), Choices::default());
        let (mut random, mut now, mut kept_steps) = (fastrand::Rng::with_seed(6), 0.0, Vec::new());
        for (place, seconds) in durations.enumerate() {
            let step =
                (StepKey { number: FIRST_STEPS + place as u64, part: 0, id: 0 }, random.u64(..));
            let calls = (seconds * calls_a_second) as u64;
            let finished = |seconds| Some(Finished { seconds, calls: move || calls, ranks: 4 });
            let kept = sampler.choose(Sample::AUTO, step, finished(seconds), &mut choices);
            assert_eq!(
                sampler.choose(Sample::AUTO, step, finished(seconds * 3.0), &mut choices),
                kept
            );
            if let Some(kept) = kept {
                let mut share = |_| {
                    let spans = calls.min(sampler.quota(kept)) + 1;
                    sampler.spend(kept, spans);
                    spans
                };
                kept_steps.push((place, now, (0..4).map(&mut share).sum()));
            }
            sampler.earn(seconds, 4);
            now += seconds;
        }
        kept_steps
    }

    #[test]
    fn auto_keeps_five_steps_a_second_by_their_duration_and_the_same_for_every_rank() {
        // Nine steps in ten are tiny, and all take 200 seconds.
        let kept = run((0..200_000).map(|place| if place % 10 == 0 { 0.01 } else { 1e-6 }), 1e3);
        let tiny = kept.iter().filter(|(place, ..)| place % 10 != 0).count();
        assert!(tiny < 10 && (900..1_100).contains(&kept.len()), "{tiny} of {}", kept.len());
    }

    #[test]
    fn a_rank_that_is_read_first_chooses_no_more_than_all_ranks_can_have() {
        let (mut sampler, mut choices, ranks) = (Sampler::new(false), Choices::default(), 16);
        let mut spans = 0;
        for number in 0..FIRST_STEPS {
            let step = (StepKey { number, part: 0, id: 0 }, number);
            let finished = Finished { seconds: 0.01, calls: || 199, ranks };
            if let Some(kept) = sampler.choose(Sample::AUTO, step, Some(finished), &mut choices) {
                sampler.spend(kept, 200);
                spans += 200 * ranks;
            }
        }
        assert_eq!(spans, 19_200);
    }

    #[test]
    fn a_large_node_keeps_only_as_many_slow_steps_as_it_has_spans_for() {
        let (mut sampler, slow) = (Sampler::new(false), Reason::Slow { seconds: 1.0 });
        let granted = (0..16).filter(|_| sampler.grants(slow, 50_000)).count();
        let always = [Reason::Slow { seconds: 2.0 }, Reason::Crash];
        assert!(granted == 4 && always.iter().all(|reason| sampler.grants(*reason, 50_000)));
    }

    #[test]
    fn auto_holds_its_budget_and_is_never_silent_for_long_whatever_the_rate_of_calls() {
        for (seconds, calls_a_second) in
            [(1.0, 1e3), (1.0, 1e7), (0.01, 1e5), (0.01, 1e7), (0.2, 3e4)]
        {
            let kept =
                run(std::iter::repeat_n(seconds, (300.0 / seconds) as usize), calls_a_second);
            let spans: u64 = kept.iter().map(|(.., spans)| spans).sum();
            assert!(spans as f64 <= BURST_SPANS + 300.0 * 4.0 * SPANS_A_RANK_SECOND, "{spans}");
            let longest = kept.windows(2).map(|pair| pair[1].1 - pair[0].1).fold(0.0, f64::max);
            assert!(kept.len() > 100 && longest < 4.0, "{longest} s at {calls_a_second}");
        }
    }
}
