//! Turns a node's buffers into traces and metrics.
//!
//! ```text
//! source ─► segment ─► sample ─► decode ─► assemble ─► Step ───────┐    ┌─► spans ───┐
//!    │                                                             ├────┼─► metrics ─┴─► export
//!    └────► observe ─► counters, resources, waits ─► Snapshot ─────┘    ├─► hang detector
//!                                                                       └─► node state, status
//! ```
//!
//! A stage owns its state, knows only the [`data`] on either side of it, and is given the time.
//! [`pipeline`] wires the stages together. [`Agent`] alone reads the clock, once for each round.
//! [`service`] keeps the schedule for a running job, and an import keeps its own.

mod assemble;
pub mod data;
mod decode;
mod ending;
mod observe;
mod pipeline;
mod sample;
mod segment;
pub mod service;
mod sinks;
mod sites;
mod source;
#[cfg(test)]
mod testing;
mod time;

pub use ending::Ending;
pub use sinks::hangs::cycles;

use crate::buffer::Mapping;
use crate::buffer::clock::{self, Clock};
use crate::export::resource::Run;
use crate::export::{Exporter, Signal};
use crate::model::settings::Settings;
use crate::procfs::resources::CpuUse;
use assemble::Release;
use data::Stall;
use observe::suspension::GapDetector;
use pipeline::Pipeline;
use sinks::Sinks;
use std::sync::Arc;
use std::time::Duration;
use time::{Nanos, Now, TickRate, Ticks, WallClock};

pub struct Agent {
    clock: Clock,
    pipeline: Pipeline,
    gaps: GapDetector,
    /// When the processes last had their turns.
    last_round: Nanos,
    /// Calls of [`Agent::drain`] since steps were last released.
    drains: usize,
}

impl Agent {
    /// For the ranks that run on this node.
    pub fn for_job(run: Run, settings: &Settings, exporter: Exporter) -> Self {
        Self::new(run, settings, None, exporter)
    }

    /// For a recording, whose times are moved by `shift` nanoseconds.
    pub fn for_import(run: Run, settings: &Settings, shift: i64, exporter: Exporter) -> Self {
        Self::new(run, settings, Some(shift), exporter)
    }

    /// Says whether the tracer has already put the times of all ranks on one clock.
    pub fn with_common_clock(mut self, is_common: bool) -> Self {
        self.pipeline.has_common_clock = is_common;
        self
    }

    fn new(run: Run, settings: &Settings, shift: Option<i64>, exporter: Exporter) -> Self {
        let clock = Clock::of_this_node();
        let (rate, (ticks, ns)) =
            (TickRate(clock.seconds_per_tick()), clock.paired_reading(clock::unix_ns));
        let (wall_clock, sinks) =
            (WallClock::new(rate, Ticks(ticks), Nanos(ns)), Sinks::new(run, settings, exporter));
        let pipeline = Pipeline::new(settings, wall_clock, shift, sinks);
        Self {
            clock,
            pipeline,
            gaps: GapDetector::new(Ticks(ticks)),
            last_round: Nanos(ns),
            drains: 0,
        }
    }

    /// Reads the clock. Nothing is read at a new time before the suspensions up to it are known.
    fn now(&mut self) -> Now {
        let (ticks, wall_clock) = (Ticks(self.clock.ticks()), &mut self.pipeline.clock);
        if wall_clock.needs_anchor(ticks) {
            let (ticks, ns) = self.clock.paired_reading(clock::unix_ns);
            wall_clock.anchor(Ticks(ticks), Nanos(ns));
        }
        let now = Now { ticks, wall: wall_clock.at(ticks), monotonic_ns: clock::monotonic_ns() };
        if self.pipeline.is_live() {
            let due =
                self.gaps.begin_round(ticks, self.pipeline.clock.rate(), CpuUse::of_this_thread);
            self.pipeline.observe_suspensions(due, now);
        }
        now
    }

    /// A process's first buffer must come before its others.
    pub fn attach(&mut self, mapping: Arc<Mapping>) {
        self.pipeline.attach(mapping, None);
    }

    /// Gives each process a turn, and exports the steps that are ready. Says whether there is more.
    pub fn poll(&mut self) -> bool {
        let now = self.now();
        self.drains = 0;
        self.pipeline
            .run_round(now.wall.since(std::mem::replace(&mut self.last_round, now.wall)), now)
    }

    /// Reads all that one process has written, for a writer that waits for room.
    pub fn drain(&mut self, process: u64) {
        let now = self.now();
        self.pipeline.read_all(Some(process), now);
        // Releasing looks at every process, so it is done once for as many drains.
        self.drains += 1;
        while self.drains >= self.pipeline.process_count() {
            self.pipeline.read_all(None, now);
            if !self.pipeline.release(Release::Ready, now) {
                self.drains = 0;
                break;
            }
        }
    }

    /// For a recording that is still being written: exports the steps that have waited long enough.
    pub fn release_overdue(&mut self) {
        let now = self.now();
        self.pipeline.release(Release::Overdue, now);
    }

    pub fn flush_spans(&mut self) {
        self.pipeline.sinks.exporter.flush(Signal::Traces);
    }

    /// The latest time that any rank has reached, in nanoseconds since 1970.
    pub fn latest(&mut self) -> u64 {
        let now = self.now();
        self.pipeline.latest(now).0
    }

    fn observe_resources(&mut self, may_be_early: bool) {
        for _ in 0..self.pipeline.process_count() {
            let now = self.now();
            if !self.pipeline.observe_resources(may_be_early, now) {
                break;
            }
        }
    }

    /// `stalls` are those of the hang detector's last look.
    pub fn export_metrics(&mut self, stalls: &[Stall]) {
        self.observe_resources(true);
        let now = self.now();
        let snapshot = self.pipeline.snapshot(stalls, now);
        self.pipeline.sinks.add_snapshot(&snapshot, self.pipeline.settings.series);
    }

    /// Reads what is left, and exports its spans. `exit_code` is the job's, where there was one.
    pub fn finish(mut self, exit_code: Option<i32>) -> Ending {
        self.pipeline.sinks.exporter.hurry();
        let now = self.now();
        self.pipeline.end_all_processes(now);
        while self.pipeline.process_count() > 0 {
            if !self.poll() && self.pipeline.process_count() > 0 {
                // Source lines are still being looked up.
                std::thread::sleep(Duration::from_millis(1));
            }
        }
        let now = self.now();
        self.pipeline.finish(now, exit_code)
    }
}
