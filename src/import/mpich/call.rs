//! What the log's lines inside a public MPI call say about the call: its messages, communicator and
//! error.

use super::message::{Envelope, Transfer};
use super::routines::Routine;
use crate::model::Category;

/// If a call has more transfers than this, none of them is attributed to it.
const MOST_HELD: usize = 64;

/// A transfer, with its time and its index among the thread's transfers.
#[derive(Clone, Copy)]
pub struct LoggedTransfer {
    pub transfer: Transfer,
    pub ns: u64,
    pub number: u32,
    /// The log has both ends of the message, in MPI's matching order.
    pub can_link: bool,
}

#[derive(Default)]
pub struct Call {
    pub error: Option<u8>,
    /// The arguments of the call's send and receive, which only a verbose log has.
    pub send: Option<Envelope>,
    pub receive: Option<Envelope>,
    /// The transfers that may belong to the call. That is known only at its end.
    pub held: Vec<LoggedTransfer>,
    /// A message arrived that is not in `held`.
    pub missed_arrival: bool,
    /// Whether the call is a collective on the world, if its transfers show that.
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

    /// Notes which communicator the call uses. All ranks must decide alike, though in a barrier only
    /// some log a send.
    pub fn take_context(&mut self, routine: &Routine, transfer: Transfer) {
        let Transfer { is_arrival, envelope, .. } = transfer;
        if envelope.is_collective() && !is_arrival && routine.category != Category::Barrier {
            self.is_on_world.get_or_insert(envelope.is_within_world());
        }
    }

    /// False if the transfer cannot be the call's own: an arrival is logged by whichever call polls.
    pub fn hold(&mut self, routine: &Routine, seen: LoggedTransfer) -> bool {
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

    /// The call's own send and arrival, each only if there is exactly one candidate.
    pub fn own(&self, has_threads: bool) -> [Option<LoggedTransfer>; 2] {
        let only = |is_arrival: bool| {
            let mut all = self.held.iter().filter(|seen| seen.transfer.is_arrival == is_arrival);
            all.next().copied().filter(|_| all.next().is_none())
        };
        // With several threads, one thread's polling also receives the others' messages.
        let is_sure = !self.missed_arrival && (!has_threads || self.receive.is_some());
        [only(false), only(true).filter(|_| is_sure && self.error.is_none())]
    }
}
