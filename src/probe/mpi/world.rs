//! This rank's place in the job, and its count of messages for each other rank.

use super::arguments::Arguments;

use super::{bypass, communicators, sessions};
use crate::buffer::layout::runtime_state;
use crate::buffer::{record::STREAMS, writer::Writer};
use crate::lock;
use crate::model::{Category, Direction, mpi::Shape};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};

static WORLD: OnceLock<World> = OnceLock::new();

pub struct World {
    pub size: u32,
    /// Message counts by rank, stream and direction. Only the pages for this rank's peers are ever
    /// touched.
    messages: Box<[[[AtomicU32; 2]; STREAMS]]>,
    is_numbering_invalid: AtomicBool,
}

#[inline(always)]
pub fn known() -> Option<&'static World> {
    WORLD.get()
}

/// Asks MPI for the rank and the world's size, after a call that succeeded. Usually that is `MPI_Init`,
/// but another tool may hide it.
pub fn discover(arguments: Arguments, writer: &Writer<'_>, now: u64) -> Option<&'static World> {
    let library = arguments.library;
    if arguments.shape() == Shape::SessionInit {
        sessions::add(arguments);
    } else if library.has_world() {
        if arguments.function().category == Category::Lifecycle {
            writer.pass_boundary(&writer.process.work_start, now, 0);
        }
        writer.process.runtime_state.set(runtime_state::INITIALIZED);
        communicators::add(library, library.abi.world, None);
    }
    let group = sessions::world_group(library)?;
    let (rank, size) = (group.own_rank()?, group.size()?);
    writer.confirm_rank(rank, size);
    if rank == 0 {
        bypass::report_earlier_definitions();
    }
    // SAFETY: all zeros is a valid `AtomicU32`.
    let messages = unsafe { Box::new_zeroed_slice(size as usize).assume_init() };
    Some(WORLD.get_or_init(|| World {
        size,
        messages,
        is_numbering_invalid: AtomicBool::new(false),
    }))
}

impl World {
    /// The number of the next message to or from a peer. The agent matches messages by these.
    #[inline(always)]
    pub fn next_number(&self, peer: u32, stream: usize, direction: Direction) -> Option<u32> {
        Some(lock::count_up(&self.messages.get(peer as usize)?[stream][direction as usize]))
    }

    #[inline(always)]
    pub fn is_numbering_invalid(&self) -> bool {
        self.is_numbering_invalid.load(Ordering::Relaxed)
    }

    /// Stops linking, because a message with an unknown peer was not counted. No links are better than
    /// wrong ones.
    pub fn invalidate_numbering(&self) {
        self.is_numbering_invalid.store(true, Ordering::Relaxed);
    }
}
