//! A step, and each rank's share of it, on their way from the buffers to spans.

use super::sampling::Threshold;
use super::sites::Site;
use crate::buffer::fields::Fields;
use crate::buffer::record::{Call, Message};
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct StepKey {
    pub number: u64,
    /// Zero, or the second of the wall clock at which this later part of a long step begins.
    pub part: u64,
    /// Derived from the collective that began the step. Unlike the number, it stays the same on all
    /// ranks when their threads race.
    pub id: u64,
}

/// A call that has left its buffer. Its times are nanoseconds since 1970.
pub struct ReadCall {
    pub call: Call,
    pub site: Arc<Site>,
    /// Its buffer's lane, and below that its number there.
    pub id: u64,
    /// Its span id, if that has to be known on another node.
    pub derived_id: Option<u64>,
    pub thread: Option<u32>,
    /// Besides the one that `call` itself may describe.
    pub messages: Vec<Message>,
    pub fields: Fields,
}

/// One rank's share of a step.
#[derive(Default)]
pub struct Share {
    /// Each thread's in the order in which they ended.
    pub calls: Vec<ReadCall>,
    pub lost: u64,
    pub replayed: bool,
    /// Its earlier calls have gone ahead.
    pub is_split: bool,
    /// Known once the rank has finished the step.
    pub ending: Option<Ending>,
}

pub struct Ending {
    pub start: u64,
    pub end: u64,
    /// When the rank reached the collective that ended the step, and which that was.
    pub arrival: Option<u64>,
    pub closing: Option<Arc<Site>>,
    pub compute_seconds: Option<f64>,
    /// For how much of it a rank of the world was suspended.
    pub suspended_seconds: f64,
    /// The process has ended or paused, so that the lack of calls says nothing.
    pub is_quiet: bool,
    /// The step goes on in another part.
    pub is_part: bool,
}

pub struct Step {
    pub key: StepKey,
    /// `None` if it was kept after the fact, with a probability that nobody knows.
    pub threshold: Option<Threshold>,
    pub shares: BTreeMap<u32, Share>,
    /// When its first rank finished it.
    pub since: Option<Instant>,
    pub opened: Instant,
}

impl ReadCall {
    pub fn all_messages(&self) -> impl Iterator<Item = Message> {
        self.call.message().into_iter().chain(self.messages.iter().copied())
    }
}

impl Share {
    pub fn load(&self) -> usize {
        self.calls.len() + usize::from(self.ending.is_some())
    }
}

impl Step {
    /// The bulk of a large step, which can go ahead. Each rank's last calls stay, with its ending.
    pub fn take_early_calls(&mut self) -> Option<Self> {
        const KEPT: usize = 32;
        const WORTH_IT: usize = 4096;
        let early = |share: &Share| share.calls.len().saturating_sub(KEPT);
        (self.shares.values().map(early).sum::<usize>() >= WORTH_IT).then(|| {
            let take = |(rank, share): (&u32, &mut Share)| {
                let calls = share.calls.drain(..early(share)).collect();
                share.calls.shrink_to_fit();
                share.is_split = true;
                (*rank, Share { calls, replayed: share.replayed, ..Share::default() })
            };
            Self { shares: self.shares.iter_mut().map(take).collect(), since: None, ..*self }
        })
    }
}
