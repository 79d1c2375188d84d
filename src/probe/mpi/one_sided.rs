//! Transfers that no call on the other side matches: windows and files.

use super::State;
use super::arguments::Arguments;
use super::library::Kind;
use super::point_to_point::keep;
use super::recorder::{CallRecorder, Transfer};
use super::requests::{Pending, PersistentOperation};
use crate::buffer::record::Message;
use crate::lock::Key;
use crate::model::{Direction, mpi::Mode};

/// Counts bytes, by direction, in the call that moves them. That may be a later start or wait.
#[inline(always)]
pub fn add_payload(
    arguments: Arguments,
    recorder: &mut CallRecorder,
    (key, messages): (&mut Key, &mut Vec<Message>),
    bytes: [Option<u64>; 2],
    peer: Option<u32>,
    communicator: u32,
) {
    let transfer = |direction| {
        bytes[direction as usize]
            .map(|bytes| Transfer::payload(direction, peer, bytes, communicator))
    };
    let (sent, received, mode) =
        (transfer(Direction::Transmit), transfer(Direction::Receive), arguments.mode());
    (recorder.call.peer, recorder.call.communicator) = (peer, communicator);
    if mode == Mode::Persistent {
        return keep(arguments, key, Some(PersistentOperation::Payload { sent, received }), None);
    }
    if let Some(sent) = sent {
        recorder.add(sent, messages);
    }
    match received {
        Some(received) if mode == Mode::Blocking => recorder.add_second_half(received, messages),
        Some(received) => keep(arguments, key, None, Some(Pending::Payload(received))),
        None => {}
    }
}

fn by_direction(direction: Direction, bytes: Option<u64>) -> [Option<u64>; 2] {
    Direction::BOTH.map(|way| bytes.filter(|_| way == direction))
}

/// The target's world rank, and the name of the window's communicator.
pub fn locate(
    arguments: Arguments,
    state: &mut State,
    target: Option<u8>,
    window: u8,
) -> (Option<u32>, u32) {
    let communicator = state.communicators.known(arguments.handle(window, Kind::Window));
    let peer = communicator
        .zip(target)
        .and_then(|(communicator, target)| communicator.world_rank(arguments.int(target)));
    (peer, communicator.map_or(0, |communicator| communicator.name))
}

#[inline(never)]
pub fn access(
    arguments: Arguments,
    state: &mut State,
    recorder: &mut CallRecorder,
    direction: Direction,
    window: u8,
) {
    let has_target = arguments.int(3) != arguments.library.abi.no_process;
    let bytes = by_direction(direction, has_target.then(|| state.datatypes.bytes_at(arguments, 1)));
    let (peer, communicator) = locate(arguments, state, Some(3), window);
    add_payload(
        arguments,
        recorder,
        (&mut state.key, &mut state.messages),
        bytes,
        peer,
        communicator,
    );
}

/// The places are those of [`crate::model::mpi::Shape::Fetch`].
#[inline(never)]
pub fn fetch(
    arguments: Arguments,
    state: &mut State,
    recorder: &mut CallRecorder,
    (count, operation): (Option<u8>, Option<u8>),
    [datatype, target, window]: [u8; 3],
) {
    let (library, elements) =
        (arguments.library, count.map_or(1, |position| arguments.count(position)));
    let has_target = arguments.int(target) != library.abi.no_process;
    let fetched = has_target.then(|| {
        state.datatypes.bytes(library, elements, || arguments.handle(datatype, Kind::Datatype))
    });
    let sends = operation.is_none_or(|position| {
        arguments.handle(position, Kind::Operation) != library.abi.no_operation
    });
    let (peer, communicator) = locate(arguments, state, Some(target), window);
    add_payload(
        arguments,
        recorder,
        (&mut state.key, &mut state.messages),
        [fetched.filter(|_| sends), fetched],
        peer,
        communicator,
    );
}

/// Only its status tells that a read has met the end of its file.
#[inline(never)]
pub fn file_access(
    arguments: Arguments,
    state: &mut State,
    recorder: &mut CallRecorder,
    direction: Direction,
    count: u8,
    has_status: bool,
) {
    let asked = state.datatypes.bytes_at(arguments, count);
    let read = (has_status && direction == Direction::Receive)
        .then(|| arguments.status(0).bytes)
        .flatten();
    add_payload(
        arguments,
        recorder,
        (&mut state.key, &mut state.messages),
        by_direction(direction, Some(read.unwrap_or(asked).min(asked))),
        None,
        0,
    );
}
