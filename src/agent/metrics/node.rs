//! Sends each rank's series, or for a large job each node's sum, where they belong.

use super::{Scope, Series, Totals};
use crate::agent::kernel;
use crate::agent::rank::{Rank, Ranks, common_attributes};
use crate::export::resource::Run;
use crate::export::wire::{self, Resource};
use crate::export::{Exporter, MetricsTarget, Signal};
use crate::model::attributes::Value;
use crate::model::names;
use crate::model::settings::{SeriesBy, Settings};
use std::collections::BTreeMap;
use std::sync::Arc;

/// A larger job is summed by node, unless `--series` says otherwise.
const MOST_RANKS_APART: u64 = 256;
/// Beside sums, the folder gets each rank's series this often, and at the end. It lies on a file
/// system that all nodes share.
const FOLDER_EVERY_NS: u64 = 60_000_000_000;

/// What the agent says of itself.
#[derive(Clone)]
pub struct Health {
    pub settings: Arc<Settings>,
    pub spans: u64,
    pub agent: kernel::Figures,
}

#[derive(Default)]
pub struct Nodes {
    /// Decided once, so that no series changes its shape.
    is_summed: Option<bool>,
    /// The rank whose series carry the agent's health.
    speaker: Option<u32>,
    /// By host. A recording may have several.
    sums: BTreeMap<Option<String>, (Arc<Resource>, Series)>,
    folder_due: u64,
}

impl Nodes {
    /// `ranks` is the size of the job, or zero while none has shown itself.
    pub fn decide(&mut self, series: SeriesBy, ranks: u64, exporter: &Exporter) {
        let is_wanted =
            series == SeriesBy::Node || (series == SeriesBy::Auto && ranks > MOST_RANKS_APART);
        if ranks > 0 {
            self.is_summed.get_or_insert(is_wanted && exporter.has_endpoint(Signal::Metrics));
        }
    }

    /// `complete` adds what is running to the totals of a rank's processes that have ended.
    pub fn export(
        &mut self,
        ranks: &mut Ranks,
        mut complete: impl FnMut(u32, Totals) -> Totals,
        health: Option<Health>,
        (now, is_last): (u64, bool),
        exporter: &mut Exporter,
    ) {
        let (run, is_summed) = (ranks.run.clone(), self.is_summed == Some(true));
        let is_folder_due = is_last || now >= self.folder_due;
        let mut sums: BTreeMap<Option<String>, Totals> = BTreeMap::new();
        for (number, rank) in ranks.iter_mut() {
            let health = health.clone().filter(|_| self.speaker.get_or_insert(*number) == number);
            let totals = Totals { health, ..complete(*number, rank.totals.clone()) };
            if !is_summed {
                exporter.metrics(
                    &rank.resource,
                    rank.series.metrics(&totals, now),
                    MetricsTarget::Both,
                );
                continue;
            }
            let host = &rank.identity.host;
            let (_, sum) = self.sums.entry(host.clone()).or_insert_with(|| new_sum(&run, rank));
            sum.share_exemplars(&mut rank.series);
            if is_folder_due || !totals.stuck.is_empty() {
                exporter.metrics(
                    &rank.resource,
                    rank.series.metrics(&totals, now),
                    MetricsTarget::Folder,
                );
            }
            exporter.metrics(
                &rank.resource,
                rank.beside_sum.metrics(&totals, now),
                MetricsTarget::Endpoint,
            );
            sums.entry(host.clone()).or_default().add(totals);
        }
        for ((resource, series), totals) in self.sums.values_mut().zip(sums.into_values()) {
            let totals = Totals { health: health.clone(), ..totals };
            exporter.metrics(resource, series.metrics(&totals, now), MetricsTarget::Endpoint);
        }
        if is_folder_due && is_summed {
            self.folder_due = now.saturating_add(FOLDER_EVERY_NS);
        }
    }
}

/// Its resource is its first rank's, less what only that rank is.
fn new_sum(run: &Run, first: &Rank) -> (Arc<Resource>, Series) {
    let host = first.identity.host.as_deref();
    let (mut resource, instance) =
        (Resource::clone(&first.resource), format!("{}-{}", run.id, host.unwrap_or("node")));
    resource
        .attributes
        .retain(|pair| ![names::RANK, names::PID, names::SERVICE_INSTANCE].contains(&&*pair.key));
    resource.attributes.push(wire::key_value((names::SERVICE_INSTANCE, Value::Text(&instance))));
    let series = Series::new(common_attributes(run, host, None), first.start);
    (Arc::new(resource), series.within(Scope::NodeSum, first.is_resumed))
}
