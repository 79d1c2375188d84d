//! Finds the calls of a step that waited for a call of another rank.

use super::step::{RankStep, Step, collectives};
use crate::agent::data::record::Call;
use crate::model::Category;
use crate::report::site::Sites;
use std::collections::BTreeMap;

/// How many of a rank's calls are searched for one that belongs to a message or held it up.
pub const SEARCHED_CALLS: usize = 64;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum WaitKind {
    /// A receive began before its send.
    LateSender,
    /// A send could not end before its receiver had come for the message.
    LateReceiver,
    /// A rank entered a collective before another.
    Collective,
}

#[derive(Clone, Copy)]
pub struct Delay<'a> {
    pub kind: WaitKind,
    pub waiting: &'a Call,
    pub awaited: &'a Call,
}

impl Delay<'_> {
    pub fn ns(&self) -> u64 {
        self.awaited.start.min(self.waiting.end).saturating_sub(self.waiting.start)
    }
}

/// The delays, keyed by the id of the call that waited. A call with several causes gets the longest.
pub fn find<'a>(
    step: &'a Step,
    lanes: &BTreeMap<u32, RankStep<'a>>,
    sites: &Sites,
) -> BTreeMap<u64, Delay<'a>> {
    let mut found = Vec::new();
    for (send, receive) in step.messages() {
        found.push(Delay { kind: WaitKind::LateSender, waiting: receive, awaited: send });
        found.extend(late_receiver(send, receive, lanes, sites));
    }
    for calls in collectives(lanes, sites) {
        found.extend(calls.iter().map(|waiting| {
            // A rank that came after this one had left, as from a broadcast, did not hold it up.
            let in_time = calls.partition_point(|other| other.start <= waiting.end);
            Delay { kind: WaitKind::Collective, waiting, awaited: calls[in_time - 1] }
        }));
    }
    found.retain(|delay| delay.ns() > 0 && delay.awaited.rank != delay.waiting.rank);
    found.sort_by_key(|delay| (delay.ns(), delay.awaited.start));
    found.into_iter().map(|delay| (delay.waiting.id, delay)).collect()
}

/// Spans do not say which request a wait is for, so the calls around the message's two ends stand
/// in: the receiver's latest non-blocking receive from that rank, and the sender's next wait.
fn late_receiver<'a>(
    send: &'a Call,
    receive: &'a Call,
    lanes: &BTreeMap<u32, RankStep<'a>>,
    sites: &Sites,
) -> Option<Delay<'a>> {
    let is_wait = |call: &Call| sites[call.site].operation.category == Category::Sync;
    let posts = |call: &&Call| {
        sites[call.site].operation.name == "MPI_Irecv"
            && call.peer.is_none_or(|peer| peer == send.rank)
    };
    let before = lanes.get(&receive.rank)?.before(receive.start).iter().rev().copied();
    let posting = before.take(SEARCHED_CALLS).find(posts).filter(|_| is_wait(receive));

    let sender = lanes.get(&send.rank)?;
    let after = sender.calls[sender.before(send.end).len()..].iter().copied();
    let is_immediate = sites[send.site].operation.name.starts_with("MPI_I");
    let waiting = match is_immediate {
        true => after.take(SEARCHED_CALLS).find(|call| is_wait(call) && call.sends.is_empty())?,
        false => send,
    };
    let ends_it = |call: &&Call| waiting.start < call.start && call.start <= waiting.end;
    let awaited = posting.into_iter().chain([receive]).find(ends_it)?;
    Some(Delay { kind: WaitKind::LateReceiver, waiting, awaited })
}
