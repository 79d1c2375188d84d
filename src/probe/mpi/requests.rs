//! The requests that matter later: receives, whose source and size come with their end, and persistent ones.
//!
//! Plain sends are not kept. Several may share one handle, and their ends tell nothing new.

use super::Handle;
use super::arguments::Status;
use super::communicators::Communicator;
use super::recorder::Transfer;
use super::world::World;
use crate::lock::Guarded;
use crate::model::{Direction, hash};
use std::collections::{HashMap, VecDeque};
use std::hash::{BuildHasherDefault, Hasher};
use std::sync::Arc;

/// How many earlier receives are compared with one that completes. Beyond that, it may have overtaken.
const MAX_COMPARED: usize = 32;

/// Beyond this many uncertain patterns, no receive is linked any more.
const MAX_UNCERTAIN: usize = 16;

pub static REQUESTS: Guarded<Requests> = Guarded::new(Requests::new());

type ByHandle<T> = HashMap<Handle, T, BuildHasherDefault<HandleHasher>>;

pub struct Requests {
    /// Each request's index in `kept`. A held request keeps its index even when MPI has reused its
    /// handle.
    places: ByHandle<usize>,
    pub kept: Vec<Request>,
    free: Vec<usize>,
    /// Messages that a probe has matched, by their own handles.
    pub matched: ByHandle<Receive>,
    /// The pending receives, oldest first.
    posted: VecDeque<(u64, Pattern)>,
    postings: u64,
    /// The patterns of receives that may have taken a message unseen. A later receive that fits one
    /// could be matched with the wrong send, so it gets no link.
    uncertain: Vec<Pattern>,
}

/// A tracked request that the current call may complete.
pub struct HeldRequest {
    pub index: usize,
    pub handle: Handle,
    /// What stood in the program's array, which MPI replaces when it frees the request.
    pub word: i32,
    /// Its index in [`Requests::kept`].
    pub place: usize,
}

#[derive(Default)]
pub struct Request {
    /// What starting the request does, if it is persistent.
    pub persistent: Option<Box<PersistentOperation>>,
    pub pending: Option<Pending>,
    /// Whether a call is waiting for the request. Once MPI has freed it in that call, another thread
    /// may get its handle.
    is_held: bool,
}

#[derive(Clone)]
pub enum PersistentOperation {
    Send {
        transfer: Transfer,
        tag: i32,
    },
    Receive(ReceiveSelector),
    /// A collective or a partitioned transfer.
    Payload {
        sent: Option<Transfer>,
        received: Option<Transfer>,
    },
}

pub enum Pending {
    Receive(Receive),
    /// A transfer whose size was known from the start, and which is counted when it completes.
    Payload(Transfer),
}

#[derive(Clone)]
pub struct ReceiveSelector {
    pub communicator: u32,
    source: Source,
    /// `None` is the wildcard.
    pub tag: Option<i32>,
}

/// Only the wildcard keeps its communicator, which takes two atomic operations.
#[derive(Clone)]
enum Source {
    /// The source's rank in the communicator, and in the world.
    Given(i32, Option<u32>),
    Any(Arc<Communicator>),
}

pub struct Receive {
    pub selector: ReceiveSelector,
    posting: u64,
    pub is_cancelled: bool,
}

/// A communicator's name, a source and a tag.
type Pattern = (u32, Option<i32>, Option<i32>);

fn fits((name, wanted_source, wanted_tag): Pattern, communicator: u32, status: Status) -> bool {
    name == communicator
        && wanted_source.is_none_or(|source| source == status.source)
        && wanted_tag.is_none_or(|tag| tag == status.tag)
}

impl ReceiveSelector {
    #[inline(always)]
    fn pattern(&self) -> Pattern {
        let source = if let Source::Given(rank, _) = self.source { Some(rank) } else { None };
        (self.communicator, source, self.tag)
    }

    #[inline(always)]
    pub fn new(communicator: &Arc<Communicator>, source: Option<i32>, tag: Option<i32>) -> Self {
        let source = match source {
            Some(rank) => Source::Given(rank, communicator.world_rank(rank)),
            None => Source::Any(communicator.clone()),
        };
        Self { communicator: communicator.name, source, tag }
    }

    #[inline(always)]
    pub fn peer(&self) -> Option<u32> {
        if let Source::Given(_, peer) = self.source { peer } else { None }
    }
}

/// The table of requests.
impl Requests {
    pub const fn new() -> Self {
        Self {
            places: HashMap::with_hasher(BuildHasherDefault::new()),
            kept: Vec::new(),
            free: Vec::new(),
            matched: HashMap::with_hasher(BuildHasherDefault::new()),
            posted: VecDeque::new(),
            postings: 0,
            uncertain: Vec::new(),
        }
    }

    pub fn get(&mut self, handle: Handle) -> Option<&mut Request> {
        self.kept.get_mut(*self.places.get(&handle)?).filter(|request| !request.is_held)
    }

    #[inline(always)]
    pub fn insert(
        &mut self,
        handle: Handle,
        persistent: Option<Box<PersistentOperation>>,
        mut pending: Option<Pending>,
    ) {
        let known = self.places.entry(handle).or_insert(usize::MAX);
        if self.kept.get(*known).is_none_or(|old| old.is_held) {
            *known = self.free.pop().unwrap_or_else(|| {
                self.kept.push(Request::default());
                self.kept.len() - 1
            });
        }
        let place = *known;
        // Operations that were complete at once may share a handle.
        match (&self.kept[place].pending, &mut pending) {
            (Some(Pending::Payload(old)), Some(Pending::Payload(new))) => {
                new.bytes = new.bytes.saturating_add(old.bytes)
            }
            (Some(Pending::Receive(stale)), _) => self.withdraw(stale.posting),
            _ => {}
        }
        self.kept[place] = Request { persistent, pending, is_held: false };
    }

    /// Returns the request's index, which stays its own until [`Requests::release`].
    #[inline(always)]
    pub fn hold(&mut self, handle: Handle) -> Option<usize> {
        let place = *self.places.get(&handle)?;
        (!std::mem::replace(&mut self.kept[place].is_held, true)).then_some(place)
    }

    /// Forgets the request if it is over.
    #[inline(always)]
    pub fn release(&mut self, handle: Handle, place: usize) {
        let request = &mut self.kept[place];
        request.is_held = false;
        if request.persistent.is_none() && request.pending.is_none() {
            self.forget(handle, place);
        }
    }

    #[inline(never)]
    fn forget(&mut self, handle: Handle, place: usize) {
        if let Some(other) = self.places.remove(&handle).filter(|found| *found != place) {
            self.places.insert(handle, other);
        }
        self.free.push(place);
    }
}

/// The order of receives.
impl Requests {
    #[inline(always)]
    pub fn post(&mut self, selector: ReceiveSelector) -> Receive {
        self.postings += 1;
        self.posted.push_back((self.postings, selector.pattern()));
        Receive { selector, posting: self.postings, is_cancelled: false }
    }

    /// What a posted receive got, unless it was cancelled.
    #[inline(always)]
    pub fn complete(
        &mut self,
        receive: &Receive,
        status: Status,
        world: &World,
    ) -> Option<Transfer> {
        self.withdraw(receive.posting);
        // Some MPIs fill in no status for `MPI_Isendrecv`.
        let ReceiveSelector { communicator, source, tag } = &receive.selector;
        let (source, peer) = match source {
            Source::Given(rank, peer) => (*rank, *peer),
            Source::Any(communicator) => (status.source, communicator.world_rank(status.source)),
        };
        let status = Status { source, tag: tag.unwrap_or(status.tag), ..status };
        self.received((*communicator, peer), status, receive.posting, world)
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
        let origin = (communicator.name, communicator.world_rank(status.source));
        self.received(origin, status, self.postings, world)
    }

    #[inline(always)]
    fn received(
        &self,
        (communicator, peer): (u32, Option<u32>),
        status: Status,
        posting: u64,
        world: &World,
    ) -> Option<Transfer> {
        let is_oldest = self.posted.front().is_none_or(|(other, _)| *other > posting);
        let overtook = !is_oldest && self.could_match_earlier(posting, communicator, status);
        let transfer = Transfer::payload(Direction::Receive, peer, status.bytes?, communicator);
        let mut transfer = transfer.numbered(world, status.tag, posting as u32, overtook);
        if !self.uncertain.is_empty() && self.is_uncertain(communicator, status) {
            transfer.order.iter_mut().for_each(|order| order.is_linkable = false);
        }
        Some(transfer)
    }

    #[inline(never)]
    fn could_match_earlier(&self, posting: u64, communicator: u32, status: Status) -> bool {
        let mut earlier = self.posted.iter().take_while(|(other, _)| *other < posting).enumerate();
        earlier.any(|(place, (_, pattern))| {
            place == MAX_COMPARED || fits(*pattern, communicator, status)
        })
    }

    #[cold]
    fn is_uncertain(&self, communicator: u32, status: Status) -> bool {
        self.uncertain.iter().any(|pattern| fits(*pattern, communicator, status))
    }

    /// Ends a receive that was freed, or has failed. Gives the message that it takes, where that is
    /// known from its own arguments, or from the status of a truncation.
    pub fn abandon(
        &mut self,
        receive: &Receive,
        truncated: Option<Status>,
        world: &World,
    ) -> Option<Transfer> {
        let pattern = receive.selector.pattern();
        let known = match pattern {
            (_, Some(source), Some(tag)) if !receive.is_cancelled => Some((source, tag)),
            _ => truncated.map(|status| (status.source, status.tag)),
        };
        if let Some((source, tag)) = known {
            return self.complete(receive, Status { source, tag, error: 0, bytes: Some(0) }, world);
        }
        self.withdraw(receive.posting);
        match self.uncertain.len() {
            _ if self.uncertain.contains(&pattern) => {}
            MAX_UNCERTAIN => world.invalidate_numbering(),
            _ => self.uncertain.push(pattern),
        }
        None
    }

    #[inline(always)]
    fn withdraw(&mut self, posting: u64) {
        if self.posted.pop_front_if(|(oldest, _)| *oldest == posting).is_none() {
            self.withdraw_later(posting);
        }
    }

    #[inline(never)]
    fn withdraw_later(&mut self, posting: u64) {
        if let Ok(place) = self.posted.binary_search_by_key(&posting, |(other, _)| *other) {
            self.posted.remove(place);
        }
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
