//! Threads that are ready to run, and wait for a core.

use super::{Basis, Diagnosis, Finding, subject};
use crate::model::{TimeClass, ranges::Ranges};
use crate::report::account::{RankTime, shares_its_core};
use crate::report::figures::{Figures, Rank};
use crate::report::numbers::{largest, largest_first, mean, share, total};
use crate::report::words::{self, capitalized, counted, percent};
use std::collections::BTreeMap;
use std::ops::RangeInclusive;

/// What a call and a byte take at best. It stands in for the communication that would remain.
const SECONDS_A_CALL: f64 = 2e-6;
const SECONDS_A_BYTE: f64 = 2e-10;
const MOST_EXAMPLES: usize = 4;

/// More ranks than cores, all allowed to run on no others.
struct SharedCores<'a> {
    host: &'a str,
    list: &'a str,
    cores: u64,
    ranks: Vec<u32>,
}

fn time_on_core(rank: &Rank) -> Option<f64> {
    Some(share(rank.cpu_seconds?, rank.lifetime_seconds()).min(1.0))
}

fn is_within(inner: &Ranges, outer: &Ranges) -> bool {
    let is_covered = |range: &RangeInclusive<u32>| {
        outer.runs().iter().any(|wide| wide.contains(range.start()) && wide.contains(range.end()))
    };
    inner.count() > 0 && inner.runs().iter().all(is_covered)
}

/// The groups of ranks that share cores, the most oversubscribed first.
fn core_groups(figures: &Figures) -> Vec<SharedCores<'_>> {
    let mut hosts: BTreeMap<&str, BTreeMap<&str, Vec<u32>>> = BTreeMap::new();
    for (number, rank) in &figures.ranks {
        if let (Some(host), Some(cores)) = (&rank.host, &rank.cores) {
            hosts.entry(host).or_default().entry(&cores.list).or_default().push(*number);
        }
    }
    let mut found = Vec::new();
    for (host, lists) in hosts {
        let sets =
            Vec::from_iter(lists.keys().map(|list| list.parse::<Ranges>().unwrap_or_default()));
        for (list, set) in lists.keys().zip(&sets) {
            let inside = lists.values().zip(&sets).filter(|(_, other)| is_within(other, set));
            let mut ranks = Vec::from_iter(inside.flat_map(|(ranks, _)| ranks).copied());
            ranks.sort_unstable();
            let cores = set.count();
            if ranks.len() as u64 > cores {
                found.push(SharedCores { host, list, cores, ranks });
            }
        }
    }
    largest_first(found, |group| group.ranks.len() as f64 / group.cores as f64)
}

impl SharedCores<'_> {
    fn describe(&self) -> String {
        let ranks = capitalized(&words::ranks(self.ranks.iter().copied()));
        match self.cores {
            1 => format!("{ranks} are bound to one core, number {} of {}.", self.list, self.host),
            cores => format!("{ranks} share {cores} cores, {} of {}.", self.list, self.host),
        }
    }
}

fn shared_cores(figures: &Figures, core_groups: &[SharedCores<'_>]) -> Option<Finding> {
    let (worst, others) = core_groups.split_first()?;
    let ranks = || worst.ranks.iter().map(|rank| &figures.ranks[rank]);
    let cost = ranks().all(|rank| rank.cpu_seconds.is_some()).then(|| {
        format!(
            "They were on a core for about {} of their time, and the kernel took it from them {}.",
            percent(mean(ranks().filter_map(|rank| time_on_core(rank)))),
            counted(total(ranks().filter_map(|rank| rank.forced_switches)), "time")
        )
    });
    let unlisted = others.len().checked_sub(MOST_EXAMPLES).filter(|more| *more > 0);
    let finding = Finding::new("shared_cores", Basis::Exact, worst.describe())
        .because(cost)
        .because(others.iter().take(MOST_EXAMPLES).map(SharedCores::describe))
        .because(unlisted.map(|more| format!("So do {}.", counted(more as u64, "more group"))))
        .on(core_groups.iter().flat_map(|group| &group.ranks).copied())
        .advise("Give each rank a core of its own: check how the launcher binds ranks, and how many it puts on a node.");
    Some(finding)
}

fn least_communication(rank: &Rank) -> f64 {
    let operations = rank.operations.iter().filter(|(site, _)| site.is_communication());
    let at_best = operations.map(|(_, stats)| {
        (stats.count as f64 * SECONDS_A_CALL + total(stats.bytes) as f64 * SECONDS_A_BYTE)
            .min(stats.seconds)
    });
    at_best.sum()
}

/// A rank without a core holds the others up, inside the runtime too. So the others' waiting is a part of the loss.
pub fn starved(diagnosis: &mut Diagnosis<'_>) -> Option<Finding> {
    let (figures, account) = (diagnosis.figures, &diagnosis.account);
    let without_core = |time: &RankTime| {
        time.cpu_wait
            + figures
                .ranks
                .get(&time.rank)
                .map_or(0.0, |it| it.usage.seconds[TimeClass::RuntimeCpuWait])
    };
    let (worst, most) = largest(account.all().map(|time| (time.rank, without_core(time))))?;
    let communication =
        figures.measured().map(|(_, rank)| least_communication(rank)).reduce(f64::min)?;
    let lost: f64 = account.all().map(without_core).filter(|seconds| *seconds >= most / 2.0).sum();
    let gain = (account.seconds - account.critical_without(|time| time.cpu_wait) - communication)
        .min(lost);
    // What our own agent has taken from the ranks is no fault of the job's.
    let neighbours =
        figures.ranks.values().filter(|rank| rank.host.as_ref() == figures.host(worst));
    let of_agent: f64 = neighbours.map(|rank| rank.agent_cpu_seconds).sum();
    let (gain, ranks) = (
        diagnosis.notable(most.min(lost - of_agent)).and(diagnosis.notable(gain)),
        account.ranks_with(without_core),
    );
    diagnosis.account.take_out(gain.unwrap_or(0.0), |time| time.cpu_wait = 0.0);

    let (groups, rank) = (core_groups(figures), figures.ranks.get(&worst)?);
    let Some(gain) = gain else {
        // Binding ranks to one core is a mistake even while it costs little.
        let is_certain =
            !rank.has_time_classes() || groups.first().is_some_and(|group| group.cores == 1);
        return shared_cores(figures, &groups).filter(|_| is_certain);
    };
    if groups.iter().any(|group| group.ranks.contains(&worst)) {
        return Some(shared_cores(figures, &groups)?.saves(gain));
    }
    let (who, s) = subject(&ranks);
    let text = format!("{who} wait{s} for a core, {} of the time.", diagnosis.percent(most));
    let finding = Finding::new("cpu_starved", Basis::Exact, text).on(ranks).saves(gain);
    let (threads, host) =
        (rank.usage.workers.count + 1, rank.host.as_deref().unwrap_or("its node"));
    let cores = rank.allowed_cores().unwrap_or_default();
    let neighbours = figures.measured().filter(|(_, other)| {
        other.host == rank.host && other.allowed_cores().is_some_and(|own| is_within(&own, &cores))
    });
    let all_threads = total(neighbours.map(|(_, other)| other.usage.workers.count + 1));
    Some(if shares_its_core(rank) {
        let allowed = counted(cores.count(), "core");
        finding
            .because([format!(
                "Rank {worst} computes on {threads} threads, and may use only {allowed}."
            )])
            .advise("Bind each rank to as many cores as it has threads, or lower OMP_NUM_THREADS.")
    } else if all_threads > cores.count() && cores.count() > 0 {
        finding
            .because([format!(
                "On {host}, {all_threads} threads compute on the {} cores {cores}.",
                cores.count()
            )])
            .advise("Lower OMP_NUM_THREADS, or put fewer ranks on a node.")
    } else {
        finding
            .because([format!("The job itself has enough cores on {host}. Another program uses them, or the job's CPU time is limited.")])
            .advise(format!("See what else runs on {host}, or ask for nodes of your own."))
    })
}
