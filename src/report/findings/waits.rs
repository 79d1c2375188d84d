//! Who waits for whom in the kept steps, in words. It is the evidence for several causes.

use crate::report::steps::{Activity, Sampled, Wait, WaitKind};
use crate::report::words::percent;
use std::fmt;

/// Waiting at a site is worth a mention from this share of the ranks' time on.
const NOTABLE_WAIT: f64 = 0.05;
const MOST_WAITS: usize = 3;

pub fn evidence(sampled: &Sampled) -> impl Iterator<Item = String> {
    let notable = sampled.waits.iter().filter(|wait| wait.share >= NOTABLE_WAIT);
    notable.take(MOST_WAITS).flat_map(sentences)
}

pub fn sentences(wait: &Wait) -> [String; 2] {
    let Wait { site, rank, cause, origin, meanwhile, .. } = wait;
    let (awaited, late_for) = match wait.kind {
        WaitKind::LateSender => ("a late sender", "sends late, in"),
        WaitKind::LateReceiver => ("a late receiver", "receives late, in"),
        WaitKind::Collective => ("the last to arrive", "is the last to call"),
    };
    let reason = match origin == rank {
        true => format!("Meanwhile it is mostly {meanwhile}."),
        false => format!("It waits in turn, for rank {origin}, which is mostly {meanwhile}."),
    };
    [
        format!(
            "The ranks spend {} of their time waiting for {awaited} in {site}.",
            percent(wait.share)
        ),
        format!(
            "For {} of that, rank {rank} {late_for} {cause}. {reason}",
            percent(wait.rank_share)
        ),
    ]
}

impl<S: fmt::Display> fmt::Display for Activity<S> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::ComputingBefore(site) => write!(out, "computing, before {site}"),
            Self::In(site) => write!(out, "in {site}"),
        }
    }
}
