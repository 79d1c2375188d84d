//! Splits the time in which even the busiest rank waits.
//!
//! Over a run, a rank's time at work falls short of the run's length in three ways. Another rank is the
//! busiest in some steps. Within a step the ranks work one after another. Or data is on its way.

use super::step::{RankStep, Step};
use crate::model::Category;
use crate::report::numbers::{largest, mean, to_seconds};
use crate::report::site::Sites;
use std::collections::BTreeMap;

/// In a shorter step, ranks differ only by the latency of the collective before it.
const SHORTEST_STEP_SECONDS: f64 = 30e-6;

/// Steps that stand for less than this share of the work say nothing about the rest.
const LEAST_COVERED: f64 = 0.01;

/// Weighted sums over the kept steps, in seconds.
#[derive(Default)]
pub struct StepShares {
    length: f64,
    /// The time at work of each step's busiest rank, and that of each rank.
    critical: f64,
    busy: BTreeMap<u32, f64>,
    /// A rank's mean time in communication.
    communication: f64,
    /// The same in the steps that are too short for anything else. They are in no other sum.
    latency: f64,
    /// The part of `critical` that each rank stands for.
    pub critical_by_rank: BTreeMap<u32, f64>,
}

/// They add up to 1.
#[derive(Clone, Copy)]
pub struct Split {
    pub moving: f64,
    pub serial: f64,
    pub transfer: f64,
}

/// How long a rank was in the step, and at work in it. Start-up and shut-down count as neither.
fn length_and_busy(
    step: &Step,
    rank: u32,
    lane: &RankStep<'_>,
    sites: &Sites,
) -> Option<(f64, f64)> {
    // Not all parts of a long step need have been kept, and a call may stretch one back over another.
    let (mut covered, mut until) = (0, lane.time.start);
    for row in step.rows_of(rank) {
        covered += row.end.saturating_sub(until.max(row.start));
        until = until.max(row.end);
    }
    let (mut length, mut busy) = (to_seconds(covered), lane.compute_seconds?);
    // The spans of a step that was divided into several traces may leave out some of its time.
    if busy > 1.05 * length + SHORTEST_STEP_SECONDS {
        return None;
    }
    for (place, call) in lane.calls.iter().enumerate() {
        let site = &sites[call.site];
        if site.is_local() {
            busy += call.seconds();
        } else if site.operation.category == Category::Lifecycle {
            let is_first = place == 0 && step.key.number.unwrap_or(0) == 0;
            let before = if is_first { call.start.saturating_sub(lane.time.start) } else { 0 };
            let after = if place + 1 == lane.calls.len() {
                lane.time.end.saturating_sub(call.end)
            } else {
                0
            };
            busy -= to_seconds(before + after);
            length -= to_seconds(before + after) + call.seconds();
        }
    }
    (length > 0.0).then(|| (length, busy.clamp(0.0, length)))
}

impl StepShares {
    pub fn add(
        &mut self,
        step: &Step,
        lanes: &BTreeMap<u32, RankStep<'_>>,
        sites: &Sites,
    ) -> Option<()> {
        let times = lanes
            .iter()
            .map(|(rank, lane)| Some((*rank, length_and_busy(step, *rank, lane, sites)?)));
        let (times, weight): (Vec<_>, _) = (times.collect::<Option<_>>()?, step.weight());
        let (busiest, critical) = largest(times.iter().map(|(rank, (_, busy))| (*rank, *busy)))?;
        let length = times.iter().map(|(_, (length, _))| *length).fold(0.0, f64::max);
        let communication = weight * mean(times.iter().map(|(_, (length, busy))| length - busy));
        if length < SHORTEST_STEP_SECONDS {
            self.latency += communication;
            return None;
        }
        self.length += weight * length;
        self.critical += weight * critical;
        self.communication += communication;
        *self.critical_by_rank.entry(busiest).or_default() += weight * critical;
        times
            .iter()
            .for_each(|(rank, (_, busy))| *self.busy.entry(*rank).or_default() += weight * busy);
        Some(())
    }

    /// `waiting` is the share of the time in communication that is only waiting for another rank.
    pub fn split(&self, waiting: f64, working_seconds: f64) -> Option<Split> {
        if self.length + self.latency < LEAST_COVERED * working_seconds {
            return None;
        }
        let busiest = self.busy.values().copied().fold(0.0, f64::max);
        let (moving, rest) = (self.critical - busiest, (self.length - self.critical).max(0.0));
        let transfer = ((1.0 - waiting) * self.communication).min(rest);
        let whole = Some(moving + rest + self.latency).filter(|whole| *whole > 0.0)?;
        let [moving, serial, transfer] =
            [moving, rest - transfer, transfer + self.latency].map(|part| part / whole);
        Some(Split { moving, serial, transfer })
    }
}
