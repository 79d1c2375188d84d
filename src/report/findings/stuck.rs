//! Joins what each node's agent saw of stuck ranks, since none sees beyond its own.

use super::mismatch::{self, Mismatch};
use super::{Basis, Finding};
use crate::agent::cycles::{self, Needs};
use crate::model::mpi;
use crate::model::ranges::hull;
use crate::report::figures::{Figures, Stuck};
use crate::report::numbers::largest_first;
use crate::report::steps::Sampled;
use crate::report::words::{self, capitalized, counted, seconds};
use crate::stacks::{Frame, profile::merge_stacks};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

const MOST_GROUPS: usize = 8;

pub struct StuckGroups<'a> {
    groups: Vec<Group<'a>>,
    group_of: BTreeMap<u32, usize>,
}

/// Ranks that are stuck together in one collective, or one rank in another call.
struct Group<'a> {
    first: &'a Stuck,
    ranks: Vec<u32>,
    awaited: BTreeSet<u32>,
    /// When the group was seen stuck, on the first node's clock.
    time: Range<u64>,
    is_deadlocked: bool,
    /// One of its ranks went on, so the wait was only long.
    has_recovered: bool,
}

fn overlap(a: &Range<u64>, b: &Range<u64>) -> bool {
    a.start < b.end && b.start < a.end
}

impl<'a> StuckGroups<'a> {
    /// `ahead_ns` is how far a rank's clock is ahead.
    pub fn of(figures: &'a Figures, ahead_ns: impl Fn(u32) -> i64) -> Self {
        let mut joined = Self { groups: Vec::new(), group_of: BTreeMap::new() };
        let mut collectives: BTreeMap<_, Vec<usize>> = BTreeMap::new();
        for (rank, stuck) in
            figures.ranks.iter().filter_map(|(n, of)| Some((*n, of.stuck.as_deref()?)))
        {
            let end = stuck.seen_at.saturating_add_signed(ahead_ns(rank).saturating_neg());
            let time = end.saturating_sub((stuck.seconds * 1e9) as u64)..end;
            let mut alone = Vec::new();
            let alike = match &stuck.communicator {
                Some(name) => collectives.entry((name, &stuck.site.operation)).or_default(),
                None => &mut alone,
            };
            let groups = &mut joined.groups;
            let place = alike.iter().copied().find(|place| overlap(&groups[*place].time, &time));
            let place = place.unwrap_or_else(|| {
                let (ranks, awaited, time) = (Vec::new(), BTreeSet::new(), time.clone());
                groups.push(Group {
                    first: stuck,
                    ranks,
                    awaited,
                    time,
                    is_deadlocked: false,
                    has_recovered: false,
                });
                alike.push(groups.len() - 1);
                groups.len() - 1
            });
            groups[place].add(rank, stuck, time, figures);
            joined.group_of.insert(rank, place);
        }
        joined.groups.iter_mut().for_each(|group| group.add_absent_ranks(figures));
        joined.mark_cycles();
        joined
    }

    /// A group's first rank stands for all of it.
    fn mark_cycles(&mut self) {
        const RUNS: u32 = u32::MAX;
        let needs = |group: &Group<'_>| {
            let stand_in = |rank| {
                let other = self.group_of.get(rank).map(|place| &self.groups[*place]);
                other
                    .filter(|other| overlap(&group.time, &other.time) && !other.has_recovered)
                    .map_or(RUNS, |it| it.ranks[0])
            };
            let needs_all = group.first.communicator.is_some();
            (
                group.ranks[0],
                Needs { ranks: group.awaited.iter().map(stand_in).collect(), needs_all },
            )
        };
        let deadlocked = cycles::deadlocked(&self.groups.iter().map(needs).collect());
        for group in &mut self.groups {
            group.is_deadlocked |= deadlocked.contains(&group.ranks[0]);
            group.is_deadlocked &= !group.has_recovered;
        }
    }

    /// The ranks that wait for each other in a cycle.
    pub fn deadlock(&self) -> Vec<u32> {
        let in_cycle = self.group_of.iter().filter(|(_, group)| self.groups[**group].is_deadlocked);
        in_cycle.map(|(rank, _)| *rank).collect()
    }

    /// The longest that ranks were stuck without ever going on.
    pub fn hung_seconds(&self) -> f64 {
        self.groups
            .iter()
            .filter(|group| !group.has_recovered)
            .map(Group::seconds)
            .fold(0.0, f64::max)
    }

    pub fn findings(&self, figures: &Figures, sampled: &Sampled) -> Vec<Finding> {
        let (deadlocked, mut others): (Vec<_>, Vec<_>) =
            self.groups.iter().partition(|group| group.is_deadlocked);
        let mut found = Vec::new();
        if !deadlocked.is_empty() {
            let cycle = self.deadlock();
            let wait = if cycle.len() == 1 { "waits for itself" } else { "wait for each other" };
            let text = format!("Deadlock: {} {wait}.", words::ranks(cycle.iter().copied()));
            let finding = Finding::new("deadlock", Basis::Exact, text)
                .on(cycle)
                .at(&*deadlocked[0].first.site);
            let advice = "Let one of these ranks make its calls in another order, or use non-blocking calls.";
            // A rank that waits for a deadlocked one is a symptom.
            let (behind, rest) = others.into_iter().partition(|group| {
                !group.has_recovered
                    && group.awaited.iter().any(|rank| finding.ranks.binary_search(rank).is_ok())
            });
            found.push(
                finding.because(describe(deadlocked)).because(describe(behind)).advise(advice),
            );
            others = rest;
        }
        let awaited: BTreeSet<_> = others.iter().flat_map(|group| &group.awaited).collect();
        let free = Vec::from_iter(
            awaited.into_iter().filter(|rank| !self.group_of.contains_key(rank)).copied(),
        );
        let cause = (!free.is_empty()).then(|| {
            format!(
                "The others wait for {}, where no call is stuck, so look there first.",
                words::ranks(free.iter().copied())
            )
        });
        let mut sentences = describe(others).into_iter();
        let finding = sentences.next().map(|text| Finding::new("stuck", Basis::Exact, text));
        let stacks = self.stacks(figures);
        let place = stacks
            .iter()
            .find(|(rank, _)| free.binary_search(rank).is_ok())
            .and_then(|(rank, frames)| Some((rank, frames[Frame::own_position(frames)?])));
        let advice = match place {
            Some(_) => "Find out why the awaited rank stays in that function.",
            None => {
                "See what the awaited rank is doing, for example with `gdb -p PID -batch -ex bt`."
            }
        };
        let finding = finding.map(|mut finding| {
            finding.text.extend(place.map(|(rank, frame)| format!(" Rank {rank} was in {frame}.")));
            finding.at_location(place.map(|(_, frame)| frame.location()).as_ref())
        });
        found.extend(
            finding
                .map(|finding| finding.because(sentences).because(cause).on(free).advise(advice)),
        );
        if let Some((first, Mismatch(sentence, advice))) =
            found.first_mut().zip(mismatch::find(figures, sampled))
        {
            first.evidence.insert(0, sentence);
            first.advice = Some(advice.into());
        }
        if let Some(first) = found.first_mut().filter(|_| !stacks.is_empty()) {
            first.evidence.push("The ranks' stacks, from the outermost function inward:".into());
            first.evidence.extend(merge_stacks(&stacks).iter().map(|line| format!("  {line}")));
        }
        found
    }

    /// Where each rank was during the hang. On a node without stuck ranks, that is where they were last.
    fn stacks<'f>(&self, Figures { stacks, .. }: &'f Figures) -> Vec<(u32, Vec<&'f Frame>)> {
        let last = |number| stacks.steady_stack(number, 0).filter(|_| self.hung_seconds() > 0.0);
        let known = stacks.ranks.iter().filter_map(|(number, rank)| {
            Some((*number, rank.while_stuck.or_else(|| last(*number))?))
        });
        known.map(|(number, stack)| (number, stacks.tree.frames(stack))).collect()
    }
}

pub fn suspended(figures: &Figures) -> Option<Finding> {
    let suspended = || figures.ranks.iter().filter(|(_, rank)| rank.suspended_seconds > 0.0);
    let longest = suspended().map(|(_, rank)| rank.suspended_seconds).reduce(f64::max)?;
    let text = format!(
        "{} {} {}.",
        capitalized(&words::ranks(suspended().map(|(number, _)| *number))),
        if suspended().count() == 1 { "was suspended for" } else { "were suspended for up to" },
        seconds(longest)
    );
    let effect = "The suspension is left out of that rank's times. A rank that ran meanwhile may have waited for it.";
    Some(
        Finding::new("suspended", Basis::Exact, text)
            .because([effect])
            .on(suspended().map(|(number, _)| *number)),
    )
}

impl Group<'_> {
    fn add(&mut self, rank: u32, stuck: &Stuck, time: Range<u64>, figures: &Figures) {
        self.ranks.push(rank);
        self.time = hull(&self.time, &time);
        self.is_deadlocked |= stuck.is_deadlocked;
        self.has_recovered |= stuck.has_recovered;
        // A collective's peer is its root, which is not what it waits for.
        self.awaited.extend(stuck.peer.filter(|_| stuck.communicator.is_none()));
        for range in stuck.awaited.runs() {
            self.awaited.extend(figures.ranks.range(range.clone()).map(|(number, _)| number));
        }
    }

    /// All ranks take part in a collective of the world, so those that are not in it are missing.
    fn add_absent_ranks(&mut self, figures: &Figures) {
        let Some(communicator) = &self.first.communicator else { return };
        let is_world =
            |id: &u32| mpi::communicator_name(*id).is_some_and(|name| name == *communicator);
        if mpi::WORLDS.iter().any(is_world) && self.first.site.synchronizes() {
            self.awaited.extend(figures.ranks.keys());
        }
        self.awaited.retain(|rank| self.ranks.binary_search(rank).is_err());
    }

    fn seconds(&self) -> f64 {
        (self.time.end - self.time.start) as f64 * 1e-9
    }
}

fn describe(groups: Vec<&Group<'_>>) -> Vec<String> {
    let sentence = |group: &&Group<'_>| {
        let awaited = (!group.awaited.is_empty())
            .then(|| format!(", waiting for {}", words::ranks(group.awaited.iter().copied())));
        format!(
            "{} {} stuck in {} for {}{}{}.",
            capitalized(&words::ranks(group.ranks.iter().copied())),
            if group.ranks.len() == 1 { "was" } else { "were" },
            group.first.site,
            seconds(group.seconds()),
            awaited.unwrap_or_default(),
            if group.has_recovered { ", and then went on" } else { "" }
        )
    };
    let groups = largest_first(groups, |group| group.ranks.len() as f64);
    let (shown, rest) = groups.split_at(groups.len().min(MOST_GROUPS));
    let unlisted = rest.iter().map(|group| group.ranks.len() as u64).sum();
    let unlisted = (unlisted > 0).then(|| format!("And {}.", counted(unlisted, "more rank")));
    shown.iter().map(sentence).chain(unlisted).collect()
}
