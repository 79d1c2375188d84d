//! Links messages between nodes, whose agents never talk.
//!
//! Both sides derive the send's span id from what both know: the step, the channel, the message's
//! place in the channel, and how many messages the two ranks had counted when that counting began. It
//! begins with the step, and again after a part that was not kept. If a message was in flight then,
//! the two counts differ, and a link leads nowhere rather than astray.
//!
//! Each part of a long step is a trace of its own, and [`SendParts`] says in which one a send is.

use super::links::Links;
use super::send_parts::SendParts;
use crate::agent::data::{Link, RankTrace, SpanRef, StepKey, Trace, TraceId, World};
use crate::agent::time::Nanos;
use crate::buffer::record::Message;
use crate::model::{Direction, hash};
use rustc_hash::FxHashMap;
use std::time::Duration;

const MOST_CHANNELS: usize = 64;
/// Two parts follow each other if no more than this lies between them, by a clock that is being adjusted.
const SAME_TIME: Duration = Duration::from_millis(100);

/// By rank, the counts of a step that goes on in another part.
#[derive(Default)]
pub struct RemoteLinker(FxHashMap<u32, RankCounts>);

struct RankCounts {
    /// Stands for the step, and for the part in which the counting began.
    origin: u64,
    /// The end of the last part that was counted.
    until: Nanos,
    /// By peer, direction and stream number.
    streams: FxHashMap<(u32, Direction, usize), StreamCounts>,
    send_parts: SendParts,
}

/// A message to or from another node.
struct RemoteMessage {
    /// The place of its call among the rank's calls.
    call: usize,
    message: Message,
    /// Its place among the messages of its stream, since the counting began.
    sequence: u32,
    send_span: u64,
    /// The randomness of the part in which it was sent.
    send_part: u64,
}

struct StreamCounts {
    /// The number of its first message, and of the next. There is no next after a gap.
    first: u32,
    next: Option<u32>,
    /// By communicator and tag.
    channels: FxHashMap<[u64; 2], u64>,
}

impl RemoteLinker {
    /// Gives sends their derived span ids, and receives their links. Call it before any span id is used.
    pub fn link(&mut self, key: StepKey, traces: &mut [Trace], world: &World) -> Links {
        let mut links = Links::default();
        // A slice is a trace of one node's own, whose id no other can know.
        for Trace { id: trace, ranks, .. } in traces.iter_mut().filter(|trace| !trace.is_sliced) {
            for own in ranks {
                let (sends, receives): (Vec<_>, _) = (self.derive(key, own, world).into_iter())
                    .partition(|it| it.message.order.direction == Direction::Transmit);
                for RemoteMessage { call, send_span, .. } in sends {
                    // A span has one id, so of the sends that one call starts only the first can be found.
                    own.calls[call].derived_id.get_or_insert(send_span);
                }
                for RemoteMessage { call, message, send_span: span, send_part, .. } in receives {
                    let of_sender = TraceId::new(World::group_of(message.peer).into(), send_part);
                    let link = Link { send: SpanRef { trace: of_sender, span }, message };
                    links
                        .entry(trace.call_span(own.rank, &own.calls[call]))
                        .or_default()
                        .push(link);
                }
            }
        }
        links
    }

    fn derive(&mut self, key: StepKey, own: &RankTrace, world: &World) -> Vec<RemoteMessage> {
        let Some(end) = &own.end else { return Vec::new() };
        let earlier = self
            .0
            .remove(&own.rank)
            .filter(|it| key.part != 0 && end.time.start.since(it.until) < SAME_TIME);
        let part = world.randomness(key);
        let (origin, mut streams, mut send_parts) = earlier.map_or_else(
            || (part, Default::default(), Default::default()),
            |it| (it.origin, it.streams, it.send_parts),
        );
        // In a long step, sends within the node tell of the parts too.
        let is_long = end.is_partial || key.part != 0;
        let mut by_stream: FxHashMap<_, Vec<(usize, Message)>> = FxHashMap::default();
        for (place, call) in own.calls.iter().enumerate() {
            for message in call.messages().filter(|it| is_long || !world.has_rank(it.peer)) {
                let stream = (message.peer, message.order.direction, message.stream());
                by_stream.entry(stream).or_default().push((place, message));
            }
        }
        let mut derived = Vec::new();
        for (stream @ (peer, direction, _), mut messages) in by_stream {
            messages.sort_by_key(|(_, message)| (message.order.posted, message.order.number));
            let numbers = || messages.iter().map(|(_, message)| message.order.number);
            let (first, last) = (numbers().min().unwrap_or(0), numbers().max().unwrap_or(0));
            let new = || StreamCounts { first, next: Some(first), channels: Default::default() };
            let counts = streams.entry(stream).or_insert_with(new);
            let is_whole =
                counts.next == Some(first) && (last - first) as usize == messages.len() - 1;
            counts.next = (is_whole && is_order_known(&messages)).then(|| last.wrapping_add(1));
            if counts.next.is_none() {
                continue;
            }
            let (sender, receiver) =
                if direction == Direction::Transmit { (own.rank, peer) } else { (peer, own.rank) };
            let pair = hash::words(&[origin, sender.into(), receiver.into(), counts.first.into()]);
            for (place, message) in messages {
                let tag = message.tag.map_or(u64::MAX, |tag| tag as u32 as u64);
                let channel = [message.communicator.into(), tag];
                let count =
                    counts.channels.entry(channel).and_modify(|count| *count += 1).or_default();
                derived.push(RemoteMessage {
                    call: place,
                    message,
                    sequence: message.order.number.wrapping_sub(counts.first),
                    send_span: hash::words(&[pair, channel[0], tag, *count]).max(1),
                    send_part: part,
                });
            }
        }
        // A program that uses ever new tags must not fill the agent's memory.
        streams.values_mut().filter(|it| it.channels.len() > MOST_CHANNELS).for_each(|it| {
            (it.next, it.channels) = Default::default();
        });
        if is_long {
            let is_send = |it: &RemoteMessage| it.message.order.direction == Direction::Transmit;
            let sends = derived.iter().filter(|it| is_send(it));
            send_parts.add_part(part, sends.map(|it| (&it.message, it.sequence)));
            for receive in derived.iter_mut().filter(|it| !is_send(it)) {
                let time = &own.calls[receive.call].time;
                let found = send_parts.find(&receive.message, receive.sequence, time);
                receive.send_part = found.unwrap_or(part);
            }
        }
        if end.is_partial {
            send_parts.forget_delivered();
            let until = end.time.end;
            self.0.insert(own.rank, RankCounts { origin, until, streams, send_parts });
        }
        derived.retain(|RemoteMessage { message, .. }| {
            message.order.is_linkable
                && !world.has_rank(message.peer)
                && own.can_link_to(message.peer)
        });
        derived
    }
}

/// A receive that overtook another has a known place only if that one completes in this part too.
fn is_order_known(by_posting: &[(usize, Message)]) -> bool {
    let mut latest_earlier = None;
    by_posting.iter().all(|(_, Message { order, .. })| {
        let overtaken_is_here = latest_earlier > Some(order.number);
        latest_earlier = latest_earlier.max(Some(order.number));
        !order.overtook || overtaken_is_here
    })
}
