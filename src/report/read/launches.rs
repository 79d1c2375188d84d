//! Gathers metrics by rank and process, and adds up the processes of each rank.
//!
//! When a script launches twice in one run, a node may get a second agent, whose counters begin at
//! zero again. An agent that takes over from a killed one goes on with the same process's counters.

use super::attributes::Attributes;
use super::{metrics, usage};
use crate::export::wire::{Resource, metrics::Metric};
use crate::model::names;
use crate::report::figures::{Figures, Rank};
use crate::report::numbers::total;
use crate::report::site::Sites;
use std::collections::BTreeMap;

#[derive(Default)]
pub struct Launches {
    /// The run's figures. Their ranks are filled in by `finish`.
    figures: Figures,
    processes: BTreeMap<Process, Rank>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Process {
    pub rank: u32,
    pid: Option<u32>,
}

impl Launches {
    /// Takes in what a resource says of its run and its rank. A node's sum has no rank.
    pub fn add_resource(&mut self, resource: Option<&Resource>) -> Option<Process> {
        let (of, figures) = (Attributes::of(resource), &mut self.figures);
        let process = Process { rank: of.integer(names::RANK)?, pid: of.integer(names::PID) };
        let program = of.text(names::SERVICE_NAME).filter(|name| *name != names::UNKNOWN_SERVICE);
        if self.processes.first_key_value().is_none_or(|(lowest, _)| process < *lowest) {
            figures.job = of.text(names::JOB).unwrap_or_default().into();
            figures.run = of.text(names::RUN).unwrap_or_default().into();
            figures.program = program.map(Into::into);
        }
        figures.world_size = figures.world_size.max(of.integer(names::WORLD_SIZE));
        let known = || Rank {
            host: of.text(names::HOST).map(Into::into),
            program: program.map(Into::into),
            ..Rank::default()
        };
        self.processes.entry(process).or_insert_with(known);
        Some(process)
    }

    pub fn add_metrics<'a>(
        &mut self,
        resource: Option<&Resource>,
        all: impl IntoIterator<Item = &'a Metric>,
    ) {
        if let Some(rank) = self.add_resource(resource).and_then(|it| self.processes.get_mut(&it)) {
            all.into_iter().for_each(|metric| metrics::add(metric, rank, &mut self.figures));
        }
    }

    pub fn sites(&mut self) -> &mut Sites {
        &mut self.figures.sites
    }

    pub fn finish(mut self) -> Figures {
        let mut processes = Vec::from_iter(self.processes);
        processes.sort_by_key(|(_, of)| of.history.intervals().next().map(|(time, _)| time.start));
        for (Process { rank, .. }, mut later) in processes {
            later.note_recovery();
            usage::drop_ended_gauges(&mut later);
            let sum = match self.figures.ranks.remove(&rank) {
                Some(earlier) => add_up(earlier, later),
                None => later,
            };
            self.figures.ranks.insert(rank, sum);
        }
        self.figures
    }
}

fn add_up(mut sum: Rank, later: Rank) -> Rank {
    fn merge<K: Ord, V: Default>(
        into: &mut BTreeMap<K, V>,
        more: BTreeMap<K, V>,
        add: fn(&mut V, V),
    ) {
        more.into_iter().for_each(|(key, value)| add(into.entry(key).or_default(), value));
    }
    let add_count = |sum: &mut u64, more| *sum = total([*sum, more]);
    let counts = |a: Option<u64>, b| a.into_iter().chain(b).reduce(u64::saturating_add);
    merge(&mut sum.operations, later.operations, |sum, more| sum.add(&more));
    merge(&mut sum.site_seconds, later.site_seconds, |sum, more| *sum += more);
    merge(&mut sum.peer_bytes, later.peer_bytes, add_count);
    add_count(&mut sum.dropped_links, later.dropped_links);
    merge(&mut sum.dropped_spans, later.dropped_spans, add_count);
    sum.unseen_libraries.extend(later.unseen_libraries);
    sum.history.append(&later.history, sum.compute_seconds);
    sum.usage.add(&later.usage);
    sum.io.iter_mut().zip(later.io).for_each(|(sum, more)| sum.add(more));
    Rank {
        peak_memory_bytes: sum.peak_memory_bytes.max(later.peak_memory_bytes),
        threads: sum.threads.max(later.threads),
        death: sum.death.or(later.death),
        compute_seconds: sum.compute_seconds + later.compute_seconds,
        elapsed_seconds: sum.elapsed_seconds + later.elapsed_seconds,
        open_seconds: sum.open_seconds + later.open_seconds,
        suspended_seconds: sum.suspended_seconds + later.suspended_seconds,
        steps: counts(sum.steps, later.steps),
        unplaced_seconds: sum.unplaced_seconds + later.unplaced_seconds,
        unplaced_bytes: total([sum.unplaced_bytes, later.unplaced_bytes]),
        cpu_seconds: sum.cpu_seconds.into_iter().chain(later.cpu_seconds).reduce(|a, b| a + b),
        agent_cpu_seconds: sum.agent_cpu_seconds.max(later.agent_cpu_seconds),
        forced_switches: counts(sum.forced_switches, later.forced_switches),
        cores: later.cores.or(sum.cores),
        stuck: later.stuck.or(sum.stuck),
        ..sum
    }
}
