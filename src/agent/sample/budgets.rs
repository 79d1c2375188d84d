//! How many spans and steps a node may keep under a rate, and after the fact.
//!
//! A job on several nodes has a budget too. Each node takes the share of it that it has of the ranks.

use super::token_bucket::{SpanBucket, TokenBucket};
use crate::agent::data::{Detail, Keep, TailReason, World};
use crate::model::settings::Sample;
use std::ops::RangeInclusive;

/// The spans that a rate may keep: for each rank, within these limits for the node, and at once. A span
/// costs the agent about a microsecond, so this takes a thousandth of the ranks' cores.
const SPANS_A_RANK_SECOND: f64 = 1_000.0;
const SPANS_A_SECOND: RangeInclusive<f64> = 2_000.0..=10_000.0;
pub const BURST_SPANS: u64 = 20_000;
/// Sampled steps come at random, so they aim at only this share of the budget, and nearly all fit whole.
const BUDGET_USE: f64 = 0.75;
/// However large the steps are, a young job keeps this many a second, each with its last calls.
const LEAST_STEPS_A_SECOND: f64 = 0.5;
/// A rank keeps this many calls of a kept step, whatever is left.
pub const LEAST_CALLS: u64 = 256;

/// Under `auto` the budgets fall in inverse proportion to the job's age, from this age on and down to
/// this share. Each doubling of the age then adds the same number of spans.
const FULL_BUDGET_SECONDS: f64 = 30.0;
const LEAST_SHARE: f64 = 1.0 / 256.0;

/// The spans of the steps that are kept after the fact: on average, and at once.
const TAIL_SPANS_A_SECOND: f64 = 2_000.0;
const TAIL_BURST_SPANS: f64 = 200_000.0;
/// The number of slow steps, and again of failed ones: on average, and at once.
const TAIL_STEPS_A_SECOND: f64 = 0.5;
const TAIL_BURST_STEPS: f64 = 16.0;
/// Beyond that, a slow step must beat the slowest of the last minute by this factor.
const RECORD_FACTOR: f64 = 1.1;
const RECORD_SECONDS: f64 = 60.0;

/// The spans of all nodes together, by a rate and after the fact. Each may also take a burst at once.
const JOB_SPANS_A_SECOND: f64 = 10_000.0;
const JOB_TAIL_SPANS_A_SECOND: f64 = 3_000.0;
const JOB_BURST_SPANS: f64 = 200_000.0;

pub struct Budgets {
    spans: SpanBucket,
    tail_spans: SpanBucket,
    slow_steps: TokenBucket,
    failed_steps: TokenBucket,
    /// The length of the slowest step that was kept lately, and the job's age at that time.
    slowest: (f64, f64),
    age_seconds: f64,
    /// The share of the full budgets that the job has at its age.
    share: f64,
    full_spans_a_rank_second: f64,
    /// This node's share of the ranks, if the job has other nodes.
    share_of_job: Option<f64>,
    is_auto: bool,
}

/// How many steps of some size fit into a second. Both are powers of two, so that nodes whose ranks
/// make nearly as many calls get the same numbers.
pub struct StepRates {
    pub at_this_age: f64,
    pub with_full_budget: f64,
}

impl Budgets {
    pub fn new() -> Self {
        Self {
            spans: SpanBucket::full(BURST_SPANS as f64),
            tail_spans: SpanBucket::full(TAIL_BURST_SPANS),
            slow_steps: TokenBucket::full(TAIL_BURST_STEPS),
            failed_steps: TokenBucket::full(TAIL_BURST_STEPS),
            slowest: (0.0, 0.0),
            age_seconds: 0.0,
            share: 1.0,
            full_spans_a_rank_second: SPANS_A_RANK_SECOND,
            share_of_job: None,
            is_auto: true,
        }
    }

    pub fn set_share_of_job(&mut self, share: Option<f64>) {
        if std::mem::replace(&mut self.share_of_job, share) != share {
            self.spans.resize(self.burst_spans());
            self.tail_spans.resize(self.within_job(TAIL_BURST_SPANS, JOB_BURST_SPANS));
        }
    }

    fn within_job(&self, of_node: f64, of_job: f64) -> f64 {
        self.share_of_job.map_or(of_node, |share| of_node.min(share * of_job))
    }

    fn burst_spans(&self) -> f64 {
        self.within_job(BURST_SPANS as f64, JOB_BURST_SPANS)
    }

    /// The spans that each rank is assumed to have in a step, where all nodes must keep the same steps.
    /// It depends on nothing that nodes could differ in, such as their ranks' calls.
    fn assumed_spans_a_rank(&self, world: &World) -> Option<f64> {
        let calls = match world.is_very_large() {
            true => {
                (u64::from(World::RANKS_A_GROUP) * LEAST_CALLS) as f64 / world.least_size() as f64
            }
            false => LEAST_CALLS as f64,
        };
        self.is_same_on_all_nodes(world).then_some(1.0 + calls)
    }

    /// Whether the rate of kept steps follows from the job's size alone.
    pub fn is_same_on_all_nodes(&self, world: &World) -> bool {
        world.is_very_large() || (world.spans_nodes && self.is_auto)
    }

    /// The share of the first burst of spans that a step takes, if one rank has this many calls in it.
    pub fn share_of_burst(&self, world: &World, calls: u64) -> f64 {
        match self.assumed_spans_a_rank(world) {
            Some(spans) => spans * world.least_size() as f64 / JOB_BURST_SPANS,
            None => self.share_of_own_burst(world, calls),
        }
    }

    /// Like [`Self::share_of_burst`], by what the step really takes on this node.
    pub fn share_of_own_burst(&self, world: &World, calls: u64) -> f64 {
        (calls + 1) as f64 * world.expected_ranks() as f64 / self.burst_spans()
    }

    /// Call it once a round, with the seconds since the last one and the number of ranks on the node.
    pub fn refill(&mut self, seconds: f64, ranks: usize, sample: Sample) {
        self.age_seconds += seconds;
        let by_age = (FULL_BUDGET_SECONDS / self.age_seconds).clamp(LEAST_SHARE, 1.0);
        self.is_auto = sample == Sample::AUTO;
        self.share = if self.is_auto { by_age } else { 1.0 };
        let full = (ranks as f64 * SPANS_A_RANK_SECOND)
            .clamp(*SPANS_A_SECOND.start(), *SPANS_A_SECOND.end());
        let full = self.within_job(full, JOB_SPANS_A_SECOND);
        self.full_spans_a_rank_second = full / ranks.max(1) as f64;
        self.spans.refill(seconds * full * self.share);
        self.tail_spans.refill(
            seconds * self.within_job(TAIL_SPANS_A_SECOND, JOB_TAIL_SPANS_A_SECOND) * self.share,
        );
        self.slow_steps.refill(seconds * TAIL_STEPS_A_SECOND);
        self.failed_steps.refill(seconds * TAIL_STEPS_A_SECOND);
    }

    pub fn step_rates(&self, world: &World, calls: u64) -> StepRates {
        let for_ranks = BUDGET_USE * JOB_SPANS_A_SECOND / world.least_size() as f64;
        let full = if let Some(spans) = self.assumed_spans_a_rank(world) {
            for_ranks.min(BUDGET_USE * SPANS_A_RANK_SECOND) / spans
        } else {
            let by_job = for_ranks / (calls.min(LEAST_CALLS) + 1) as f64;
            let least = LEAST_STEPS_A_SECOND.min(if world.spans_nodes { by_job } else { f64::MAX });
            (BUDGET_USE * self.full_spans_a_rank_second / (calls + 1) as f64).max(least)
        };
        let [at_this_age, with_full_budget] =
            [full * self.share, full].map(|rate| rate.log2().floor().exp2());
        StepRates { at_this_age, with_full_budget }
    }

    /// Reserves the spans of a step that a rate keeps. Gives each rank's quota of calls, if not all fit.
    pub fn reserve_step(&mut self, calls: u64, ranks: u64) -> Option<u64> {
        let share = self.spans.unreserved() / ranks.max(1);
        self.spans.reserve((calls.min(share) + 1).saturating_mul(ranks));
        (calls >= share).then_some(share.saturating_sub(1))
    }

    /// Whether a step that was not sampled may be kept for this reason. `spans` is an estimate.
    pub fn reserve_tail_step(&mut self, reason: TailReason, spans: u64) -> bool {
        let has_spans = self.tail_spans.unreserved() > 0;
        let take = |steps: &mut TokenBucket| {
            (has_spans && steps.available() > 0).then(|| steps.take(1)).is_some()
        };
        let is_granted = match reason {
            TailReason::Crash => true,
            TailReason::Failed => take(&mut self.failed_steps),
            TailReason::Slow { seconds } => {
                let (slowest, age_then) = self.slowest;
                let is_granted = take(&mut self.slow_steps) || seconds > slowest * RECORD_FACTOR;
                if is_granted && (seconds > slowest || self.age_seconds - age_then > RECORD_SECONDS)
                {
                    self.slowest = (seconds, self.age_seconds);
                }
                is_granted
            }
        };
        self.tail_spans.reserve(if is_granted { spans } else { 0 });
        is_granted
    }

    /// How many calls of a kept step the next rank may have. `None` is no limit.
    pub fn quota(&self, keep: Keep) -> Option<u64> {
        match keep {
            Keep::Always(_) => None,
            Keep::ByRate { quota, .. } => quota.or(Some(self.spans.available().max(LEAST_CALLS))),
            // Half, so that one rank never takes all.
            Keep::Tail(_) => Some((self.tail_spans.available() / 2).max(LEAST_CALLS)),
        }
    }

    /// How much the next rank keeps of a step in a very large job. A rank that has failed keeps its
    /// calls too, while the budget lasts.
    pub fn detail(&self, is_in_group: bool, has_failed: bool) -> (Detail, u64) {
        match is_in_group || (has_failed && self.tail_spans.available() > 0) {
            true => (Detail::Calls, LEAST_CALLS),
            false => (Detail::Summary, 0),
        }
    }

    pub fn take(&mut self, keep: Keep, spans: u64) {
        match keep {
            Keep::Always(_) => {}
            Keep::ByRate { .. } => self.spans.take(spans),
            Keep::Tail(_) => self.tail_spans.take(spans),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_large_node_keeps_only_as_many_slow_steps_as_it_has_spans_for() {
        let (mut budgets, slow) = (Budgets::new(), TailReason::Slow { seconds: 1.0 });
        let granted = (0..16).filter(|_| budgets.reserve_tail_step(slow, 50_000)).count();
        let always = [TailReason::Slow { seconds: 2.0 }, TailReason::Crash];
        assert!(
            granted == 4 && always.iter().all(|reason| budgets.reserve_tail_step(*reason, 50_000))
        );
    }

    #[test]
    fn a_noisy_job_stays_within_the_budget_and_its_slowest_step_wins() {
        let (mut budgets, mut random, mut granted) =
            (Budgets::new(), fastrand::Rng::with_seed(9), 0);
        for step in 0..1_000 {
            let seconds = if step == 700 { 0.3 } else { 0.1 + random.f64() * 0.1 };
            budgets.refill(seconds, 4, Sample::AUTO);
            let is_granted = budgets.reserve_tail_step(TailReason::Slow { seconds }, 10);
            assert!(is_granted || step != 700);
            granted += u32::from(is_granted);
        }
        assert!((85..105).contains(&granted), "{granted} in 150 seconds");
    }
}
