//! The consumers of the stages' plain data. Only spans and metrics know of OTLP.

pub mod hangs;
mod metrics;
mod reservoir;
mod resources;
mod spans;
mod stacks;
pub mod status;
pub mod summary;

use super::data::{RankInfo, RankSnapshot, Snapshot, Step};
use super::time::Nanos;
use crate::export::resource::Run;
use crate::export::{Exporter, Outcome};
use crate::model::settings::{SeriesBy, Settings};
use crate::stacks::Round;
use metrics::MetricsSink;
use reservoir::StepReservoir;
use resources::RankResources;
use spans::SpanSink;
use stacks::StackSink;
use std::collections::BTreeMap;
use std::ops::Range;
use summary::{StepCounter, Summary};

/// The sinks that take steps and snapshots.
pub struct Sinks {
    resources: RankResources,
    spans: SpanSink,
    metrics: MetricsSink,
    steps: StepCounter,
    reservoir: StepReservoir,
    last_stuck: BTreeMap<u32, (u64, RankSnapshot)>,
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
        let (reservoir, last_stuck, stacks) = Default::default();
        Self {
            resources: RankResources::new(run),
            spans,
            metrics,
            steps,
            reservoir,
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
        self.reservoir.add(step);
    }

    pub fn add_stacks(&mut self, rounds: impl Iterator<Item = Round>, now: Nanos) {
        rounds.for_each(|round| self.stacks.add(round, &self.exporter));
        self.stacks.export(now, false, &self.resources, &mut self.exporter);
    }

    pub fn add_snapshot(&mut self, snapshot: &Snapshot, by: SeriesBy) {
        self.metrics.export(snapshot, (by, false), &self.resources, &mut self.exporter);
        let stuck = snapshot.ranks.iter().filter(|rank| !rank.stuck.is_empty());
        self.last_stuck.extend(stuck.map(|rank| (rank.rank(), (snapshot.time.0, rank.clone()))));
    }

    /// `close` decides how long the delivery is waited for.
    pub fn finish(
        mut self,
        last: Snapshot,
        by: SeriesBy,
        end: RunEnd,
        close: impl FnOnce(Exporter) -> Outcome,
    ) -> Summary {
        let RunEnd { period, exit_code, speaks_for_run } = end;
        if let Some(first) =
            last.ranks.first().filter(|_| speaks_for_run && self.exported_spans() > 0)
        {
            self.spans.export_run(
                (&period, exit_code),
                first.rank(),
                &self.resources,
                &mut self.exporter,
            );
        }
        // Spans go first, so that an exemplar never points at a trace that has not arrived.
        self.exporter.flush(crate::export::Signal::Traces);
        self.metrics.export(&last, (by, true), &self.resources, &mut self.exporter);
        self.stacks.export(last.time, true, &self.resources, &mut self.exporter);
        Summary {
            agent_cpu_seconds: last.health.map_or(0.0, |health| health.resources.cpu_seconds),
            stacks: self.stacks.profile,
            run: self.resources.run,
            ranks: last.ranks,
            kept_steps: self.steps.kept_steps(),
            sampled_steps: self.reservoir.finish(),
            last_stuck: self.last_stuck,
            period: period.start.0..period.end.0,
            outcome: close(self.exporter),
            speaks_for_run,
        }
    }
}
