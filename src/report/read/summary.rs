//! The figures of a run whose agent has just finished, from that agent's last snapshot.

use crate::agent::Summary;
use crate::agent::data::{OperationCounters, RankSnapshot};
use crate::model::attributes::Location;
use crate::model::{Direction, Operation, histogram, names, series};
use crate::report::figures::{Cores, Figures, OperationStats, Rank, TINY_BYTES};
use crate::report::numbers::total;
use crate::report::site::{Site, Sites};

pub fn summary(Summary { run, ranks, .. }: &Summary) -> Figures {
    let identities = || ranks.iter().map(|rank| &rank.info.identity);
    let program = identities().next().and_then(|first| run.attribute(first, names::SERVICE_NAME));
    let mut sites = Sites::default();
    Figures {
        job: run.job.clone(),
        run: run.id.clone(),
        program: program.filter(|name| name != names::UNKNOWN_SERVICE),
        world_size: identities().filter_map(|identity| identity.world_size).max(),
        has_metrics: !ranks.is_empty(),
        ranks: ranks.iter().map(|own| (own.rank(), rank(own, &mut sites))).collect(),
        sites,
        ..Figures::default()
    }
}

fn rank(snapshot: &RankSnapshot, sites: &mut Sites) -> Rank {
    let RankSnapshot { info, counters, losses, resources, .. } = snapshot;
    let lifetime_seconds = counters.lifetime_seconds.max(f64::MIN_POSITIVE);
    let mut rank = Rank {
        host: info.identity.host.as_deref().map(Into::into),
        compute_seconds: counters.compute_seconds,
        elapsed_seconds: lifetime_seconds,
        // A call that never returned is in no counter, so it is given whatever time is left.
        open_seconds: lifetime_seconds,
        suspended_seconds: counters.suspended_seconds,
        steps: Some(counters.steps),
        dropped_spans: losses
            .spans
            .iter()
            .map(|(why, spans)| (why.name().into(), *spans))
            .collect(),
        dropped_links: losses.links,
        ..Rank::default()
    };
    let mut site = |operation: &Operation, location| {
        sites.shared(Site { operation: Operation { class: None, ..operation.clone() }, location })
    };
    for (operation, own) in &counters.operations {
        rank.operations.insert(site(operation, Location::default()), stats(own));
    }
    for (own, seconds) in &counters.site_seconds {
        if let Some(location) = series::site_location(&own.location) {
            *rank.site_seconds.entry(site(&own.operation, location)).or_default() += seconds;
        }
    }
    for (peer, bytes) in &counters.peer_bytes {
        let moved = Direction::BOTH.into_iter().zip(*bytes).filter(|(_, bytes)| *bytes > 0);
        match peer {
            Some(peer) => rank.peer_bytes.extend(moved.map(|(way, bytes)| ((*peer, way), bytes))),
            None => rank.unplaced_bytes = total(*bytes),
        }
    }
    if let Some(resources) = resources {
        rank.cpu_seconds = Some(resources.cpu_seconds);
        rank.forced_switches = Some(resources.forced_switches);
        let cores = resources.allowed_cores.as_ref();
        rank.cores = cores.map(|cores| Cores { list: cores.to_string(), seen_at: 0 });
        rank.unseen_libraries.extend(resources.untraced_libraries.iter().map(ToString::to_string));
    }
    rank
}

fn stats(
    OperationCounters { count, seconds, bytes, durations, sizes }: &OperationCounters,
) -> OperationStats {
    let tiny = sizes.buckets.range(..=histogram::size_bucket(TINY_BYTES)).map(|(_, count)| *count);
    OperationStats {
        count: *count,
        seconds: seconds.unwrap_or(0.0),
        bytes: *bytes,
        longest_seconds: durations.extremes.map_or(0.0, |(_, max)| max),
        tiny: (!sizes.buckets.is_empty()).then(|| total(tiny)),
    }
}
