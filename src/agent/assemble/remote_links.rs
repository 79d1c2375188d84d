//! Links messages between nodes, whose agents never talk.
//!
//! Both sides derive the send's span id from what both know: the step, the channel, the message's
//! place in the channel within the step, and how many messages the two ranks had counted before the
//! step. If one was in flight then, their counts differ, and a link leads nowhere rather than astray.

use super::links::Links;
use super::split::group_of;
use crate::agent::data::{Link, RankTrace, SpanRef, Trace, TraceId, World};
use crate::buffer::record::Message;
use crate::model::{Direction, hash};
use rustc_hash::FxHashMap;

/// Gives sends their derived span ids. Call it before any span id is used.
pub fn derive_send_ids(traces: &mut [Trace], world: &World) {
    for trace in traces.iter_mut().filter(|trace| !trace.is_partial) {
        for own in &mut trace.ranks {
            for (place, _, id) in derive(own, trace.id, Direction::Transmit, world) {
                // A span has one id, so of the sends that one call starts only the first can be found.
                own.calls[place].derived_id.get_or_insert(id);
            }
        }
    }
}

pub fn link_receives(traces: &[Trace], world: &World, links: &mut Links) {
    for trace in traces.iter().filter(|trace| !trace.is_partial) {
        for own in &trace.ranks {
            for (place, message, span) in derive(own, trace.id, Direction::Receive, world) {
                let send = SpanRef {
                    trace: TraceId::new(group_of(message.peer).into(), trace.id.randomness()),
                    span,
                };
                let receive = trace.id.call_span(own.rank, &own.calls[place]);
                links.entry(receive).or_default().push(Link { send, message });
            }
        }
    }
}

/// A rank's messages to or from other nodes, each with its call's place and its send's span id.
fn derive(
    own: &RankTrace,
    trace: TraceId,
    direction: Direction,
    world: &World,
) -> Vec<(usize, Message, u64)> {
    let calls = own.calls.iter().enumerate();
    let all = calls.flat_map(|(place, call)| call.messages().map(move |message| (place, message)));
    let mut by_stream: FxHashMap<_, Vec<(usize, Message)>> = FxHashMap::default();
    for (place, message) in all.filter(|(_, message)| {
        message.order.direction == direction && !world.has_rank(message.peer)
    }) {
        by_stream.entry((message.peer, message.stream())).or_default().push((place, message));
    }
    let mut derived = Vec::new();
    for ((peer, _), mut messages) in by_stream {
        messages.sort_by_key(|(_, message)| (message.order.posted, message.order.number));
        if !is_order_known(&messages) {
            continue;
        }
        let before = messages.iter().map(|(_, message)| message.order.number).min().unwrap_or(0);
        let (sender, receiver) =
            if direction == Direction::Transmit { (own.rank, peer) } else { (peer, own.rank) };
        let pair =
            hash::words(&[trace.randomness(), sender.into(), receiver.into(), before.into()]);
        let mut counts: FxHashMap<_, u64> = FxHashMap::default();
        for (place, message) in messages {
            let channel = [
                message.communicator.into(),
                message.tag.map_or(u64::MAX, |tag| tag as u32 as u64),
            ];
            let count = counts.entry(channel).and_modify(|count| *count += 1).or_default();
            derived.push((
                place,
                message,
                hash::words(&[pair, channel[0], channel[1], *count]).max(1),
            ));
        }
    }
    derived.retain(|(_, message, _)| message.order.is_linkable);
    derived
}

/// A receive that overtook another has a known place only if that one completes in this step too.
fn is_order_known(by_posting: &[(usize, Message)]) -> bool {
    let mut latest_earlier = None;
    by_posting.iter().all(|(_, Message { order, .. })| {
        let overtaken_is_here = latest_earlier > Some(order.number);
        latest_earlier = latest_earlier.max(Some(order.number));
        !order.overtook || overtaken_is_here
    })
}
