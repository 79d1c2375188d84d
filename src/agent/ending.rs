//! An agent whose ranks have all ended. Its last metrics wait for the job's verdict.

use super::data::{NodeSamples, NodeState, Snapshot, Verdict};
use super::sinks::Sinks;
use crate::export::Exporter;
use crate::model::settings::SeriesBy;

pub struct Ending {
    pub state: NodeState,
    /// False on all but one of a run's nodes.
    pub speaks_for_run: bool,
    pub(super) last: Snapshot,
    pub(super) by: SeriesBy,
    pub(super) sinks: Sinks,
}

impl Ending {
    pub fn samples(&self) -> NodeSamples {
        self.sinks.samples()
    }

    pub fn set_verdict(&mut self, verdict: Verdict) {
        self.sinks.set_verdict(verdict, self.last.time);
    }

    /// It may be called again, once there is a verdict.
    pub fn export_totals(&mut self) {
        self.sinks.add_last_snapshot(&self.last, self.by);
    }

    pub fn into_exporter(self) -> Exporter {
        self.sinks.exporter
    }
}
