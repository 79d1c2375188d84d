//! One process's buffers, as the agent works through them.
//!
//! [`cutting`] finds where each step ends, [`choosing`] asks whether it is kept, and [`reading`]
//! hands its calls to the world. [`history`] goes back for a step that turns out to matter.

mod bookmark;
mod changes;
mod choosing;
mod cutting;
mod history;
mod reading;
mod suspended;
mod waiting;

pub use waiting::{Target, Waiting};

use super::Timeline;
use super::kernel::Observer;
use super::metrics::Totals;
use super::pid::ProcessId;
use super::rank::Ranks;
use super::sampling::Sampler;
use super::sites::Sites;
use super::step::StepKey;
use super::suspension::Periods;
use super::thread::Thread;
use super::world::World;
use crate::buffer::{Mapping, layout};
use crate::export::resource::RankIdentity;
use crate::model::hash;
use cutting::Begin;
use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;

/// A turn ends after this many steps, so that no rank runs far ahead of the others.
pub const STEPS_A_TURN: u64 = 256;

/// What the rest of the agent lends a process for its turn.
pub struct Reading<'a> {
    pub timeline: &'a Timeline,
    pub sites: &'a mut Sites,
    pub sampler: &'a mut Sampler,
    pub world: &'a mut World,
    pub ranks: &'a mut Ranks,
}

pub struct Process {
    pub rank: u32,
    /// The rank is its launcher's guess, because MPI had not given one when it was attached.
    is_provisional: bool,
    /// Known for a process that runs on this node, where the agent can see it.
    pub id: Option<ProcessId>,
    /// When any rank of its world was suspended.
    pub world_suspended: Periods,
    suspensions: suspended::Suspensions,
    /// How long ago any of its threads made progress, as of the last look.
    pub idle_seconds: f64,
    pub world: usize,
    /// Its last turn left something to read.
    pub is_behind: bool,
    replayed: bool,
    /// The first has the process's own description.
    threads: Vec<Thread>,
    /// Of the step, or part of one, that the cursors are in.
    begin: Begin,
    taking: Option<reading::Taking>,
    judge: choosing::Judge,
    /// The latest steps that were not kept, oldest first.
    passed: VecDeque<history::Passed>,
    transitions: Vec<changes::Transition>,
    kernel: Option<Observer>,
    /// By this agent.
    was_seen_alive: bool,
    /// When it ended, in ticks, and when the last of it was read.
    end: Option<u64>,
    pub finished: Option<Instant>,
}

impl Process {
    pub fn new(first: Arc<Mapping>, id: Option<ProcessId>) -> Self {
        let tables = first.buffer().tables;
        let replayed = tables.header.replayed.get() != 0;
        let id = id.filter(|_| !replayed);
        let begin = Begin::resumed(&tables.checkpoint)
            .unwrap_or(Begin::first(tables.process.started.get()));
        Self {
            // Before the rank, which MPI's confirmation publishes.
            is_provisional: tables.process.provisional.acquire() != 0,
            rank: tables.process.rank.get() as u32,
            id,
            world_suspended: Periods::default(),
            suspensions: suspended::Suspensions::default(),
            idle_seconds: 0.0,
            world: 0,
            is_behind: false,
            replayed,
            begin,
            taking: None,
            judge: choosing::Judge::new(begin.ticks),
            passed: VecDeque::new(),
            transitions: Vec::new(),
            kernel: id.map(|id| Observer::new(id.in_proc)),
            was_seen_alive: false,
            end: None,
            finished: None,
            threads: vec![Thread::new(first.clone(), id.map(|id| id.in_proc))],
        }
    }

    pub fn add_thread(&mut self, mapping: Arc<Mapping>) {
        mapping.buffer().follow_selection(self.threads[0].buffer());
        self.threads.push(Thread::new(mapping, self.id.map(|id| id.in_proc)));
    }

    fn description(&self) -> &layout::Process {
        &self.threads[0].buffer().tables.process
    }

    fn seconds(&self, ticks: u64) -> f64 {
        ticks as f64 * self.threads[0].buffer().seconds_per_tick()
    }

    pub fn identity(&self) -> RankIdentity {
        let (process, buffer) = (self.description(), self.threads[0].buffer());
        RankIdentity {
            rank: self.rank,
            world_size: process.world_size.get_known(),
            pid: process.pid.get_known(),
            program: buffer.name(process.program.get() as u16),
            host: buffer.name(process.host.get() as u16),
        }
    }

    /// Replayed ranks share no steps with those that run, and neither do those that MPI has yet to number.
    pub fn launch(&self) -> u64 {
        let kind = u64::from(self.replayed) | u64::from(self.is_provisional) << 1;
        hash::mix(self.description().launch.get(), kind)
    }

    /// Takes the rank that MPI has given since the process was attached. Says whether it has.
    pub fn confirm_rank(&mut self) -> bool {
        let is_new = self.is_provisional && self.description().provisional.acquire() == 0;
        if is_new {
            (self.is_provisional, self.rank) = (false, self.description().rank.get() as u32);
        }
        is_new
    }

    /// Whether it is a runtime's own trace of a rank that runs.
    pub fn is_bridged(&self) -> bool {
        self.description().bridge.get() != 0
    }

    /// Whether its launcher has started ranks on other nodes too.
    pub fn is_spread(&self) -> bool {
        self.description().spans_nodes.get() != 0
    }

    /// The step that is being read.
    pub fn step(&self) -> StepKey {
        self.begin.step
    }

    /// The number of the step that the process itself is in.
    pub fn steps_ended(&self) -> u64 {
        self.description().steps.get()
    }

    pub fn is_running(&self) -> bool {
        self.end.is_none()
    }

    pub fn started(&self, timeline: &Timeline) -> u64 {
        timeline.ns(self.description().started.get(), self.replayed)
    }

    pub fn latest(&self, timeline: &Timeline) -> u64 {
        timeline.ns(self.latest_ticks(timeline), self.replayed)
    }

    fn recorded_ticks(&self) -> u64 {
        let recorded =
            self.threads.iter().map(|thread| thread.buffer().tables.activity.latest.get());
        recorded.fold(self.begin.ticks, u64::max).max(self.description().ended.get())
    }

    fn latest_ticks(&self, timeline: &Timeline) -> u64 {
        self.end.unwrap_or_else(|| match self.description().ended.get() {
            _ if self.replayed => self.recorded_ticks(),
            0 => timeline.now(),
            // Destructors that run after the exit handler may record calls too.
            _ => self.recorded_ticks().min(timeline.now()),
        })
    }

    pub fn end(&mut self, timeline: &Timeline) {
        let (tables, latest) = (self.threads[0].buffer().tables, self.latest_ticks(timeline));
        let started = tables.process.started.get();
        // What an earlier agent left behind may have been dead for hours.
        let is_left_over =
            self.is_running() && !self.was_seen_alive && started < timeline.beginning();
        let busy_until = started.saturating_add(tables.activity.accounted.get());
        let last_sign = self.recorded_ticks().max(tables.checkpoint.seen.get()).max(busy_until);
        self.end =
            Some(if is_left_over && !self.replayed { last_sign.min(latest) } else { latest });
    }

    pub fn observe_kernel(&mut self) {
        if let Some(observer) = self.kernel.as_mut().filter(|_| self.end.is_none()) {
            observer.look_if_due();
        }
    }

    pub fn totals(&mut self, sites: &mut Sites, timeline: &Timeline) -> Totals {
        let lifetime = self.description().started.get()..self.latest_ticks(timeline);
        let totals = self.active_totals(sites, lifetime);
        Totals {
            is_bridged: self.is_bridged(),
            steps: self.steps_ended(),
            kernel: self.kernel.as_ref().and_then(Observer::figures),
            ..totals
        }
    }
}
