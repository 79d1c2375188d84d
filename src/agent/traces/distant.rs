//! Links messages between nodes, whose agents never talk.
//!
//! Both sides derive the send's span id from what both know: the step, the channel, the message's
//! place in the channel within the step, and how many messages the two ranks had counted before the
//! step. If one was in flight then, their counts differ, and a link leads nowhere rather than astray.

use super::ids::{SpanRef, TraceId};
use super::links::Found;
use super::pieces::{Piece, Row, group_of};
use crate::agent::world::World;
use crate::buffer::record::Message;
use crate::model::{Direction, hash};
use rustc_hash::FxHashMap;

/// Gives sends their derived ids, so it comes before any span id is used.
pub fn name_sends(pieces: &mut [Piece], world: &World) {
    for piece in pieces.iter_mut().filter(|piece| !piece.is_partial) {
        for row in &mut piece.rows {
            for (place, _, id) in derive(row, piece.trace, Direction::Transmit, world) {
                // A span has one id, so of the sends that one call starts only the first can be found.
                row.calls[place].derived_id.get_or_insert(id);
            }
        }
    }
}

pub fn link_receives(pieces: &[Piece], world: &World, found: &mut Found) {
    for piece in pieces.iter().filter(|piece| !piece.is_partial) {
        for row in &piece.rows {
            for (place, message, span) in derive(row, piece.trace, Direction::Receive, world) {
                let send = SpanRef {
                    trace: TraceId::new(group_of(message.peer).into(), piece.trace.randomness()),
                    span,
                };
                found.add(piece.trace.call(row.rank, &row.calls[place]), send, message);
            }
        }
    }
}

/// The row's messages to or from other nodes, each with its call's place and its send's span id.
fn derive(
    row: &Row,
    trace: TraceId,
    direction: Direction,
    world: &World,
) -> Vec<(usize, Message, u64)> {
    let all = row
        .calls
        .iter()
        .enumerate()
        .flat_map(|(place, read)| read.all_messages().map(move |message| (place, message)));
    let mut by_peer: FxHashMap<_, Vec<(usize, Message)>> = FxHashMap::default();
    for (place, message) in all.filter(|(_, message)| {
        message.order.direction == direction && !world.has_rank(message.peer)
    }) {
        by_peer.entry((message.peer, message.stream())).or_default().push((place, message));
    }
    let mut derived = Vec::new();
    for ((peer, _), mut messages) in by_peer {
        messages.sort_by_key(|(_, message)| (message.order.posted, message.order.number));
        if !is_order_known(&messages) {
            continue;
        }
        let before = messages.iter().map(|(_, message)| message.order.number).min().unwrap_or(0);
        let (sender, receiver) =
            if direction == Direction::Transmit { (row.rank, peer) } else { (peer, row.rank) };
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
