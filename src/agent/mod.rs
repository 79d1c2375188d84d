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

mod metrics;
mod process;
mod rank;
mod sampling;
mod sites;
pub mod summary;
mod symbols;
mod thread;
mod timeline;
mod traces;
pub mod watch;
mod world;

use crate::buffer::Mapping;
use crate::export::resource::Run;
use crate::export::{Exporter, Signal};
use crate::model::settings::Settings;
use process::{Process, Reading};
use rank::Ranks;
use rustc_hash::FxHashMap;
use sampling::Sampler;
use sites::Sites;
use std::sync::Arc;
use summary::Summary;
pub use timeline::Timeline;
use traces::Traces;
use world::{Release, World};

/// Calls that may wait for the other ranks of their step: this many, and some more for each rank.
const WAITING_CALLS: usize = 1 << 16;
const WAITING_CALLS_A_RANK: usize = 256;

pub struct Agent {
    timeline: Timeline,
    sites: Sites,
    sampler: Sampler,
    /// By the key that their buffers share.
    processes: FxHashMap<u64, Process>,
    worlds: Vec<World>,
    ranks: Ranks,
    traces: Traces,
    exporter: Exporter,
    /// Calls of [`Agent::drain`] since steps were last released.
    drains: usize,
}

impl Agent {
    pub fn new(run: Run, settings: &Settings, timeline: Timeline, exporter: Exporter) -> Self {
        Self {
            sites: Sites::default(),
            sampler: Sampler::new(settings.sample, timeline.is_replay()),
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
        let header = &mapping.buffer().tables.header;
        if let Some(process) = self.processes.get_mut(&header.process.get()) {
            process.add_thread(mapping.clone());
        } else if header.lane.get() == 0 {
            let mut process = Process::new(mapping.clone());
            process.world = self.join_world(&process);
            self.ranks.add(process.identity(), process.started(&self.timeline));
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
            ));
            self.worlds.len() - 1
        });
        self.worlds[place].add_rank(identity.rank, identity.world_size);
        self.worlds[place].is_spread |= process.is_spread();
        self.worlds[place].is_bridged |= process.is_bridged();
        place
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
        self.timeline.tick();
        let mut more = false;
        for key in self.process_keys() {
            more |= self.advance(key);
        }
        self.release(Release::Complete);
        let finished = self.processes.extract_if(|_, process| process.is_finished());
        for (_, mut process) in finished {
            let totals = process.totals(&mut self.sites, &self.timeline);
            let end =
                self.worlds[process.world].aligned(process.rank, process.latest(&self.timeline));
            self.ranks.retire(process.rank, totals, end);
        }
        more
    }

    fn process_keys(&self) -> Vec<u64> {
        let mut keys: Vec<_> =
            self.processes.iter().map(|(key, process)| (process.rank, *key)).collect();
        keys.sort_unstable();
        keys.into_iter().map(|(_, key)| key).collect()
    }

    fn advance(&mut self, key: u64) -> bool {
        let Some(process) = self.processes.get_mut(&key) else { return false };
        process.advance(&mut Reading {
            timeline: &self.timeline,
            sites: &mut self.sites,
            sampler: &mut self.sampler,
            world: &mut self.worlds[process.world],
            ranks: &mut self.ranks,
        })
    }

    fn release(&mut self, release: Release) {
        self.drains = 0;
        let mut reached = vec![None; self.worlds.len()];
        for process in self.processes.values().filter(|process| !process.is_finished()) {
            let least = reached[process.world].get_or_insert(process.step());
            *least = process.step().min(*least);
        }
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
        self.timeline.tick();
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
            self.worlds[process.world].aligned(process.rank, process.latest(&self.timeline))
        };
        self.processes.values().map(of).fold(self.ranks.latest_end(), u64::max)
    }

    pub fn export_metrics(&mut self) {
        let now = self.latest();
        let mut by_rank: FxHashMap<u32, Vec<&mut Process>> = FxHashMap::default();
        self.processes
            .values_mut()
            .for_each(|process| by_rank.entry(process.rank).or_default().push(process));
        for (number, rank) in self.ranks.iter_mut() {
            let processes = by_rank.remove(number).unwrap_or_default();
            let totals = processes
                .into_iter()
                .map(|process| process.totals(&mut self.sites, &self.timeline));
            rank.export_metrics(totals, now, &mut self.exporter);
        }
        self.exporter.flush(Signal::Metrics);
    }

    /// Reads what is left, and exports it. `exit_code` is the job's, where there was one.
    pub fn finish(mut self, exit_code: Option<i32>) -> Summary {
        self.exporter.hurry();
        self.process_keys().into_iter().for_each(|key| self.end_process(key));
        while self.poll() || !self.processes.is_empty() {}
        self.release(Release::Everything);
        let start = self.worlds.iter().filter_map(World::start).min().unwrap_or(0);
        let period = start..self.latest().max(start);
        if self.worlds.iter().any(|world| world.speaks_for(0)) {
            self.traces.export_run(period.clone(), exit_code, &self.ranks, &mut self.exporter);
        }
        // Spans first, so that an exemplar never points at a trace that has not arrived.
        self.flush_spans();
        self.export_metrics();
        Summary::new(self.ranks, &self.worlds, period, self.exporter.finish())
    }
}
