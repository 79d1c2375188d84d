//! Splits a step into traces that a back end can show: by groups of ranks, and then by time.

use super::alignment::Alignment;
use super::pending::{PendingStep, RankCalls};
use crate::agent::data::{RankTrace, StepKey, Trace, TraceId, World};
use crate::agent::time::Nanos;
use crate::model::hash;
use crate::model::ranges::hull;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

/// Jaeger's pages get slow at about 5,000 spans.
const CALLS_A_TRACE: usize = 4000;
/// How many roots are remembered, so that a rank that comes late adds no second one.
const REMEMBERED_ROOTS: usize = 4096;

#[derive(Default)]
pub struct Splitter {
    /// Counts the traces of this node's own, to give each an id.
    own_traces: u64,
    /// The steps and groups whose shared traces have their roots.
    rooted: BTreeSet<(StepKey, u32)>,
}

impl Splitter {
    pub fn split(&mut self, step: PendingStep, world: &World, alignment: &Alignment) -> Vec<Trace> {
        let mut groups: BTreeMap<u32, Vec<RankTrace>> = BTreeMap::new();
        for (rank, calls) in step.ranks {
            groups.entry(World::group_of(rank)).or_default().push(aligned(
                rank,
                calls,
                alignment.offset(rank),
            ));
        }
        groups
            .into_iter()
            .flat_map(|(group, ranks)| self.split_group(step.key, group, ranks, world))
            .collect()
    }

    /// The last trace has the step's end, which tells who was late, and is the one that nodes share.
    /// Earlier traces are this node's own, and so are the calls of ranks that are still in the step.
    fn split_group(
        &mut self,
        key: StepKey,
        group: u32,
        ranks: Vec<RankTrace>,
        world: &World,
    ) -> Vec<Trace> {
        let (mut ended, mut running): (Vec<_>, Vec<_>) =
            ranks.into_iter().partition(|rank| rank.end.is_some());
        let mut slices = take_slices(&mut ended, CALLS_A_TRACE);
        slices.extend(take_slices(&mut running, 0));
        let randomness = world.randomness(key);
        let goes_on = |rank: &RankTrace| rank.end.as_ref().is_some_and(|end| end.is_partial);
        let is_sliced = !slices.is_empty();
        let is_partial = is_sliced || key.part != 0 || ended.iter().any(goes_on);
        let mut traces = Vec::from_iter(slices.into_iter().map(|ranks| {
            self.own_traces += 1;
            let variant = hash::words(&[group.into(), ranks[0].rank.into(), self.own_traces]);
            Trace {
                id: TraceId::new(variant, randomness),
                needs_root: true,
                is_partial: true,
                is_sliced,
                ranks,
            }
        }));
        if !ended.is_empty() {
            let needs_root =
                world.exports_for(group * World::RANKS_A_GROUP) && self.claim_root(key, group);
            traces.push(Trace {
                id: TraceId::new(group.into(), randomness),
                needs_root,
                is_partial,
                is_sliced,
                ranks: ended,
            });
        }
        // A call is recorded where it ends, and may have begun in an earlier step or part.
        for RankTrace { time, calls, .. } in traces.iter_mut().flat_map(|trace| &mut trace.ranks) {
            calls.iter().for_each(|call| *time = hull(time, &call.time));
        }
        traces
    }

    /// True only the first time for each step and group.
    fn claim_root(&mut self, key: StepKey, group: u32) -> bool {
        let is_new = self.rooted.insert((key, group));
        let forgotten =
            (self.rooted.len() > REMEMBERED_ROOTS).then(|| self.rooted.pop_first()).flatten();
        is_new && forgotten != Some((key, group))
    }
}

fn empty_trace(rank: u32, time: Range<Nanos>) -> RankTrace {
    RankTrace {
        rank,
        time,
        calls: Vec::new(),
        parents: Vec::new(),
        dropped_calls: 0,
        dropped_links: 0,
        end: None,
    }
}

fn aligned(
    rank: u32,
    RankCalls { mut calls, dropped, is_partial, mut end }: RankCalls,
    offset: i64,
) -> RankTrace {
    let shifted = |time: &Range<Nanos>| time.start.shifted(offset)..time.end.shifted(offset);
    calls.iter_mut().for_each(|call| call.time = shifted(&call.time));
    end.iter_mut().for_each(|end| end.is_partial |= is_partial);
    let time = end.as_ref().map(|end| shifted(&end.time)).unwrap_or_default();
    RankTrace { calls, dropped_calls: dropped, end, ..empty_trace(rank, time) }
}

/// Leaves the ranks their `staying` latest calls, and gives the others as slices of time.
fn take_slices(ranks: &mut [RankTrace], staying: usize) -> Vec<Vec<RankTrace>> {
    let surplus = ranks.iter().map(|rank| rank.calls.len()).sum::<usize>().saturating_sub(staying);
    if surplus == 0 {
        return Vec::new();
    }
    // Calls are large, so only their ends are sorted, and each call is moved once.
    let mut ends = Vec::with_capacity(surplus + staying);
    for (place, rank) in ranks.iter_mut().enumerate() {
        if !rank.calls.is_sorted_by_key(|call| call.time.end) {
            rank.calls.sort_by_key(|call| call.time.end);
        }
        ends.extend(rank.calls.iter().map(|call| (call.time.end, place)));
    }
    ends.sort();
    let count_by_rank = |slice: &[(Nanos, usize)]| {
        let mut counts = vec![0; ranks.len()];
        slice.iter().for_each(|(_, place)| counts[*place] += 1);
        counts
    };
    let counts = Vec::from_iter(ends[..surplus].chunks(CALLS_A_TRACE).map(count_by_rank));
    let mut slices = Vec::from_iter(counts.iter().map(|_| Vec::new()));
    for (place, own) in ranks.iter_mut().enumerate() {
        let mut rest = std::mem::take(&mut own.calls).into_iter();
        for (slice, counts) in slices.iter_mut().zip(&counts) {
            let calls = Vec::from_iter(rest.by_ref().take(counts[place]));
            let Some((first, last)) = calls.first().zip(calls.last()) else { continue };
            // The slices leave no gap, so the rank's computing before a slice's first call is covered too.
            let start = if own.end.is_some() { own.time.start } else { first.time.end };
            own.time.start = own.time.start.max(last.time.end).min(own.time.end);
            let empty = empty_trace(own.rank, start.min(first.time.end)..first.time.end);
            slice.push(RankTrace { calls, ..empty });
        }
        own.calls = Vec::from_iter(rest);
        own.calls.shrink_to_fit();
    }
    slices
}
