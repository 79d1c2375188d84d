//! The consumers of the stages' plain data. Only spans and metrics know of OTLP.

mod findings;
pub mod hangs;
mod metrics;
mod reservoir;
mod resources;
mod spans;
mod stacks;
pub mod status;
mod step_counter;

use super::data::{KeptSteps, NodeSamples, RankInfo, RankSnapshot, Snapshot, Step, Verdict};
use super::time::Nanos;
use crate::export::resource::Run;
use crate::export::{Exporter, Signal};
use crate::model::settings::{SeriesBy, Settings};
use crate::stacks::Round;
use findings::FindingLog;
use metrics::MetricsSink;
use reservoir::StepReservoir;
use resources::RankResources;
use spans::SpanSink;
use stacks::StackSink;
use std::collections::BTreeMap;
use std::ops::Range;
use step_counter::StepCounter;

/// The sinks that take steps and snapshots.
pub struct Sinks {
    resources: RankResources,
    spans: SpanSink,
    metrics: MetricsSink,
    steps: StepCounter,
    reservoir: StepReservoir,
    findings: FindingLog,
    /// For each rank that was reported stuck, the last time of that and its snapshot then.
    pub last_stuck: BTreeMap<u32, (u64, RankSnapshot)>,
    pub stacks: StackSink,
    pub exporter: Exporter,
}

/// How a run has ended on this node.
pub struct RunEnd {
    pub period: Range<Nanos>,
    pub exit_code: Option<i32>,
    /// This node exports what all nodes share.
    pub speaks_for_run: bool,
}

impl Sinks {
    pub fn new(run: Run, settings: &Settings, exporter: Exporter) -> Self {
        let (spans, metrics, steps) =
            (SpanSink::new(&run, settings), MetricsSink::default(), StepCounter::default());
        let (reservoir, findings, last_stuck, stacks) = Default::default();
        Self {
            resources: RankResources::new(run),
            spans,
            metrics,
            steps,
            reservoir,
            findings,
            last_stuck,
            stacks,
            exporter,
        }
    }

    pub fn run(&self) -> &Run {
        &self.resources.run
    }

    pub fn exported_spans(&self) -> u64 {
        self.spans.exported_spans
    }

    pub fn add_rank(&mut self, info: &RankInfo) {
        self.resources.set(&info.identity);
        self.metrics.set_rank(&self.resources.run, info);
    }

    pub fn add_step(&mut self, step: Step) {
        self.spans.export_step(&step, &self.resources, &mut self.exporter);
        self.metrics.add_step(&step);
        self.steps.add_step(&step);
        self.reservoir.add(&step);
    }

    pub fn add_stacks(&mut self, rounds: impl Iterator<Item = Round>, now: Nanos) {
        rounds.for_each(|round| self.stacks.add(round, &self.exporter));
        self.stacks.export(now, false, &self.resources, &mut self.exporter);
    }

    pub fn add_snapshot(&mut self, snapshot: &Snapshot, by: SeriesBy) {
        self.metrics.export(snapshot, (by, false), &self.resources, &mut self.exporter);
        self.note_stuck_ranks(snapshot);
    }

    pub fn note_stuck_ranks(&mut self, snapshot: &Snapshot) {
        let stuck = snapshot.ranks.iter().filter(|rank| !rank.stuck.is_empty());
        self.last_stuck.extend(stuck.map(|rank| (rank.rank(), (snapshot.time.0, rank.clone()))));
    }

    /// Its metrics go out with the next snapshot. Says whether it has a finding that is new.
    pub fn set_verdict(&mut self, verdict: Verdict, time: Nanos) -> bool {
        let has_news = self.findings.export(&verdict, time, &self.resources, &mut self.exporter);
        self.metrics.set_verdict(verdict);
        has_news
    }

    pub fn kept_steps(&self) -> KeptSteps {
        self.steps.kept_steps()
    }

    pub fn samples(&self) -> NodeSamples {
        NodeSamples { steps: self.reservoir.sample.clone(), stacks: self.stacks.profile.clone() }
    }

    /// Exports all that is left but the metrics.
    pub fn finish(&mut self, last: &Snapshot, end: &RunEnd) {
        let RunEnd { period, exit_code, speaks_for_run } = end;
        if let Some(first) =
            last.ranks.first().filter(|_| *speaks_for_run && self.exported_spans() > 0)
        {
            let (resources, exporter) = (&self.resources, &mut self.exporter);
            self.spans.export_run((period, *exit_code), first.rank(), resources, exporter);
        }
        // Spans go first, so that an exemplar never points at a trace that has not arrived.
        self.exporter.flush(Signal::Traces);
        self.stacks.export(last.time, true, &self.resources, &mut self.exporter);
    }

    pub fn add_last_snapshot(&mut self, last: &Snapshot, by: SeriesBy) {
        self.metrics.export(last, (by, true), &self.resources, &mut self.exporter);
    }
}
