//! What a collective moves: a rank transmits what it contributes, and receives what it gets.
//!
//! With `MPI_IN_PLACE` the other side's arguments are ignored, and may be anything. So wherever the
//! standard makes both sides equal, the size comes from the side that always counts.

use super::arguments::Arguments;
use super::communicators::Communicator;
use super::library::Kind;
use super::one_sided::add_payload;
use super::recorder::CallRecorder;
use super::world::World;
use super::{Handle, State, datatypes};
use crate::lock;
use crate::model::mpi::{Counts, Pattern};
use crate::model::{Direction, hash};

#[inline(always)]
pub fn root_position(pattern: Pattern, communicator: u8) -> Option<u8> {
    matches!(
        pattern,
        Pattern::Broadcast | Pattern::Reduce | Pattern::Gather(_) | Pattern::Scatter(_)
    )
    .then(|| communicator - 1)
}

#[inline(always)]
pub fn after(
    arguments: Arguments,
    state: &mut State,
    world: &World,
    recorder: &mut CallRecorder,
    pattern: Pattern,
    position: u8,
) -> Option<()> {
    let handle = arguments.handle(position, Kind::Communicator);
    let communicator = state.communicators.get(arguments.library, handle)?;
    communicator.buffer_entry.count_collective();
    let root = root_position(pattern, position).map(|position| arguments.int(position));
    let bytes = Sizes { arguments, datatypes: &mut state.datatypes, communicator, handle }
        .of(pattern, root);
    // A collective's bytes belong to no one peer, so the root goes on the span alone.
    let (key, messages) = (&mut state.key, &mut state.messages);
    add_payload(arguments, recorder, (key, messages), bytes, None, communicator.name);
    (recorder.call.peer, recorder.call.communicator) =
        (root.and_then(|root| communicator.world_rank(root)), communicator.name);

    let is_empty =
        !matches!(pattern, Pattern::Barrier) && bytes[Direction::Receive as usize] == Some(0);
    if arguments.function().may_end_step()
        && !is_empty
        && !communicator.is_inter
        && communicator.local_size == world.size
    {
        recorder.next_step =
            Some(hash::mix(communicator.id, lock::count_up(&communicator.steps).into()));
    }
    Some(())
}

struct Sizes<'a> {
    arguments: Arguments,
    datatypes: &'a mut datatypes::Cache,
    communicator: &'a Communicator,
    handle: Handle,
}

impl Sizes<'_> {
    /// The bytes that this rank transmits and receives.
    #[inline(always)]
    fn of(&mut self, pattern: Pattern, root: Option<i32>) -> [Option<u64>; 2] {
        let (abi, communicator) = (&self.arguments.library.abi, self.communicator);
        let (own, everyone, is_inter) =
            (communicator.own_rank as usize, 0..communicator.peer_count(), communicator.is_inter);
        let is_root = root == Some(if is_inter { abi.root } else { own as i32 });
        // The root of an inter-communicator has no part of its own, and the rest of its group have none at all.
        let has_part = !is_inter || root.is_none_or(|root| root >= 0);
        match pattern {
            Pattern::Barrier => [None, None],
            Pattern::Broadcast if is_root => [Some(self.block(1)), None],
            Pattern::Broadcast => [None, has_part.then(|| self.block(1))],
            Pattern::Reduce => [has_part.then(|| self.block(2)), is_root.then(|| self.block(2))],
            Pattern::AllReduce | Pattern::Scan => [Some(self.block(2)); 2],
            Pattern::ExclusiveScan => [Some(self.block(2)), (own > 0).then(|| self.block(2))],
            Pattern::ReduceScatter(counts) => {
                let all = self.sum(counts, 2, 3, 0..communicator.local_size as usize);
                [Some(all), Some(self.sum(counts, 2, 3, own..own + 1))]
            }
            Pattern::Gather(counts) if is_root => [
                has_part.then(|| self.side(counts, 4, own..own + 1)),
                Some(self.side(counts, 4, everyone)),
            ],
            Pattern::Gather(_) => [has_part.then(|| self.block(1)), None],
            Pattern::Scatter(counts) if is_root => [
                Some(self.side(counts, 1, everyone)),
                has_part.then(|| self.side(counts, 1, own..own + 1)),
            ],
            Pattern::Scatter(counts) => [None, has_part.then(|| self.block(second_count(counts)))],
            Pattern::AllGather(counts) => {
                let sent =
                    if is_inter { self.block(1) } else { self.side(counts, 4, own..own + 1) };
                [Some(sent), Some(self.side(counts, 4, everyone))]
            }
            Pattern::AllToAll(counts) => {
                let received = self.side(counts, second_count(counts), everyone.clone());
                let is_symmetric =
                    !is_inter && (counts == Counts::Same || self.arguments.is_in_place());
                [
                    Some(if is_symmetric { received } else { self.side(counts, 1, everyone) }),
                    Some(received),
                ]
            }
            Pattern::NeighborAllGather(counts) => {
                self.with_neighbors([(Counts::Same, 1), (counts, 4)])
            }
            Pattern::NeighborAllToAll(counts) => {
                self.with_neighbors([(counts, 1), (counts, second_count(counts))])
            }
        }
    }

    fn with_neighbors(&mut self, sides: [(Counts, u8); 2]) -> [Option<u64>; 2] {
        Direction::BOTH.map(|direction| {
            let (counts, position) = sides[direction as usize];
            Some(self.side(
                counts,
                position,
                self.communicator.neighbors(self.arguments.library, self.handle, direction),
            ))
        })
    }

    #[inline(always)]
    fn block(&mut self, count: u8) -> u64 {
        self.datatypes.bytes_at(self.arguments, count)
    }

    /// One side's bytes for some ranks. After an array of counts come displacements, and then the type.
    fn side(&mut self, counts: Counts, count: u8, ranks: impl Iterator<Item = usize>) -> u64 {
        self.sum(counts, count, count + if counts == Counts::Same { 1 } else { 2 }, ranks)
    }

    fn sum(
        &mut self,
        counts: Counts,
        count: u8,
        datatype: u8,
        ranks: impl Iterator<Item = usize>,
    ) -> u64 {
        let (arguments, library) = (self.arguments, self.arguments.library);
        // SAFETY: the only callers, in `Sizes::of`, name the arrays that the pattern has on this rank,
        // and the ranks of the communicator that MPI has just accepted with them.
        let count_of = |rank| unsafe { arguments.count_at(count, rank) };
        let elements = match counts {
            Counts::Same => arguments.count(count).saturating_mul(ranks.count() as u64),
            Counts::Each => ranks.map(count_of).fold(0, u64::saturating_add),
            Counts::EachTyped => {
                // SAFETY: as for the counts.
                let datatype =
                    |rank| move || unsafe { arguments.handle_at(datatype, rank, Kind::Datatype) };
                let bytes = |rank| self.datatypes.bytes(library, count_of(rank), datatype(rank));
                return ranks.map(bytes).fold(0, u64::saturating_add);
            }
        };
        self.datatypes.bytes(library, elements, || arguments.handle(datatype, Kind::Datatype))
    }
}

/// Where the receiving side's count is, when the sending side has these counts.
fn second_count(counts: Counts) -> u8 {
    if counts == Counts::Same { 4 } else { 5 }
}
