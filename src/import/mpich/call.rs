//! What the lines inside a public call say of it: its messages, its communicator and its error.

use super::message::{Envelope, Transfer};
use super::routines::Routine;
use crate::model::Category;

/// With more transfers than this in one call, none is taken for the call's own.
const MOST_HELD: usize = 64;

/// A transfer, with its time and its place among the thread's transfers.
#[derive(Clone, Copy)]
pub struct Seen {
    pub transfer: Transfer,
    pub ns: u64,
    pub number: u32,
    /// The log has both of its ends, in MPI's order.
    pub can_link: bool,
}

#[derive(Default)]
pub struct Call {
    pub error: Option<u8>,
    /// The arguments of its send and of its receive, which only a verbose log has.
    pub send: Option<Envelope>,
    pub receive: Option<Envelope>,
    /// Transfers that may be its own, which is known only at its end.
    pub held: Vec<Seen>,
    /// A message came in that is not among those.
    pub missed_arrival: bool,
    /// Whether it is a collective on the world, where its own doings show that.
    pub is_on_world: Option<bool>,
}

impl Call {
    pub fn reset(&mut self) {
        self.held.clear();
        (self.error, self.send, self.receive) = (None, None, None);
        (self.missed_arrival, self.is_on_world) = (false, None);
    }

    pub fn take_arguments(&mut self, of: &Routine, envelope: Envelope) {
        if envelope.is_collective() {
            self.is_on_world.get_or_insert(envelope.is_within_world());
        } else if of.sends {
            self.send = Some(envelope);
        } else if of.receives {
            self.receive = Some(envelope);
        }
    }

    /// All ranks must judge alike, and in a barrier only some of them log a send.
    pub fn take_context(&mut self, routine: &Routine, transfer: Transfer) {
        let Transfer { is_arrival, envelope, .. } = transfer;
        if envelope.is_collective() && !is_arrival && routine.category != Category::Barrier {
            self.is_on_world.get_or_insert(envelope.is_within_world());
        }
    }

    /// False if the transfer cannot be the call's own: an arrival is logged by whichever call polls.
    pub fn hold(&mut self, routine: &Routine, seen: Seen) -> bool {
        let Transfer { is_arrival, envelope, .. } = seen.transfer;
        if envelope.is_collective() {
            return false;
        }
        let may_be_own = match is_arrival {
            true => routine.receives && self.receive.is_none_or(|wanted| wanted.admits(envelope)),
            false => routine.sends,
        };
        let holds = may_be_own && self.held.len() < MOST_HELD;
        self.missed_arrival |= may_be_own && !holds;
        self.held.extend(holds.then_some(seen));
        holds
    }

    /// Its own send and arrival: each is the only one that it can be.
    pub fn own(&self, has_threads: bool) -> [Option<Seen>; 2] {
        let only = |is_arrival: bool| {
            let mut all = self.held.iter().filter(|seen| seen.transfer.is_arrival == is_arrival);
            all.next().copied().filter(|_| all.next().is_none())
        };
        // One thread polls for the others too.
        let is_sure = !self.missed_arrival && (!has_threads || self.receive.is_some());
        [only(false), only(true).filter(|_| is_sure && self.error.is_none())]
    }
}
