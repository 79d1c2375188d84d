//! Estimates how far the nodes' clocks are apart, from the collectives that they share.
//!
//! Ranks leave a barrier at nearly the same moment, which gives an estimate. And none leaves before
//! all have come, which gives bounds that hold for certain. The run's offset is the median estimate.
//! A step in which that would break the bounds, because a clock drifts or was set, gets its own.

use super::step::{Step, collectives};
use crate::agent::data::record::Call;
use crate::model::hash;
use crate::report::figures::Figures;
use crate::report::numbers::{median, to_seconds};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::rc::Rc;

/// The most estimates that are kept for each node.
const SAMPLES: usize = 256;

pub struct Clocks {
    /// The first node is that of the lowest rank, and the others are compared with it.
    nodes: Vec<Node>,
    node_of: FxHashMap<u32, usize>,
}

struct Node {
    host: Rc<str>,
    /// Keyed by a hash, so that the estimates that are kept are a random sample.
    estimates: BTreeMap<u64, i64>,
    collectives: u64,
    is_certainly_off: bool,
    ahead_ns: i64,
}

#[derive(serde::Serialize)]
pub struct ClockOffset {
    pub host: String,
    /// How far this node's clock is ahead of the first node's. `None` if they share no kept collective.
    pub seconds: Option<f64>,
    /// Half of the estimates are within this of the offset.
    pub spread_seconds: Option<f64>,
    pub collectives: u64,
    /// By the two clocks, a rank has left a collective before another came. Without that, the offset
    /// may be only the time that ranks waited for a core.
    #[serde(skip)]
    pub is_certain: bool,
}

/// What one collective says of how far a node is ahead.
struct OffsetEstimate {
    node: usize,
    estimate: i64,
    least: i64,
    most: i64,
}

impl Clocks {
    pub fn new(figures: &Figures) -> Self {
        let (mut nodes, mut node_of, mut places) =
            (Vec::new(), FxHashMap::default(), FxHashMap::default());
        for (number, rank) in &figures.ranks {
            let Some(host) = rank.host.clone() else { continue };
            let place = places.entry(host.clone()).or_insert_with(|| {
                nodes.push(Node {
                    host,
                    estimates: BTreeMap::new(),
                    collectives: 0,
                    is_certainly_off: false,
                    ahead_ns: 0,
                });
                nodes.len() - 1
            });
            node_of.insert(*number, *place);
        }
        Self { nodes, node_of }
    }

    fn readings(&self, step: &Step, figures: &Figures) -> Vec<OffsetEstimate> {
        if self.nodes.len() < 2 {
            return Vec::new();
        }
        let binds = |call: &&Call| {
            let site = &figures.sites[call.site];
            let has_effect = site.is_blocking_barrier() || call.bytes > Some(0);
            site.synchronizes() && has_effect && call.error.is_none()
        };
        let all = collectives(&step.lanes(&figures.sites), &figures.sites);
        all.iter().filter(|calls| calls.iter().all(binds)).flat_map(|it| self.read(it)).collect()
    }

    fn read(&self, collective: &[&Call]) -> Vec<OffsetEstimate> {
        // Each node's last arrival and first exit.
        let mut times: BTreeMap<usize, (u64, u64)> = BTreeMap::new();
        for call in collective {
            let Some(node) = self.node_of.get(&call.rank) else { continue };
            let (arrival, exit) = times.entry(*node).or_insert((call.start, call.end));
            (*arrival, *exit) = (call.start.max(*arrival), call.end.min(*exit));
        }
        let Some((first_arrival, first_exit)) = times.remove(&0) else { return Vec::new() };
        let minus = |a: u64, b: u64| a.wrapping_sub(b) as i64;
        let reading = |(node, (arrival, exit))| OffsetEstimate {
            node,
            estimate: minus(exit, first_exit),
            least: minus(arrival, first_exit),
            most: minus(exit, first_arrival),
        };
        times.into_iter().map(reading).collect()
    }

    pub fn observe(&mut self, step: &Step, figures: &Figures) {
        for OffsetEstimate { node, estimate, least, most } in self.readings(step, figures) {
            let node = &mut self.nodes[node];
            node.is_certainly_off |= least > 0 || most < 0;
            node.collectives += 1;
            node.estimates.insert(hash::mix(step.key.id, node.collectives), estimate);
            if node.estimates.len() > SAMPLES {
                node.estimates.pop_last();
            }
        }
    }

    /// Computes each node's offset, once all steps have been observed.
    pub fn settle(&mut self) {
        for node in &mut self.nodes {
            node.ahead_ns =
                median(node.estimates.values().map(|ns| *ns as f64)).unwrap_or(0.0) as i64;
        }
    }

    /// Empty for a run on a single node.
    pub fn offsets(&self) -> Vec<ClockOffset> {
        let offset = |(place, node): (usize, &Node)| ClockOffset {
            host: node.host.to_string(),
            seconds: (place == 0 || node.collectives > 0).then_some(node.ahead_ns as f64 * 1e-9),
            spread_seconds: median(
                node.estimates.values().map(|ns| to_seconds(ns.abs_diff(node.ahead_ns))),
            ),
            collectives: node.collectives,
            is_certain: node.is_certainly_off,
        };
        self.nodes.iter().enumerate().filter(|_| self.nodes.len() > 1).map(offset).collect()
    }

    pub fn ahead_ns(&self, rank: u32) -> i64 {
        self.node_of.get(&rank).map_or(0, |node| self.nodes[*node].ahead_ns)
    }

    /// Moves a step's times to the first node's clock.
    pub fn correct(&self, step: &mut Step, figures: &Figures) {
        let mut mended = FxHashMap::default();
        for OffsetEstimate { node, least, most, .. } in self.readings(step, figures) {
            let ahead = mended.entry(node).or_insert(self.nodes[node].ahead_ns);
            *ahead = least.max(most.min(*ahead));
        }
        step.shift(|rank| {
            let own = self.node_of.get(&rank).and_then(|node| mended.get(node));
            own.copied().unwrap_or_else(|| self.ahead_ns(rank)).saturating_neg()
        });
    }
}
