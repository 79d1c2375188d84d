//! What a running rank is waiting in, and for whom.

use super::Site;
use crate::model::mpi;
use std::collections::BTreeSet;
use std::sync::Arc;

/// The call or the polling loop that one thread is in.
#[derive(Clone)]
pub struct PendingCall {
    pub site: Arc<Site>,
    pub peer: Option<u32>,
    /// Its age, without the time in which any rank of its world was suspended.
    pub seconds: f64,
}

/// The oldest pending call of a rank's threads.
#[derive(Clone)]
pub struct Wait {
    pub call: PendingCall,
    pub awaited: Awaited,
    pub is_polling: bool,
    /// Known for a send or a receive with a peer.
    pub envelope: Option<Envelope>,
}

/// What a send and a receive must agree in, besides their ranks.
#[derive(Clone, Copy)]
pub struct Envelope {
    /// See [`mpi::communicator_name`].
    pub communicator: u32,
    /// `None` for a receive of any tag.
    pub tag: Option<i32>,
}

/// Who could end a wait.
#[derive(Clone, Debug, PartialEq)]
pub enum Awaited {
    /// It does not depend on other ranks, as far as is known: a file's access, for one.
    Nobody,
    Anyone,
    /// Some of these ranks. Which of the call's requests are complete already is not known.
    Peers(BTreeSet<u32>),
    /// All ranks of the communicator with this name.
    Communicator(u32),
}

/// What one running process is doing.
#[derive(Clone, Default)]
pub struct RankActivity {
    pub rank: u32,
    pub wait: Option<Wait>,
    /// How long ago any of its threads completed a call or computed between polls.
    pub idle_seconds: f64,
    /// How long it has been suspended, if it is now.
    pub suspended_seconds: Option<f64>,
    /// The names of its communicators, each with the number of collectives made on it.
    pub collectives: Vec<(u32, u32)>,
}

/// The hang detector's view of a rank that waits.
#[derive(Clone)]
pub struct Stall {
    pub rank: u32,
    pub wait: Wait,
    pub is_stuck: bool,
    /// The ranks that it is known to wait for. Those missing from a collective are found only once it is stuck.
    pub awaited_ranks: BTreeSet<u32>,
    pub is_deadlocked: bool,
}

impl Awaited {
    /// For a loop that polls for both.
    pub fn or(self, other: Self) -> Self {
        match (self, other) {
            (Self::Peers(these), Self::Peers(those)) => Self::Peers(&these | &those),
            (Self::Nobody, _) | (_, Self::Nobody) => Self::Nobody,
            _ => Self::Anyone,
        }
    }

    pub fn communicator_name(&self) -> Option<String> {
        let Self::Communicator(name) = self else { return None };
        mpi::communicator_name(*name).map(Into::into)
    }
}
