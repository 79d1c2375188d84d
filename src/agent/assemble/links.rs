//! Matches receives with their sends on this node.
//!
//! MPI keeps the order of messages on each *channel*: one sender, receiver, communicator and tag. So
//! the n-th receive posted on a channel got the n-th send. Steps that are not kept leave gaps, and
//! what is in flight across a gap is unknown. Each rank therefore numbers its messages for each peer
//! and [stream](crate::buffer::record::stream), and a stream's messages are matched only from a point
//! where both ranks had counted the same.

use crate::agent::data::{Call, Link, RankTrace, SpanRef, Trace, TraceId, World};
use crate::buffer::record::Message;
use crate::model::Direction;
use rustc_hash::FxHashMap;
use std::collections::VecDeque;

/// With more unmatched messages than this in a stream, its matching starts afresh.
const MOST_IN_FLIGHT: usize = 1 << 14;

/// The links of one step, by the span in which a receive completes.
pub type Links = FxHashMap<SpanRef, Vec<Link>>;

/// Its streams are by sender, receiver and stream number.
#[derive(Default)]
pub struct LinkMatcher(FxHashMap<(u32, u32, usize), Stream>);

#[derive(Default)]
struct Stream {
    /// By direction: the first number since the last gap, and the one expected next.
    runs: [Option<(u32, u32)>; 2],
    channels: FxHashMap<(u32, Option<i32>), Channel>,
}

#[derive(Default)]
struct Channel {
    sends: VecDeque<MessageEnd>,
    receives: Vec<MessageEnd>,
}

/// A send or a receive, with its span.
struct MessageEnd {
    span: SpanRef,
    message: Message,
}

impl LinkMatcher {
    pub fn find(&mut self, traces: &[Trace], world: &World) -> Links {
        let mut batches: FxHashMap<_, Vec<MessageEnd>> = FxHashMap::default();
        for (trace, own) in
            traces.iter().flat_map(|trace| trace.ranks.iter().map(move |own| (trace.id, own)))
        {
            for call in &own.calls {
                for message in call.messages().filter(|message| world.has_rank(message.peer)) {
                    let stream = match message.order.direction {
                        Direction::Transmit => (own.rank, message.peer, message.stream()),
                        Direction::Receive => (message.peer, own.rank, message.stream()),
                    };
                    batches
                        .entry(stream)
                        .or_default()
                        .push(MessageEnd { span: trace.call_span(own.rank, call), message });
                }
            }
        }
        let mut links = Links::default();
        for (stream, ends) in batches {
            self.0.entry(stream).or_default().add(ends, &mut links);
        }
        links
    }
}

/// How many of the messages that a rank has received in this trace have no link. Those from a rank
/// that is not traced do not count.
pub fn count_missing(trace: TraceId, own: &RankTrace, world: &World, links: &Links) -> u64 {
    let is_traced_receive = |message: &Message| {
        message.order.direction == Direction::Receive
            && (world.spans_nodes || world.has_rank(message.peer))
            && own.can_link_to(message.peer)
    };
    let of_call = |call: &Call| match call.messages().filter(is_traced_receive).count() {
        0 => 0,
        received => {
            received.saturating_sub(links.get(&trace.call_span(own.rank, call)).map_or(0, Vec::len))
        }
    };
    own.calls.iter().map(of_call).sum::<usize>() as u64
}

impl Stream {
    fn add(&mut self, mut ends: Vec<MessageEnd>, links: &mut Links) {
        // Numbers wrap, so they are sorted by their distance from any one of them.
        let base = ends[0].message.order.number;
        ends.sort_by_key(|end| end.message.order.number.wrapping_sub(base) as i32);
        if !self.extend_runs(&ends) {
            *self = Self::default();
            if !self.extend_runs(&ends) {
                return *self = Self::default();
            }
        }
        for end in ends {
            let channel =
                self.channels.entry((end.message.communicator, end.message.tag)).or_default();
            match end.message.order.direction {
                Direction::Transmit => channel.sends.push_back(end),
                Direction::Receive => channel.receives.push(end),
            }
        }
        self.channels.retain(|_, channel| channel.match_messages(links));
        let in_flight: usize = self
            .channels
            .values()
            .map(|channel| channel.sends.len() + channel.receives.len())
            .sum();
        if in_flight > MOST_IN_FLIGHT {
            *self = Self::default();
        }
    }

    /// False if there is a gap, or if the two ranks' runs do not begin at the same count.
    fn extend_runs(&mut self, ends: &[MessageEnd]) -> bool {
        for order in ends.iter().map(|end| end.message.order) {
            let (_, next) =
                self.runs[order.direction as usize].get_or_insert((order.number, order.number));
            if *next != order.number {
                return false;
            }
            *next = next.wrapping_add(1);
        }
        !matches!(self.runs, [Some((sent, _)), Some((received, _))] if sent != received)
    }
}

impl Channel {
    /// Says whether any send or receive is left unmatched.
    fn match_messages(&mut self, links: &mut Links) -> bool {
        // A receive that overtook another has a certain place only once every send has been received.
        let is_certain = self.sends.len() == self.receives.len()
            || self.receives.iter().all(|end| !end.message.order.overtook);
        if is_certain {
            let base = self.receives.first().map_or(0, |end| end.message.order.posted);
            self.receives.sort_by_key(|end| end.message.order.posted.wrapping_sub(base) as i32);
            let matched = self.sends.len().min(self.receives.len());
            for (send, receive) in self.sends.drain(..matched).zip(self.receives.drain(..matched)) {
                if send.message.order.is_linkable && receive.message.order.is_linkable {
                    links
                        .entry(receive.span)
                        .or_default()
                        .push(Link { send: send.span, message: receive.message });
                }
            }
        }
        !(self.sends.is_empty() && self.receives.is_empty())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::buffer::record::Order;

    fn span(span: u64) -> SpanRef {
        SpanRef { trace: TraceId(1), span }
    }

    fn end(direction: Direction, id: u64, number: u32, posted: u32, overtook: bool) -> MessageEnd {
        let order = Order { direction, number, posted, overtook, is_linkable: true };
        MessageEnd {
            span: span(id),
            message: Message { peer: 0, tag: Some(7), bytes: None, communicator: 0, order },
        }
    }

    /// Send `n` has the span id `n`, and the receive that was posted `n`-th has `100 + n`.
    fn send(number: u32) -> MessageEnd {
        end(Direction::Transmit, number.into(), number, 0, false)
    }

    fn receive(number: u32) -> MessageEnd {
        end(Direction::Receive, 100 + u64::from(number), number, number, false)
    }

    fn links(batches: Vec<Vec<MessageEnd>>) -> Vec<(u64, u64)> {
        let (mut stream, mut found) = (Stream::default(), Links::default());
        batches.into_iter().for_each(|ends| stream.add(ends, &mut found));
        let mut links: Vec<_> =
            found.iter().map(|(receive, sends)| (receive.span, sends[0].send.span)).collect();
        links.sort_unstable();
        links
    }

    #[test]
    fn a_message_in_flight_between_two_kept_steps_is_linked() {
        assert_eq!(
            links(vec![vec![send(0), send(1), receive(0)], vec![receive(1)]]),
            [(100, 0), (101, 1)]
        );
    }

    #[test]
    fn a_message_from_a_step_that_was_not_kept_gives_no_wrong_link() {
        let after_gap = vec![send(5), receive(4), receive(5)];
        assert_eq!(
            links(vec![vec![send(0), receive(0)], after_gap, vec![send(6), receive(6)]]),
            [(100, 0), (106, 6)]
        );
    }

    #[test]
    fn a_freed_receive_takes_its_send_and_later_ones_are_still_linked() {
        let mut freed = receive(0);
        freed.message.order.is_linkable = false;
        assert_eq!(links(vec![vec![freed], vec![send(0), send(1), receive(1)]]), [(101, 1)]);
    }

    #[test]
    fn receives_match_in_posting_order_and_not_as_they_complete() {
        let second_posted = || end(Direction::Receive, 101, 0, 1, true);
        let first_posted = || end(Direction::Receive, 100, 1, 0, false);
        assert_eq!(links(vec![vec![send(0), send(1), second_posted()]]), []);
        assert_eq!(
            links(vec![vec![send(0), send(1), second_posted(), first_posted()]]),
            [(100, 0), (101, 1)]
        );
    }
}
