//! What the analysis needs of one node, or of many merged. It does not grow with a run's length.
//!
//! A node's digest has two parts. Its counters are cheap to make, and its samples of steps and stacks
//! are not, so they may be older.

mod encoding;
mod outline;
mod pooling;
mod steps;

pub use outline::Outline;

use super::figures::Figures;
use super::numbers::to_seconds;
use super::steps::Steps;
use super::{Report, Topic, attribution, read};
use crate::agent::data::{KeptSteps, NodeSamples, NodeState};
use anyhow::Result;
use serde::{Deserialize, Serialize};
use steps::NodeSteps;

/// In a job with more ranks, those that spend their time alike are pooled, and no steps are merged.
const MOST_RANKS_APART: u64 = 1_024;
/// For all nodes together: the spans of ordinary steps and again of exceptions, and the entries of stacks.
const MOST_SPANS: f64 = 100_000.0;
const MOST_STACK_ENTRIES: usize = 200_000;
/// A running job is analysed again and again, and so with fewer.
const MOST_SPANS_WHILE_RUNNING: f64 = 8_000.0;
/// The entries of one pool of ranks.
const POOLED_STACK_ENTRIES: usize = 128;
/// A node's figures compare with the others' if they cover this share of the longest work.
const CURRENT_SHARE: f64 = 0.97;
/// Ranks that wait for one outside the view would be taken for these.
const SYMPTOMS: [&str; 7] = [
    "transfer",
    "slow_calls",
    "serialization",
    "moving_imbalance",
    "late_sender",
    "late_receiver",
    "collective_wait",
];

#[derive(Default)]
pub struct Digest {
    figures: Figures,
    steps: Vec<NodeSteps>,
    extent: Extent,
}

/// What a digest covers.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Extent {
    /// In nanoseconds since 1970.
    start: Option<u64>,
    /// The longest of any node, since their clocks may be far apart.
    seconds: f64,
    kept_steps: KeptSteps,
    spans_nodes: bool,
    /// The shortest work of any node whose ranks were still running.
    running_seconds: Option<f64>,
}

impl Extent {
    fn add(&mut self, other: Self) {
        let (own, theirs) = (self.kept_steps, other.kept_steps);
        *self = Self {
            start: self.start.into_iter().chain(other.start).min(),
            seconds: self.seconds.max(other.seconds),
            kept_steps: KeptSteps {
                count: own.count.max(theirs.count),
                highest_number: own.highest_number.max(theirs.highest_number),
            },
            spans_nodes: self.spans_nodes || other.spans_nodes,
            running_seconds: self
                .running_seconds
                .into_iter()
                .chain(other.running_seconds)
                .reduce(f64::min),
        };
    }
}

impl Digest {
    pub fn of_counters(state: &NodeState) -> Self {
        let figures = read::node::figures(state);
        let extent = Extent {
            start: Some(state.period.start),
            seconds: to_seconds(state.period.end - state.period.start),
            kept_steps: state.kept_steps,
            spans_nodes: !state.shared_launches.is_empty(),
            running_seconds: state.has_running_ranks.then(|| figures.working_seconds()),
        };
        Self { figures, steps: Vec::new(), extent }
    }

    /// Adds the samples of the same node, whole.
    pub fn with_samples(mut self, NodeSamples { steps, stacks }: NodeSamples) -> Self {
        self.steps.push(NodeSteps::new(&self.figures, steps));
        self.figures.stacks = stacks;
        self
    }

    /// Encodes a node's counters, and apart from them its samples, each within the node's share.
    pub fn into_parts(mut self, samples: Option<NodeSamples>) -> (Vec<u8>, Option<Vec<u8>>) {
        let (here, all) = (self.figures.ranks.len() as u64, self.figures.expected_ranks().max(1));
        let is_pooled = self.extent.spans_nodes && all > MOST_RANKS_APART;
        let pools = if is_pooled { pooling::pool(&mut self.figures) } else { Vec::new() };
        let samples = samples.map(|NodeSamples { mut steps, mut stacks }| {
            pools.iter().for_each(|ranks| stacks.pool(ranks));
            stacks.shrink_to(if is_pooled {
                POOLED_STACK_ENTRIES
            } else {
                MOST_STACK_ENTRIES / all as usize
            });
            let is_running = self.extent.running_seconds.is_some();
            let most_spans = if is_running { MOST_SPANS_WHILE_RUNNING } else { MOST_SPANS };
            steps.shrink_to((most_spans * here as f64 / all as f64) as usize);
            let steps = Vec::from_iter((!is_pooled).then(|| NodeSteps::new(&self.figures, steps)));
            Self { figures: Figures { stacks, ..Figures::default() }, steps, ..Self::default() }
                .encode()
        });
        (self.encode(), samples)
    }

    pub fn outline(&self) -> Outline {
        Outline::of(&self.figures, self.extent.running_seconds)
    }

    pub fn analyse(self) -> Result<Report> {
        let is_current = self.outline().is_current();
        let Self { mut figures, steps, extent } = self;
        let records = steps::records(&steps, &mut figures.sites)?;
        attribution::attribute_to_callers(&mut figures);
        let mut steps = Steps::assemble(records, &figures, &[])?;
        let mut report = Report::new(&figures, steps.analyse(&figures)?, &steps, None);
        if !is_current {
            // A node whose figures are older than the others' would seem to have less to do.
            report.findings.retain(|it| it.is_fault() || it.topic == Topic::Data);
            (report.late_rank, report.profile.efficiency, report.profile.cores) =
                (None, None, None);
        } else if extent.spans_nodes && !figures.is_whole() {
            report.findings.retain(|finding| !SYMPTOMS.contains(&finding.kind));
        }
        let kept = extent.kept_steps;
        Ok(Report {
            started: extent.start,
            seconds: extent.seconds.max(report.seconds),
            steps: report.steps.max(kept.highest_number.map(|last| last.saturating_add(1))),
            kept_steps: kept.count,
            is_current,
            spans_nodes: extent.spans_nodes,
            ..report
        })
    }
}
