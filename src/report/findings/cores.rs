//! What the kernel can say of why a rank is late.

use super::{Basis, Finding};
use crate::model::ranges::Ranges;
use crate::report::figures::{Figures, Rank};
use crate::report::numbers::{largest_first, mean, share, total};
use crate::report::words::{self, capitalized, counted, percent};
use std::collections::BTreeMap;
use std::ops::RangeInclusive;

/// A rank that is on a core for less of its time than this was kept from it, or gave it up. The
/// agent's last look at the kernel's figures may miss an eighth of a short job, or this many seconds.
const BUSY: f64 = 0.8;
const UNSEEN_SECONDS: f64 = 0.1;
/// A rank that shares a core loses it at least this often in each second that it is without one.
const SWITCHES_A_SECOND: f64 = 25.0;
/// A rank that shares a core still gets this share of it. With less, the switches come from an MPI that
/// yields as it polls.
const LEAST_FAIR_SHARE: f64 = 0.1;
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

pub fn shared(figures: &Figures) -> Option<Finding> {
    let core_groups = core_groups(figures);
    let (worst, others) = core_groups.split_first()?;
    let ranks = || worst.ranks.iter().map(|rank| &figures.ranks[rank]);
    let cost = ranks().all(|rank| rank.cpu_seconds.is_some()).then(|| {
        format!(
            "They were on a core for about {} of their time, and the kernel took it from them {}.",
            percent(mean(ranks().filter_map(time_on_core))),
            counted(total(ranks().filter_map(|rank| rank.forced_switches)), "time")
        )
    });
    let unlisted = others.len().checked_sub(MOST_EXAMPLES).filter(|more| *more > 0);
    let finding = Finding::new("shared_cores", Basis::Exact, worst.describe())
        .because(cost)
        .because(others.iter().take(MOST_EXAMPLES).map(SharedCores::describe))
        .because(unlisted.map(|more| format!("So do {}.", counted(more as u64, "more group"))))
        .because(["Check the launcher's binding, and how many ranks it puts on a node."]);
    Some(finding)
}

pub fn why_late(figures: &Figures, number: u32) -> Option<String> {
    let rank =
        figures.ranks.get(&number).filter(|it| it.working_seconds() > 4.0 * UNSEEN_SECONDS)?;
    let (busy, switches) = (time_on_core(rank)?, rank.forced_switches?);
    let opening = format!("It was on a core for about {} of its time", percent(busy));
    // Start-up sleeps, so only the time of the work has to be accounted for.
    let without_core = rank.working_seconds() - rank.cpu_seconds?;
    Some(if without_core < UNSEEN_SECONDS + (1.0 - BUSY) * rank.working_seconds() {
        format!("{opening}, so it has more work, or a slower core.")
    } else if busy >= LEAST_FAIR_SHARE && switches as f64 >= SWITCHES_A_SECOND * without_core {
        let times = counted(switches, "time");
        format!(
            "{opening}, and the kernel took the core from it {times}: something else runs there."
        )
    } else {
        format!("{opening}, and gave the core up itself: it sleeps, or waits for files or pages.")
    })
}
