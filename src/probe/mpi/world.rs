//! This rank's place in the job, and its count of messages for each other rank.

use super::arguments::Arguments;
use super::library::{Group, Kind, Library};
use super::{Handle, communicators};
use crate::buffer::{layout::mpi_state, writer::Writer};
use crate::lock;
use crate::model::{Direction, mpi::Shape};
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

static WORLD: OnceLock<World> = OnceLock::new();
/// A program may use sessions, and never have an `MPI_COMM_WORLD`.
static SESSIONS: Mutex<Vec<Handle>> = Mutex::new(Vec::new());

pub struct World {
    pub size: u32,
    /// By rank, then by direction.
    messages: Box<[[AtomicU32; 2]]>,
    has_lost_count: AtomicBool,
}

#[inline(always)]
pub fn known() -> Option<&'static World> {
    WORLD.get()
}

/// Asks MPI, after a call that has succeeded. Usually that is `MPI_Init`, but we may have missed it.
pub fn discover(arguments: Arguments, writer: &Writer<'_>) -> Option<&'static World> {
    let library = arguments.library;
    if arguments.shape() == Shape::SessionInit {
        add_session(arguments);
    } else if library.has_world() {
        let level = library.number(c"PMPI_Query_thread", []);
        lock::set_concurrent(level.is_none_or(|level| level >= library.abi.thread_multiple));
        writer.process.mpi.set(mpi_state::INITIALIZED);
        communicators::add(library, library.abi.world, None);
    }
    let group = group(library)?;
    let (rank, size) = (group.own_rank()?, group.size()?);
    writer.process.rank.set(rank.into());
    writer.process.world_size.set_known(Some(size));
    writer.process.provisional.publish(0);
    let messages = (0..size).map(|_| Default::default()).collect();
    Some(WORLD.get_or_init(|| World { size, messages, has_lost_count: AtomicBool::new(false) }))
}

pub fn group(library: &Library) -> Option<Group<'_>> {
    if library.has_world() {
        return library.group(c"PMPI_Comm_group", library.abi.world);
    }
    let session = *sessions().last()?;
    library.world_group_of(session)
}

fn sessions() -> MutexGuard<'static, Vec<Handle>> {
    SESSIONS.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn add_session(arguments: Arguments) {
    // Each session has a thread level of its own.
    lock::set_concurrent(true);
    let session = arguments.new_handle(Kind::Session);
    remove_session(session);
    sessions().push(session);
}

pub fn remove_session(session: Handle) {
    sessions().retain(|other| *other != session);
}

impl World {
    /// The number of the next message to or from a peer. The agent matches messages by these.
    #[inline(always)]
    pub fn next_number(&self, peer: u32, direction: Direction) -> Option<u32> {
        let number = lock::count_up(&self.messages.get(peer as usize)?[direction as usize]);
        (!self.has_lost_count.load(Ordering::Relaxed)).then_some(number)
    }

    /// A message has come or gone unseen, with an unknown peer. No links are better than wrong ones.
    pub fn lose_count(&self) {
        self.has_lost_count.store(true, Ordering::Relaxed);
    }
}
