//! The rank that ended without finalizing, and took the job with it.

use super::{Basis, Finding};
use crate::agent::data::Exit;
use crate::report::figures::{Death, Figures};
use crate::report::numbers::{largest, to_seconds};
use crate::report::words;
use signal_hook::consts::{SIGHUP, SIGINT, SIGKILL, SIGTERM};
use signal_hook::low_level::signal_name;
use std::collections::BTreeMap;

/// Agents notice a death within this time, and nodes' clocks agree as well as that.
const AT_ONCE_SECONDS: f64 = 0.3;
/// A launcher may take this long to end the other ranks.
const AFTERMATH_SECONDS: f64 = 2.0;

fn deaths(figures: &Figures) -> impl Iterator<Item = (u32, &Death)> + Clone {
    figures.ranks.iter().filter_map(|(number, rank)| Some((*number, rank.death.as_ref()?)))
}

/// For how long the other ranks may have waited for a dead one.
pub fn aftermath_seconds(figures: &Figures) -> f64 {
    if deaths(figures).next().is_some() { AFTERMATH_SECONDS } else { 0.0 }
}

impl Death {
    fn is_abort(&self) -> bool {
        self.is_in_call && self.last_call.as_ref().is_some_and(|site| site.operation.aborts_job())
    }

    /// Whether a launcher, a scheduler or a user may have caused it.
    fn may_be_from_outside(&self) -> bool {
        !self.is_abort()
            && matches!(
                self.exit,
                Exit::Unknown | Exit::Signal(SIGTERM | SIGKILL | SIGINT | SIGHUP)
            )
    }
}

/// The order is certain only within a node, and only where the kernel has told it. Otherwise a rank
/// that ended itself comes first, and then one that was not waiting in a call.
fn first(figures: &Figures) -> Option<(u32, &Death)> {
    // A rank that aborts the job may be the last to go.
    let aborting = deaths(figures).filter(|(_, death)| death.is_abort());
    let has_other_cause = deaths(figures)
        .any(|(_, it)| matches!(it.exit, Exit::Signal(_)) && !it.may_be_from_outside());
    if let Some((first, _)) =
        largest(aborting.map(|it| (it, -it.1.time))).filter(|_| !has_other_cause)
    {
        return Some(first);
    }
    let mut by_node: BTreeMap<_, (u32, &Death)> = BTreeMap::new();
    for (number, death) in deaths(figures) {
        let node = (figures.host(number), (death.exit == Exit::Unknown).then_some(number));
        let first = by_node.entry(node).or_insert((number, death));
        *first = if death.time < first.1.time { (number, death) } else { *first };
    }
    let earliest = by_node.values().map(|(_, death)| death.time).reduce(f64::min)?;
    let candidates =
        by_node.into_values().filter(|(_, death)| death.time <= earliest + AT_ONCE_SECONDS);
    let rating = |death: &Death| {
        2.0 * f64::from(!death.may_be_from_outside()) + f64::from(!death.is_in_call)
            - (death.time - earliest)
    };
    largest(candidates.map(|it| (it, rating(it.1)))).map(|(first, _)| first)
}

pub fn first_to_die(figures: &Figures) -> Option<Finding> {
    let (number, death) = first(figures)?;
    let stuck = figures
        .ranks
        .values()
        .filter_map(|rank| rank.stuck.as_deref())
        .filter(|it| !it.has_recovered);
    let mut hang_starts = stuck.map(|stuck| to_seconds(stuck.seen_at) - stuck.seconds);
    if death.may_be_from_outside()
        && hang_starts.any(|start| start < death.time - 2.0 * AT_ONCE_SECONDS)
    {
        // The job was ended because it hung, and that has a finding of its own.
        return None;
    }
    let signal = |number| signal_name(number).map_or(format!("signal {number}"), Into::into);
    let others = Vec::from_iter(deaths(figures).filter(|(other, _)| *other != number));
    let is_alike = |(_, other): &(u32, &Death)| {
        other.exit == death.exit && other.time - death.time < AT_ONCE_SECONDS
    };
    if let Exit::Signal(sent @ (SIGTERM | SIGINT | SIGHUP)) = death.exit
        && others.iter().any(is_alike)
    {
        let text = format!("The job was ended from outside, by {}.", signal(sent));
        let causes = "A user, or the scheduler at a time limit, ends all ranks like that.";
        return Some(Finding::new("rank_died", Basis::Exact, text).because([causes]));
    }

    let (how, advice) = match death.exit {
        _ if death.is_abort() => {
            ("aborted the job".into(), "Read what the program printed before it aborted.")
        }
        Exit::Signal(SIGKILL) => (
            "was killed by SIGKILL".into(),
            "Check whether it ran out of memory, for example with sacct or dmesg.",
        ),
        Exit::Signal(sent) if death.may_be_from_outside() => {
            (format!("was killed by {}", signal(sent)), "Find out who sent the signal.")
        }
        Exit::Signal(sent) => (
            format!("died of {}", signal(sent)),
            "Run it with `ulimit -c unlimited`, or built with -fsanitize=address.",
        ),
        Exit::Code(code) => (
            format!("exited with status {code} without finalizing"),
            "Read what the program printed before it exited.",
        ),
        Exit::Unknown => ("ended without finalizing".into(), "Read what the launcher printed."),
    };
    let place = death
        .last_call
        .as_ref()
        .map(|site| format!(", {} {site}", if death.is_in_call { "in" } else { "after" }));
    let host = figures.host(number).map(|host| format!(" on {host}")).unwrap_or_default();
    let later = (!others.is_empty()).then(|| {
        let ranks = words::capitalized(&words::ranks(others.iter().map(|(other, _)| *other)));
        match death.may_be_from_outside() && others.iter().all(is_alike) {
            true => format!("{ranks} ended just after it. Either the launcher did that, or the whole job was killed at once."),
            false => format!("{ranks} ended after it."),
        }
    });
    let peak =
        figures.ranks[&number].peak_memory_bytes.filter(|_| death.exit == Exit::Signal(SIGKILL));
    let peak = peak
        .map(|peak| format!("It was last seen with a peak of {} of memory.", words::bytes(peak)));
    let text = format!("Rank {number}{host} {how}{}.", place.unwrap_or_default());
    Some(
        Finding::new("rank_died", Basis::Exact, text)
            .because(later)
            .because(peak)
            .on([number])
            .at(death.last_call.as_deref())
            .advise(advice),
    )
}
