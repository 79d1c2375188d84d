//! Gathers metrics by rank and process, and adds up the processes of each rank.
//!
//! When a script launches twice in one run, a node may get a second agent, whose counters begin at
//! zero again. An agent that takes over from a killed one goes on with the same process's counters.

use super::attributes::Attributes;
use super::{metrics, usage};
use crate::export::wire::{Resource, metrics::Metric};
use crate::model::names;
use crate::report::figures::{Figures, Rank};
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
            figures.user = of.text(names::OWNER).map(Into::into);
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
            self.figures.add_process(rank, later.into());
        }
        self.figures
    }
}
