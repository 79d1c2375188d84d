//! Matches receives with their sends on this node.
//!
//! MPI keeps the order of messages on each *channel*: one sender, receiver, communicator and tag. So
//! the n-th receive posted on a channel got the n-th send. Steps that are not kept leave gaps, and
//! what is in flight across a gap is unknown. Each rank therefore numbers its messages for each
//! peer and [stream](crate::buffer::record::stream), and two ranks' messages are matched only from a point where both had counted the same.

use super::ids::{SpanRef, TraceId};
use super::pieces::{Piece, Row};
use crate::agent::step::ReadCall;
use crate::agent::world::World;
use crate::buffer::record::Message;
use crate::model::Direction;
use rustc_hash::FxHashMap;
use std::collections::VecDeque;

/// Unmatched messages between two ranks, beyond which matching starts afresh.
const MOST_IN_FLIGHT: usize = 1 << 14;

/// By sender, receiver and stream.
#[derive(Default)]
pub struct Links(FxHashMap<(u32, u32, usize), Pair>);

/// The sends that each receiving span links to.
#[derive(Default)]
pub struct Found(FxHashMap<SpanRef, Vec<(SpanRef, Message)>>);

#[derive(Default)]
struct Pair {
    /// By direction: the first number since the last gap, and the one expected next.
    runs: [Option<(u32, u32)>; 2],
    channels: FxHashMap<(u32, Option<i32>), Channel>,
}

#[derive(Default)]
struct Channel {
    sends: VecDeque<End>,
    receives: Vec<End>,
}

struct End {
    span: SpanRef,
    message: Message,
}

impl Found {
    pub fn add(&mut self, receive: SpanRef, send: SpanRef, message: Message) {
        if message.order.is_linkable {
            self.0.entry(receive).or_default().push((send, message));
        }
    }

    pub fn take(&mut self, receive: SpanRef) -> impl Iterator<Item = (SpanRef, Message)> + use<> {
        if self.0.is_empty() { None } else { self.0.remove(&receive) }.into_iter().flatten()
    }
}

pub fn find(pieces: &[Piece], world: &mut World) -> Found {
    let mut batches: FxHashMap<_, Vec<End>> = FxHashMap::default();
    for (piece, row) in
        pieces.iter().flat_map(|piece| piece.rows.iter().map(move |row| (piece, row)))
    {
        for read in &row.calls {
            for message in read.all_messages().filter(|message| world.has_rank(message.peer)) {
                let pair = match message.order.direction {
                    Direction::Transmit => (row.rank, message.peer, message.stream()),
                    Direction::Receive => (message.peer, row.rank, message.stream()),
                };
                let span = piece.trace.call(row.rank, read);
                batches.entry(pair).or_default().push(End { span, message });
            }
        }
    }
    let mut found = Found::default();
    for (pair, ends) in batches {
        world.links.0.entry(pair).or_default().take_in(ends, &mut found);
    }
    found
}

/// How many of the messages that a rank has received in this trace have no link. Those from a rank
/// that is not traced do not count.
pub fn missing(trace: TraceId, row: &Row, world: &World, found: &Found) -> u64 {
    let is_traced_receive = |message: &Message| {
        message.order.direction == Direction::Receive
            && (world.is_spread || world.has_rank(message.peer))
    };
    let of_call = |call: &ReadCall| match call.all_messages().filter(is_traced_receive).count() {
        0 => 0,
        received => {
            received.saturating_sub(found.0.get(&trace.call(row.rank, call)).map_or(0, Vec::len))
        }
    };
    row.calls.iter().map(of_call).sum::<usize>() as u64
}

impl Pair {
    fn take_in(&mut self, mut ends: Vec<End>, found: &mut Found) {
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
        self.channels.retain(|_, channel| channel.match_up(found));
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
    fn extend_runs(&mut self, ends: &[End]) -> bool {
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
    /// Says whether anything is left over.
    fn match_up(&mut self, found: &mut Found) -> bool {
        // A receive that overtook another has a certain place only once every send has been received.
        let is_certain = self.sends.len() == self.receives.len()
            || self.receives.iter().all(|end| !end.message.order.overtook);
        if is_certain {
            let base = self.receives.first().map_or(0, |end| end.message.order.posted);
            self.receives.sort_by_key(|end| end.message.order.posted.wrapping_sub(base) as i32);
            let matched = self.sends.len().min(self.receives.len());
            for (send, receive) in self.sends.drain(..matched).zip(self.receives.drain(..matched)) {
                if send.message.order.is_linkable {
                    found.add(receive.span, send.span, receive.message);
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

    fn end(direction: Direction, id: u64, number: u32, posted: u32, overtook: bool) -> End {
        let order = Order { direction, number, posted, overtook, is_linkable: true };
        End {
            span: span(id),
            message: Message { peer: 0, tag: Some(7), bytes: None, communicator: 0, order },
        }
    }

    /// Send `n` has the span id `n`, and the receive that was posted `n`-th has `100 + n`.
    fn send(number: u32) -> End {
        end(Direction::Transmit, number.into(), number, 0, false)
    }

    fn receive(number: u32) -> End {
        end(Direction::Receive, 100 + u64::from(number), number, number, false)
    }

    fn links(batches: Vec<Vec<End>>) -> Vec<(u64, u64)> {
        let (mut pair, mut found) = (Pair::default(), Found::default());
        batches.into_iter().for_each(|ends| pair.take_in(ends, &mut found));
        let mut links: Vec<_> =
            found.0.iter().map(|(receive, sends)| (receive.span, sends[0].0.span)).collect();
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
