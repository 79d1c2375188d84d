//! Sums up the time in which ranks only waited, and traces it to what another was doing meanwhile.

use super::delays::{self, Delay, SEARCHED_CALLS, WaitKind};
use super::step::{RankStep, Step};
use crate::agent::data::record::Call;
use crate::model::attributes::Location;
use crate::report::figures::Figures;
use crate::report::numbers::{largest, largest_first, share, to_seconds};
use crate::report::site::{Site, SiteId, Sites};
use serde::Serialize;
use std::collections::BTreeMap;
use std::rc::Rc;

/// How many ranks a delay is followed back through.
const LONGEST_CHAIN: usize = 16;

/// All waiting of one kind at one site.
#[derive(Serialize)]
pub struct Wait {
    pub kind: WaitKind,
    #[serde(flatten)]
    pub site: Site,
    /// The waiting time of all ranks together, in the kept steps.
    pub seconds: f64,
    /// The share of the ranks' time, with each kept step weighted by how many it stands for.
    pub share: f64,
    /// The rank that causes most of the waiting.
    pub rank: u32,
    pub rank_share: f64,
    /// That rank's call that is waited for.
    pub cause: Site,
    /// The rank where the delay begins: `rank`, or a rank that it waits for in turn.
    pub origin: u32,
    /// What the origin mostly does meanwhile.
    pub meanwhile: Activity<Site>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Activity<S> {
    ComputingBefore(S),
    In(S),
}

#[derive(Default)]
pub struct Waits {
    sums: BTreeMap<(WaitKind, SiteId), Sum>,
    /// The weighted time in the calls that could have waited.
    call_seconds: BTreeMap<SiteId, f64>,
}

#[derive(Default)]
struct Sum {
    seconds: f64,
    /// Weighted seconds, by the rank that was waited for.
    causes: BTreeMap<u32, BTreeMap<Cause, f64>>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Cause {
    site: SiteId,
    origin: u32,
    meanwhile: Activity<SiteId>,
}

impl Delay<'_> {
    /// Follows the ranks that were late only because they waited themselves.
    fn cause(&self, delays: &BTreeMap<u64, Self>, lanes: &BTreeMap<u32, RankStep<'_>>) -> Cause {
        let (mut awaited, mut hops) = (self.awaited, 0..LONGEST_CHAIN);
        loop {
            let lane = lanes.get(&awaited.rank);
            let meanwhile = match longest_activity(lane, self.waiting.start, awaited) {
                Activity::ComputingBefore(call) => Activity::ComputingBefore(call.site),
                Activity::In(call) => match delays.get(&call.id).zip(hops.next()) {
                    Some((delay, _)) if delay.ns() >= (call.end - call.start) / 2 => {
                        awaited = delay.awaited;
                        continue;
                    }
                    _ => Activity::In(call.site),
                },
            };
            return Cause { site: self.awaited.site, origin: awaited.rank, meanwhile };
        }
    }
}

impl Waits {
    pub fn add(&mut self, step: &Step, lanes: &BTreeMap<u32, RankStep<'_>>, sites: &Sites) {
        let (mut delays, weight) = (delays::find(step, lanes, sites), step.weight());
        if step.is_suspended() {
            delays.retain(|_, delay| !step.is_suspended_in(delay.waiting));
        }
        let calls = lanes
            .values()
            .flat_map(|lane| &lane.calls)
            .filter(|call| sites[call.site].is_communication());
        for call in calls.filter(|call| !step.is_suspended_in(call)) {
            *self.call_seconds.entry(call.site).or_default() += weight * call.seconds();
        }
        for delay in delays.values() {
            let (sum, seconds) = (
                self.sums.entry((delay.kind, delay.waiting.site)).or_default(),
                to_seconds(delay.ns()),
            );
            sum.seconds += seconds;
            let causes = sum.causes.entry(delay.awaited.rank).or_default();
            *causes.entry(delay.cause(&delays, lanes)).or_default() += weight * seconds;
        }
    }

    /// The share of the time in communication that is only waiting.
    pub fn share_of_communication(&self) -> f64 {
        let weighted =
            self.sums.values().flat_map(|sum| sum.causes.values()).flat_map(BTreeMap::values);
        share(weighted.sum(), self.call_seconds.values().sum()).min(1.0)
    }

    /// The waits, longest first. `whole_seconds` is the weighted time of all ranks in the kept steps, if
    /// those stand for the run by themselves. Otherwise a wait is a share of its site's exact time.
    pub fn finish(self, whole_seconds: Option<f64>, figures: &Figures) -> Vec<Wait> {
        let (sites, lines, operations) =
            (&figures.sites, figures.site_seconds(), figures.operations());
        let working_seconds: f64 = figures.ranks.values().map(|rank| rank.working_seconds()).sum();
        let share_of_run = |site: SiteId, seconds: f64| {
            let Some(whole) = whole_seconds else {
                let operation = Site { location: Location::default(), ..sites.owned(site) };
                let exact = lines
                    .get(&*sites[site])
                    .copied()
                    .or(operations.get(&Rc::new(operation)).map(|it| it.seconds));
                let waiting = share(seconds, self.call_seconds.get(&site).copied().unwrap_or(0.0));
                return share(waiting.min(1.0) * exact.unwrap_or(0.0), working_seconds);
            };
            share(seconds, whole)
        };
        let wait = |((kind, site), Sum { seconds, causes }): (_, Sum)| {
            let by_rank = || causes.iter().map(|(rank, of)| (*rank, of.values().sum::<f64>()));
            let (all, (rank, its)) = (by_rank().map(|(_, its)| its).sum(), largest(by_rank())?);
            let (Cause { site: cause, origin, meanwhile }, _) = largest(causes[&rank].clone())?;
            Some(Wait {
                kind,
                site: sites.owned(site),
                seconds,
                share: share_of_run(site, all).min(1.0),
                rank,
                rank_share: share(its, all),
                cause: sites.owned(cause),
                origin,
                meanwhile: match meanwhile {
                    Activity::ComputingBefore(site) => Activity::ComputingBefore(sites.owned(site)),
                    Activity::In(site) => Activity::In(sites.owned(site)),
                },
            })
        };
        largest_first(self.sums.into_iter().filter_map(wait), |wait| wait.share)
    }
}

/// The call, or the gap before one, that took most of a rank's time from `since` until `cause`.
fn longest_activity<'a>(
    lane: Option<&RankStep<'a>>,
    since: u64,
    cause: &'a Call,
) -> Activity<&'a Call> {
    let earlier = lane.map_or(&[][..], |lane| lane.before(cause.start));
    let (mut next, mut longest) = (cause, (0, Activity::ComputingBefore(cause)));
    let mut offer = |start: u64, end: u64, activity| {
        longest = longest.max((end.saturating_sub(start.max(since)), activity));
    };
    for call in earlier.iter().rev().take_while(|call| call.end > since).take(SEARCHED_CALLS) {
        offer(call.end, next.start, Activity::ComputingBefore(next));
        offer(call.start, call.end.min(cause.start), Activity::In(*call));
        next = call;
    }
    let has_seen_all =
        earlier.iter().rev().nth(SEARCHED_CALLS).is_none_or(|call| call.end <= since);
    if has_seen_all {
        offer(since, next.start, Activity::ComputingBefore(next));
    }
    longest.1
}
