//! A kept step on all ranks.

use crate::agent::data::record::{Call, Root, Row, StepKey};
use crate::export::trace_state;
use crate::model::Category;
use crate::report::numbers::to_seconds;
use crate::report::site::Sites;
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::ops::Range;

#[derive(Clone, Default)]
pub struct Step {
    pub key: StepKey,
    pub roots: Vec<Root>,
    pub rows: Vec<Row>,
    pub calls: Vec<Call>,
    /// True for the later slices of a step with too many calls to hold. All slices have the same roots
    /// and rank spans.
    pub is_continuation: bool,
}

/// One rank's part of a step.
pub struct RankStep<'a> {
    pub time: Range<u64>,
    pub compute_seconds: Option<f64>,
    /// The rank's outermost calls to the runtime, ordered by their start.
    pub calls: Vec<&'a Call>,
}

impl Call {
    pub fn seconds(&self) -> f64 {
        to_seconds(self.end - self.start)
    }
}

impl<'a> RankStep<'a> {
    /// The calls that began before this time.
    pub fn before(&self, time: u64) -> &[&'a Call] {
        &self.calls[..self.calls.partition_point(|call| call.start < time)]
    }

    pub fn seconds(&self) -> f64 {
        to_seconds(self.time.end - self.time.start)
    }
}

impl Step {
    /// `step to MPI_Allreduce at halo.c:45`
    pub fn name(&self) -> &str {
        self.roots.last().map_or("step", |root| &root.name)
    }

    /// How many steps like it this one stands for.
    pub fn weight(&self) -> f64 {
        trace_state::weight(self.rows.iter().map(|row| row.threshold).min().unwrap_or(0))
    }

    /// One rank's spans, by their start.
    pub fn rows_of(&self, rank: u32) -> &[Row] {
        let first = self.rows.partition_point(|row| row.rank < rank);
        &self.rows[first..self.rows.partition_point(|row| row.rank <= rank)]
    }

    /// Whether a rank was suspended while this call was open.
    pub fn is_suspended_in(&self, call: &Call) -> bool {
        self.rows.iter().any(|row| row.is_suspended && row.start < call.end && call.start < row.end)
    }

    pub fn has_start_or_end(&self, sites: &Sites) -> bool {
        let is_lifecycle = |call: &Call| sites[call.site].operation.category == Category::Lifecycle;
        self.key.number == Some(0) || self.calls.iter().any(is_lifecycle)
    }

    /// Whether only some of its ranks have their calls.
    pub fn is_summarized(&self) -> bool {
        self.rows.iter().any(|row| row.is_summarized)
    }

    pub fn is_suspended(&self) -> bool {
        self.rows.iter().any(|row| row.is_suspended)
    }

    pub fn shift(&mut self, ns_of_rank: impl Fn(u32) -> i64) {
        let rows = self.rows.iter_mut().map(|row| (row.rank, [&mut row.start, &mut row.end]));
        let calls = self.calls.iter_mut().map(|call| (call.rank, [&mut call.start, &mut call.end]));
        for (rank, times) in rows.chain(calls) {
            let ns = ns_of_rank(rank);
            times.into_iter().for_each(|time| *time = time.saturating_add_signed(ns));
        }
    }

    pub fn lanes(&self, sites: &Sites) -> BTreeMap<u32, RankStep<'_>> {
        let mut lanes = BTreeMap::new();
        for Row { rank, start, end, compute_ns, .. } in &self.rows {
            let blank =
                || RankStep { time: *start..*end, compute_seconds: None, calls: Vec::new() };
            let lane: &mut RankStep<'_> = lanes.entry(*rank).or_insert_with(blank);
            lane.time = lane.time.start.min(*start)..lane.time.end.max(*end);
            if let Some(ns) = compute_ns {
                *lane.compute_seconds.get_or_insert(0.0) += to_seconds(*ns);
            }
        }
        let (mut busy_until, mut stretched) = (FxHashMap::default(), Vec::new());
        for call in self.calls_by_start() {
            let Some(lane) = lanes.get_mut(&call.rank) else { continue };
            let until = busy_until.entry((call.rank, call.thread)).or_insert(0);
            if !sites[call.site].operation.is_runtime() {
                stretched.extend((call.start == lane.time.start).then_some(call.rank));
            } else if call.start >= *until {
                *until = call.end;
                lane.calls.push(call);
            }
        }
        // A region that began in an earlier step has stretched the rank's span back to there.
        for rank in stretched {
            if let Some(lane) = lanes.get_mut(&rank)
                && let Some(compute) = lane.compute_seconds
            {
                let own = compute + lane.calls.iter().map(|call| call.seconds()).sum::<f64>();
                let start = lane.time.end.saturating_sub((own * 1e9) as u64);
                lane.time.start = lane.time.start.max(start);
            }
        }
        lanes
    }

    /// A call comes before those that are nested in it.
    pub fn calls_by_start(&self) -> Vec<&Call> {
        let mut calls = Vec::from_iter(&self.calls);
        calls.sort_by_key(|call| (call.start, std::cmp::Reverse(call.end)));
        calls
    }

    /// Each message whose two ends are in this step, as its send and its receive.
    pub fn messages(&self) -> Vec<(&Call, &Call)> {
        let by_id: FxHashMap<_, _> = self.calls.iter().map(|call| (call.id, call)).collect();
        let links = self.calls.iter().flat_map(|call| call.sends.iter().map(move |id| (id, call)));
        links.filter_map(|(id, receive)| Some((*by_id.get(id)?, receive))).collect()
    }
}

/// The calls that make up each collective, by their start. Ranks call a communicator's collectives
/// in the same order, so the n-th of each belong together, provided that none is missing.
pub fn collectives<'a>(lanes: &BTreeMap<u32, RankStep<'a>>, sites: &Sites) -> Vec<Vec<&'a Call>> {
    let mut series: BTreeMap<_, BTreeMap<u32, Vec<&Call>>> = BTreeMap::new();
    for call in lanes.values().flat_map(|lane| &lane.calls) {
        let operation = &sites[call.site].operation;
        if matches!(operation.category, Category::Collective | Category::Barrier) {
            let by_rank = series.entry((call.communicator, &operation.name)).or_default();
            by_rank.entry(call.rank).or_default().push(call);
        }
    }
    let mut found = Vec::new();
    for by_rank in series.into_values().filter(|by_rank| by_rank.len() > 1) {
        let count = by_rank.values().map(Vec::len).max().unwrap_or(0);
        if by_rank.values().any(|calls| calls.len() != count) {
            continue;
        }
        for place in 0..count {
            let mut calls = Vec::from_iter(by_rank.values().map(|calls| calls[place]));
            calls.sort_by_key(|call| call.start);
            found.push(calls);
        }
    }
    found
}
