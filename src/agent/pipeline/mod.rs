//! Wires the stages together: [`steps`] leads records to the sinks, and [`observations`] all else.
//!
//! Every method is given the time.

mod ledger;
mod observations;
mod process;
mod skipping;
mod steps;
mod worlds;

use super::Ending;
use super::assemble::Release;
use super::data::{Exit, SettingsBoundary};
use super::observe::allocation::Allocation;
use super::sample::Budgets;
use super::sinks::{RunEnd, Sinks};
use super::sites::SiteRegistry;
use super::source::{Source, discovery, selection};
use super::time::{Nanos, Now, WallClock};
use crate::buffer::Mapping;
use crate::model::settings::Settings;
use crate::procfs::pid::ProcessId;
use crate::stacks::Sampler;
use ledger::Ledger;
use process::Process;
use rustc_hash::FxHashMap;
use std::sync::Arc;
use worlds::Worlds;

pub struct Pipeline {
    pub clock: WallClock,
    /// Given for an import, whose times are moved by this many nanoseconds.
    shift: Option<i64>,
    /// The ranks of the recording have one clock, so their first collective does not align them.
    pub has_common_clock: bool,
    /// The settings that the ranks start with, and those in force.
    first_settings: Arc<Settings>,
    pub settings: Arc<Settings>,
    sites: SiteRegistry,
    /// An import has none.
    budgets: Option<Budgets>,
    /// By the key that their buffers share. Each is taken out for its turn, which a box makes cheap.
    processes: FxHashMap<u64, Box<Process>>,
    worlds: Worlds,
    ledger: Ledger,
    allocation: Option<Allocation>,
    /// The key of the process whose thread's state was sampled last.
    last_sampled: u64,
    /// An import has none.
    stack_sampler: Option<Sampler>,
    pub sinks: Sinks,
}

impl Pipeline {
    pub fn new(settings: &Settings, clock: WallClock, shift: Option<i64>, sinks: Sinks) -> Self {
        let settings = Arc::new(settings.clone());
        Self {
            clock,
            shift,
            has_common_clock: false,
            first_settings: settings.clone(),
            stack_sampler: shift.is_none().then(|| Sampler::start(settings.stacks)),
            settings,
            sites: SiteRegistry::new(),
            budgets: shift.is_none().then(Budgets::new),
            processes: FxHashMap::default(),
            worlds: Worlds::new(&sinks.run().id),
            ledger: Ledger::default(),
            allocation: Allocation::of_this_node().filter(|_| shift.is_none()),
            last_sampled: 0,
            sinks,
        }
    }

    /// A process's first buffer must come before its others.
    pub fn attach(&mut self, mapping: Arc<Mapping>, id: Option<ProcessId>) {
        let key = mapping.buffer().tables.header.process.get();
        if let Some(process) = self.processes.get_mut(&key) {
            return process.source.add_thread(mapping);
        }
        let source = Source::new(mapping, id, self.shift);
        selection::catch_up(&source, &self.first_settings, &self.settings);
        self.ledger.add_rank(source.info(&self.clock)).inspect(|info| self.sinks.add_rank(info));
        let world = self.worlds.join(&source, &self.settings);
        self.processes.insert(key, Box::new(Process::new(source, world)));
    }

    /// Moves each process that was attached with its launcher's guess to the rank that MPI has given it since.
    fn confirm_ranks(&mut self, now: Now) {
        let mut moved = Vec::new();
        for (key, process) in &mut self.processes {
            let Process { source, world, .. } = &mut **process;
            let guess = source.rank;
            moved.extend(source.confirm_rank().then_some((*key, *world, guess)));
        }
        for &(key, old_world, guess) in &moved {
            self.release_world(old_world, Release::Everything, None, now);
            self.worlds.get_mut(old_world).world.ranks.remove(&guess);
            self.worlds.leave(old_world);
            self.ledger.remove_if_unused(guess);
            if let Some(process) = self.processes.get_mut(&key) {
                process.world = self.worlds.join(&process.source, &self.settings);
            }
        }
        for source in self.processes.values().map(|it| &it.source).filter(|_| !moved.is_empty()) {
            self.ledger
                .add_rank(source.info(&self.clock))
                .inspect(|info| self.sinks.add_rank(info));
        }
    }

    /// `ending` is `None` where the kernel has not told of it.
    pub fn end_process(&mut self, key: u64, ending: Option<discovery::Ending>, now: Now) {
        let Some(process) = self.processes.get_mut(&key) else { return };
        self.stack_sampler.as_ref().inspect(|sampler| sampler.forget(key));
        process.source.note_end(now, self.clock.start());
        let time = process.source.wall_time(process.source.latest(now), &self.clock);
        process.ending = Some(ending.unwrap_or(discovery::Ending { time, exit: Exit::Unknown }));
    }

    pub fn end_all_processes(&mut self, now: Now) {
        self.processes.values_mut().for_each(|it| it.source.note_end(now, self.clock.start()));
    }

    /// False for an import.
    pub fn is_live(&self) -> bool {
        self.shift.is_none()
    }

    pub fn process_count(&self) -> usize {
        self.processes.len()
    }

    fn keys_by_rank(&self) -> Vec<u64> {
        let mut keys =
            Vec::from_iter(self.processes.iter().map(|(key, it)| (it.source.rank, *key)));
        keys.sort_unstable();
        keys.into_iter().map(|(_, key)| key).collect()
    }

    /// Has all ranks record by both the old and the new settings. [`Self::finish_settings_change`] follows.
    pub fn begin_settings_change(&mut self, new: Settings, now: Now) {
        let old = std::mem::replace(&mut self.settings, Arc::new(new));
        self.stack_sampler.as_ref().inspect(|sampler| sampler.set(self.settings.stacks));
        self.processes
            .values_mut()
            .for_each(|it| it.changes.begin(&it.source, &old, &self.settings, now.wall));
    }

    /// The new settings apply to the steps that no rank of this node has begun by `now`.
    pub fn finish_settings_change(&mut self, now: Now) {
        for (key, stages) in self.worlds.iter_mut() {
            let mut own =
                Vec::from_iter(self.processes.values_mut().filter(|process| process.world == key));
            let step =
                own.iter().map(|process| process.source.header().steps.get()).max().unwrap_or(0);
            let boundary = SettingsBoundary { step, second: now.wall.0 / Nanos::A_SECOND };
            own.iter_mut().for_each(|process| process.changes.set_boundary(boundary));
            stages.sampler.settings.push(boundary, self.settings.clone());
        }
    }

    /// Call it once all processes have been retired.
    pub fn finish(mut self, now: Now, exit_code: Option<i32>) -> Ending {
        self.release(Release::Everything, now);
        self.sinks.add_stacks(self.stack_sampler.iter_mut().flat_map(Sampler::finish), Nanos(0));
        let (last, period) =
            (self.snapshot(&[], now), self.ledger.period.clone().unwrap_or_default());
        let speaks_for_run = self.worlds.speaks_for_run;
        self.sinks.finish(&last, &RunEnd { period, exit_code, speaks_for_run });
        let (state, by) = (self.state_of(last.clone()), self.settings.series);
        Ending { state, speaks_for_run, last, by, sinks: self.sinks }
    }
}
