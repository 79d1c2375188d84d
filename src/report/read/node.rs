//! The figures of one node, from its agent's own data.

use crate::agent::data::{NodeState, OperationCounters, RankSnapshot, Stall};
use crate::model::attributes::Location;
use crate::model::{Direction, Operation, histogram, mpi, names, ranges::Ranges, series};
use crate::report::figures::{Cores, Death, Figures, OperationStats, Rank, Stuck, TINY_BYTES};
use crate::report::numbers::{to_seconds, total};
use crate::report::site::{Site, Sites};
use std::cmp::Reverse;
use std::rc::Rc;

pub fn figures(
    NodeState { run, ranks, last_stuck, period, agent_cpu_seconds, .. }: &NodeState,
) -> Figures {
    let mut figures = Figures {
        job: run.job.clone(),
        run: run.id.clone(),
        user: run.owner().map(Into::into),
        has_metrics: !ranks.is_empty(),
        ..Figures::default()
    };
    for snapshot in ranks {
        let (identity, mut own) = (&snapshot.info.identity, rank(snapshot, &mut figures.sites));
        let program = run.attribute(identity, names::SERVICE_NAME);
        own.program = program.filter(|name| name != names::UNKNOWN_SERVICE).map(Into::into);
        if own.usage.launched_alone.is_some() {
            own.elapsed_seconds = to_seconds(period.end - period.start);
        }
        if let Some((time, then)) = last_stuck.get(&identity.rank) {
            add_stall(&mut own, (*time, then), snapshot, &mut figures.sites);
        }
        figures.world_size = figures.world_size.max(identity.world_size);
        figures.ranks.insert(identity.rank, own.into());
    }
    figures
        .ranks
        .values_mut()
        .take(1)
        .for_each(|first| first.agent_cpu_seconds = *agent_cpu_seconds);
    figures.program = figures.programs().into_iter().next();
    figures
}

/// A site as metrics and spans give it.
fn site(operation: &Operation, location: &Location) -> Site {
    let location = series::site_location(location).unwrap_or_default();
    Site { operation: Operation { class: None, ..operation.clone() }, location }
}

/// `then` is the rank's snapshot when it was last reported stuck.
fn add_stall(
    rank: &mut Rank,
    (time, then): (u64, &RankSnapshot),
    last: &RankSnapshot,
    sites: &mut Sites,
) -> Option<()> {
    let Stall { wait, awaited_ranks, is_deadlocked, .. } = then.stuck.first()?;
    let communicator = wait.awaited.communicator_name();
    let line = Location { function: None, ..wait.call.site.location.clone() };
    rank.stuck = Some(Box::new(Stuck {
        site: sites.shared(site(&wait.call.site.operation, &line)),
        peer: wait.call.peer.filter(|_| communicator.is_none()),
        communicator,
        awaited: Ranges::from_iter(awaited_ranks.iter().copied()),
        tag: wait.envelope.and_then(|it| it.tag),
        message_communicator: wait
            .envelope
            .and_then(|it| mpi::communicator_name(it.communicator))
            .map(Into::into),
        is_deadlocked: *is_deadlocked,
        has_recovered: false,
        seconds: wait.call.seconds,
        seen_at: time,
    }));
    for (operation, now) in &last.counters.operations {
        if then.counters.operations.get(operation).is_none_or(|before| before.count < now.count) {
            rank.completions.insert(
                sites.shared(site(operation, &Location::default())),
                (now.count, Reverse(u64::MAX)),
            );
        }
    }
    rank.note_recovery();
    Some(())
}

fn rank(snapshot: &RankSnapshot, sites: &mut Sites) -> Rank {
    let RankSnapshot { info, counters, losses, resources, usage, death, .. } = snapshot;
    let lifetime_seconds = counters.lifetime_seconds.max(f64::MIN_POSITIVE);
    let mut rank = Rank {
        host: info.identity.host.as_deref().map(Into::into),
        compute_seconds: counters.compute_seconds,
        elapsed_seconds: lifetime_seconds + counters.suspended_seconds,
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
        usage: usage.clone(),
        ..Rank::default()
    };
    let mut shared =
        |operation: &Operation, location: &Location| sites.shared(site(operation, location));
    for (operation, own) in &counters.operations {
        Rc::make_mut(&mut rank.operations)
            .insert(shared(operation, &Location::default()), stats(own));
    }
    for (own, seconds) in &counters.site_seconds {
        *Rc::make_mut(&mut rank.site_seconds)
            .entry(shared(&own.operation, &own.location))
            .or_default() += seconds;
    }
    rank.death = death.as_ref().map(|death| Death {
        time: to_seconds(death.time.0),
        exit: death.exit,
        last_call: death.last_call.as_ref().map(|it| shared(&it.operation, &it.location)),
        is_in_call: death.is_in_call,
    });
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
        (rank.peak_memory_bytes, rank.threads) =
            (Some(resources.peak_bytes), Some(resources.threads));
        rank.io = resources.io;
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
