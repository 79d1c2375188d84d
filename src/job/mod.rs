//! The view of a whole job, on however many nodes, and the record of past jobs.
//!
//! ```text
//! each node:   agent ─► view ─► worker ─► its digest's file ─┬─► watch ─► top
//! the leader:                             leader ◄───────────┘
//!                                           └─► verdict, deadlock, summary ─► history
//! ```
//!
//! The leader is the node with rank 0. Agents exchange nothing but these files.

mod digest_file;
mod folder;
pub mod history;
mod leader;
mod schedule;
mod simulation;
mod verdict;
mod view;
pub mod watch;
mod worker;

pub use simulation::simulate_nodes;
pub use view::JobView;

use crate::agent::Ending;
use crate::export::{Exporter, Outcome};
use crate::report::{Digest, Report};
use anyhow::Result;
use std::ops::Range;

/// What is known once an agent has finished.
pub struct Summary {
    /// `None` on the nodes that do not speak for the run.
    pub report: Option<Result<Report>>,
    pub has_ranks: bool,
    /// This node's, in nanoseconds since 1970.
    pub period: Range<u64>,
    pub outcome: Outcome,
}

impl Summary {
    /// For an agent that has had all ranks. `close` decides how long the delivery is waited for.
    pub fn of_one_node(ending: Ending, close: impl FnOnce(Exporter) -> Outcome) -> Self {
        let report = analyse_alone(&ending);
        Self::new(ending, report, close)
    }

    fn new(
        mut ending: Ending,
        report: Result<Report>,
        close: impl FnOnce(Exporter) -> Outcome,
    ) -> Self {
        report.iter().for_each(|report| ending.set_verdict(verdict::of(report, false)));
        ending.export_totals();
        Self { report: Some(report), ..Self::without_report(ending, close) }
    }

    fn without_report(ending: Ending, close: impl FnOnce(Exporter) -> Outcome) -> Self {
        let (has_ranks, period) = (!ending.state.ranks.is_empty(), ending.state.period.clone());
        Self { report: None, has_ranks, period, outcome: close(ending.into_exporter()) }
    }
}

fn analyse_alone(ending: &Ending) -> Result<Report> {
    Digest::of_counters(&ending.state).with_samples(ending.samples()).analyse()
}
