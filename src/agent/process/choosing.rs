//! Asks whether the current step is kept, and tells the world when something went wrong in it.

use super::cutting::Boundary;
use super::{Process, Reading};
use crate::agent::rank::DropReason;
use crate::agent::sampling::{Decision, Finished, MeanDuration, Reason, Usual};
use crate::buffer::layout::mpi_state;
use crate::buffer::record::Position;
use rustc_hash::FxHashMap;
use std::ops::RangeInclusive;

/// With the step in which a rank dies, these many before it are kept,
const STEPS_BEFORE_CRASH: u64 = 2;
/// and of a long step, these many of its last seconds.
const PARTS_BEFORE_EXIT: u64 = 8;

pub struct Judge {
    /// By the lane and the site that end the step.
    usual: FxHashMap<(usize, Option<u16>), Usual>,
    means: FxHashMap<(usize, Option<u16>), MeanDuration>,
    /// When the whole step began, and the latest failure before it.
    began: u64,
    failed_at: u64,
    /// The end of the current step has been looked at.
    is_done: bool,
}

impl Judge {
    pub fn new(began: u64) -> Self {
        let (usual, means) = Default::default();
        Self { usual, means, began, failed_at: 0, is_done: false }
    }

    pub fn begin_after(&mut self, end: Boundary) {
        self.is_done = false;
        if let Boundary::Mark { mark, .. } = end {
            (self.began, self.failed_at) = (mark.end, mark.failed_at);
        }
    }
}

impl Process {
    /// `end` is known once the process has finished the step.
    pub(super) fn choose(&mut self, end: Option<Boundary>, reading: &mut Reading<'_>) {
        let step = self.begin.step;
        let settings = reading.world.eras.of(step);
        let (sample, has_rules) = (settings.sample, !settings.rules.admit_all());
        // A kept step may take several turns, and its end is looked at in only one of them.
        let new_end = end.filter(|_| !std::mem::replace(&mut self.judge.is_done, true));
        let seconds = new_end.map(|end| self.sampling_seconds(end));
        let mut is_over_budget = false;
        if self.taking.is_none() {
            let this = &*self;
            let finished = new_end.zip(seconds).map(|(end, seconds)| Finished {
                seconds,
                // How many pass the rules shows only when they are read.
                calls: move || if has_rules { 0 } else { this.calls_until(end) },
                ranks: reading.world.ranks_expected_here(),
            });
            let chance = (step, reading.world.randomness(step));
            let decision =
                reading.sampler.choose(sample, chance, finished, &mut reading.world.choices);
            self.taking = decision.kept().map(|kept| self.take(step, kept, end, reading));
            is_over_budget = decision == Decision::OverBudget;
        }
        let Some(end) = new_end else { return };
        if let Some((reason, parts)) = self.what_went_wrong(end).filter(|_| sample.is_selective()) {
            is_over_budget |= !self.note(reason, parts, end, reading);
        }
        if is_over_budget && self.taking.is_none() && !reading.world.notables.is_kept(step) {
            reading.ranks.count_dropped(self.rank, DropReason::Budget, 1 + self.calls_until(end));
        }
    }

    /// The duration by which a rate samples the current step.
    fn sampling_seconds(&mut self, end: Boundary) -> f64 {
        let seconds = self.seconds(end.ticks().saturating_sub(self.begin.ticks));
        match end {
            Boundary::Mark { lane, mark } if self.begin.step.part == 0 => {
                self.judge.means.entry((lane, mark.site)).or_default().smooth(seconds)
            }
            Boundary::Exit { .. } => f64::INFINITY,
            _ => seconds,
        }
    }

    fn calls_until(&self, end: Boundary) -> u64 {
        self.calls_between(&Vec::from_iter(self.threads.iter().map(|thread| thread.cursor)), end)
    }

    /// From a cursor in each thread.
    pub(super) fn calls_between(&self, cursors: &[Position], end: Boundary) -> u64 {
        let lanes = self.threads.iter().zip(cursors).enumerate();
        let counts = lanes.map(|(lane, (thread, cursor))| {
            thread.position_at(*cursor, end.until(lane, thread)).number.wrapping_sub(cursor.number)
        });
        counts.map(u64::from).sum()
    }

    /// With the parts of the step that tell of it.
    fn what_went_wrong(&mut self, end: Boundary) -> Option<(Reason, RangeInclusive<u64>)> {
        let part = self.begin.step.part;
        match end {
            Boundary::Mark { lane, mark } => {
                let seconds = self.seconds(mark.end.saturating_sub(self.judge.began));
                let is_slow = !self.was_held_up(self.judge.began..mark.end)
                    && self.judge.usual.entry((lane, mark.site)).or_default().judge(seconds);
                let failed = (mark.failed_at != self.judge.failed_at).then_some(Reason::Failed);
                Some((failed.or(is_slow.then_some(Reason::Slow { seconds }))?, 0..=u64::MAX))
            }
            Boundary::Part { ticks, .. } => {
                let has_failed =
                    (self.begin.ticks..=ticks).contains(&self.description().failed_at.get());
                has_failed.then_some((Reason::Failed, part..=part))
            }
            Boundary::Exit { .. } => {
                let has_failed = self.description().failed_at.get() != self.judge.failed_at;
                let crash = self.has_crashed().then_some(Reason::Crash);
                let reason = crash.or(has_failed.then_some(Reason::Failed))?;
                Some((reason, part.saturating_sub(PARTS_BEFORE_EXIT)..=u64::MAX))
            }
        }
    }

    /// Any end of an MPI program but `MPI_Finalize` is one.
    fn has_crashed(&self) -> bool {
        match self.description().mpi.get() {
            mpi_state::INITIALIZED => true,
            mpi_state::FINALIZED => false,
            _ => !self.replayed && self.description().ended.get() == 0,
        }
    }

    /// False if the budget does not allow the step to be kept for this reason.
    fn note(
        &self,
        reason: Reason,
        parts: RangeInclusive<u64>,
        end: Boundary,
        reading: &mut Reading<'_>,
    ) -> bool {
        let (spans, ranks) = (1 + self.calls_until(end), reading.world.ranks_expected_here());
        let (number, notables) = (self.begin.step.number, &mut reading.world.notables);
        let has_missed_part = self.passed.back().is_some_and(|last| last.step().number == number);
        let is_sampled = self.taking.is_some() && !has_missed_part;
        let grant = || is_sampled || reading.sampler.grants(reason, spans.saturating_mul(ranks));
        let is_granted = notables.note(number, parts, reason, grant);
        if is_granted && reason == Reason::Crash {
            for earlier in number.saturating_sub(STEPS_BEFORE_CRASH)..number {
                notables.note(earlier, 0..=u64::MAX, reason, || true);
            }
        }
        is_granted
    }
}
