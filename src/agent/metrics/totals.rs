//! A rank's counters, summed over its threads and call sites.

use super::Health;
use crate::agent::rank::DropReason;
use crate::agent::sites::{Site, Sites};
use crate::agent::thread::{KnownSite, Thread};
use crate::agent::{kernel, stalls::Stall};
use crate::buffer::current::Wait;
use crate::buffer::reader::{Distribution, SiteCounts};
use crate::model::{Category, Operation};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

#[derive(Clone, Default)]
pub struct Totals {
    /// Without their classes, which series do not have.
    pub operations: BTreeMap<Operation, OperationTotals>,
    pub site_seconds: BTreeMap<Arc<Site>, f64>,
    /// By direction. No rank stands for the peers that the buffer had no place for.
    pub peer_bytes: BTreeMap<Option<u32>, [u64; 2]>,
    pub compute_seconds: f64,
    pub lifetime_seconds: f64,
    /// Those two are from a runtime's own trace. They give way to the rank's, which cover the same time.
    pub is_bridged: bool,
    /// It is no part of the other times.
    pub suspended_seconds: f64,
    /// The calls that its threads are in, each with its peer and its age in seconds.
    pub pending: Vec<(Arc<Site>, Option<u32>, f64)>,
    pub dropped: BTreeMap<DropReason, u64>,
    pub dropped_links: u64,
    pub steps: u64,
    pub kernel: Option<kernel::Figures>,
    pub stuck: Vec<Stall>,
    /// One rank of each node carries it.
    pub health: Option<Health>,
}

#[derive(Clone, Default)]
pub struct OperationTotals {
    pub count: u64,
    /// Without nested operations. An instant has none.
    pub seconds: Option<f64>,
    /// By direction.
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

impl Histogram {
    fn of(distribution: Distribution, unit: f64, sum: f64) -> Self {
        let buckets =
            distribution.buckets.into_iter().enumerate().filter(|(_, count)| *count > 0).collect();
        Self {
            buckets,
            sum,
            extremes: Some((distribution.min as f64 * unit, distribution.max as f64 * unit)),
        }
    }

    pub fn add(&mut self, other: &Self) {
        for (bucket, count) in &other.buckets {
            let total = self.buckets.entry(*bucket).or_default();
            *total = total.saturating_add(*count);
        }
        self.sum += other.sum;
        self.extremes = match (self.extremes, other.extremes) {
            (Some((least, most)), Some((other_least, other_most))) => {
                Some((least.min(other_least), most.max(other_most)))
            }
            (one, other) => one.or(other),
        };
    }
}

impl OperationTotals {
    pub fn add(&mut self, other: &Self) {
        self.count = self.count.saturating_add(other.count);
        self.add_seconds(other.seconds);
        add_bytes(&mut self.bytes, other.bytes);
        self.durations.add(&other.durations);
        self.sizes.add(&other.sizes);
    }

    fn add_seconds(&mut self, seconds: Option<f64>) {
        if let Some(seconds) = seconds {
            *self.seconds.get_or_insert(0.0) += seconds;
        }
    }
}

fn add_bytes(total: &mut [u64; 2], more: [u64; 2]) {
    *total = [0, 1].map(|direction| total[direction].saturating_add(more[direction]));
}

impl Totals {
    /// One process's totals. `lifetime` is in ticks.
    pub fn read(
        threads: &mut [Thread],
        sites: &mut Sites,
        lifetime: Range<u64>,
        is_running: bool,
    ) -> Self {
        let (mut totals, mut stated) = (Self::default(), Vec::new());
        let mut inside: f64 = 0.0;
        for thread in threads {
            totals.read_thread(thread, sites, &mut stated);
            let (buffer, per_tick) = (thread.buffer(), thread.buffer().seconds_per_tick());
            // Threads run side by side, so the rank counts as inside for as long as its busiest one.
            inside = inside.max(buffer.ticks_in_runtime(lifetime.end) as f64 * per_tick);
            totals.lifetime_seconds = lifetime.end.saturating_sub(lifetime.start) as f64 * per_tick;
            if let Some(Wait { call, .. }) = buffer.wait(lifetime.end).filter(|_| is_running)
                && let Some(KnownSite { site, .. }) = thread.site(call.site, sites)
            {
                totals.pending.push((
                    site.clone(),
                    call.peer,
                    lifetime.end.saturating_sub(call.start) as f64 * per_tick,
                ));
            }
        }
        for (operation, counts) in stated {
            inside += totals.prefer_stated(operation, counts);
        }
        totals.compute_seconds = (totals.lifetime_seconds - inside).max(0.0);
        totals
    }

    fn read_thread(
        &mut self,
        thread: &mut Thread,
        sites: &mut Sites,
        stated: &mut Vec<(Operation, SiteCounts)>,
    ) {
        let (per_tick, mut seen) = (thread.buffer().seconds_per_tick(), BTreeSet::new());
        for id in 0..thread.buffer().site_count() {
            let counts = thread.buffer().site_counts(id);
            let Some(KnownSite { site, operation: number, .. }) =
                thread.site(id, sites).filter(|_| counts.count > 0).cloned()
            else {
                continue;
            };
            let operation = Operation { class: None, ..site.operation.clone() };
            if counts.totals {
                stated.push((operation, counts));
                continue;
            }
            let (buffer, totals) = (thread.buffer(), self.operations.entry(operation).or_default());
            if seen.insert(number) {
                totals.durations.add(
                    &buffer
                        .durations(number)
                        .map(|found| Histogram::of(found, per_tick, 0.0))
                        .unwrap_or_default(),
                );
                totals.sizes.add(
                    &buffer
                        .sizes(number)
                        .map(|(found, sum)| Histogram::of(found, 1.0, sum as f64))
                        .unwrap_or_default(),
                );
            }
            let seconds = totals.durations.extremes.map(|_| counts.own_ticks as f64 * per_tick);
            totals.count = totals.count.saturating_add(counts.count);
            totals.add_seconds(seconds);
            totals.durations.sum += counts.ticks as f64 * per_tick;
            add_bytes(&mut totals.bytes, counts.bytes);
            if let Some(seconds) = seconds.filter(|_| site.location != Default::default()) {
                *self.site_seconds.entry(site).or_default() += seconds;
            }
        }
        for (peer, bytes) in thread.buffer().peers() {
            add_bytes(self.peer_bytes.entry(peer).or_default(), bytes);
        }
    }

    /// A runtime's own totals stand in for our count of its lines, of which some may be masked, lost
    /// or torn. They do not where they are older or narrower. Gives the runtime's time that this adds.
    fn prefer_stated(&mut self, operation: Operation, stated: SiteCounts) -> f64 {
        let is_runtime = operation.category != Category::User;
        let totals = self.operations.entry(operation).or_default();
        if stated.count < totals.count {
            return 0.0;
        }
        let unseen = (stated.count > totals.count && stated.ticks > 0)
            .then(|| (stated.ticks as f64 * 1e-9 - totals.durations.sum).max(0.0));
        totals.count = stated.count;
        totals.add_seconds(unseen);
        if stated.bytes != [0, 0] {
            totals.bytes = stated.bytes;
        }
        unseen.filter(|_| is_runtime).unwrap_or(0.0)
    }

    pub fn count_dropped(&mut self, reason: DropReason, spans: u64) {
        let total = self.dropped.entry(reason).or_default();
        *total = total.saturating_add(spans);
    }

    pub fn add(&mut self, other: Self) {
        other
            .operations
            .into_iter()
            .for_each(|(key, more)| self.operations.entry(key).or_default().add(&more));
        other
            .site_seconds
            .into_iter()
            .for_each(|(key, more)| *self.site_seconds.entry(key).or_default() += more);
        other
            .peer_bytes
            .into_iter()
            .for_each(|(key, more)| add_bytes(self.peer_bytes.entry(key).or_default(), more));
        other.dropped.into_iter().for_each(|(reason, spans)| self.count_dropped(reason, spans));
        if let Some(more) = other.kernel {
            self.kernel.get_or_insert_default().add(more);
        }
        if self.lifetime_seconds == 0.0
            || (self.is_bridged && !other.is_bridged && other.lifetime_seconds > 0.0)
        {
            (self.compute_seconds, self.lifetime_seconds, self.steps) = (0.0, 0.0, 0);
            self.is_bridged = other.is_bridged;
        }
        if self.is_bridged == other.is_bridged {
            self.compute_seconds += other.compute_seconds;
            self.lifetime_seconds += other.lifetime_seconds;
            self.steps = self.steps.saturating_add(other.steps);
        }
        self.dropped_links += other.dropped_links;
        self.suspended_seconds += other.suspended_seconds;
        self.pending.extend(other.pending);
    }
}
