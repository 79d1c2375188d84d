//! The way of all that is not a step: counters, resources, waits and suspensions.

use super::Pipeline;
use super::process::Process;
use crate::agent::data::{AgentHealth, NodeState, RankActivity, Snapshot, SourceKind, Stall};
use crate::agent::observe::suspension::KernelState;
use crate::agent::sinks::{hangs, status};
use crate::agent::time::{Nanos, Now, Ticks};
use crate::control::proto::Status;
use crate::export::resource::RankIdentity;
use crate::model::ranges::hull;
use crate::procfs::pid::ProcessId;
use crate::procfs::{resources::Resources, scheduling::Scheduling};
use crate::stacks::Sampler;
use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

const STATE_SAMPLES_A_ROUND: usize = 4;
/// A look at a process's resources reads several files, so a node with many ranks has them less often.
const LOOK_GAP_A_PROCESS: Duration = Duration::from_millis(16);
/// A stack that is older than this says nothing of what a rank does now.
const CURRENT_STACK_NS: i64 = 20_000_000_000;

impl Pipeline {
    /// The latest time that any rank has reached.
    pub fn latest(&self, now: Now) -> Nanos {
        let of = |Process { source, world, .. }: &Process| {
            let time = source.wall_time(source.latest(now), &self.clock);
            self.worlds.get(*world).assembler.alignment.aligned(source.rank, time)
        };
        self.processes
            .values()
            .map(|process| of(process))
            .chain(self.ledger.period.as_ref().map(|it| it.end))
            .max()
            .unwrap_or_default()
    }

    pub fn snapshot(&mut self, stalls: &[Stall], now: Now) -> Snapshot {
        let (time, mut ranks) = (self.latest(now), self.ledger.totals());
        for process in self.processes.values_mut() {
            self.sites.update(&mut process.sites, &process.source, now.wall);
            let own = process.snapshot(&self.worlds.get(process.world).suspended, now);
            ranks.entry(process.source.rank).and_modify(|rank| rank.add(&own));
        }
        let cores = self.allocation.map(|allocation| allocation.share(ranks.len()));
        for (number, rank) in &mut ranks {
            rank.usage.allocated_cores = cores;
            rank.function_seconds = self.sinks.stacks.function_seconds(*number);
        }
        for stall in stalls.iter().filter(|stall| stall.is_stuck) {
            ranks.entry(stall.rank).and_modify(|rank| rank.stuck.push(stall.clone()));
        }
        let health = self.is_live().then(|| AgentHealth {
            settings: self.settings.clone(),
            exported_spans: self.sinks.exported_spans(),
            resources: ProcessId::own()
                .and_then(|own| Resources::of(own.in_proc))
                .unwrap_or_default(),
        });
        Snapshot {
            time,
            ranks: ranks.into_values().collect(),
            world_size: self.worlds.largest_size,
            health,
        }
    }

    pub fn state(&mut self, stalls: &[Stall], now: Now) -> NodeState {
        let snapshot = self.snapshot(stalls, now);
        self.sinks.note_stuck_ranks(&snapshot);
        self.state_of(snapshot)
    }

    pub(super) fn state_of(&self, Snapshot { time, ranks, health, .. }: Snapshot) -> NodeState {
        let starts = ranks.iter().map(|rank| rank.info.start);
        let ended = self.ledger.period.clone().filter(|_| self.processes.is_empty());
        let period = ended.unwrap_or(starts.min().unwrap_or(time)..time);
        NodeState {
            run: self.sinks.run().clone(),
            ranks,
            kept_steps: self.sinks.kept_steps(),
            last_stuck: self.sinks.last_stuck.clone(),
            agent_cpu_seconds: health.map_or(0.0, |health| health.resources.cpu_seconds),
            period: period.start.0..period.end.0.max(period.start.0),
            shared_launches: self.worlds.shared_launches.clone(),
            is_leader: self.worlds.is_leader,
            has_running_ranks: self.has_running_ranks(),
        }
    }

    pub fn has_running_ranks(&self) -> bool {
        self.processes.values().any(|process| process.source.is_running())
    }

    /// This node's share of the ranks, once it has had a launch with ranks on other nodes.
    pub fn share_of_job(&self) -> Option<f64> {
        self.worlds.share_of_job
    }

    /// Looks at one process whose turn it is, so that `now` is as fresh as the kernel's figures. Says
    /// whether there was one. A look may come early where that saves another soon after.
    pub fn observe_resources(&mut self, may_be_early: bool, now: Now) -> bool {
        let least_gap = LOOK_GAP_A_PROCESS.mul_f64(self.processes.len() as f64);
        let is_due = |(_, it): &(&u64, &mut Box<Process>)| {
            it.source.is_running()
                && it.source.id.is_some()
                && it.resources.is_due(now.wall, least_gap, may_be_early)
        };
        let Some((key, process)) = self.processes.iter_mut().find(is_due) else { return false };
        self.sites.update(&mut process.sites, &process.source, now.wall);
        process.observe_resources(now);
        if let Some((sampler, target)) =
            self.stack_sampler.as_ref().zip(process.changed_stack_target())
        {
            sampler.watch(*key, target);
        }
        true
    }

    pub fn collect_stacks(&mut self, now: Now) {
        self.sinks.add_stacks(self.stack_sampler.iter().flat_map(Sampler::rounds), now.wall);
    }

    /// Looks at the next few ranks that have been blocked lately. Says whether there are any.
    pub fn sample_thread_states(&mut self) -> bool {
        let mut keys = Vec::from_iter(self.processes.keys().copied());
        keys.sort_unstable_by_key(|key| key.wrapping_sub(self.last_sampled).wrapping_sub(1));
        let sample = |key: &u64| {
            let running = self.processes.get_mut(key).filter(|it| it.source.is_running());
            running.is_some_and(|it| it.resources.sample_state(&it.source))
        };
        let last = keys.into_iter().filter(sample).take(STATE_SAMPLES_A_ROUND).last();
        self.last_sampled = last.unwrap_or(0);
        last.is_some()
    }

    /// Looks at all ranks if `due` is given, and else only at those that are stopped. It holds the gap
    /// in which the agent did not run, if there was one.
    pub fn observe_suspensions(&mut self, due: Option<Option<Range<Ticks>>>, now: Now) {
        let mut by_world: BTreeMap<u64, Range<Ticks>> = BTreeMap::new();
        for process in self.processes.values_mut() {
            let Process { source, suspensions, segmenter, world, .. } = &mut **process;
            let Some(id) = source
                .id
                .filter(|_| source.is_running() && (due.is_some() || suspensions.is_stopped()))
            else {
                continue;
            };
            let kernel = |may_be_stopped| {
                let own = Scheduling::of(id)?;
                Some(KernelState {
                    cpu_seconds: own.cpu_seconds,
                    is_stopped: may_be_stopped && own.is_suspended(id),
                })
            };
            if let Some(period) = suspensions.look(
                (source, segmenter.driver()),
                kernel,
                due.clone().flatten(),
                now.ticks,
            ) {
                // The periods were all found in one round, and so lie close together.
                let all = by_world.entry(*world).or_insert(period.clone());
                *all = hull(all, &period);
            }
        }
        by_world
            .into_iter()
            .for_each(|(world, period)| self.worlds.get_mut(world).suspended.add(period));
    }

    /// A rank on another node was suspended in this period.
    pub fn add_remote_suspension(&mut self, period: Range<Ticks>) {
        self.worlds.iter_mut().for_each(|(_, stages)| stages.suspended.add(period.clone()));
    }

    pub fn spans_nodes(&self) -> bool {
        self.processes.values().any(|process| self.worlds.get(process.world).world.spans_nodes)
    }

    /// What each running rank is doing, and the hang detector's view of those that wait.
    pub fn observe_waits(&mut self, now: Now) -> (Vec<RankActivity>, Vec<Stall>) {
        let mut by_world: BTreeMap<u64, Vec<RankActivity>> = BTreeMap::new();
        for process in self.processes.values_mut() {
            self.sites.update(&mut process.sites, &process.source, now.wall);
            let activity = process.activity(&self.worlds.get(process.world).suspended, now);
            by_world.entry(process.world).or_default().extend(activity);
        }
        let find = |(world, running): (&u64, &Vec<_>)| {
            hangs::find_stalls(&self.worlds.get(*world).world, running, self.settings.stuck_after.0)
        };
        let stalls = by_world.iter().flat_map(find).collect();
        (by_world.into_values().flatten().collect(), stalls)
    }

    pub fn status(&mut self, now: Now) -> Status {
        let (_, stalls) = self.observe_waits(now);
        self.collect_stacks(now);
        let recently = now.wall.shifted(-CURRENT_STACK_NS);
        // A runtime's own trace stands for a rank only where that has no buffer of its own.
        let is_trace = |process: &Process| process.source.kind == SourceKind::RuntimeTrace;
        let shows_traces = self.processes.values().all(|process| is_trace(process));
        let shown = self
            .processes
            .values_mut()
            .filter(|it| it.source.is_running() && is_trace(it) == shows_traces);
        let mut ranks = Vec::from_iter(shown.map(|process| {
            let (rank, header) = (process.source.rank, process.source.header());
            let pid = process.source.id.map(|id| id.in_proc).or(header.pid.get_known());
            status::of_rank(
                rank,
                (self.ledger.host(rank), pid, self.sinks.stacks.current_function(rank, recently)),
                &process.counters(now),
                stalls.iter().find(|stall| stall.rank == rank),
            )
        }));
        ranks.sort_by_key(|status| status.rank);
        let mut deadlock = Vec::from_iter(
            stalls.iter().filter(|stall| stall.is_deadlocked).map(|stall| stall.rank),
        );
        deadlock.sort_unstable();
        Status {
            world_size: self.worlds.largest_size,
            program: self.first_rank().and_then(|it| it.program.clone()),
            ranks,
            deadlock,
            ..Status::default()
        }
    }

    pub fn first_rank(&self) -> Option<&RankIdentity> {
        self.ledger.first_rank().map(|info| &info.identity)
    }

    pub fn running_ids(&self) -> impl Iterator<Item = ProcessId> {
        self.processes.values().filter(|it| it.source.is_running()).filter_map(|it| it.source.id)
    }

    /// The share of its fullest ring that any rank has written since this was last asked.
    pub fn ring_growth(&mut self) -> f64 {
        self.processes.values_mut().map(|process| process.ring_growth()).fold(0.0, f64::max)
    }
}
