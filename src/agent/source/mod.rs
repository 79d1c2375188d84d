//! Where data enters the agent: one process's buffers, and what they say of that process.

pub mod discovery;
pub mod selection;

use super::data::{RankInfo, SourceKind};
use super::time::{Nanos, Now, TickRate, Ticks, WallClock};
use crate::buffer::Mapping;
use crate::buffer::layout::{self, Buffer, runtime_state};
use crate::export::resource::RankIdentity;
use crate::model::hash;
use crate::procfs::pid::ProcessId;
use std::sync::Arc;

pub struct Source {
    pub kind: SourceKind,
    /// Known for a rank that the agent can see in `/proc`.
    pub id: Option<ProcessId>,
    /// These two are read once, before a stray pointer can overwrite them.
    pub rank: u32,
    pub rate: TickRate,
    /// The rank is its launcher's guess, because MPI had not given one when the process was attached.
    is_provisional: bool,
    /// One for each thread. Only the first holds what concerns the whole process.
    mappings: Vec<Arc<Mapping>>,
    /// False if the process had already exited when this agent took over.
    was_seen_alive: bool,
    /// When the process ended.
    pub end: Option<Ticks>,
}

impl Source {
    /// `shift` is given for an import, and moves its times.
    pub fn new(first: Arc<Mapping>, id: Option<ProcessId>, shift: Option<i64>) -> Self {
        let layout::Tables { header, process, .. } = first.buffer().tables;
        let kind = match shift {
            Some(shift) => SourceKind::Recording { shift },
            None if process.bridge.get() != 0 => SourceKind::RuntimeTrace,
            None if header.replayed.get() != 0 => SourceKind::SelfTimed,
            None => SourceKind::Rank,
        };
        // This comes before the rank is read, because MPI's confirmation publishes that.
        let is_provisional = process.provisional.acquire() != 0;
        Self {
            kind,
            id: id.filter(|_| kind == SourceKind::Rank),
            rank: process.rank.get() as u32,
            rate: TickRate(first.buffer().seconds_per_tick()),
            is_provisional,
            was_seen_alive: false,
            end: None,
            mappings: vec![first],
        }
    }

    pub fn add_thread(&mut self, mapping: Arc<Mapping>) {
        mapping.buffer().follow_selection(self.buffer(0));
        self.mappings.push(mapping);
    }

    pub fn buffer(&self, thread: usize) -> Buffer<'_> {
        self.mappings[thread].buffer()
    }

    pub fn mapping(&self, thread: usize) -> Arc<Mapping> {
        self.mappings[thread].clone()
    }

    pub fn buffers(
        &self,
    ) -> impl DoubleEndedIterator<Item = Buffer<'_>> + ExactSizeIterator + Clone {
        self.mappings.iter().map(|mapping| mapping.buffer())
    }

    pub fn header(&self) -> &layout::Process {
        &self.buffer(0).tables.process
    }

    pub fn is_running(&self) -> bool {
        self.end.is_none()
    }

    /// Whether its ticks are the node's, so that the agent's own time says how old its calls are.
    pub fn has_node_ticks(&self) -> bool {
        self.kind == SourceKind::Rank
    }

    #[inline]
    pub fn wall_time(&self, ticks: Ticks, clock: &WallClock) -> Nanos {
        match self.kind {
            SourceKind::Rank => clock.at(ticks),
            SourceKind::SelfTimed | SourceKind::RuntimeTrace => Nanos(ticks.0),
            SourceKind::Recording { shift } => Nanos(ticks.0).shifted(shift),
        }
    }

    pub fn info(&self, clock: &WallClock) -> RankInfo {
        let (header, buffer) = (self.header(), self.buffer(0));
        let identity = RankIdentity {
            rank: self.rank,
            world_size: header.world_size.get_known(),
            pid: header.pid.get_known(),
            program: buffer.name(header.program.get() as u16),
            host: buffer.name(header.host.get() as u16),
        };
        let is_resumed = buffer.tables.checkpoint.seen.get() != 0 && !self.was_seen_alive;
        RankInfo { identity, start: self.wall_time(self.start(), clock), is_resumed }
    }

    /// Processes with the same value may share steps. Those that state their own times share none with
    /// ranks, and neither do those that MPI has yet to number.
    pub fn launch(&self) -> u64 {
        let kind = u64::from(!self.has_node_ticks()) | u64::from(self.is_provisional) << 1;
        hash::mix(self.header().launch.get(), kind)
    }

    /// Whether MPI has given it a rank since it was attached.
    pub fn has_new_rank(&self) -> bool {
        self.is_provisional && self.header().provisional.acquire() == 0
    }

    /// Takes that rank. Says whether there is one.
    pub fn confirm_rank(&mut self) -> bool {
        let is_new = self.has_new_rank();
        if is_new {
            (self.is_provisional, self.rank) = (false, self.header().rank.get() as u32);
        }
        is_new
    }

    pub fn start(&self) -> Ticks {
        Ticks(self.header().started.get())
    }

    /// The latest time that any of its buffers holds.
    pub fn last_recorded(&self) -> Ticks {
        let latest = self.buffers().map(|buffer| buffer.tables.activity.latest.get());
        Ticks(latest.fold(self.header().ended.get(), u64::max)).max(self.start())
    }

    /// How far the process has come.
    pub fn latest(&self, now: Now) -> Ticks {
        self.end.unwrap_or_else(|| match self.header().ended.get() {
            _ if !self.has_node_ticks() => self.last_recorded(),
            0 => now.ticks,
            // Destructors that run after the exit handler may record calls too.
            _ => self.last_recorded().min(now.ticks),
        })
    }

    /// Tells the process that its agent lives, and an agent that takes over until when it did.
    pub fn note_served(&mut self, now: Now) {
        self.buffers().for_each(|it| it.tables.checkpoint.heartbeat.set(now.monotonic_ns));
        self.buffer(0).tables.checkpoint.seen.set(self.end.unwrap_or(now.ticks).0);
        self.was_seen_alive |= self.is_running();
    }

    /// The process is gone, and its buffers will not change any more.
    pub fn note_end(&mut self, now: Now, agent_start: Ticks) {
        let (tables, latest) = (self.buffer(0).tables, self.latest(now));
        // What an earlier agent left behind may have been dead for hours.
        let is_left_over = self.is_running() && !self.was_seen_alive && self.start() < agent_start;
        let busy_until = self.start() + Ticks(tables.activity.accounted.get());
        let last_sign =
            self.last_recorded().max(Ticks(tables.checkpoint.seen.get())).max(busy_until);
        self.end = Some(if is_left_over && self.has_node_ticks() {
            last_sign.min(latest)
        } else {
            latest
        });
    }

    /// Any end of an MPI program but `MPI_Finalize` is a crash.
    pub fn has_crashed(&self) -> bool {
        match self.header().runtime_state.get() {
            runtime_state::INITIALIZED => true,
            runtime_state::FINALIZED => false,
            _ => self.has_node_ticks() && self.header().ended.get() == 0,
        }
    }
}
