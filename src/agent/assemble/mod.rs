//! The fourth stage: gathers the ranks of a world's steps, and makes each step into traces with links.

mod alignment;
mod links;
mod nesting;
mod pending;
mod remote_links;
mod send_parts;
mod split;

use super::data::{RankStep, SourceKind, Step, StepKey, World};
use super::time::Nanos;
use alignment::Alignment;
use links::LinkMatcher;
use pending::PendingStep;
use remote_links::RemoteLinker;
use split::Splitter;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

/// How long a running job's step waits for a rank that has not finished it, or has not started yet.
const RANK_TIMEOUT: Duration = Duration::from_secs(1);
const REMEMBERED_STEPS: usize = 4096;

#[derive(Default)]
pub struct StepAssembler {
    pending: BTreeMap<StepKey, PendingStep>,
    pending_spans: usize,
    pub alignment: Alignment,
    splitter: Splitter,
    matcher: LinkMatcher,
    remote_linker: RemoteLinker,
    /// The numbers of the latest steps that were given out.
    released: BTreeSet<u64>,
}

/// Which steps are given out.
#[derive(Clone, Copy, PartialEq)]
pub enum Release {
    /// Those that are whole, have waited long enough for a late rank, or take too much memory.
    Ready,
    /// Also those that have been open for long, even if no rank has finished them.
    Overdue,
    Everything,
}

/// How far the earlier stages have come.
#[derive(Clone, Copy)]
pub struct Progress {
    pub now: Nanos,
    /// The oldest step that any of the world's processes may still add to.
    pub oldest_step: Option<StepKey>,
    /// How many spans may wait.
    pub most_spans: usize,
}

impl StepAssembler {
    pub fn add(&mut self, rank: u32, step: RankStep, now: Nanos) {
        if step.spans() == 0 && step.overwritten == 0 && step.over_budget == 0 {
            return;
        }
        self.pending_spans += step.spans() as usize;
        let (key, threshold) = (step.key, step.keep.threshold());
        let new =
            || PendingStep { key, threshold, ranks: BTreeMap::new(), opened: now, first_end: None };
        self.pending.entry(key).or_insert_with(new).add(rank, step, now);
    }

    pub fn is_empty(&self) -> bool {
        self.pending.is_empty()
    }

    /// The oldest step, if it should be exported now.
    pub fn next_step(
        &mut self,
        world: &World,
        release: Release,
        progress: Progress,
    ) -> Option<Step> {
        loop {
            let step = self.take_ready(world, release, progress)?;
            self.pending_spans = self.pending_spans.saturating_sub(step.spans());
            if world.source.needs_alignment() {
                self.alignment.correct(&step);
            }
            if !step.is_blank() {
                return Some(self.build(step, world));
            }
        }
    }

    fn take_ready(
        &mut self,
        world: &World,
        release: Release,
        progress: Progress,
    ) -> Option<PendingStep> {
        let mut entry = self.pending.first_entry()?;
        let (step, is_full) = (entry.get_mut(), self.pending_spans > progress.most_spans);
        let has_timed_out = |since: Nanos| progress.now.since(since) > RANK_TIMEOUT;
        // A recording that does not give its size may show another rank at any time.
        let has_all_ranks =
            world.is_complete() || (world.size.is_none() && world.source.is_recording() && is_full);
        let is_passed = progress
            .oldest_step
            .is_none_or(|it| (step.key.number, step.key.part) < (it.number, it.part));
        // The steps of a runtime's own trace are not divided into parts.
        let may_be_endless =
            release == Release::Overdue || world.source == SourceKind::RuntimeTrace;
        if release == Release::Everything
            || (is_passed && has_all_ranks)
            || (may_be_endless && has_timed_out(step.opened))
        {
            return Some(entry.remove());
        }
        if is_full {
            return Some(step.take_early_calls().unwrap_or_else(|| entry.remove()));
        }
        // The ranks that are still in the step follow later, under the same root.
        let is_overdue = !world.source.is_recording() && step.first_end.is_some_and(has_timed_out);
        let ended = is_overdue.then(|| step.take_ended_ranks())?;
        if step.ranks.is_empty() {
            entry.remove();
        }
        Some(ended)
    }

    fn build(&mut self, step: PendingStep, world: &World) -> Step {
        let (key, threshold) = (step.key, step.threshold);
        let mut traces = self.splitter.split(step, world, &self.alignment);
        let remote = world.spans_nodes.then(|| self.remote_linker.link(key, &mut traces, world));
        let mut links = self.matcher.find(&traces, world);
        for (receive, more) in remote.into_iter().flatten() {
            links.entry(receive).or_default().extend(more);
        }
        for trace in &mut traces {
            for own in &mut trace.ranks {
                own.parents = nesting::parents(&own.calls, world.source);
                own.dropped_links = links::count_missing(trace.id, own, world, &links);
            }
        }
        let is_new = !traces.is_empty() && self.released.insert(key.number);
        if self.released.len() > REMEMBERED_STEPS {
            self.released.pop_first();
        }
        Step { key, source: world.source, is_new, threshold, tail_reason: None, traces, links }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::agent::data::{Call, Keep, RankStepEnd};

    const SECOND_STEP: StepKey = StepKey { number: 1, part: 0, id: 0 };

    fn first_step(calls: u64) -> RankStep {
        let calls = (0..calls).map(|id| Call::of_mpi("MPI_Send", id, id..id + 1)).collect();
        let end = Some(RankStepEnd::default());
        RankStep {
            key: StepKey::default(),
            keep: Keep::Tail(None),
            calls,
            overwritten: 0,
            over_budget: 0,
            end,
        }
    }

    /// The ranks of each trace that is released at this second, and whether it has its root.
    fn release(
        assembler: &mut StepAssembler,
        world: &World,
        second: u64,
        oldest: StepKey,
    ) -> Vec<(usize, bool)> {
        let progress = Progress {
            now: Nanos(second * Nanos::A_SECOND),
            oldest_step: Some(oldest),
            most_spans: 1 << 16,
        };
        let traces = assembler
            .next_step(world, Release::Ready, progress)
            .into_iter()
            .flat_map(|step| step.traces);
        traces.map(|trace| (trace.ranks.len(), trace.needs_root)).collect()
    }

    #[test]
    fn a_step_waits_a_while_for_a_late_rank_which_then_follows_under_the_same_root() {
        let (mut assembler, world) = (StepAssembler::default(), World::of_size(3));
        (0..2).for_each(|rank| assembler.add(rank, first_step(1), Nanos(0)));
        assert_eq!(release(&mut assembler, &world, 1, StepKey::default()), []);
        assert_eq!(release(&mut assembler, &world, 2, StepKey::default()), [(2, true)]);
        assembler.add(2, first_step(1), Nanos(2 * Nanos::A_SECOND));
        assert_eq!(release(&mut assembler, &world, 2, SECOND_STEP), [(1, false)]);
        assert!(assembler.is_empty() && assembler.pending_spans == 0);
    }

    #[test]
    fn a_large_step_is_split_by_ranks_and_by_time() {
        let (mut assembler, world) = (StepAssembler::default(), World::of_size(70));
        (0..70).for_each(|rank| assembler.add(rank, first_step(100), Nanos(0)));
        assert_eq!(
            release(&mut assembler, &world, 0, SECOND_STEP),
            [(64, true), (64, true), (6, true)]
        );
    }

    #[test]
    fn the_traces_of_a_step_that_is_split_by_time_cover_all_of_it() {
        let (mut assembler, world) = (StepAssembler::default(), World::of_size(1));
        let call = |id| Call::of_mpi("MPI_Send", id, 50_000 + 2 * id..50_001 + 2 * id);
        let end = RankStepEnd { time: Nanos(100)..Nanos(70_000), ..RankStepEnd::default() };
        let step =
            RankStep { calls: (0..9_000).map(call).collect(), end: Some(end), ..first_step(0) };
        assembler.add(0, step, Nanos(0));
        let progress =
            Progress { now: Nanos(0), oldest_step: Some(SECOND_STEP), most_spans: 1 << 16 };
        let step = assembler.next_step(&world, Release::Ready, progress).unwrap();
        let times = step.traces.iter().map(|trace| &trace.ranks[0].time);
        assert_eq!(
            Vec::from_iter(times.map(|time| time.start.0..time.end.0)),
            [100..57_999, 57_999..59_999, 59_999..70_000]
        );
    }
}
