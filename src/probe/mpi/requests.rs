//! The requests that matter later: receives, whose source and size come with their end, and persistent ones.
//!
//! Plain sends are not kept. Several may share one handle, and their ends tell nothing new.

use super::Handle;
use super::communicators::Communicator;
use super::report::Transfer;
use super::status::Status;
use super::world::World;
use crate::lock::Guarded;
use crate::model::{Direction, hash};
use std::collections::{HashMap, VecDeque};
use std::hash::{BuildHasherDefault, Hasher};
use std::sync::Arc;

/// How many earlier receives are compared with one that completes. Beyond that, it may have overtaken.
const COMPARED: usize = 32;

pub static REQUESTS: Guarded<Requests> = Guarded::new(Requests {
    by_handle: HashMap::with_hasher(BuildHasherDefault::new()),
    matched: HashMap::with_hasher(BuildHasherDefault::new()),
    posted: VecDeque::new(),
    postings: 0,
});

type ByHandle<T> = HashMap<Handle, T, BuildHasherDefault<HandleHasher>>;

pub struct Requests {
    pub by_handle: ByHandle<Request>,
    /// Messages that a probe has matched, by their own handles.
    pub matched: ByHandle<Receive>,
    /// The pending receives, oldest first.
    posted: VecDeque<(u64, Pattern)>,
    postings: u64,
}

#[derive(Default)]
pub struct Request {
    /// What starting it does, if it is persistent.
    pub plan: Option<Plan>,
    pub pending: Option<Pending>,
}

#[derive(Clone)]
pub enum Plan {
    Send {
        transfer: Transfer,
        tag: i32,
    },
    Receive(Wanted),
    /// A collective or a partitioned transfer.
    Payload {
        sent: Option<Transfer>,
        received: Option<Transfer>,
    },
}

pub enum Pending {
    Receive(Receive),
    /// Its size was known from the start, and counts when it has arrived.
    Payload(Transfer),
}

/// `None` is a wildcard.
#[derive(Clone)]
pub struct Wanted {
    pub communicator: Arc<Communicator>,
    pub source: Option<i32>,
    pub tag: Option<i32>,
}

pub struct Receive {
    pub wanted: Wanted,
    posting: u64,
}

/// A communicator's name, a source and a tag.
type Pattern = (u32, Option<i32>, Option<i32>);

impl Wanted {
    #[inline]
    pub fn peer(&self) -> Option<u32> {
        self.communicator.world_rank(self.source?)
    }
}

impl Requests {
    #[inline]
    pub fn post(&mut self, wanted: Wanted) -> Receive {
        self.postings += 1;
        self.posted
            .push_back((self.postings, (wanted.communicator.name, wanted.source, wanted.tag)));
        Receive { wanted, posting: self.postings }
    }

    #[inline]
    pub fn insert(&mut self, handle: Handle, mut request: Request) {
        // Operations that were complete at once may share a handle.
        match (self.by_handle.remove(&handle).and_then(|old| old.pending), &mut request.pending) {
            (Some(Pending::Payload(old)), Some(Pending::Payload(new))) => {
                new.bytes = new.bytes.saturating_add(old.bytes)
            }
            (Some(Pending::Receive(stale)), _) => self.withdraw(stale.posting),
            _ => {}
        }
        self.by_handle.insert(handle, request);
    }

    /// What a posted receive got, unless it was cancelled.
    #[inline]
    pub fn complete(
        &mut self,
        receive: &Receive,
        status: Status,
        world: &World,
    ) -> Option<Transfer> {
        self.withdraw(receive.posting);
        // Some MPIs fill in no status for `MPI_Isendrecv`.
        let Wanted { communicator, source, tag } = &receive.wanted;
        let status = Status {
            source: source.unwrap_or(status.source),
            tag: tag.unwrap_or(status.tag),
            ..status
        };
        self.received(communicator, status, receive.posting, world)
    }

    /// What a blocking receive got.
    #[inline(always)]
    pub fn complete_at_once(
        &mut self,
        communicator: &Communicator,
        status: Status,
        world: &World,
    ) -> Option<Transfer> {
        self.postings += 1;
        self.received(communicator, status, self.postings, world)
    }

    #[inline(always)]
    fn received(
        &self,
        communicator: &Communicator,
        status: Status,
        posting: u64,
        world: &World,
    ) -> Option<Transfer> {
        let Status { source, tag, bytes, .. } = status;
        let could_match = |(name, wanted_source, wanted_tag): Pattern| {
            name == communicator.name
                && wanted_source.is_none_or(|s| s == source)
                && wanted_tag.is_none_or(|t| t == tag)
        };
        let mut earlier = self.posted.iter().take_while(|(other, _)| *other < posting).enumerate();
        let overtook =
            earlier.any(|(place, (_, pattern))| place == COMPARED || could_match(*pattern));
        let transfer = Transfer::payload(
            Direction::Receive,
            communicator.world_rank(source),
            bytes?,
            communicator.name,
        );
        Some(transfer.numbered(world, tag, posting as u32, overtook))
    }

    /// A receive that was freed, or failed. It may have taken a message, which then has to be counted.
    pub fn abandon(&mut self, receive: &Receive, world: &World) {
        self.withdraw(receive.posting);
        miss_message(receive.wanted.peer(), world);
    }

    #[inline]
    fn withdraw(&mut self, posting: u64) {
        if let Ok(place) = self.posted.binary_search_by_key(&posting, |(other, _)| *other) {
            self.posted.remove(place);
        }
    }
}

/// Leaves a gap in a peer's numbers, which keeps the agent from matching across it.
pub fn miss_message(peer: Option<u32>, world: &World) {
    match peer {
        Some(peer) => drop(world.next_number(peer, Direction::Receive)),
        None => world.lose_count(),
    }
}

#[derive(Default)]
pub struct HandleHasher(u64);

impl Hasher for HandleHasher {
    fn write(&mut self, bytes: &[u8]) {
        self.0 = hash::bytes(bytes);
    }

    #[inline]
    fn write_usize(&mut self, handle: usize) {
        self.0 = hash::fold(handle as u64);
    }

    #[inline]
    fn finish(&self) -> u64 {
        self.0
    }
}
