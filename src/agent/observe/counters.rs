//! Sums a process's counters over its threads and call sites.

use super::{suspension::Suspensions, work::Work};
use crate::agent::data::{Counters, Histogram, SourceKind};
use crate::agent::sites::{BufferSite, SiteTable};
use crate::agent::source::Source;
use crate::agent::time::{Now, Ticks};
use crate::buffer::reader::{Distribution, SiteCounts};
use crate::model::{Operation, attributes::Location};
use std::collections::BTreeSet;

/// The counters as they would be had the process never been suspended.
pub fn read(source: &Source, sites: &SiteTable, suspensions: &Suspensions, now: Now) -> Counters {
    let (end, rate) = (source.latest(now), source.rate);
    let mut counters = Counters {
        steps: source.header().steps.get(),
        lifetime_seconds: rate.seconds(end.since(source.start()).since(suspensions.total())),
        suspended_seconds: rate.seconds(suspensions.total()),
        is_runtime_trace: source.kind == SourceKind::RuntimeTrace,
        ..Counters::default()
    };
    let (mut runtime_totals, mut in_runtime) = (Vec::new(), Ticks(0));
    for (thread, buffer) in source.buffers().enumerate() {
        let mut seen_operations = BTreeSet::new();
        for (id, BufferSite { site, operation: operation_id, .. }) in sites.of_thread(thread) {
            let counts = buffer.site_counts(id);
            if counts.count == 0 {
                continue;
            }
            let operation = Operation { class: None, ..site.operation.clone() };
            if counts.totals {
                runtime_totals.push((operation, counts));
                continue;
            }
            let own = counters.operations.entry(operation).or_default();
            if seen_operations.insert(operation_id) {
                buffer
                    .durations(*operation_id)
                    .inspect(|it| own.durations.add(&histogram(it, rate.0, 0.0)));
                buffer
                    .sizes(*operation_id)
                    .inspect(|(it, sum)| own.sizes.add(&histogram(it, 1.0, *sum as f64)));
            }
            let ticks = Ticks(counts.own_ticks).since(suspensions.at_site(thread, id));
            let seconds = own.durations.extremes.map(|_| rate.seconds(ticks));
            own.count = own.count.saturating_add(counts.count);
            own.add_seconds(seconds);
            own.durations.sum += rate.seconds(Ticks(counts.ticks));
            own.bytes = [0, 1]
                .map(|direction| own.bytes[direction].saturating_add(counts.bytes[direction]));
            if let Some(seconds) = seconds.filter(|_| site.location != Location::default()) {
                *counters.site_seconds.entry(site.clone()).or_default() += seconds;
            }
        }
        buffer.peers().for_each(|(peer, bytes)| counters.add_peer_bytes(peer, bytes));
        // A recording does not say which thread drives the steps, so its rank counts as inside the runtime for as long as its busiest one.
        in_runtime = in_runtime
            .max(Ticks(buffer.ticks_in_runtime(end.0)).since(suspensions.in_runtime(thread)));
    }
    let lifetime_seconds = counters.lifetime_seconds;
    let added = runtime_totals
        .into_iter()
        .map(|(operation, totals)| prefer_totals(&mut counters, operation, totals));
    let outside_seconds = match source.has_node_ticks() {
        true => Work::of(source, sites, suspensions, now).outside_seconds,
        false => lifetime_seconds - rate.seconds(in_runtime),
    };
    Counters { compute_seconds: (outside_seconds - added.sum::<f64>()).max(0.0), ..counters }
}

fn histogram(distribution: &Distribution, unit: f64, sum: f64) -> Histogram {
    let buckets = distribution.buckets.iter().copied().enumerate().filter(|(_, count)| *count > 0);
    let extremes = (distribution.min as f64 * unit, distribution.max as f64 * unit);
    Histogram { buckets: buckets.collect(), sum, extremes: Some(extremes) }
}

/// A runtime's own totals stand in for our count of its lines, of which some may be masked, lost or
/// torn. They do not where they are older or narrower. Gives the seconds in the runtime that this adds.
fn prefer_totals(counters: &mut Counters, operation: Operation, totals: SiteCounts) -> f64 {
    let is_runtime = operation.is_runtime();
    let own = counters.operations.entry(operation).or_default();
    if totals.count < own.count {
        return 0.0;
    }
    let has_more = totals.count > own.count && totals.ticks > 0;
    let unseen = has_more.then(|| (totals.ticks as f64 * 1e-9 - own.durations.sum).max(0.0));
    own.count = totals.count;
    own.add_seconds(unseen);
    if totals.bytes != [0, 0] {
        own.bytes = totals.bytes;
    }
    unseen.filter(|_| is_runtime).unwrap_or(0.0)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::agent::testing::{TestRank, at};

    #[test]
    fn time_outside_finished_and_open_calls_is_computing() {
        let rank = TestRank::new();
        rank.call("MPI_Send", 10..20)
            .call("MPI_Send", 30..60)
            .barrier(60..100)
            .enter("MPI_Recv", None, 150);
        let counters = read(&rank.source, &rank.sites(), &Suspensions::default(), at(200));
        let (_, sends) = counters.operations.iter().find(|(it, _)| it.name == "MPI_Send").unwrap();
        let ms = [sends.seconds.unwrap(), counters.compute_seconds]
            .map(|seconds| (seconds * 1e3).round());
        assert_eq!((sends.count, counters.steps, ms), (2, 1, [40.0, 70.0]));
    }
}
