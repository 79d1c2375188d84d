//! Finds the time in which a rank only waited for another, and what that one was doing meanwhile.

use super::step::{Call, Lane, Step, collectives};
use crate::report::numbers::{largest, largest_first, share, to_seconds};
use crate::report::site::{Site, SiteId, Sites};
use serde::Serialize;
use std::collections::BTreeMap;

/// How many of the late rank's calls are searched for what held it up.
const LOOK_BACK: usize = 64;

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
    /// What it mostly does meanwhile.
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
    /// Weighted seconds, by the rank that was waited for, its call, and what held that up.
    causes: BTreeMap<u32, BTreeMap<(SiteId, Activity<SiteId>), f64>>,
}

impl Waits {
    pub fn add(&mut self, step: &Step, lanes: &BTreeMap<u32, Lane<'_>>, sites: &Sites) {
        let weight = step.weight();
        let mut note = |kind, waiting: &Call, cause: &Call| {
            let ns = cause.start.min(waiting.end).saturating_sub(waiting.start);
            if ns > 0 && cause.rank != waiting.rank {
                let meanwhile = longest_activity(lanes.get(&cause.rank), waiting.start, cause);
                let sum = self.0.entry((kind, waiting.site)).or_default();
                sum.seconds += to_seconds(ns);
                let causes = sum.causes.entry(cause.rank).or_default();
                *causes.entry((cause.site, meanwhile)).or_default() += weight * to_seconds(ns);
            }
        };
        for messages in step.messages().chunk_by(|(_, a), (_, b)| a.id == b.id) {
            if let Some((send, receive)) = messages.iter().max_by_key(|(send, _)| send.start) {
                note(WaitKind::LateSender, receive, send);
            }
        }
        for calls in collectives(lanes, sites) {
            for call in &calls {
                // A rank that came after this one had left, as from a broadcast, did not hold it up.
                let in_time = calls.partition_point(|other| other.start <= call.end);
                note(WaitKind::Collective, call, calls[in_time - 1]);
            }
        }
    }

    /// The longest first. `rank_seconds` is the weighted time of all ranks in the kept steps.
    pub fn finish(self, rank_seconds: f64, sites: &Sites) -> Vec<Wait> {
        let wait = |((kind, site), Sum { seconds, causes }): (_, Sum)| {
            let by_rank = || causes.iter().map(|(rank, of)| (*rank, of.values().sum::<f64>()));
            let (all, (rank, its)) = (by_rank().map(|(_, its)| its).sum(), largest(by_rank())?);
            let ((cause, meanwhile), _) = largest(causes[&rank].clone())?;
            Some(Wait {
                kind,
                site: sites.owned(site),
                seconds,
                share: share(all, rank_seconds).min(1.0),
                rank,
                rank_share: share(its, all),
                cause: sites.owned(cause),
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
fn longest_activity(lane: Option<&Lane<'_>>, since: u64, cause: &Call) -> Activity<SiteId> {
    let calls = lane.map_or(&[][..], |lane| &lane.calls);
    let earlier = &calls[..calls.partition_point(|call| call.start < cause.start)];
    let (mut next, mut longest) = (cause, (0, Activity::ComputingBefore(cause.site)));
    let mut offer = |start: u64, end: u64, activity| {
        longest = longest.max((end.saturating_sub(start.max(since)), activity));
    };
    for call in earlier.iter().rev().take_while(|call| call.end > since).take(LOOK_BACK) {
        offer(call.end, next.start, Activity::ComputingBefore(next.site));
        offer(call.start, call.end.min(cause.start), Activity::In(call.site));
        next = call;
    }
    if earlier.len() < LOOK_BACK || earlier[earlier.len() - LOOK_BACK].end <= since {
        offer(since, next.start, Activity::ComputingBefore(next.site));
    }
    longest.1
}
