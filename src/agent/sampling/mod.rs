//! Chooses the steps that become spans, and keeps a node within its budgets.

mod allowance;
mod duration;
mod eras;
mod notable;
mod threshold;

pub use duration::MeanDuration;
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
/// Sampled steps come at random, so they aim at only this share of the budget, and nearly all fit whole.
const BUDGET_USE: f64 = 0.75;
/// However large the steps are, one is kept in about this many seconds, with its last calls.
const SILENT_SECONDS: u64 = 2;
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
    spans_a_rank_second: f64,
}

/// Why a step is kept, which says whose budget pays for it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kept {
    /// By `all` or a ratio, which have no budget.
    Always(Threshold),
    /// By a rate.
    ByRate {
        /// `None` if the step does not stand for others, because it was not picked by chance.
        threshold: Option<Threshold>,
        /// Each rank's calls, if the whole step does not fit the budget.
        quota: Option<u64>,
    },
    AfterTheFact,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Decision {
    Keep(Kept),
    /// The sampler passes over the step, or cannot decide until the step has ended.
    Skip,
    /// The rate would have kept the step, but the budget of spans does not allow that many.
    OverBudget,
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
pub struct Choices {
    decisions: Vec<Option<(StepKey, Decision)>>,
    /// The spans of the first steps that have been kept.
    first_spans: u64,
}

impl Decision {
    pub fn kept(self) -> Option<Kept> {
        if let Self::Keep(kept) = self { Some(kept) } else { None }
    }
}

impl Kept {
    pub fn threshold(self) -> Option<Threshold> {
        match self {
            Self::Always(threshold) => Some(threshold),
            Self::ByRate { threshold, .. } => threshold,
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
            spans_a_rank_second: SPANS_A_RANK_SECOND,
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
            budgets.spans_a_rank_second = rate / ranks.max(1) as f64;
        }
    }

    pub fn choose(
        &mut self,
        sample: Sample,
        (step, randomness): (StepKey, u64),
        finished: Option<Finished<impl FnOnce() -> u64>>,
        choices: &mut Choices,
    ) -> Decision {
        let by_chance = |probability: f64| {
            let threshold = Threshold::for_probability(probability);
            match threshold.admits(randomness) {
                true => Decision::Keep(Kept::Always(threshold)),
                false => Decision::Skip,
            }
        };
        let rate = match sample {
            Sample::Off => return Decision::Skip,
            Sample::All => return by_chance(1.0),
            Sample::Ratio(ratio) => return by_chance(ratio),
            Sample::Rate(_) if step.number < FIRST_STEPS && self.budgets.is_none() => {
                return by_chance(1.0);
            }
            Sample::Rate(rate) => rate,
        };
        let Choices { decisions, first_spans } = choices;
        decisions.resize(REMEMBERED_CHOICES as usize, None);
        let remembered =
            &mut decisions[(step.number.wrapping_add(step.part) % REMEMBERED_CHOICES) as usize];
        let is_exit = finished.as_ref().is_some_and(|step| step.seconds.is_infinite());
        if let Some((known, decision)) = *remembered
            && known == step
            && (decision.kept().is_some() || !is_exit)
        {
            return decision;
        }
        // Most of a program's steps are the microseconds between two reductions, and say little.
        let Some(finished) = finished else { return Decision::Skip };
        let probability = if step.number < FIRST_STEPS { 1.0 } else { finished.seconds * rate };
        let decision = match (by_chance(probability), &mut self.budgets) {
            (Decision::Keep(_), Some(budgets)) => {
                budgets.decide(rate, (step, randomness), finished, first_spans)
            }
            (decision, _) => decision,
        };
        *remembered = Some((step, decision));
        decision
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
            (Kept::ByRate { quota: Some(calls), .. }, _) => calls,
            (Kept::ByRate { quota: None, .. }, Some(budgets)) => {
                budgets.spans.left().max(LEAST_CALLS)
            }
            // Half, so that one rank never takes all.
            (Kept::AfterTheFact, Some(budgets)) => {
                (budgets.notable_spans.left() / 2).max(LEAST_CALLS)
            }
        }
    }

    pub fn spend(&mut self, kept: Kept, spans: u64) {
        match (kept, &mut self.budgets) {
            (Kept::Always(_), _) | (_, None) => {}
            (Kept::ByRate { .. }, Some(budgets)) => budgets.spans.spend(spans),
            (Kept::AfterTheFact, Some(budgets)) => budgets.notable_spans.spend(spans),
        }
    }
}

impl Budgets {
    /// Decides on a step that the rate wants. Only the quota depends on what is left of the budget,
    /// so that nodes with like loads keep the same steps, and a threshold states a true probability.
    fn decide(
        &mut self,
        rate: f64,
        (step, randomness): (StepKey, u64),
        Finished { seconds, calls, ranks }: Finished<impl FnOnce() -> u64>,
        first_spans: &mut u64,
    ) -> Decision {
        let calls = calls();
        let spans = (calls + 1).saturating_mul(ranks);
        let threshold = if step.number < FIRST_STEPS && *first_spans < BURST_SPANS as u64 {
            *first_spans = first_spans.saturating_add(spans);
            let would_all_fit = spans <= BURST_SPANS as u64 / FIRST_STEPS;
            would_all_fit.then_some(Threshold::EVERYTHING)
        } else {
            let threshold = Threshold::for_probability(seconds * rate.min(self.step_rate(calls)));
            let is_due = step.part > 0 && step.part.is_multiple_of(SILENT_SECONDS);
            match threshold.admits(randomness) {
                true => Some(threshold),
                false if is_due => None,
                false => return Decision::OverBudget,
            }
        };
        let share = self.spans.unpromised() / ranks.max(1);
        let least = if seconds.is_infinite() { LEAST_CALLS } else { 0 };
        let quota = (calls >= share).then_some(share.saturating_sub(1).max(least));
        self.spans.promise((calls.min(share) + 1).saturating_mul(ranks));
        Decision::Keep(Kept::ByRate { threshold, quota })
    }

    /// How many steps of this size the budget allows in a second. It is rounded down to a power of
    /// two, so that nodes whose ranks make nearly as many calls get the same number.
    fn step_rate(&self, calls: u64) -> f64 {
        let rate = BUDGET_USE * self.spans_a_rank_second / (calls + 1) as f64;
        rate.log2().floor().exp2().max(1.0 / SILENT_SECONDS as f64)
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

    struct KeptStep {
        place: usize,
        start: f64,
        spans: u64,
        threshold: Option<Threshold>,
    }

    /// Runs steps of these durations on a node with four ranks.
    fn run(durations: impl Iterator<Item = f64>, calls_a_second: f64) -> Vec<KeptStep> {
        let (mut sampler, mut choices) = (Sampler::new(false), Choices::default());
        let (mut random, mut now, mut kept_steps) = (fastrand::Rng::with_seed(6), 0.0, Vec::new());
        let mut mean = MeanDuration::default();
        for (place, seconds) in durations.enumerate() {
            let step =
                (StepKey { number: FIRST_STEPS + place as u64, part: 0, id: 0 }, random.u64(..));
            let (calls, smoothed) = ((seconds * calls_a_second) as u64, mean.smooth(seconds));
            let finished = |seconds| Some(Finished { seconds, calls: move || calls, ranks: 4 });
            let decision = sampler.choose(Sample::AUTO, step, finished(smoothed), &mut choices);
            assert_eq!(
                sampler.choose(Sample::AUTO, step, finished(smoothed * 3.0), &mut choices),
                decision
            );
            if let Some(kept) = decision.kept() {
                let mut share = |_| {
                    let spans = calls.min(sampler.quota(kept)) + 1;
                    sampler.spend(kept, spans);
                    spans
                };
                let (spans, threshold) = ((0..4).map(&mut share).sum(), kept.threshold());
                kept_steps.push(KeptStep { place, start: now, spans, threshold });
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
        let tiny = kept.iter().filter(|step| step.place % 10 != 0).count();
        assert!(tiny < 10 && (900..1_100).contains(&kept.len()), "{tiny} of {}", kept.len());
    }

    #[test]
    fn a_rank_that_is_read_first_chooses_no_more_than_all_ranks_can_have() {
        let (mut sampler, mut choices, ranks) = (Sampler::new(false), Choices::default(), 16);
        let mut spans = 0;
        for number in 0..FIRST_STEPS {
            let step = (StepKey { number, part: 0, id: 0 }, number);
            let finished = Finished { seconds: 0.01, calls: || 199, ranks };
            if let Decision::Keep(kept) =
                sampler.choose(Sample::AUTO, step, Some(finished), &mut choices)
            {
                let of_rank = sampler.quota(kept).min(199) + 1;
                sampler.spend(kept, of_rank);
                spans += of_rank * ranks;
            }
        }
        assert_eq!(spans, BURST_SPANS as u64);
    }

    #[test]
    fn a_large_node_keeps_only_as_many_slow_steps_as_it_has_spans_for() {
        let (mut sampler, slow) = (Sampler::new(false), Reason::Slow { seconds: 1.0 });
        let granted = (0..16).filter(|_| sampler.grants(slow, 50_000)).count();
        let always = [Reason::Slow { seconds: 2.0 }, Reason::Crash];
        assert!(granted == 4 && always.iter().all(|reason| sampler.grants(*reason, 50_000)));
    }

    #[test]
    fn auto_holds_its_budget_with_true_thresholds_whatever_the_rate_of_calls() {
        for (seconds, calls_a_second) in
            [(1.0, 1e3), (1.0, 1e7), (0.01, 1e5), (0.01, 1e7), (0.2, 3e4), (0.01, 3e4)]
        {
            let steps = (1_000.0 / seconds) as usize;
            let kept = run(std::iter::repeat_n(seconds, steps), calls_a_second);
            let spans: u64 = kept.iter().map(|step| step.spans).sum();
            assert!(spans as f64 <= BURST_SPANS + 1_000.0 * 4.0 * SPANS_A_RANK_SECOND, "{spans}");
            let gaps = kept.windows(2).map(|pair| pair[1].start - pair[0].start);
            let longest = gaps.fold(0.0, f64::max);
            assert!(kept.len() > 400 && longest < 20.0, "{longest} s at {calls_a_second}");
            let weights = kept.iter().map(|step| step.threshold.unwrap().weight());
            let estimate = weights.sum::<f64>() / steps as f64;
            assert!((0.9..1.1).contains(&estimate), "{estimate} at {calls_a_second}");
        }
    }
}
