//! The second stage: decides which segments become spans.
//!
//! Its state has three scopes. The node has [`Budgets`], each world a [`WorldSampler`], so that its
//! ranks keep the same steps, and each process a [`RankSampler`].

mod budgets;
mod durations;
mod head;
mod settings_history;
mod tail;
mod token_bucket;

pub use budgets::Budgets;
pub use durations::SLOW_SECONDS;
pub use tail::STEPS_BEFORE_CRASH;

use super::data::{
    Decision, DropReason, Keep, SegmentEnd, StepKey, StepSegment, TailReason, Threshold, World,
};
use super::time::{TickRate, Ticks};
use crate::model::settings::{Sample, Settings};
use durations::{MeanDuration, OUTLIER_FACTOR, SlowStepDetector};
use head::{FinishedStep, HeadSampler};
use rustc_hash::FxHashMap;
use settings_history::SettingsHistory;
use std::collections::VecDeque;
use std::ops::RangeInclusive;
use std::sync::Arc;
use tail::{ALL_PARTS, TailSampler};

/// How many skipped segments of a rank can still be kept after the fact.
pub const REMEMBERED_SEGMENTS: usize = 768;
/// When a rank dies in a long step, this many of its last seconds are kept.
const PARTS_BEFORE_EXIT: u64 = 8;
/// Shorter steps may be passed over in bulk, so they are all taken to be of one kind.
const SHORT_SECONDS: f64 = 2e-4;

pub struct WorldSampler {
    pub settings: SettingsHistory,
    head: HeadSampler,
    tail: TailSampler,
    /// The number of the latest step that any rank has kept.
    latest_kept: u64,
}

#[derive(Default)]
pub struct RankSampler {
    /// By the thread and the call site that end the step.
    kinds: FxHashMap<(usize, Option<u16>), (MeanDuration, SlowStepDetector)>,
    short_steps: MeanDuration,
    /// The decision to keep the step that is still open.
    open: Option<Keep>,
    /// The latest segments that were not kept, oldest first.
    skipped: VecDeque<StepSegment>,
    /// The tail sampler's count of kept steps when `skipped` was last compared with it.
    compared_at: u64,
}

/// The state that a rank's sampler shares with others.
pub struct SampleScope<'a> {
    pub world: &'a World,
    pub sampler: &'a mut WorldSampler,
    /// A recording has none, since it is read as fast as it can be.
    pub budgets: Option<&'a mut Budgets>,
}

pub enum Sampled {
    Keep(StepSegment, Keep),
    Skip,
    /// These spans were wanted, and cannot be had.
    Lost(DropReason, u64),
}

impl WorldSampler {
    pub fn new(settings: Arc<Settings>) -> Self {
        Self {
            settings: SettingsHistory::new(settings),
            head: HeadSampler::default(),
            tail: TailSampler::default(),
            latest_kept: 0,
        }
    }

    /// A test of a step's key and length that holds only for short steps which are not kept by chance.
    /// `None` if each step from `first` on must be looked at.
    pub fn test_for_skipping(
        &self,
        world: &World,
        first: StepKey,
        rate: TickRate,
    ) -> Option<impl Fn(StepKey, Ticks) -> bool> {
        let is_undecided = first.number > self.latest_kept.max(head::FIRST_STEPS);
        let (fixed, by_seconds) =
            match self.settings.settled_at(first).filter(|_| is_undecided)?.sample {
                Sample::All => return None,
                Sample::Off => (0.0, 0.0),
                Sample::Ratio(ratio) => (ratio, 0.0),
                Sample::Rate(steps_a_second) => (0.0, OUTLIER_FACTOR * steps_a_second),
            };
        let short = rate.ticks(SHORT_SECONDS);
        let threshold = move |length: Ticks| {
            Threshold::for_probability(fixed + by_seconds * rate.seconds(length))
        };
        let lowest = threshold(short);
        Some(move |key, length| {
            let randomness = world.randomness(key);
            length < short && !(lowest.admits(randomness) && threshold(length).admits(randomness))
        })
    }

    pub fn tail_reason(&self, key: StepKey) -> Option<TailReason> {
        self.tail.reason(key)
    }
}

impl SampleScope<'_> {
    fn decide(&mut self, key: StepKey, finished: Option<FinishedStep>) -> Decision {
        let sample = self.sampler.settings.of(key).sample;
        self.sampler.head.decide(sample, (self.world, key), finished, self.budgets.as_deref_mut())
    }
}

impl RankSampler {
    /// Whether a step that the rank is still in is kept, so that its records are read as they come.
    pub fn decide_open(&mut self, key: StepKey, scope: &mut SampleScope<'_>) -> Option<Keep> {
        self.open = self.open.or_else(|| scope.decide(key, None).keep());
        self.open
    }

    pub fn note_skipped(&mut self, steps: u64, seconds: f64) {
        self.short_steps.add(steps, seconds);
    }

    pub fn keeps_open_step(&self) -> bool {
        self.open.is_some()
    }

    pub fn decide(&mut self, segment: StepSegment, scope: &mut SampleScope<'_>) -> Sampled {
        let (key, open) = (segment.key, self.open.take());
        let settings = scope.sampler.settings.of(key);
        let (sample, calls) = (settings.sample, segment.calls());
        if let SegmentEnd::Overrun { steps } = segment.end {
            return Sampled::Lost(DropReason::Overrun, head::expected_spans(sample, steps, calls));
        }
        let (seconds, fault) = self.examine(&segment);
        // How many calls pass the rules shows only when they are read.
        let finished =
            FinishedStep { seconds, calls: if settings.rules.admit_all() { calls } else { 0 } };
        let decision = open.map_or_else(|| scope.decide(key, Some(finished)), Decision::Keep);
        let mut is_refused = decision == Decision::OverBudget;
        // A slow or failed step that is too large for the rate's budget may still fit the tail's.
        let whole =
            decision.keep().filter(|keep| !matches!(keep, Keep::ByRate { quota: Some(_), .. }));
        if let Some((reason, parts)) = fault.filter(|_| sample.is_selective()) {
            let has_skipped_part =
                self.skipped.back().is_some_and(|last| last.key.number == key.number);
            let is_sampled = whole.is_some() && !has_skipped_part;
            // Each part of a very large job's step has a span for every rank, so only the last is kept.
            let (calls, parts) =
                if scope.world.is_very_large() { (0, key.part..=u64::MAX) } else { (calls, parts) };
            let (budgets, spans) = (
                scope.budgets.as_deref_mut(),
                (1 + calls).saturating_mul(scope.world.expected_ranks()),
            );
            let reserve =
                || is_sampled || budgets.is_none_or(|it| it.reserve_tail_step(reason, spans));
            is_refused |= !scope.sampler.tail.report(key.number, parts, reason, reserve);
        }
        let by_tail = || {
            let threshold = decision.keep().and_then(Keep::threshold);
            scope.sampler.tail.keeps(key).then_some(Keep::Tail(threshold))
        };
        if let Some(keep) = whole.or_else(by_tail).or(decision.keep()) {
            scope.sampler.latest_kept = scope.sampler.latest_kept.max(key.number);
            return Sampled::Keep(segment, keep);
        }
        if sample.is_selective() {
            self.remember(segment);
        }
        if is_refused { Sampled::Lost(DropReason::Budget, 1 + calls) } else { Sampled::Skip }
    }

    /// Gives the duration that a rate samples the segment by, and what went wrong in which parts of its step.
    fn examine(
        &mut self,
        segment: &StepSegment,
    ) -> (f64, Option<(TailReason, RangeInclusive<u64>)>) {
        let (part, failed) = (segment.key.part, segment.has_failed.then_some(TailReason::Failed));
        match segment.end {
            SegmentEnd::Step { thread, closing, whole_seconds } => {
                let (mean, detector) =
                    self.kinds.entry((thread, closing.map(|it| it.site))).or_default();
                let slow = whole_seconds
                    .filter(|it| detector.is_slow(*it))
                    .map(|seconds| TailReason::Slow { seconds });
                let mean =
                    if segment.seconds < SHORT_SECONDS { &mut self.short_steps } else { mean };
                let seconds =
                    if part == 0 { mean.smooth(segment.seconds) } else { segment.seconds };
                (seconds, failed.or(slow).map(|reason| (reason, ALL_PARTS)))
            }
            SegmentEnd::Exit { has_crashed } => {
                let reason = has_crashed.then_some(TailReason::Crash).or(failed);
                (
                    f64::INFINITY,
                    reason
                        .map(|reason| (reason, part.saturating_sub(PARTS_BEFORE_EXIT)..=u64::MAX)),
                )
            }
            _ => (segment.seconds, failed.map(|reason| (reason, part..=part))),
        }
    }

    fn remember(&mut self, mut segment: StepSegment) {
        // A part without calls joins the next, so that a long wait is one segment and pushes nothing out.
        let joins = |last: &mut StepSegment| {
            last.end == SegmentEnd::Part && last.calls() == 0 && last.time.end == segment.time.start
        };
        if let Some(empty) = self.skipped.pop_back_if(joins) {
            segment.time.start = empty.time.start;
            segment.seconds += empty.seconds;
            segment.compute_seconds =
                segment.compute_seconds.zip(empty.compute_seconds).map(|(a, b)| a + b);
            segment.suspended_seconds += empty.suspended_seconds;
        }
        if self.skipped.len() == REMEMBERED_SEGMENTS {
            self.skipped.pop_front();
        }
        self.skipped.push_back(segment);
    }

    /// Decides again on the skipped segments, and gives those whose steps have turned out to matter.
    /// That may show only on another rank, or at the end of a step whose first parts are long past.
    pub fn reconsider(&mut self, WorldSampler { tail, .. }: &WorldSampler) -> Vec<StepSegment> {
        let mut kept = Vec::new();
        if std::mem::replace(&mut self.compared_at, tail.kept_count()) == tail.kept_count() {
            return kept;
        }
        let Some((oldest, newest)) = self.skipped.front().zip(self.skipped.back()) else {
            return kept;
        };
        for number in tail.kept_among(oldest.key.number..=newest.key.number) {
            let mut place = self.skipped.partition_point(|it| it.key.number < number);
            while let Some(key) =
                self.skipped.get(place).map(|it| it.key).filter(|key| key.number == number)
            {
                match tail.keeps(key) {
                    true => kept.extend(self.skipped.remove(place)),
                    false => place += 1,
                }
            }
        }
        kept
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::agent::data::SettingsBoundary;

    const RARELY: Sample = Sample::Ratio(1e-12);

    fn settings(sample: Sample) -> Arc<Settings> {
        Arc::new(Settings { sample, ..Settings::default() })
    }

    fn step(number: u64, seconds: f64) -> StepSegment {
        let end = SegmentEnd::Step { thread: 0, closing: None, whole_seconds: Some(seconds) };
        StepSegment {
            key: StepKey { number, part: 0, id: number },
            seconds,
            end,
            ..Default::default()
        }
    }

    /// The numbers of the steps that are kept at once.
    fn kept(
        rank: &mut RankSampler,
        sampler: &mut WorldSampler,
        steps: impl Iterator<Item = StepSegment>,
    ) -> Vec<u64> {
        let mut scope = SampleScope { world: &World::of_size(2), sampler, budgets: None };
        let number = |sampled| {
            if let Sampled::Keep(step, _) = sampled { Some(step.key.number) } else { None }
        };
        steps.filter_map(|step| number(rank.decide(step, &mut scope))).collect()
    }

    #[test]
    fn a_step_that_is_slow_on_one_rank_is_kept_on_those_that_had_skipped_it() {
        let (mut sampler, [mut early, mut late]) =
            (WorldSampler::new(settings(RARELY)), Default::default());
        assert_eq!(kept(&mut early, &mut sampler, (0..9).map(|number| step(number, 0.01))), [0; 0]);
        let steps = (0..9).map(|number| step(number, if number == 5 { 1.0 } else { 0.01 }));
        assert_eq!(kept(&mut late, &mut sampler, steps), [5]);
        assert_eq!(Vec::from_iter(early.reconsider(&sampler).iter().map(|it| it.key.number)), [5]);
        assert!(early.reconsider(&sampler).is_empty() && late.reconsider(&sampler).is_empty());
    }

    #[test]
    fn a_crash_keeps_its_step_and_the_two_before() {
        let (mut sampler, mut rank) = (WorldSampler::new(settings(RARELY)), RankSampler::default());
        let crash = StepSegment { end: SegmentEnd::Exit { has_crashed: true }, ..step(9, 0.01) };
        assert_eq!(
            kept(&mut rank, &mut sampler, (0..9).map(|number| step(number, 0.01)).chain([crash])),
            [9]
        );
        assert_eq!(
            Vec::from_iter(rank.reconsider(&sampler).iter().map(|it| it.key.number)),
            [7, 8]
        );
    }

    #[test]
    fn new_settings_apply_only_behind_their_boundary() {
        let mut sampler = WorldSampler::new(settings(Sample::Off));
        sampler
            .settings
            .push(SettingsBoundary { step: 2, second: u64::MAX }, settings(Sample::All));
        assert_eq!(
            kept(
                &mut RankSampler::default(),
                &mut sampler,
                (0..5).map(|number| step(number, 0.01))
            ),
            [3, 4]
        );
    }
}
