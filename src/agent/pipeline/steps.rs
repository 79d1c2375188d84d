//! The way of a step: segment, sample, decode, assemble, and on to the sinks.

use super::Pipeline;
use super::process::Process;
use super::worlds::WorldStages;
use crate::agent::assemble::{Progress, Release};
use crate::agent::data::{Detail, DropReason, Keep, SegmentEnd, StepKey, World};
use crate::agent::decode::DecodeInput;
use crate::agent::sample::{REMEMBERED_SEGMENTS, SampleScope, Sampled};
use crate::agent::segment::{Next, SegmentInput};
use crate::agent::time::Now;
use rustc_hash::FxHashMap;
use std::time::Duration;

/// A process's turn ends after this many steps. None gets over two turns ahead of another that has
/// something to read, so each can still go back for a step that another finds slow.
const STEPS_A_TURN: u64 = REMEMBERED_SEGMENTS as u64 / 3;
/// A turn is this short after steps were passed over, since that will probably be possible again.
const STEPS_AFTER_SKIPPING: u64 = 6;
const RECORDS_A_TURN: usize = 2048;
/// The spans that may wait for the other ranks of their step: this many, and some more for each rank.
const PENDING_SPANS: usize = 1 << 16;
const PENDING_SPANS_A_RANK: usize = 256;
/// How long a process that has ended is kept, in case another's end makes its last steps matter.
const RETIREMENT_DELAY: Duration = Duration::from_secs(3);

impl Pipeline {
    /// Gives each process a turn, and exports the steps that are ready. Says whether there is more.
    pub fn run_round(&mut self, since_last: Duration, now: Now) -> bool {
        self.confirm_ranks(now);
        if let Some(budgets) = &mut self.budgets {
            budgets.set_share_of_job(self.worlds.share_of_job);
            budgets.refill(since_last.as_secs_f64(), self.processes.len(), self.settings.sample);
        }
        if self.sinks.exporter.wants_pause() {
            // Ranks stop waiting for an agent that gives no sign of life.
            self.processes.values_mut().for_each(|it| it.source.note_served(now));
            return false;
        }
        let mut skipping = Vec::from_iter(self.worlds.iter_mut().map(|(key, _)| key));
        skipping.retain(|world| self.is_live() && self.skip_ordinary_steps(*world));
        let (mut has_more, slowest) = (false, self.oldest_steps(|process| process.is_behind));
        for key in self.keys_by_rank() {
            let process = &self.processes[&key];
            let lead = slowest
                .get(&process.world)
                .map(|it| process.segmenter.current_step().number.saturating_sub(it.number));
            let must_wait = lead > Some(STEPS_A_TURN)
                && self.settings.sample.is_selective()
                && process.decoder.next_step().is_none();
            let steps =
                if skipping.contains(&process.world) { STEPS_AFTER_SKIPPING } else { STEPS_A_TURN };
            has_more |= must_wait || self.take_turn(key, steps, now);
        }
        has_more |= self.release(Release::Ready, now);
        self.retire_finished(now);
        has_more
    }

    /// Reads all that the processes have written, or only the one with this key.
    pub fn read_all(&mut self, only: Option<u64>, now: Now) {
        for key in only.map_or_else(|| self.keys_by_rank(), |key| vec![key]) {
            while self.take_turn(key, STEPS_A_TURN, now) {}
        }
    }

    /// Says whether the process has more.
    fn take_turn(&mut self, key: u64, steps: u64, now: Now) -> bool {
        let Some(mut process) = self.processes.remove(&key) else { return false };
        process.segmenter.begin_round(&process.source);
        // Its calls must not be read under the rank that its launcher guessed.
        process.is_behind =
            process.source.has_new_rank() || self.pass_steps(&mut process, steps, now);
        let Process { source, segmenter, sampler, decoder, sites, changes, is_behind, .. } =
            &mut *process;
        // This also reads the files of a process in a container, which are within reach only while it lives.
        let has_all_sites = self.sites.update(sites, source, now.wall);
        changes.finish(source, decoder.oldest_step().unwrap_or(segmenter.current_step()), now.wall);
        if !source.kind.is_recording() {
            // No record of a step that is not kept so far is worth a rank's waiting.
            let is_reading =
                *is_behind || sampler.keeps_open_step() || decoder.next_step().is_some();
            segmenter.leave_checkpoint(source, |thread, next| {
                decoder.oldest_record(thread).or(is_reading.then_some(next))
            });
            source.note_served(now);
        }
        let is_finished = has_all_sites && process.oldest_step().is_none();
        process.finished_at = process.finished_at.or(Some(now.wall)).filter(|_| is_finished);
        self.processes.entry(key).or_insert(process).is_behind
    }

    /// Says whether it stopped only because the turn was over.
    fn pass_steps(&mut self, process: &mut Process, steps: u64, now: Now) -> bool {
        let (mut room, mut is_caught_up) = (RECORDS_A_TURN, false);
        for _ in 0..steps {
            while process.decoder.next_step().is_some() {
                if room == 0 {
                    return true;
                }
                if !self.sites.update(&mut process.sites, &process.source, now.wall) {
                    return false;
                }
                self.decode(process, &mut room, now);
            }
            if is_caught_up {
                return false;
            }
            is_caught_up = !self.sample_next(process, now);
        }
        true
    }

    /// Takes the process's next segment, and gives it to the decoder if it is kept. False if no step has ended.
    fn sample_next(&mut self, process: &mut Process, now: Now) -> bool {
        let Process { source, segmenter, sampler, decoder, suspensions, .. } = process;
        let WorldStages { world, sampler: of_world, assembler, suspended, .. } =
            self.worlds.get_mut(process.world);
        let (clock, suspended_computing) = (&self.clock, &suspensions.while_computing);
        let mut scope = SampleScope { world, sampler: of_world, budgets: self.budgets.as_mut() };
        match segmenter.next(SegmentInput {
            source,
            clock,
            now,
            world_suspended: suspended,
            suspended_computing,
        }) {
            Next::Segment(segment) => {
                if source.kind.needs_alignment()
                    && !self.has_common_clock
                    && matches!(segment.end, SegmentEnd::Step { closing: Some(_), .. })
                {
                    assembler.alignment.note_exit(
                        source.rank,
                        segment.key.number,
                        source.wall_time(segment.time.end, clock),
                    );
                }
                match sampler.decide(segment, &mut scope) {
                    Sampled::Keep(segment, keep) => decoder.push(segment, keep),
                    Sampled::Lost(reason, spans) => {
                        self.ledger.losses(source.rank).add_spans(reason, spans)
                    }
                    Sampled::Skip => {}
                }
                return true;
            }
            Next::Open => {
                let keep = sampler.decide_open(segmenter.current_step(), &mut scope);
                keep.inspect(|keep| {
                    segmenter
                        .take_open(source)
                        .into_iter()
                        .for_each(|segment| decoder.push(segment, *keep))
                });
            }
            Next::Nothing => {}
        }
        false
    }

    fn decode(&mut self, process: &mut Process, room: &mut usize, now: Now) -> Option<()> {
        let Process { source, sites, decoder, changes, .. } = process;
        let (WorldStages { world, sampler, assembler, .. }, (key, keep)) =
            (self.worlds.get_mut(process.world), decoder.next_step()?);
        let (mut detail, mut quota) =
            (Detail::Whole, self.budgets.as_ref().and_then(|it| it.quota(keep)));
        if let Some((budgets, quota)) =
            self.budgets.as_ref().zip(quota.as_mut()).filter(|_| world.is_very_large())
        {
            let is_in_group = World::group_of(source.rank) == world.group_in_detail(key);
            (detail, *quota) = budgets.detail(is_in_group, decoder.has_next_failed());
        }
        let (clock, rules) = (&self.clock, &sampler.settings.of(key).rules);
        let input = DecodeInput { source, sites, clock, rules, changes, quota, detail };
        let step = decoder.decode(input, room)?;
        self.budgets.iter_mut().for_each(|budgets| budgets.take(keep, step.spans()));
        let losses = self.ledger.losses(source.rank);
        losses.add_spans(DropReason::Overrun, step.overwritten);
        losses.add_spans(DropReason::Budget, step.over_budget);
        assembler.add(source.rank, step, now.wall);
        Some(())
    }

    /// By world, the oldest step that some of its processes may still add to.
    fn oldest_steps(&self, counts: impl Fn(&Process) -> bool) -> FxHashMap<u64, StepKey> {
        let mut oldest = FxHashMap::default();
        for (world, step) in self
            .processes
            .values()
            .filter(|it| counts(it))
            .filter_map(|it| Some((it.world, it.oldest_step()?)))
        {
            oldest.entry(world).and_modify(|so_far| *so_far = step.min(*so_far)).or_insert(step);
        }
        oldest
    }

    /// Exports the steps that are due. Says whether skipped segments have turned out to matter, and wait to be read.
    pub fn release(&mut self, release: Release, now: Now) -> bool {
        let mut has_more = false;
        for process in self.processes.values_mut() {
            for segment in process.sampler.reconsider(&self.worlds.get(process.world).sampler) {
                process.decoder.push(segment, Keep::Tail(None));
                (process.finished_at, has_more) = (None, true);
            }
        }
        let oldest = self.oldest_steps(|_| true);
        for key in Vec::from_iter(self.worlds.iter_mut().map(|(key, _)| key)) {
            self.release_world(key, release, oldest.get(&key).copied(), now);
        }
        has_more
    }

    pub(super) fn release_world(
        &mut self,
        key: u64,
        release: Release,
        oldest_step: Option<StepKey>,
        now: Now,
    ) {
        let WorldStages { world, sampler, assembler, .. } = self.worlds.get_mut(key);
        let progress = Progress {
            now: now.wall,
            oldest_step,
            most_spans: PENDING_SPANS + PENDING_SPANS_A_RANK * self.processes.len(),
        };
        while let Some(mut step) = assembler.next_step(world, release, progress) {
            step.tail_reason = sampler.tail_reason(step.key);
            for own in step
                .traces
                .iter()
                .flat_map(|trace| &trace.ranks)
                .filter(|own| own.dropped_links > 0)
            {
                self.ledger.losses(own.rank).links += own.dropped_links;
            }
            self.sinks.add_step(step);
        }
    }

    /// Moves the totals of the processes that have been read to their end into the ledger.
    fn retire_finished(&mut self, now: Now) {
        let unfinished = self.oldest_steps(|_| true);
        let is_due = |process: &Process| {
            let has_waited = |since| {
                !unfinished.contains_key(&process.world) || now.wall.since(since) > RETIREMENT_DELAY
            };
            process.finished_at.is_some_and(has_waited)
        };
        for (_, mut process) in self.processes.extract_if(|_, process| is_due(process)) {
            let WorldStages { assembler, suspended, .. } = self.worlds.get(process.world);
            let (totals, source) = (process.snapshot(suspended, now), &process.source);
            let aligned = |ticks| {
                assembler.alignment.aligned(source.rank, source.wall_time(ticks, &self.clock))
            };
            self.ledger.add_ended(
                source.rank,
                &totals,
                aligned(source.start())..aligned(source.latest(now)),
            );
            self.worlds.leave(process.world);
        }
        self.worlds.drop_finished();
    }
}
