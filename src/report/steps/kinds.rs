//! Compares steps with others of their kind: those that end at the same call.

use super::step::{RankStep, Step};
use super::trend::{self, Point, Slowdown};
use crate::agent::data::record::StepKey;
use crate::model::hash;
use crate::report::numbers::{largest, largest_first, median, share};
use crate::report::site::{Site, SiteId, Sites};
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

/// To be late, a rank computes this much longer than the median of the others.
pub const LATE_LEAD: f64 = 0.15;
/// For each kind of step: how many are sampled to find the usual one, and how many of the slowest are
/// kept.
const SAMPLES: usize = 255;
const SLOWEST: usize = 5;
/// The most sites that are remembered of a step.
const SITES: usize = 8;
/// With this many steps as long as itself, a step is one of a second kind that ends at the same call.
const RECURRING: usize = 4;
/// The main loop has begun after this many usual steps, or after this many steps of any length.
const LOOP_STEPS: usize = 3;
const SET_UP_STEPS: u64 = 1_000;

#[derive(Default)]
pub struct Kinds(BTreeMap<String, Kind>);

#[derive(Default)]
struct Kind {
    lateness: Lateness,
    weighted_compute_seconds: f64,
    weighted_seconds: f64,
    /// Keyed by a hash, so that the steps that are kept are a random sample.
    samples: BTreeMap<u64, StepSummary>,
    slowest: Vec<StepSummary>,
}

/// Who was late, how often, in the kept steps of one kind.
#[derive(Clone, Default)]
pub struct Lateness {
    pub name: String,
    pub steps: u64,
    pub by_rank: BTreeMap<u32, u64>,
}

#[derive(Clone)]
struct StepSummary {
    key: StepKey,
    trace: Option<u128>,
    start: u64,
    seconds: f64,
    weight: f64,
    /// The rank that computed longest, and for how long.
    latest: Option<(u32, f64)>,
    /// The median compute time of the other ranks.
    others_seconds: Option<f64>,
    /// A rank's mean time at the sites that took most.
    sites: Vec<(SiteId, f64)>,
}

#[derive(Serialize)]
pub struct SlowStep {
    #[serde(skip)]
    pub key: StepKey,
    pub number: Option<u64>,
    pub name: String,
    pub trace_id: Option<String>,
    pub seconds: f64,
    /// The median duration of steps of this kind.
    pub usual_seconds: f64,
    pub compared_with: u64,
    pub difference: Option<Difference>,
    /// It lies within the main loop, and is no regular part of it.
    #[serde(skip)]
    pub is_isolated: bool,
    /// The rank that computed longest in it, and by how much.
    #[serde(skip)]
    pub lead: Option<(u32, f64)>,
}

/// What grew most, against the usual step.
#[derive(Serialize)]
pub struct Difference {
    #[serde(flatten)]
    pub part: Grown,
    pub seconds: f64,
    pub usual_seconds: f64,
}

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Grown {
    ComputingRank(u32),
    Call(Site),
}

impl Kinds {
    pub fn add(&mut self, step: &Step, lanes: &BTreeMap<u32, RankStep<'_>>, sites: &Sites) {
        let kind = self.0.entry(step.name().into()).or_default();
        let digest = StepSummary::of(step, lanes);
        if let Some((rank, seconds)) = digest.latest.filter(|_| lanes.len() > 1) {
            kind.weighted_compute_seconds += digest.weight * seconds;
            kind.lateness.steps += 1;
            if digest.others_seconds.is_some_and(|usual| seconds > (1.0 + LATE_LEAD) * usual) {
                *kind.lateness.by_rank.entry(rank).or_default() += 1;
            }
        }
        // The first and the last step hold the program's start and end, and are like no other.
        if step.has_start_or_end(sites) {
            return;
        }
        if !step.roots.iter().any(|root| root.is_exception) {
            kind.weighted_seconds += digest.weight * digest.seconds;
            let id = hash::mix(step.key.id, step.key.number.unwrap_or(0));
            kind.samples.insert(id, digest.clone());
            if kind.samples.len() > SAMPLES {
                kind.samples.pop_last();
            }
        }
        let place = kind.slowest.partition_point(|other| other.seconds >= digest.seconds);
        kind.slowest.insert(place, digest);
        kind.slowest.truncate(SLOWEST);
    }

    /// The kind in which the ranks compute longest. Most others are moments between two reductions.
    fn main(&self) -> Option<(&String, &Kind)> {
        let all = self.0.iter().map(|(name, kind)| ((name, kind), kind.weighted_compute_seconds));
        let repeated = all.clone().filter(|((_, kind), _)| kind.samples.len() > 1);
        largest(repeated).or_else(|| largest(all)).map(|(main, _)| main)
    }

    pub fn lateness(&self) -> Lateness {
        let named = |(name, kind): (&String, &Kind)| Lateness {
            name: name.clone(),
            ..kind.lateness.clone()
        };
        self.main().map(named).unwrap_or_default()
    }

    /// The largest slowdown of any kind, with that kind's name. Its share is of all steps' time.
    pub fn slowdown(&self) -> Option<(String, Slowdown)> {
        let whole = self.0.values().map(|kind| kind.weighted_seconds).sum();
        let of_kinds = self.0.iter().filter_map(|(name, kind)| {
            let point = |step: &StepSummary| {
                Some(Point {
                    number: step.key.number?,
                    start: step.start,
                    seconds: step.seconds,
                    lead: step.lead(),
                })
            };
            let found = trend::slowdown(kind.samples.values().filter_map(point).collect())?;
            let lost = found.share * share(kind.weighted_seconds, whole);
            Some(((name.clone(), Slowdown { share: lost, ..found }), lost))
        });
        largest(of_kinds).map(|(found, _)| found)
    }

    pub fn usual_step(&self) -> Option<StepKey> {
        Some(self.main()?.1.usual()?.key)
    }

    /// The slowest steps, ordered by the time that they lost against their kind's median.
    pub fn slowest(&self, sites: &Sites) -> Vec<SlowStep> {
        let mut found = Vec::new();
        for (name, kind) in &self.0 {
            let Some(usual) = kind.usual() else { continue };
            let slower = kind.slowest.iter().filter(|step| step.seconds > usual.seconds);
            found.extend(slower.map(|step| SlowStep {
                key: step.key,
                number: step.key.number,
                name: name.clone(),
                trace_id: step.trace.map(|trace| format!("{trace:032x}")),
                seconds: step.seconds,
                usual_seconds: usual.seconds,
                compared_with: kind.samples.len() as u64,
                difference: step.difference_from(usual, sites),
                is_isolated: kind.is_isolated(step, usual),
                lead: step.lead(),
            }));
        }
        let mut found = largest_first(found, |step| step.seconds - step.usual_seconds);
        found.truncate(SLOWEST);
        found
    }
}

impl Kind {
    fn is_isolated(&self, slow: &StepSummary, usual: &StepSummary) -> bool {
        let all = || self.samples.values().chain(&self.slowest);
        let numbers = |lasts: Range<f64>| {
            let chosen = all().filter(|step| lasts.contains(&step.seconds));
            Vec::from_iter(BTreeSet::from_iter(chosen.filter_map(|step| step.key.number)))
        };
        let (as_long, ordinary) = (
            numbers(slow.seconds / 2.0..slow.seconds * 2.0),
            numbers(usual.seconds / 2.0..usual.seconds * 2.0),
        );
        let is_periodic = matches!(as_long[..], [a, b, c] if b - a == c - b);
        let number = slow.key.number.unwrap_or(0);
        let earlier = ordinary.partition_point(|other| *other < number);
        let is_in_loop =
            (earlier >= LOOP_STEPS || number >= SET_UP_STEPS) && earlier < ordinary.len();
        is_in_loop && as_long.len() < RECURRING && !is_periodic
    }

    /// The step of median duration. Sampling may favour long steps, which their weights undo.
    fn usual(&self) -> Option<&StepSummary> {
        let shortest_first = largest_first(self.samples.values(), |step| -step.seconds);
        let mut left = shortest_first.iter().map(|step| step.weight).sum::<f64>() / 2.0;
        shortest_first.into_iter().find(|step| {
            left -= step.weight;
            left <= 0.0
        })
    }
}

impl StepSummary {
    fn of(step: &Step, lanes: &BTreeMap<u32, RankStep<'_>>) -> Self {
        let mut by_site: BTreeMap<_, f64> = BTreeMap::new();
        let in_detail = lanes
            .keys()
            .filter(|rank| !step.rows_of(**rank).iter().any(|it| it.is_summarized))
            .count();
        for call in lanes.values().flat_map(|lane| &lane.calls) {
            *by_site.entry(call.site).or_default() += share(call.seconds(), in_detail as f64);
        }
        let mut sites = largest_first(by_site, |(_, seconds)| *seconds);
        sites.truncate(SITES);
        let computing =
            lanes.iter().filter_map(|(rank, lane)| Some((*rank, lane.compute_seconds?)));
        let latest = largest(computing.clone());
        let others = computing.filter(|(rank, _)| latest.is_some_and(|(late, _)| late != *rank));
        Self {
            start: lanes.values().map(|lane| lane.time.start).min().unwrap_or(0),
            others_seconds: median(others.map(|(_, seconds)| seconds)),
            key: step.key,
            trace: step.roots.last().map(|root| root.trace),
            seconds: lanes.values().map(RankStep::seconds).fold(0.0, f64::max),
            weight: step.weight(),
            latest,
            sites,
        }
    }

    fn lead(&self) -> Option<(u32, f64)> {
        self.latest
            .zip(self.others_seconds)
            .map(|((rank, seconds), others)| (rank, seconds - others))
    }

    fn difference_from(&self, usual: &Self, sites: &Sites) -> Option<Difference> {
        let extra = self.seconds - usual.seconds;
        // If a rank computed that much longer, the calls that grew are only the others' waiting.
        if let Some(((rank, seconds), (_, usual_seconds))) = self.latest.zip(usual.latest)
            && seconds - usual_seconds >= extra / 2.0
        {
            return Some(Difference { part: Grown::ComputingRank(rank), seconds, usual_seconds });
        }
        let before = |id| usual.sites.iter().find(|(site, _)| *site == id).map_or(0.0, |it| it.1);
        let growth = self.sites.iter().map(|&(id, seconds)| ((id, seconds), seconds - before(id)));
        let ((id, seconds), _) = largest(growth).filter(|(_, grown)| *grown >= extra / 4.0)?;
        Some(Difference { part: Grown::Call(sites.owned(id)), seconds, usual_seconds: before(id) })
    }
}
