//! Splits a step into traces that a back end can show: by groups of ranks, and then by time.

use super::ids::TraceId;
use crate::agent::step::{Ending, ReadCall, Share, Step, StepKey};
use crate::agent::world::World;
use crate::model::hash;
use std::collections::BTreeMap;
use std::ops::Range;

const RANKS_A_TRACE: u32 = 64;
/// Jaeger's pages get slow at about 5,000 spans.
const CALLS_A_TRACE: usize = 4000;

/// What this node has of one trace.
pub struct Piece {
    pub trace: TraceId,
    pub needs_root: bool,
    /// The step has more pieces, or more parts in time.
    pub is_partial: bool,
    pub rows: Vec<Row>,
}

/// One rank's span and calls, on the aligned clock.
pub struct Row {
    pub rank: u32,
    pub time: Range<u64>,
    pub calls: Vec<ReadCall>,
    pub lost: u64,
    pub replayed: bool,
    pub ending: Option<Ending>,
}

impl Piece {
    pub fn time(&self) -> Range<u64> {
        let start = self.rows.iter().map(|row| row.time.start).min().unwrap_or(0);
        start..self.rows.iter().map(|row| row.time.end).max().unwrap_or(0)
    }
}

pub fn group_of(rank: u32) -> u32 {
    rank / RANKS_A_TRACE
}

/// `made` counts the extra pieces so far.
pub fn split(step: Step, world: &mut World, made: &mut u64) -> Vec<Piece> {
    let Step { key, shares, .. } = step;
    // What follows a program's last step, or a pause, is nothing to look at unless something happened in it.
    let is_idle = |share: &Share| {
        share.calls.is_empty()
            && share.lost == 0
            && share.ending.as_ref().is_none_or(|ending| ending.is_quiet)
    };
    if shares.values().all(is_idle) {
        return Vec::new();
    }
    let mut groups: BTreeMap<u32, Vec<Row>> = BTreeMap::new();
    for (rank, share) in shares {
        groups.entry(group_of(rank)).or_default().push(Row::new(
            rank,
            share,
            world.clocks.offset(rank),
        ));
    }
    groups
        .into_iter()
        .flat_map(|(group, rows)| split_group(key, group, rows, world, made))
        .collect()
}

/// The last piece has the step's end, which tells who was late, and is the one that nodes share.
/// Earlier pieces are this node's own, and so are the calls of ranks that are still in the step.
fn split_group(
    key: StepKey,
    group: u32,
    rows: Vec<Row>,
    world: &mut World,
    made: &mut u64,
) -> Vec<Piece> {
    let (mut ended, mut running): (Vec<_>, Vec<_>) =
        rows.into_iter().partition(|row| row.ending.is_some());
    let mut slices = cut_slices(&mut ended, CALLS_A_TRACE);
    slices.extend(cut_slices(&mut running, 0));
    let randomness = world.randomness(key);
    let is_cut = |row: &Row| row.ending.as_ref().is_some_and(|ending| ending.is_part);
    let is_partial = !slices.is_empty() || key.part != 0 || ended.iter().any(is_cut);
    let own = slices.into_iter().map(|rows| {
        *made += 1;
        let trace =
            TraceId::new(hash::words(&[group.into(), rows[0].rank.into(), *made]), randomness);
        Piece { trace, needs_root: true, is_partial: true, rows }
    });
    let mut pieces: Vec<_> = own.collect();
    if !ended.is_empty() {
        let (trace, needs_root) = (
            TraceId::new(group.into(), randomness),
            world.speaks_for(group * RANKS_A_TRACE) && world.claim_root(key, group),
        );
        pieces.push(Piece { trace, needs_root, is_partial, rows: ended });
    }
    pieces.iter_mut().flat_map(|piece| &mut piece.rows).for_each(Row::cover_calls);
    pieces
}

/// Leaves the rows their `keep` latest calls, and gives the others as slices of time.
fn cut_slices(rows: &mut [Row], keep: usize) -> Vec<Vec<Row>> {
    let surplus = rows.iter().map(|row| row.calls.len()).sum::<usize>().saturating_sub(keep);
    if surplus == 0 {
        return Vec::new();
    }
    let taken = rows
        .iter_mut()
        .enumerate()
        .flat_map(|(place, row)| row.calls.drain(..).map(move |call| (place, call)));
    let mut calls: Vec<_> = taken.collect();
    calls.sort_by_key(|(_, read)| read.call.end);
    let mut slices: Vec<BTreeMap<u32, Row>> =
        (0..surplus.div_ceil(CALLS_A_TRACE)).map(|_| BTreeMap::new()).collect();
    for (number, (place, call)) in calls.into_iter().enumerate() {
        let row = &mut rows[place];
        if number < surplus {
            let end = call.call.end;
            row.time.start = row.time.start.max(end).min(row.time.end);
            let (rank, replayed) = (row.rank, row.replayed);
            let blank =
                || Row { rank, time: end..end, calls: Vec::new(), lost: 0, replayed, ending: None };
            slices[number / CALLS_A_TRACE].entry(rank).or_insert_with(blank).calls.push(call);
        } else {
            row.calls.push(call);
        }
    }
    slices.into_iter().map(|slice| slice.into_values().collect()).collect()
}

impl Row {
    fn new(rank: u32, share: Share, offset: i64) -> Self {
        let Share { mut calls, lost, replayed, mut ending, is_split } = share;
        ending.iter_mut().for_each(|ending| ending.is_part |= is_split);
        let aligned = |ns: u64| ns.saturating_add_signed(offset);
        for ReadCall { call, .. } in &mut calls {
            (call.start, call.end) = (aligned(call.start), aligned(call.end));
        }
        let time =
            ending.as_ref().map_or(0..0, |ending| aligned(ending.start)..aligned(ending.end));
        Self { rank, time, calls, lost, replayed, ending }
    }

    /// A call is recorded where it ends, and may have begun in an earlier step or part.
    fn cover_calls(&mut self) {
        for ReadCall { call, .. } in &self.calls {
            self.time = self.time.start.min(call.start)..self.time.end.max(call.end);
        }
    }
}
