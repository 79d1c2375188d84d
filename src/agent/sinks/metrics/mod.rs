//! Exports snapshots as metrics: each rank's series, or for a large job each node's sum.

mod cardinality;
mod points;
mod series;
mod state;
mod verdict;

use super::resources::RankResources;
use crate::agent::data::{RankInfo, RankSnapshot, Snapshot, Step, Verdict};
use crate::agent::time::Nanos;
use crate::export::resource::Run;
use crate::export::wire::{self, Resource};
use crate::export::{Exporter, MetricsTarget, Signal};
use crate::model::{self, names, settings::SeriesBy};
use points::Exemplar;
use series::{Scope, Series};
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;
use verdict::VerdictSeries;

/// A larger job is summed by node, unless `--series` says otherwise.
const MOST_RANKS_APART: u64 = 256;
/// Beside sums, the folder gets each rank's series this often, and at the end. It lies on a file
/// system that all nodes share.
const FOLDER_INTERVAL: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct MetricsSink {
    /// Decided once, so that no series changes its shape.
    is_summed: Option<bool>,
    /// The rank whose series also tell of the agent's health.
    health_rank: Option<u32>,
    ranks: BTreeMap<u32, RankSeries>,
    /// By host. A recording may have several.
    sums: BTreeMap<Option<String>, (Arc<Resource>, Series)>,
    folder_due: Nanos,
    verdict: VerdictSeries,
}

struct RankSeries {
    all: Series,
    /// For an endpoint that gets the rest as the node's sum.
    beside_sum: Series,
}

fn new_series(scope: Scope, run: &Run, info: &RankInfo) -> Series {
    let rank = (scope != Scope::NodeSum).then_some(info.identity.rank);
    let common = model::series::common(&run.job, &run.id, info.identity.host.as_deref(), rank);
    Series::new(scope, wire::key_values(common), info.start, info.is_resumed)
}

impl MetricsSink {
    pub fn set_rank(&mut self, run: &Run, info: &RankInfo) {
        let [all, beside_sum] =
            [Scope::Rank, Scope::RankBesideSum].map(|scope| new_series(scope, run, info));
        self.ranks.insert(info.identity.rank, RankSeries { all, beside_sum });
    }

    pub fn set_verdict(&mut self, verdict: Verdict) {
        self.verdict.verdict = verdict;
    }

    /// Remembers the slowest calls of an exported step as exemplars.
    pub fn add_step(&mut self, step: &Step) {
        for (trace, own) in
            step.traces.iter().flat_map(|trace| trace.ranks.iter().map(|own| (trace.id, own)))
        {
            let Some(series) = self.ranks.get_mut(&own.rank) else { continue };
            for call in own.calls.iter().filter(|call| call.fields.get(names::POLL_COUNT).is_none())
            {
                let exemplar =
                    Exemplar { time: call.time.clone(), span: trace.call_span(own.rank, call) };
                series.all.offer_exemplar(&call.site, exemplar);
            }
        }
    }

    pub fn export(
        &mut self,
        snapshot: &Snapshot,
        (by, is_last): (SeriesBy, bool),
        resources: &RankResources,
        exporter: &mut Exporter,
    ) {
        let Snapshot { time, world_size, health, .. } = snapshot;
        if *world_size > 0 {
            let is_wanted =
                by == SeriesBy::Node || (by == SeriesBy::Auto && *world_size > MOST_RANKS_APART);
            self.is_summed.get_or_insert(is_wanted && exporter.has_endpoint(Signal::Metrics));
        }
        let is_folder_due = is_last || *time >= self.folder_due;
        let mut sums: BTreeMap<Option<String>, RankSnapshot> = BTreeMap::new();
        for rank in &snapshot.ranks {
            let (Some(series), resource) =
                (self.ranks.get_mut(&rank.rank()), resources.of(rank.rank()))
            else {
                continue;
            };
            let health = health
                .as_ref()
                .filter(|_| *self.health_rank.get_or_insert(rank.rank()) == rank.rank());
            if self.is_summed != Some(true) {
                exporter.metrics(
                    resource,
                    series.all.metrics(rank, health, *time),
                    MetricsTarget::Both,
                );
                continue;
            }
            let identity = &rank.info.identity;
            let new_sum = || {
                (
                    resources.of_node(identity),
                    new_series(Scope::NodeSum, &resources.run, &rank.info),
                )
            };
            self.sums
                .entry(identity.host.clone())
                .or_insert_with(new_sum)
                .1
                .share_exemplars(&mut series.all);
            if is_folder_due || !rank.stuck.is_empty() {
                exporter.metrics(
                    resource,
                    series.all.metrics(rank, health, *time),
                    MetricsTarget::Folder,
                );
            }
            exporter.metrics(
                resource,
                series.beside_sum.metrics(rank, None, *time),
                MetricsTarget::Endpoint,
            );
            sums.entry(identity.host.clone()).or_default().add(rank);
        }
        for ((resource, series), sum) in self.sums.values_mut().zip(sums.values()) {
            exporter.metrics(
                resource,
                series.metrics(sum, health.as_ref(), *time),
                MetricsTarget::Endpoint,
            );
        }
        let of_job = self.verdict.metrics(&resources.run, *time);
        if let Some(resource) = resources.first().filter(|_| !of_job.is_empty()) {
            let is_summed = self.is_summed == Some(true);
            let target = if is_summed { MetricsTarget::Endpoint } else { MetricsTarget::Both };
            exporter.metrics(resource, of_job, target);
        }
        if is_folder_due && !sums.is_empty() {
            self.folder_due = *time + FOLDER_INTERVAL;
        }
        exporter.flush(Signal::Metrics);
    }
}
