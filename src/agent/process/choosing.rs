//! Asks whether the current step is kept, and tells the world when something went wrong in it.

use super::cutting::Boundary;
use super::{Process, Reading};
use crate::agent::rank::DropReason;
use crate::agent::sampling::{Finished, Reason, Usual};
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
    /// When the whole step began, and the latest failure before it.
    began: u64,
    failed_at: u64,
    /// A kept step may take several turns, and is judged in the first.
    is_done: bool,
}

impl Judge {
    pub fn new(began: u64) -> Self {
        Self { usual: FxHashMap::default(), began, failed_at: 0, is_done: false }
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
        if self.taking.is_none() {
            let this = &*self;
            let finished = end.map(|end| Finished {
                seconds: match end {
                    Boundary::Exit { .. } => f64::INFINITY,
                    _ => self.seconds(end.ticks().saturating_sub(self.begin.ticks)),
                },
                // How many pass the rules shows only when they are read.
                calls: move || if has_rules { 0 } else { this.calls_until(end) },
                ranks: reading.world.ranks_expected_here(),
            });
            let chance = (step, reading.world.randomness(step));
            let kept = reading.sampler.choose(sample, chance, finished, &mut reading.world.choices);
            self.taking = kept.map(|kept| self.take(step, kept, end, reading));
        }
        if let Some(end) = end
            && !std::mem::replace(&mut self.judge.is_done, true)
            && let Some((reason, parts)) =
                self.what_went_wrong(end).filter(|_| sample.is_selective())
        {
            self.note(reason, parts, end, reading);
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

    fn note(
        &self,
        reason: Reason,
        parts: RangeInclusive<u64>,
        end: Boundary,
        reading: &mut Reading<'_>,
    ) {
        let (spans, ranks) = (1 + self.calls_until(end), reading.world.ranks_expected_here());
        let (number, notables) = (self.begin.step.number, &mut reading.world.notables);
        let has_missed_part = self.passed.back().is_some_and(|last| last.step().number == number);
        let is_sampled = self.taking.is_some() && !has_missed_part;
        let grant = || is_sampled || reading.sampler.grants(reason, spans.saturating_mul(ranks));
        if !notables.note(number, parts, reason, grant) {
            let spans = if self.taking.is_some() { 0 } else { spans };
            reading.ranks.count_dropped(self.rank, DropReason::Budget, spans);
        } else if reason == Reason::Crash {
            for earlier in number.saturating_sub(STEPS_BEFORE_CRASH)..number {
                notables.note(earlier, 0..=u64::MAX, reason, || true);
            }
        }
    }
}
