//! The kept steps, put together again from the spans of all nodes, and what they show.
//!
//! A step's spans are spread over every node's file, and a long step has a trace for each second.
//! So they are sorted twice: by trace id, which finds each step's number and compares the clocks,
//! and then by that number. One step at a time is in memory.

mod clocks;
mod delays;
mod handlers;
mod kinds;
mod shares;
mod sorter;
mod step;
mod trend;
mod unreceived;
mod waits;

pub use crate::agent::data::record::{Call, Part, Record, Root, Row, StepKey};
pub use clocks::{ClockOffset, Clocks};
pub use delays::WaitKind;
pub use kinds::{Difference, Grown, LATE_LEAD, Lateness, SlowStep};
pub use shares::Split;
pub use sorter::Sorter;
pub use step::{RankStep, Step};
pub use trend::Slowdown;
pub use waits::{Activity, Wait};

use super::figures::Figures;
use super::site::{Site, SiteId};
use crate::export::{losses::ThinnedPeriod, trace_state};
use crate::model::Category;
use crate::model::ranges::hull;
use anyhow::Result;
use handlers::Handlers;
use kinds::Kinds;
use shares::StepShares;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use unreceived::Unreceived;
use waits::Waits;

/// A step with more calls is looked at in slices of time. Waits across their edges are missed.
const CALLS_AT_ONCE: usize = 1 << 19;

pub struct Steps {
    records: Sorter<Record>,
    pub clocks: Clocks,
}

/// What the kept steps show. It is an estimate, unless all were kept.
#[derive(Default)]
pub struct Sampled {
    pub steps: u64,
    pub last_number: Option<u64>,
    /// In nanoseconds since 1970, on the first node's clock.
    pub period: Option<Range<u64>>,
    /// Each rank's compute time in the kept steps.
    pub compute_seconds: BTreeMap<u32, f64>,
    pub lateness: Lateness,
    pub usual_step: Option<StepKey>,
    pub slowest: Vec<SlowStep>,
    pub waits: Vec<Wait>,
    /// The share of the time in communication that is only waiting.
    pub waiting_share: Option<f64>,
    /// Of the time in which even the busiest rank waits.
    pub split: Option<Split>,
    /// The weighted time for which each rank was the busiest of its step.
    pub critical_seconds: BTreeMap<u32, f64>,
    /// With the name of its kind of step.
    pub slowdown: Option<(String, Slowdown)>,
    pub unreceived: Unreceived,
    pub failures: Vec<Failure>,
    pub handlers: Handlers,
}

/// The calls at one site that ended with one error.
pub struct Failure {
    pub site: Site,
    pub error: Box<str>,
    pub calls: u64,
    pub ranks: BTreeSet<u32>,
}

/// Whether this is the first step, and a rank's call that started its runtime was not kept.
fn lacks_start(step: &Step, lanes: &BTreeMap<u32, RankStep<'_>>, figures: &Figures) -> bool {
    let is_start =
        |call: &&Call| figures.sites[call.site].operation.category == Category::Lifecycle;
    let made_one = |rank| figures.ranks.get(rank).is_some_and(|it| it.lifecycle_seconds() > 0.0);
    step.key.number == Some(0)
        && lanes.iter().any(|(rank, lane)| made_one(rank) && !lane.calls.iter().any(is_start))
}

impl Steps {
    /// `thinned` has the periods of all nodes.
    pub fn assemble(
        mut by_trace: Sorter<Record>,
        figures: &Figures,
        thinned: &[&ThinnedPeriod],
    ) -> Result<Self> {
        let (mut records, mut clocks) = (Sorter::default(), Clocks::new(figures));
        gather(&mut by_trace, |mut step| {
            if !apply_thinning(&mut step, thinned) {
                return Ok(());
            }
            clocks.observe(&step, figures);
            let number = step.roots.first().map(|root| root.number);
            // The parts of a long step have one number. So have the steps of two programs in one run.
            let is_part = step.roots.iter().any(|root| root.is_partial);
            let key = StepKey { number, id: if is_part { 0 } else { step.key.id } };
            let parts = (step.roots.into_iter().map(Part::Root))
                .chain(step.rows.into_iter().map(Part::Row))
                .chain(step.calls.into_iter().map(Part::Call));
            parts.into_iter().try_for_each(|part| records.push(Record { step: key, part }))
        })?;
        clocks.settle();
        Ok(Self { records, clocks })
    }

    /// Gives the steps by their number, all on one clock.
    pub fn for_each(
        &mut self,
        figures: &Figures,
        mut visit: impl FnMut(&Step) -> Result<()>,
    ) -> Result<()> {
        gather(&mut self.records, |mut step| {
            self.clocks.correct(&mut step, figures);
            visit(&step)
        })
    }

    pub fn analyse(&mut self, figures: &Figures) -> Result<Sampled> {
        let (mut found, mut kinds, mut waits) =
            (Sampled::default(), Kinds::default(), Waits::default());
        let mut failures: BTreeMap<(SiteId, Box<str>), Failure> = BTreeMap::new();
        let (sites, mut rank_seconds) = (&figures.sites, 0.0);
        let (mut shares, mut is_weighted, mut has_whole_steps) =
            (StepShares::default(), false, false);
        self.for_each(figures, |step| {
            let (lanes, weight) = (step.lanes(sites), step.weight());
            // Among one group's calls, the rank that the others wait for is most likely missing.
            if !step.is_summarized() {
                has_whole_steps = true;
                waits.add(step, &lanes, sites);
            }
            found.unreceived.add(step, figures);
            is_weighted |= weight > 1.0;
            for call in &step.calls {
                found.handlers.add(call, sites);
                let Some(error) = call.error.clone() else { continue };
                let failure =
                    failures.entry((call.site, error.clone())).or_insert_with(|| Failure {
                        site: sites.owned(call.site),
                        error,
                        calls: 0,
                        ranks: BTreeSet::new(),
                    });
                failure.calls += 1;
                failure.ranks.insert(call.rank);
            }
            let calls = lanes.values().flat_map(|lane| &lane.calls);
            let lifecycle =
                calls.filter(|call| sites[call.site].operation.category == Category::Lifecycle);
            rank_seconds -= weight * lifecycle.map(|call| call.seconds()).sum::<f64>();
            if step.is_continuation {
                return Ok(());
            }
            if !step.is_suspended() {
                kinds.add(step, &lanes, sites);
                // Without its calls, a rank's time in the runtime's start and end would count as waiting.
                let is_cut = step.is_summarized() || lacks_start(step, &lanes, figures);
                if !(is_cut && step.has_start_or_end(sites)) {
                    shares.add(step, &lanes, sites);
                }
            }
            found.steps += 1;
            found.last_number = found.last_number.max(step.key.number);
            for (rank, lane) in &lanes {
                let period = found.period.get_or_insert(lane.time.clone());
                *period = hull(period, &lane.time);
                // A suspended step counts without its waits.
                let active = lane.compute_seconds.filter(|_| step.is_suspended());
                rank_seconds += weight * active.unwrap_or(lane.seconds());
                *found.compute_seconds.entry(*rank).or_default() +=
                    lane.compute_seconds.unwrap_or(0.0);
            }
            Ok(())
        })?;
        let counted = figures.ranks.values().filter_map(|rank| rank.steps).max().unwrap_or(0);
        let is_whole = !figures.has_metrics || (!is_weighted && found.steps >= counted);
        let waiting_share = waits.share_of_communication();
        Ok(Sampled {
            waiting_share: has_whole_steps.then_some(waiting_share),
            split: shares.split(waiting_share, figures.working_seconds()),
            critical_seconds: shares.critical_by_rank,
            slowdown: kinds.slowdown(),
            lateness: kinds.lateness(),
            usual_step: kinds.usual_step(),
            slowest: kinds.slowest(sites),
            waits: waits.finish(is_whole.then_some(rank_seconds), figures),
            failures: failures.into_values().collect(),
            ..found
        })
    }
}

/// Nodes thin their files independently, so the highest threshold of any node holds for the whole
/// step. False for an ordinary step below it, of which some ranks are missing.
fn apply_thinning(step: &mut Step, thinned: &[&ThinnedPeriod]) -> bool {
    let Some(start) = step.rows.iter().map(|row| row.start).min() else { return true };
    let covering = thinned.iter().filter(|period| period.time.contains(&start));
    let Some(threshold) = covering.map(|period| period.threshold).max() else { return true };
    if trace_state::admits(threshold, step.key.id) {
        let sampled = step.rows.iter_mut().filter(|row| !row.is_exception);
        sampled.for_each(|row| row.threshold = row.threshold.max(threshold));
        return true;
    }
    let is_kept = step.rows.iter().any(|row| row.is_exception)
        || step.calls.iter().any(|call| call.error.is_some());
    step.roots.iter_mut().for_each(|root| root.is_exception = true);
    step.rows.iter_mut().for_each(|row| row.threshold = 0);
    is_kept
}

fn gather(records: &mut Sorter<Record>, mut visit: impl FnMut(Step) -> Result<()>) -> Result<()> {
    let mut open: Option<Step> = None;
    records.for_each(|Record { step: key, part }| {
        open.take_if(|step| step.key != key).map(&mut visit).transpose()?;
        let step = open.get_or_insert_with(|| Step { key, ..Step::default() });
        if step.calls.len() >= CALLS_AT_ONCE {
            let calls = std::mem::take(&mut step.calls);
            visit(Step { calls, ..step.clone() })?;
            step.is_continuation = true;
        }
        match part {
            Part::Root(root) => step.roots.push(root),
            Part::Row(row) => step.rows.push(row),
            Part::Call(call) => step.calls.push(call),
        }
        Ok(())
    })?;
    open.map_or(Ok(()), visit)
}
