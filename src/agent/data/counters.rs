//! A rank's counters, summed over its threads and call sites.

use super::Site;
use crate::model::Operation;
use std::collections::BTreeMap;
use std::sync::Arc;

#[derive(Clone, Default)]
pub struct Counters {
    /// The operations have no classes, since series have none.
    pub operations: BTreeMap<Operation, OperationCounters>,
    pub site_seconds: BTreeMap<Arc<Site>, f64>,
    /// The bytes by direction. `None` stands for the peers that the buffer had no room for.
    pub peer_bytes: BTreeMap<Option<u32>, [u64; 2]>,
    pub steps: u64,
    pub compute_seconds: f64,
    pub lifetime_seconds: f64,
    /// The steps and those two times are from a runtime's own trace. They give way to the rank's own.
    pub is_runtime_trace: bool,
    /// The other times leave this one out.
    pub suspended_seconds: f64,
}

#[derive(Clone, Default)]
pub struct OperationCounters {
    pub count: u64,
    /// The time without nested operations. An instant has none.
    pub seconds: Option<f64>,
    /// The payload by direction.
    pub bytes: [u64; 2],
    pub durations: Histogram,
    pub sizes: Histogram,
}

/// Its buckets are those of [`crate::model::histogram`].
#[derive(Clone, Default)]
pub struct Histogram {
    pub buckets: BTreeMap<usize, u64>,
    pub sum: f64,
    pub extremes: Option<(f64, f64)>,
}

fn add_bytes(total: &mut [u64; 2], more: [u64; 2]) {
    *total = [0, 1].map(|direction| total[direction].saturating_add(more[direction]));
}

impl Histogram {
    pub fn add(&mut self, other: &Self) {
        for (bucket, count) in &other.buckets {
            let total = self.buckets.entry(*bucket).or_default();
            *total = total.saturating_add(*count);
        }
        self.sum += other.sum;
        let widest = |a: (f64, f64), b: (f64, f64)| (a.0.min(b.0), a.1.max(b.1));
        self.extremes = self.extremes.into_iter().chain(other.extremes).reduce(widest);
    }
}

impl OperationCounters {
    pub fn add(&mut self, other: &Self) {
        self.count = self.count.saturating_add(other.count);
        self.add_seconds(other.seconds);
        add_bytes(&mut self.bytes, other.bytes);
        self.durations.add(&other.durations);
        self.sizes.add(&other.sizes);
    }

    pub fn add_seconds(&mut self, seconds: Option<f64>) {
        if let Some(seconds) = seconds {
            *self.seconds.get_or_insert(0.0) += seconds;
        }
    }
}

impl Counters {
    pub fn add_peer_bytes(&mut self, peer: Option<u32>, bytes: [u64; 2]) {
        add_bytes(self.peer_bytes.entry(peer).or_default(), bytes);
    }

    /// Adds the counters of another process or rank.
    pub fn add(&mut self, other: &Self) {
        for (operation, more) in &other.operations {
            self.operations.entry(operation.clone()).or_default().add(more);
        }
        for (site, seconds) in &other.site_seconds {
            *self.site_seconds.entry(site.clone()).or_default() += seconds;
        }
        other.peer_bytes.iter().for_each(|(peer, bytes)| self.add_peer_bytes(*peer, *bytes));
        let gives_way =
            self.is_runtime_trace && !other.is_runtime_trace && other.lifetime_seconds > 0.0;
        if self.lifetime_seconds == 0.0 || gives_way {
            (self.compute_seconds, self.lifetime_seconds, self.steps) = (0.0, 0.0, 0);
            self.is_runtime_trace = other.is_runtime_trace;
        }
        if self.is_runtime_trace == other.is_runtime_trace {
            self.compute_seconds += other.compute_seconds;
            self.lifetime_seconds += other.lifetime_seconds;
            self.steps = self.steps.saturating_add(other.steps);
        }
        self.suspended_seconds += other.suspended_seconds;
    }
}
