//! Finds the time in which a rank only waited for another, and what that one was doing meanwhile.

use super::step::{Call, Lane, Step, collectives};
use crate::report::numbers::{largest, largest_first, share, to_seconds};
use crate::report::site::{Site, SiteId, Sites};
use serde::Serialize;
use std::collections::BTreeMap;

/// How many of the late rank's calls are searched for what held it up.
const LOOK_BACK: usize = 64;
/// How many ranks a delay is followed back through.
const LONGEST_CHAIN: usize = 16;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum WaitKind {
    /// A receive began before its send.
    LateSender,
    /// A rank entered a collective before another.
    Collective,
}

/// All waiting of one kind at one site.
#[derive(Serialize)]
pub struct Wait {
    pub kind: WaitKind,
    #[serde(flatten)]
    pub site: Site,
    /// Of all ranks together, in the kept steps.
    pub seconds: f64,
    /// Of the ranks' time, with each kept step weighted by how many it stands for.
    pub share: f64,
    /// The rank that causes most of it, and its part.
    pub rank: u32,
    pub rank_share: f64,
    /// That rank's call that is waited for.
    pub cause: Site,
    /// The rank where the delay begins: that one, or one that it waits for in turn.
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
pub struct Waits(BTreeMap<(WaitKind, SiteId), Sum>);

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

/// One call that waited for another.
#[derive(Clone, Copy)]
struct Delay<'a> {
    kind: WaitKind,
    waiting: &'a Call,
    awaited: &'a Call,
}

impl Delay<'_> {
    fn ns(&self) -> u64 {
        self.awaited.start.min(self.waiting.end).saturating_sub(self.waiting.start)
    }

    /// Follows the ranks that were late only because they waited themselves.
    fn cause(&self, delays: &BTreeMap<u64, Self>, lanes: &BTreeMap<u32, Lane<'_>>) -> Cause {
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

/// By the id of the call that waited.
fn delays<'a>(
    step: &'a Step,
    lanes: &BTreeMap<u32, Lane<'a>>,
    sites: &Sites,
) -> BTreeMap<u64, Delay<'a>> {
    let mut found = Vec::new();
    for messages in step.messages().chunk_by(|(_, a), (_, b)| a.id == b.id) {
        if let Some(&(awaited, waiting)) = messages.iter().max_by_key(|(send, _)| send.start) {
            found.push(Delay { kind: WaitKind::LateSender, waiting, awaited });
        }
    }
    for calls in collectives(lanes, sites) {
        found.extend(calls.iter().map(|waiting| {
            // A rank that came after this one had left, as from a broadcast, did not hold it up.
            let in_time = calls.partition_point(|other| other.start <= waiting.end);
            Delay { kind: WaitKind::Collective, waiting, awaited: calls[in_time - 1] }
        }));
    }
    found.retain(|delay| delay.ns() > 0 && delay.awaited.rank != delay.waiting.rank);
    found.into_iter().map(|delay| (delay.waiting.id, delay)).collect()
}

impl Waits {
    pub fn add(&mut self, step: &Step, lanes: &BTreeMap<u32, Lane<'_>>, sites: &Sites) {
        let (delays, weight) = (delays(step, lanes, sites), step.weight());
        for delay in delays.values() {
            let (sum, seconds) = (
                self.0.entry((delay.kind, delay.waiting.site)).or_default(),
                to_seconds(delay.ns()),
            );
            sum.seconds += seconds;
            let causes = sum.causes.entry(delay.awaited.rank).or_default();
            *causes.entry(delay.cause(&delays, lanes)).or_default() += weight * seconds;
        }
    }

    /// The longest first. `rank_seconds` is the weighted time of all ranks in the kept steps.
    pub fn finish(self, rank_seconds: f64, sites: &Sites) -> Vec<Wait> {
        let wait = |((kind, site), Sum { seconds, causes }): (_, Sum)| {
            let by_rank = || causes.iter().map(|(rank, of)| (*rank, of.values().sum::<f64>()));
            let (all, (rank, its)) = (by_rank().map(|(_, its)| its).sum(), largest(by_rank())?);
            let (Cause { site: cause, origin, meanwhile }, _) = largest(causes[&rank].clone())?;
            Some(Wait {
                kind,
                site: sites.owned(site),
                seconds,
                share: share(all, rank_seconds).min(1.0),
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
        largest_first(self.0.into_iter().filter_map(wait), |wait| wait.share)
    }
}

/// The call, or the gap before one, that took most of a rank's time from `since` until `cause`.
fn longest_activity<'a>(
    lane: Option<&Lane<'a>>,
    since: u64,
    cause: &'a Call,
) -> Activity<&'a Call> {
    let calls = lane.map_or(&[][..], |lane| &lane.calls);
    let earlier = &calls[..calls.partition_point(|call| call.start < cause.start)];
    let (mut next, mut longest) = (cause, (0, Activity::ComputingBefore(cause)));
    let mut offer = |start: u64, end: u64, activity| {
        longest = longest.max((end.saturating_sub(start.max(since)), activity));
    };
    for call in earlier.iter().rev().take_while(|call| call.end > since).take(LOOK_BACK) {
        offer(call.end, next.start, Activity::ComputingBefore(next));
        offer(call.start, call.end.min(cause.start), Activity::In(*call));
        next = call;
    }
    let has_seen_all = earlier.iter().rev().nth(LOOK_BACK).is_none_or(|call| call.end <= since);
    if has_seen_all {
        offer(since, next.start, Activity::ComputingBefore(next));
    }
    longest.1
}
