//! Decides which series a rank has, and remembers what earlier exports said.

use super::cardinality::SeriesLimiter;
use super::points::{Exemplar, Gauges, Points};
use super::state;
use crate::agent::data::{AgentHealth, Counters, Histogram, OperationCounters, RankSnapshot, Site};
use crate::agent::time::Nanos;
use crate::export::wire::{KeyValue, metrics as otlp};
use crate::model::attributes::{Attribute, Location, Value};
use crate::model::{Direction, Operation, histogram, names, series};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

/// Operations with a histogram of their own. Further ones share one for their runtime and category.
const HISTOGRAMS: usize = 32;
/// Prometheus counts in milliseconds, and refuses two values for one.
const MILLISECOND: u64 = 1_000_000;

const OVERFLOW: Attribute<'static> = (names::OVERFLOW, Value::Bool(true));

/// What a set of series describes.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Scope {
    #[default]
    Rank,
    NodeSum,
    /// The series of a rank that a node's sum would hide: who computes longest, and who waits.
    RankBesideSum,
}

#[derive(Default)]
pub struct Series {
    scope: Scope,
    /// An earlier agent has sent the counters' zeros.
    is_resumed: bool,
    common: Vec<KeyValue>,
    start: u64,
    previous_export: Option<u64>,
    announced: FxHashSet<u64>,
    sites: SeriesLimiter<(Operation, Location)>,
    peers: SeriesLimiter<(u32, Direction)>,
    functions: SeriesLimiter<String>,
    /// The operations that have a histogram of their own: for durations, and for sizes.
    own_histograms: [BTreeSet<Operation>; 2],
    /// The slowest span of each site since the last export, by the site's address.
    offered: FxHashMap<usize, (Arc<Site>, Exemplar)>,
    exemplars: BTreeMap<Operation, Exemplar>,
    gauges: Gauges,
    compute_seconds: f64,
}

fn without_class(operation: &Operation) -> Operation {
    Operation { class: None, ..operation.clone() }
}

impl Series {
    pub fn new(scope: Scope, common: Vec<KeyValue>, Nanos(start): Nanos, is_resumed: bool) -> Self {
        Self { scope, common, start, is_resumed, ..Self::default() }
    }

    /// Takes over the exemplars that a rank has been offered since its last export.
    pub fn share_exemplars(&mut self, rank: &mut Self) {
        rank.offered.drain().for_each(|(_, (site, exemplar))| self.offer_exemplar(&site, exemplar));
    }

    pub fn offer_exemplar(&mut self, site: &Arc<Site>, exemplar: Exemplar) {
        let (_, slowest) = self
            .offered
            .entry(Arc::as_ptr(site) as usize)
            .or_insert_with(|| (site.clone(), exemplar.clone()));
        if exemplar.duration() > slowest.duration() {
            *slowest = exemplar;
        }
    }

    pub fn metrics(
        &mut self,
        rank: &RankSnapshot,
        health: Option<&AgentHealth>,
        Nanos(now): Nanos,
    ) -> Vec<otlp::Metric> {
        let zero_time = self
            .previous_export
            .map_or(self.start, |previous| previous.saturating_add(MILLISECOND));
        let now = now.max(zero_time.saturating_add(MILLISECOND));
        self.previous_export = Some(now);
        let (common, mut announced) =
            (std::mem::take(&mut self.common), std::mem::take(&mut self.announced));
        let mut points = Points {
            common: &common,
            start: self.start,
            now,
            zero_time: (!std::mem::take(&mut self.is_resumed)).then_some(zero_time),
            gauges: [std::mem::take(&mut self.gauges), Gauges::new()],
            announced: &mut announced,
            data: BTreeMap::new(),
        };

        let counters = &rank.counters;
        if self.scope != Scope::RankBesideSum {
            operation_counters(counters, &mut points);
            self.histograms(counters, &mut points);
            self.site_counters(counters, &mut points);
            self.peer_counters(counters, &mut points);
            self.function_counters(rank, &mut points);
            state::summable(rank, &mut points);
            health.inspect(|health| state::of_agent(health, &mut points));
        }
        if self.scope != Scope::NodeSum {
            state::waits(rank, &mut points);
            rank.death.as_ref().inspect(|death| state::death(death, &mut points));
            // Reading a running rank's counters is not one instant, and a counter must never fall.
            self.compute_seconds = self.compute_seconds.max(counters.compute_seconds);
            points.seconds(&names::COMPUTE_TIME, [], self.compute_seconds);
        }
        if self.scope == Scope::Rank {
            state::of_rank(rank, &mut points);
        }

        let (metrics, gauges) = points.finish();
        (self.common, self.announced, self.gauges) = (common, announced, gauges);
        metrics
    }

    fn histograms(&mut self, counters: &Counters, points: &mut Points<'_>) {
        let mut offered: Vec<_> = self.offered.drain().map(|(_, offer)| offer).collect();
        offered.sort_by_key(|(_, exemplar)| exemplar.duration());
        self.exemplars.extend(
            offered.into_iter().map(|(site, exemplar)| (without_class(&site.operation), exemplar)),
        );

        type Pick = fn(&OperationCounters) -> &Histogram;
        let kinds: [(_, Pick, bool); 2] = [
            ((&names::OPERATION_DURATION, &histogram::DURATION), |of| &of.durations, true),
            ((&names::OPERATION_SIZE, &histogram::SIZE), |of| &of.sizes, false),
        ];
        for ((kind, pick, has_exemplars), own) in kinds.into_iter().zip(&mut self.own_histograms) {
            let mut all: Vec<_> =
                counters.operations.iter().map(|(operation, of)| (operation, pick(of))).collect();
            all.retain(|(_, histogram)| !histogram.buckets.is_empty());
            all.sort_by(|(_, a), (_, b)| b.sum.total_cmp(&a.sum));
            let mut shared: BTreeMap<_, (&Operation, Histogram)> = BTreeMap::new();
            let exemplar = |operation| self.exemplars.get(operation).filter(|_| has_exemplars);
            for (operation, histogram) in all {
                if own.len() < HISTOGRAMS {
                    own.insert(operation.clone());
                }
                if own.contains(operation) {
                    points.histogram(kind, operation.attributes(), histogram, exemplar(operation));
                } else {
                    let key = (operation.runtime, operation.category);
                    shared.entry(key).or_insert((operation, Histogram::default())).1.add(histogram);
                }
            }
            for (largest, histogram) in shared.values() {
                let [_name, runtime, category] = largest.attributes();
                points.histogram(kind, [runtime, category], histogram, exemplar(largest));
            }
        }
    }

    fn site_counters(&mut self, counters: &Counters, points: &mut Points<'_>) {
        let mut by_line = BTreeMap::new();
        for (site, seconds) in &counters.site_seconds {
            let Some(location) = series::site_location(&site.location) else { continue };
            *by_line.entry((without_class(&site.operation), location)).or_default() += seconds;
        }
        let (series, overflow) = self.sites.divide(by_line);
        for ((operation, location), seconds) in &series {
            points.seconds(&names::SITE_TIME, series::site_time(operation, location), *seconds);
        }
        if overflow > 0.0 {
            points.seconds(&names::SITE_TIME, [OVERFLOW], overflow);
        }
    }

    fn function_counters(&mut self, rank: &RankSnapshot, points: &mut Points<'_>) {
        let named = rank
            .function_seconds
            .iter()
            .filter_map(|(name, seconds)| Some((name.clone()?, *seconds)));
        let (series, overflow) = self.functions.divide(named.collect());
        for (function, seconds) in &series {
            points.seconds(
                &names::FUNCTION_TIME,
                [(names::FUNCTION, Value::Text(function))],
                *seconds,
            );
        }
        if let Some(rest) = rank.function_seconds.get(&None) {
            points.seconds(&names::FUNCTION_TIME, [OVERFLOW], rest + overflow);
        }
    }

    fn peer_counters(&mut self, counters: &Counters, points: &mut Points<'_>) {
        let (mut by_peer, mut unplaced) = (BTreeMap::new(), 0.0);
        for (peer, bytes) in &counters.peer_bytes {
            for (way, bytes) in
                Direction::BOTH.into_iter().zip(*bytes).filter(|(_, bytes)| *bytes > 0)
            {
                match peer {
                    Some(peer) => drop(by_peer.insert((*peer, way), bytes as f64)),
                    None => unplaced += bytes as f64,
                }
            }
        }
        let (series, overflow) = self.peers.divide(by_peer);
        for ((peer, way), bytes) in series {
            points.count(&names::PEER_IO, series::peer_io(peer, way), bytes as u64);
        }
        if overflow + unplaced > 0.0 {
            points.count(&names::PEER_IO, [OVERFLOW], (overflow + unplaced) as u64);
        }
    }
}

fn operation_counters(counters: &Counters, points: &mut Points<'_>) {
    for (operation, of) in &counters.operations {
        points.count(&names::OPERATIONS, operation.attributes(), of.count);
        if let Some(seconds) = of.seconds {
            points.seconds(&names::OPERATION_TIME, operation.attributes(), seconds);
        }
        for (way, bytes) in
            Direction::BOTH.into_iter().zip(of.bytes).filter(|(_, bytes)| *bytes > 0)
        {
            points.count(&names::OPERATION_IO, series::operation_io(operation, way), bytes);
        }
    }
}
