//! The lines that tell a job's owner of stuck ranks.

use crate::agent::data::{Awaited, Stall, Wait};
use crate::model::ranges::Ranges;
use std::collections::{BTreeMap, BTreeSet};

/// A large job must not fill its log.
const MOST_LINES: usize = 12;

/// Ranks that wait alike share a line.
pub fn describe(stalls: &[Stall], deadlocked: &Ranges) -> Vec<String> {
    let mut alike: BTreeMap<String, (BTreeSet<u32>, f64)> = BTreeMap::new();
    for stall in stalls.iter().filter(|stall| stall.is_stuck) {
        let (ranks, least) =
            alike.entry(describe_wait(stall)).or_insert((BTreeSet::new(), f64::MAX));
        ranks.insert(stall.rank);
        *least = least.min(stall.wait.call.seconds);
    }
    if alike.is_empty() && deadlocked.count() == 0 {
        return vec!["no rank is stuck any more".into()];
    }
    let mut groups = Vec::from_iter(alike);
    groups.sort_by_key(|(_, (ranks, _))| {
        (!ranks.iter().any(|rank| deadlocked.contains(*rank)), ranks.first().copied())
    });
    let more = groups.len().saturating_sub(MOST_LINES);
    let line = |(wait, (ranks, seconds)): (String, (BTreeSet<u32>, f64))| {
        format!(
            "{} stuck for {seconds:.0} s {wait}",
            with_verb(&ranks.into_iter().collect(), ["is", "are"])
        )
    };
    let mut lines = Vec::from_iter(groups.into_iter().take(MOST_LINES).map(line));
    lines.extend(
        (more > 0)
            .then(|| format!("`rankspan top` shows the other stuck ranks, in {more} more places")),
    );
    let verbs = ["waits for itself", "wait for each other"];
    lines.extend(
        (deadlocked.count() > 0).then(|| format!("deadlock: {}", with_verb(deadlocked, verbs))),
    );
    lines
}

fn describe_wait(
    Stall { wait: Wait { call, awaited, is_polling, .. }, awaited_ranks, .. }: &Stall,
) -> String {
    let (how, ranks) = (
        if *is_polling { "polling with" } else { "in" },
        Ranges::from_iter(awaited_ranks.iter().copied()),
    );
    let place = call.site.location.short().map(|place| format!(" at {place}")).unwrap_or_default();
    let whom = match awaited {
        _ if ranks.count() == 0 => String::new(),
        Awaited::Communicator(_) => {
            format!("; {} not entered it", with_verb(&ranks, ["has", "have"]))
        }
        _ => format!(", waiting for {}", named(&ranks)),
    };
    format!("{how} {}{place}{whom}", call.site.operation.name)
}

pub fn named(ranks: &Ranges) -> String {
    format!("rank{} {ranks}", if ranks.count() == 1 { "" } else { "s" })
}

pub fn with_verb(ranks: &Ranges, [singular, plural]: [&str; 2]) -> String {
    format!("{} {}", named(ranks), if ranks.count() == 1 { singular } else { plural })
}
