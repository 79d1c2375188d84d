//! Estimates in which part of a long step a rank on another node has sent a message.
//!
//! A receive that had to wait ended just after its send. A message that was already there may be
//! seconds old. Ranks mostly run the same code, so it was probably sent when the receiver sent its own
//! message with that sequence number. A wrong estimate gives a link that leads to no span.

use crate::agent::time::Nanos;
use crate::buffer::record::Message;
use rustc_hash::FxHashMap;
use std::ops::Range;
use std::time::Duration;

/// This many of a stream's messages may be in flight at the end of a part.
const IN_FLIGHT: u32 = 8;
/// A receive has waited for its sender if it takes longer than this, plus its bytes at this rate.
const LONGEST_WITHOUT_WAIT: Duration = Duration::from_millis(50);
const SLOW_BYTES_A_SECOND: f64 = 1e8;

/// The parts in which one rank has made its own recent sends.
#[derive(Default)]
pub struct SendParts {
    /// By the peer, or `None` for any peer, and by the sequence number. The latest part counts.
    parts: FxHashMap<(Option<u32>, u32), Sent>,
    /// The latest sequence number, by peer and stream.
    latest: FxHashMap<(u32, usize), u32>,
}

struct Sent {
    part: u64,
    stream: (u32, usize),
}

impl SendParts {
    pub fn add_part<'a>(&mut self, part: u64, sends: impl Iterator<Item = (&'a Message, u32)>) {
        for (message, sequence) in sends {
            let stream = (message.peer, message.stream());
            self.latest.insert(stream, sequence);
            for peer in [Some(message.peer), None] {
                self.parts.insert((peer, sequence), Sent { part, stream });
            }
        }
    }

    /// `None` stands for the part in which the receiving call has ended.
    pub fn find(&self, received: &Message, sequence: u32, call: &Range<Nanos>) -> Option<u64> {
        let transfer = received.bytes.unwrap_or(0) as f64 / SLOW_BYTES_A_SECOND;
        let has_waited =
            call.end.since(call.start).saturating_sub(LONGEST_WITHOUT_WAIT).as_secs_f64()
                > transfer;
        let own = |peer| self.parts.get(&(peer, sequence));
        own(Some(received.peer)).or(own(None)).filter(|_| !has_waited).map(|sent| sent.part)
    }

    /// Call it at the end of each part.
    pub fn forget_delivered(&mut self) {
        self.parts.retain(|(_, sequence), sent| {
            self.latest[&sent.stream].wrapping_sub(*sequence) < IN_FLIGHT
        });
    }
}
