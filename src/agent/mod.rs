//! Turns a node's buffers into traces and metrics.
//!
//! ```text
//! buffers ─► process ─► world ─► traces ─► exporter
//!    │       cuts its   gathers  makes
//!    │       records    a step's spans
//!    │       into steps ranks
//!    └──────────────────────────► metrics ─► exporter
//! ```
//!
//! Its work grows with what it exports: a step that is not kept costs a look at one mark.

mod alignment;
mod buffers;
mod kernel;
mod live;
mod metrics;
pub mod pid;
mod polling;
mod process;
mod rank;
mod sampling;
pub mod scheduling;
mod sites;
mod stalls;
mod step;
pub mod summary;
mod suspension;
mod symbols;
mod thread;
mod timeline;
mod traces;
pub mod watch;
mod world;

use crate::buffer::Mapping;
use crate::export::resource::Run;
use crate::export::{Exporter, Outcome, Signal};
use crate::model::settings::Settings;
use metrics::{Health, Nodes, Totals};
use pid::ProcessId;
use process::{Process, Reading, STEPS_A_TURN};
use rank::Ranks;
use rustc_hash::FxHashMap;
use sampling::Sampler;
use sites::Sites;
use stalls::Stall;
pub use stalls::cycles;
use std::sync::Arc;
use std::time::Duration;
use step::StepKey;
use summary::Summary;
use suspension::SuspensionWatch;
pub use timeline::Timeline;
use traces::Traces;
use world::{Release, World};

/// Calls that may wait for the other ranks of their step: this many, and some more for each rank.
const WAITING_CALLS: usize = 1 << 16;
const WAITING_CALLS_A_RANK: usize = 256;

/// How long a process that has ended is kept, in case another's end makes its last steps matter.
const AFTERLIFE: Duration = Duration::from_secs(3);

pub struct Agent {
    /// Those that the ranks start with, and those in force.
    launched: Arc<Settings>,
    settings: Arc<Settings>,
    timeline: Timeline,
    sites: Sites,
    sampler: Sampler,
    /// By the key that their buffers share.
    processes: FxHashMap<u64, Process>,
    worlds: Vec<World>,
    ranks: Ranks,
    nodes: Nodes,
    /// As of the last look.
    stalls: Vec<Stall>,
    suspensions: SuspensionWatch,
    traces: Traces,
    exporter: Exporter,
    /// Calls of [`Agent::drain`] since steps were last released.
    drains: usize,
}

impl Agent {
    pub fn new(run: Run, settings: &Settings, timeline: Timeline, exporter: Exporter) -> Self {
        let launched = Arc::new(settings.clone());
        Self {
            settings: launched.clone(),
            launched,
            sites: Sites::default(),
            sampler: Sampler::new(timeline.is_replay()),
            nodes: Nodes::default(),
            stalls: Vec::new(),
            suspensions: SuspensionWatch::default(),
            timeline,
            processes: FxHashMap::default(),
            worlds: Vec::new(),
            traces: Traces::new(&run, settings),
            ranks: Ranks::new(run),
            exporter,
            drains: 0,
        }
    }

    /// Takes up a buffer. False if it has to wait for its process's first one.
    pub fn attach(&mut self, mapping: &Arc<Mapping>) -> bool {
        self.attach_running(mapping, None)
    }

    /// The same, for a process of this node that the agent can see.
    fn attach_running(&mut self, mapping: &Arc<Mapping>, id: Option<ProcessId>) -> bool {
        let header = &mapping.buffer().tables.header;
        if let Some(process) = self.processes.get_mut(&header.process.get()) {
            process.add_thread(mapping.clone());
        } else if header.thread_index.get() == 0 {
            let mut process = Process::new(mapping.clone(), id);
            process.world = self.join_world(&process);
            process.catch_up(&self.launched, &self.settings);
            self.ranks.add(
                process.identity(),
                process.started(&self.timeline),
                process.is_resumed(),
            );
            self.processes.insert(header.process.get(), process);
        } else {
            return false;
        }
        true
    }

    /// A second process with the same rank, as when a script runs a program twice, begins a new world.
    fn join_world(&mut self, process: &Process) -> usize {
        let (launch, identity) = (process.launch(), process.identity());
        let has_room = |world: &World| world.launch == launch && !world.has_rank(identity.rank);
        let place = self.worlds.iter().position(has_room).unwrap_or_else(|| {
            let generation = self.worlds.iter().filter(|world| world.launch == launch).count();
            self.worlds.push(World::new(
                self.traces.run_key,
                launch,
                generation,
                self.timeline.is_replay(),
                self.settings.clone(),
            ));
            self.worlds.len() - 1
        });
        self.worlds[place].add_rank(identity.rank, identity.world_size);
        self.worlds[place].is_spread |= process.is_spread();
        self.worlds[place].is_bridged |= process.is_bridged();
        place
    }

    /// Moves a process to the rank that MPI has given it, if it was attached with its launcher's guess.
    fn confirm_rank(&mut self, key: u64) {
        let Some(process) = self.processes.get_mut(&key) else { return };
        let (guess, place) = (process.rank, process.world);
        if !process.confirm_rank() {
            return;
        }
        let world = &mut self.worlds[place];
        while let Some(step) = world.next_ready(Release::Everything, None, 0) {
            self.traces.export(step, world, &mut self.ranks, &mut self.exporter);
        }
        world.remove_rank(guess);
        let Some(mut process) = self.processes.remove(&key) else { return };
        process.world = self.join_world(&process);
        self.processes.insert(key, process);
        // Its identity may be all that the guessed rank has had.
        self.ranks.remove_unless_retired(guess);
        for process in self.processes.values() {
            self.ranks.add(process.identity(), process.started(&self.timeline), false);
        }
    }

    /// Moves the agent's time on.
    fn tick(&mut self) {
        self.timeline.tick();
        self.look_for_suspensions();
    }

    /// Reads all that one process has written, for a writer that waits for room.
    pub fn drain(&mut self, key: u64) {
        while self.advance(key) {}
        // Releasing looks at every process, so it is done once for as many drains.
        self.drains += 1;
        if self.drains >= self.processes.len() {
            self.process_keys().into_iter().for_each(|key| while self.advance(key) {});
            self.release(Release::Complete);
        }
    }

    /// Gives each process a turn, and exports the steps that are ready. Says whether there is more.
    pub fn poll(&mut self) -> bool {
        let before = self.timeline.now_ns();
        self.tick();
        self.sampler.earn(
            self.timeline.now_ns().saturating_sub(before) as f64 * 1e-9,
            self.processes.len(),
        );
        let (mut more, last) = (false, self.least_steps(|process| process.is_behind));
        for key in self.process_keys() {
            // One that ran further ahead could not go back for a step that another finds notable.
            let process = &self.processes[&key];
            let lead = last[process.world]
                .map_or(0, |last| process.step().number.saturating_sub(last.number));
            more |=
                (lead > STEPS_A_TURN && self.settings.sample.is_selective()) || self.advance(key);
        }
        self.release(Release::Complete);
        self.retire_finished();
        more
    }

    /// By world, the earliest step that is being read of some of its processes.
    fn least_steps(&self, counts: impl Fn(&Process) -> bool) -> Vec<Option<StepKey>> {
        let mut least = vec![None; self.worlds.len()];
        for process in self.processes.values().filter(|process| counts(process)) {
            let so_far = least[process.world].get_or_insert(process.step());
            *so_far = process.step().min(*so_far);
        }
        least
    }

    fn retire_finished(&mut self) {
        let unfinished = self.least_steps(|process| process.finished.is_none());
        let is_over = |process: &Process| {
            process.finished.is_some_and(|since| {
                unfinished[process.world].is_none() || since.elapsed() > AFTERLIFE
            })
        };
        for (_, mut process) in self.processes.extract_if(|_, process| is_over(process)) {
            let totals = process.totals(&mut self.sites, &self.timeline);
            let end = self.worlds[process.world]
                .clocks
                .aligned(process.rank, process.latest(&self.timeline));
            self.ranks.retire(process.rank, totals, end);
        }
    }

    fn process_keys(&self) -> Vec<u64> {
        let mut keys: Vec<_> =
            self.processes.iter().map(|(key, process)| (process.rank, *key)).collect();
        keys.sort_unstable();
        keys.into_iter().map(|(_, key)| key).collect()
    }

    /// Says whether the process has more.
    fn advance(&mut self, key: u64) -> bool {
        self.lend(key, Process::advance);
        self.processes.get(&key).is_some_and(|process| process.is_behind)
    }

    fn lend(&mut self, key: u64, work: fn(&mut Process, &mut Reading<'_>)) {
        let Some(process) = self.processes.get_mut(&key) else { return };
        let mut reading = Reading {
            timeline: &self.timeline,
            sites: &mut self.sites,
            sampler: &mut self.sampler,
            world: &mut self.worlds[process.world],
            ranks: &mut self.ranks,
        };
        work(process, &mut reading);
    }

    fn release(&mut self, release: Release) {
        self.drains = 0;
        if self.worlds.iter_mut().fold(false, |any, world| world.notables.take_news() | any) {
            self.process_keys()
                .into_iter()
                .for_each(|key| self.lend(key, Process::go_back_for_notable_steps));
        }
        let reached = self.least_steps(|process| process.finished.is_none());
        let room = WAITING_CALLS + WAITING_CALLS_A_RANK * self.processes.len();
        for (world, reached) in self.worlds.iter_mut().zip(reached) {
            while let Some(step) = world.next_ready(release, reached, room) {
                self.traces.export(step, world, &mut self.ranks, &mut self.exporter);
            }
        }
    }

    /// For a recording that is still being written: exports the steps that have waited long enough.
    pub fn release_overdue(&mut self) {
        self.release(Release::Overdue);
    }

    /// The process is gone, and its buffers will not change any more.
    pub fn end_process(&mut self, key: u64) {
        self.tick();
        if let Some(process) = self.processes.get_mut(&key) {
            process.end(&self.timeline);
        }
    }

    pub fn flush_spans(&mut self) {
        self.exporter.flush(Signal::Traces);
    }

    /// The latest time that any rank has reached, in nanoseconds since 1970.
    pub fn latest(&self) -> u64 {
        let of = |process: &Process| {
            self.worlds[process.world].clocks.aligned(process.rank, process.latest(&self.timeline))
        };
        self.processes.values().map(of).fold(self.ranks.latest_end(), u64::max)
    }

    pub fn export_metrics(&mut self) {
        self.export_totals(false);
    }

    fn export_totals(&mut self, is_last: bool) {
        let (now, mut running) = (self.latest(), FxHashMap::<u32, Vec<&mut Process>>::default());
        self.processes
            .values_mut()
            .for_each(|process| running.entry(process.rank).or_default().push(process));
        let totals = |rank: u32, mut totals: Totals| {
            for process in running.remove(&rank).unwrap_or_default() {
                totals.add(process.totals(&mut self.sites, &self.timeline));
            }
            let stuck =
                self.stalls.iter().filter(|stall| stall.rank == rank && stall.is_stuck && !is_last);
            Totals { stuck: stuck.cloned().collect(), ..totals }
        };
        let largest = self.worlds.iter().map(World::size).max().unwrap_or(0);
        self.nodes.decide(self.settings.series, largest, &self.exporter);
        let health = (!self.timeline.is_replay()).then(|| Health {
            settings: self.settings.clone(),
            spans: self.traces.spans,
            agent: ProcessId::own()
                .and_then(|own| kernel::Figures::of(own.in_proc))
                .unwrap_or_default(),
        });
        self.nodes.export(&mut self.ranks, totals, health, (now, is_last), &mut self.exporter);
        self.exporter.flush(Signal::Metrics);
    }

    /// Reads what is left, and exports it. `exit_code` is the job's, where there was one.
    pub fn finish(self, exit_code: Option<i32>) -> Summary {
        self.finish_with(exit_code, Exporter::finish)
    }

    /// The same, where `close` decides how long the delivery is waited for.
    fn finish_with(
        mut self,
        exit_code: Option<i32>,
        close: impl FnOnce(Exporter) -> Outcome,
    ) -> Summary {
        self.exporter.hurry();
        self.process_keys().into_iter().for_each(|key| self.end_process(key));
        while self.poll() || !self.processes.is_empty() {}
        self.release(Release::Everything);
        let start = self.worlds.iter().filter_map(|world| world.clocks.start()).min().unwrap_or(0);
        let period = start..self.latest().max(start);
        if self.worlds.iter().any(|world| world.speaks_for(0)) {
            self.traces.export_run(period.clone(), exit_code, &self.ranks, &mut self.exporter);
        }
        // Spans first, so that an exemplar never points at a trace that has not arrived.
        self.flush_spans();
        self.export_totals(true);
        Summary::new(self.ranks, &self.worlds, period, close(self.exporter))
    }
}
