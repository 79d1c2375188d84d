//! What only a running job asks of the agent: new settings, a look for stuck ranks, and its status.

use super::metrics::OperationTotals;
use super::process::{Process, Waiting};
use super::sampling::Cut;
use super::stalls::{self, Alarm, Stall, SuspensionNotice};
use super::{Agent, Totals};
use crate::control::proto::{RankStatus, Status};
use crate::export::wire::any_value;
use crate::model::{Category, names, settings::Settings};
use std::sync::Arc;

impl Agent {
    /// They apply to the steps that no rank of this node has begun.
    pub(super) fn change_settings(&mut self, new: Settings) {
        let (old, new) = (self.settings.clone(), Arc::new(new));
        self.timeline.tick();
        self.processes
            .values_mut()
            .for_each(|process| process.begin_change(&old, &new, &self.timeline));
        // Only now that all ranks record by both is a step that begins later sure to be whole.
        self.timeline.tick();
        let second = self.timeline.now_ns() / 1_000_000_000;
        for (place, world) in self.worlds.iter_mut().enumerate() {
            let mut own = Vec::from_iter(
                self.processes.values_mut().filter(|process| process.world == place),
            );
            let cut = Cut {
                number: own.iter().map(|process| process.steps_ended()).max().unwrap_or(0),
                second,
            };
            own.iter_mut().for_each(|process| process.cut_change(cut));
            world.eras.begin(cut, new.clone());
        }
        self.settings = new;
    }

    /// The share of its fullest ring that any rank has written since this was last asked.
    pub(super) fn filled(&mut self) -> f64 {
        self.processes.values_mut().map(Process::filled).fold(0.0, f64::max)
    }

    /// Tells the other nodes of a suspended rank here, and keeps one there from making ranks here stuck.
    pub(super) fn share_suspensions(&mut self, notice: &mut SuspensionNotice) {
        let is_spread = self.worlds.iter().any(|world| world.is_spread);
        let Some(limit) = self.settings.stuck_after.0.filter(|_| is_spread) else { return };
        let is_suspended = self.processes.values().any(|it| it.seconds_suspended_now() > 0.0);
        let longest = self.stalls.iter().map(|it| it.waiting.idle_seconds).fold(0.0, f64::max);
        if let Some(time) = notice.exchange(is_suspended, longest, limit) {
            let ticks = (time.as_secs_f64() / self.timeline.seconds(0..1)) as u64;
            let period = self.timeline.now().saturating_sub(ticks)..self.timeline.now();
            self.processes.values_mut().for_each(|it| it.world_suspended.add(period.clone()));
        }
    }

    /// Says whether the alarm had news.
    pub(super) fn look_at_ranks(&mut self, alarm: &mut Alarm) -> bool {
        self.examine_waits();
        let running = self.processes.values().filter(|process| process.is_running());
        alarm.consider(&self.stalls, &Vec::from_iter(running), &self.settings, &self.ranks.run)
    }

    pub(super) fn observe_kernel(&mut self) {
        self.processes.values_mut().for_each(Process::observe_kernel);
    }

    fn examine_waits(&mut self) {
        let mut by_world: Vec<Vec<(&Process, Option<Waiting>)>> =
            vec![Vec::new(); self.worlds.len()];
        for process in self.processes.values_mut().filter(|process| process.is_running()) {
            let waiting = process.waiting(&mut self.sites, &self.timeline);
            by_world[process.world].push((process, waiting));
        }
        let worlds = by_world.iter().zip(&self.worlds);
        let stalls = worlds.flat_map(|(running, world)| {
            stalls::examine(running, world, self.settings.stuck_after)
        });
        self.stalls = stalls.collect();
    }

    /// `OTEL_SERVICE_NAME`, or else the program, once a rank has shown itself.
    pub(super) fn service_name(&self) -> Option<String> {
        let resource = &self.ranks.first()?.resource;
        let name = resource.attributes.iter().find(|pair| pair.key == names::SERVICE_NAME)?;
        let any_value::Value::StringValue(text) = name.value.clone()?.value? else { return None };
        Some(text)
    }

    pub(super) fn status(&mut self) -> Status {
        self.tick();
        self.examine_waits();
        let keys = self.process_keys();
        // A runtime's own trace stands for a rank only where that has no buffer of its own.
        let has_own = self.processes.values().any(|process| !process.is_bridged());
        let rank_status = |key| {
            let process = self.processes.get_mut(&key)?;
            let stall = self.stalls.iter().find(|stall| stall.rank == process.rank);
            (process.is_running() && process.is_bridged() != has_own).then(|| {
                let totals = process.totals(&mut self.sites, &self.timeline);
                RankStatus {
                    rank: process.rank,
                    pid: process.id.map(|id| id.in_proc).or(process.identity().pid),
                    ..rank_status(&totals, stall)
                }
            })
        };
        let ranks = keys.into_iter().filter_map(rank_status).collect();
        let mut deadlock = Vec::from_iter(
            self.stalls.iter().filter(|stall| stall.is_deadlocked).map(|stall| stall.rank),
        );
        deadlock.sort_unstable();
        let program = self.ranks.first().and_then(|rank| rank.identity.program.clone());
        Status { settings: None, program, ranks, deadlock }
    }
}

fn rank_status(totals: &Totals, stall: Option<&Stall>) -> RankStatus {
    let of_runtime =
        || totals.operations.iter().filter(|(operation, _)| operation.category != Category::User);
    let sum = |figure: fn(&OperationTotals) -> u64| {
        of_runtime().map(|(_, of)| figure(of)).fold(0, u64::saturating_add)
    };
    let waiting = stall.map(|stall| &stall.waiting);
    RankStatus {
        operation: waiting.map(|waiting| waiting.site.operation.name.clone()),
        peer: waiting.and_then(|waiting| waiting.peer),
        place: waiting.and_then(|waiting| waiting.site.location.short()),
        seconds: waiting.map_or(0.0, |waiting| waiting.seconds),
        is_polling: waiting.is_some_and(|waiting| waiting.is_polling),
        is_stuck: stall.is_some_and(|stall| stall.is_stuck),
        awaited: stall.map(|stall| stall.awaited.iter().copied().collect()).unwrap_or_default(),
        lifetime_seconds: totals.lifetime_seconds,
        compute_seconds: totals.compute_seconds,
        steps: totals.steps,
        operations: sum(|of| of.count),
        sent_bytes: sum(|of| of.bytes[0]),
        received_bytes: sum(|of| of.bytes[1]),
        ..RankStatus::default()
    }
}
