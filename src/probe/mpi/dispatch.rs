//! What is done before and after a call of each shape.

use super::arguments::Arguments;
use super::library::Kind;
use super::point_to_point::{self, known_peer};
use super::recorder::CallRecorder;
use super::requests::{REQUESTS, Requests};
use super::world::{self, World};
use super::{State, collectives, communicators, completion, one_sided, sessions};
use crate::buffer::layout::{Awaited, runtime_state};
use crate::buffer::local;
use crate::model::Direction;
use crate::model::mpi::{self, Mode, Shape, Which};

/// Gives the peer that the call will wait for, where that is known.
#[inline(always)]
pub fn before(arguments: Arguments, state: &mut State, awaited: &Awaited) -> Option<u32> {
    let mut gather_on = |position| {
        let communicator =
            state.communicators.known(arguments.handle(position, Kind::Communicator));
        awaited.communicator.set(communicator.map_or(0, |known| known.name.into()));
        None
    };
    let (peer, holder) = match arguments.shape() {
        Shape::Send => return point_to_point::publish_envelope(arguments, state, awaited),
        Shape::Receive => {
            want_status(arguments, state);
            return point_to_point::publish_envelope(arguments, state, awaited);
        }
        Shape::SendReceive { source } => {
            want_status(arguments, state);
            (source, (source + 2, Kind::Communicator))
        }
        Shape::Probe { .. } => {
            want_status(arguments, state);
            (0, (2, Kind::Communicator))
        }
        Shape::Collective { pattern, communicator } => {
            gather_on(communicator);
            (collectives::root_position(pattern, communicator)?, (communicator, Kind::Communicator))
        }
        Shape::NewCommunicator { parent: Some(position) }
        | Shape::NewWindow { communicator: position } => {
            return gather_on(position);
        }
        Shape::Duplicate => return gather_on(0),
        Shape::Finalize => {
            awaited.communicator.set(mpi::WORLD.into());
            return None;
        }
        Shape::Window { target } => (target?, (arguments.last(), Kind::Window)),
        Shape::Complete { .. } => {
            let peer = completion::before(arguments, state, awaited);
            if !state.awaited.is_empty() {
                want_status(arguments, state);
            }
            return peer;
        }
        Shape::MatchedReceive => {
            want_status(arguments, state);
            return point_to_point::before_matched_receive(arguments.unspecialized(), state);
        }
        Shape::FileAccess { direction: Direction::Receive, has_status: true, .. } => {
            want_status(arguments, state);
            return None;
        }
        Shape::FreeRequest | Shape::FreeWindow | Shape::SessionFinalize => {
            before_freeing(arguments.unspecialized(), state);
            return None;
        }
        _ => return None,
    };
    known_peer(arguments, state, peer, holder)
}

#[inline(always)]
fn want_status(arguments: Arguments, state: &mut State) {
    // SAFETY: only this function changes `statuses`, once for each call, and a state is never dropped.
    unsafe { arguments.provide_statuses(&mut state.statuses) };
}

/// Forgets a handle before the call frees it.
#[cold]
fn before_freeing(arguments: Arguments, state: &mut State) {
    match arguments.shape() {
        Shape::FreeRequest => completion::before_free(arguments, state),
        Shape::FreeWindow => communicators::remove(arguments.freed_handle()),
        _ => sessions::remove(arguments.freed_handle()),
    }
}

/// Records what a successful call did. The most frequent shapes are inlined, so that the recorder stays
/// in registers.
#[inline(always)]
pub fn after(arguments: Arguments, state: &mut State, world: &World, recorder: &mut CallRecorder) {
    match arguments.shape() {
        Shape::Send => _ = point_to_point::send(arguments, state, world, recorder, 5),
        Shape::Receive => _ = point_to_point::receive(arguments, state, world, recorder, 3),
        Shape::Probe { matches, .. } => {
            _ = point_to_point::probe(arguments, state, recorder, matches)
        }
        Shape::Complete { .. } if state.awaited.is_empty() => {}
        Shape::Complete { which: Which::One, .. } => {
            completion::after(arguments, state, world, recorder, Which::One)
        }
        Shape::Collective { pattern, communicator } => {
            _ = collectives::after(arguments, state, world, recorder, pattern, communicator)
        }
        _ => *recorder = after_other(arguments.unspecialized(), state, world, *recorder),
    }
    if arguments.mode() != Mode::Blocking {
        let destination = recorder.call.peer.filter(|_| matches!(arguments.shape(), Shape::Send));
        state.destinations.note(arguments.new_request(), destination);
    }
}

/// [`after`] without inlining, for the rare paths.
#[inline(never)]
pub fn after_any(
    arguments: Arguments,
    state: &mut State,
    world: &World,
    recorder: &mut CallRecorder,
) {
    after(arguments, state, world, recorder);
}

#[inline(never)]
fn after_other<'a>(
    arguments: Arguments,
    state: &mut State,
    world: &World,
    mut own: CallRecorder<'a>,
) -> CallRecorder<'a> {
    let recorder = &mut own;
    match arguments.shape() {
        Shape::Complete { which, .. } => {
            completion::after(arguments, state, world, recorder, which)
        }
        Shape::SendReceive { source } => {
            point_to_point::send(arguments, state, world, recorder, source + 2);
            point_to_point::receive(arguments, state, world, recorder, source);
        }
        Shape::Partitioned(direction) => {
            _ = point_to_point::partitioned(arguments, state, recorder, direction)
        }
        Shape::MatchedReceive => {
            _ = point_to_point::matched_receive(arguments, state, world, recorder)
        }
        Shape::Start { .. } => completion::start(arguments, state, world, recorder),
        Shape::Cancel => completion::cancel(arguments, state, world),
        Shape::FreeRequest => _ = completion::abandon_consumed(state, world, recorder),
        Shape::OneSided { direction, window } => {
            one_sided::access(arguments, state, recorder, direction, window)
        }
        Shape::Fetch { count, datatype, target, operation, window } => {
            one_sided::fetch(
                arguments,
                state,
                recorder,
                (count, operation),
                [datatype, target, window],
            );
        }
        Shape::Window { target } => {
            (recorder.call.peer, recorder.call.communicator) =
                one_sided::locate(arguments, state, target, arguments.last());
        }
        Shape::FileAccess { direction, count, has_status } => {
            one_sided::file_access(arguments, state, recorder, direction, count, has_status)
        }
        Shape::NewWindow { communicator } => {
            _ = after_creating(arguments, state, recorder, Some(communicator))
        }
        Shape::NewCommunicator { parent } => _ = after_creating(arguments, state, recorder, parent),
        Shape::Duplicate => _ = after_creating(arguments, state, recorder, Some(0)),
        Shape::SessionInit => sessions::add(arguments),
        Shape::Finalize | Shape::SessionFinalize => after_finalizing(arguments, state, recorder),
        // Level 2 asks for a flush, which the agent does all the time. Higher ones mean nothing here.
        Shape::Control if matches!(arguments.int(0), 0 | 1) => local::pause(arguments.int(0) == 0),
        _ => {}
    }
    own
}

#[cold]
fn after_creating(
    arguments: Arguments,
    state: &mut State,
    recorder: &mut CallRecorder,
    parent: Option<u8>,
) -> Option<()> {
    let (library, function) = (arguments.library, arguments.function());
    let parent = parent.and_then(|position| {
        state.communicators.get(library, arguments.handle(position, Kind::Communicator))
    });
    recorder.call.communicator = parent.map_or(0, |parent| parent.name);
    let made = arguments.new_handle();
    match (function.shape, function.mode) {
        (Shape::NewWindow { .. }, _) => communicators::add_window(made, parent?.clone()),
        (Shape::Duplicate, Mode::Blocking) => communicators::add_copy(library, made, parent?),
        (Shape::Duplicate, _) => communicators::add_pending_copy(made, parent?),
        _ => {
            // Only the new communicator's members call `MPI_Comm_create_group`.
            let parent = parent.filter(|_| function.synchronizes_ranks());
            communicators::add(library, made, parent.map(|parent| parent.next_child()));
        }
    }
    Some(())
}

#[cold]
fn after_finalizing(arguments: Arguments, state: &mut State, recorder: &CallRecorder) {
    if arguments.shape() == Shape::Finalize {
        let (writer, call) = (recorder.writer(), &recorder.call);
        let length = call.end.saturating_sub(call.start);
        writer.pass_boundary(&writer.process.work_end, call.start, length);
        writer.process.runtime_state.set(runtime_state::FINALIZED);
    }
    if !sessions::is_in_use(arguments.library) {
        // A hash table points into the middle of its memory, which Valgrind reports as a possible leak.
        REQUESTS.with(&mut state.key, |requests| *requests = Requests::new());
    }
}

/// A receive that failed by truncation has still taken its message, and its arguments were valid.
#[cold]
pub fn after_failure(
    arguments: Arguments,
    state: &mut State,
    recorder: &mut CallRecorder,
    error: &str,
) {
    let Some(world) = world::known() else { return };
    let is_truncation = error == "MPI_ERR_TRUNCATE" && arguments.mode() == Mode::Blocking;
    match arguments.shape() {
        Shape::Complete { which, .. } => {
            completion::after_failure(arguments, state, world, recorder, (which, is_truncation))
        }
        Shape::MatchedReceive | Shape::FreeRequest => {
            completion::abandon_consumed(state, world, recorder);
        }
        Shape::Receive if is_truncation => {
            point_to_point::truncated(arguments, state, world, recorder, 3);
        }
        Shape::SendReceive { source } if is_truncation => {
            point_to_point::send(arguments, state, world, recorder, source + 2);
            point_to_point::truncated(arguments, state, world, recorder, source);
        }
        _ => {}
    }
}

/// The program has jumped out of the call, so whether that has taken a message is unknown.
#[cold]
pub fn after_escape(shape: Shape, state: &mut State) {
    let was_receiving = matches!(shape, Shape::Receive | Shape::SendReceive { .. });
    if state.consumed.take().is_some() || !state.awaited.is_empty() || was_receiving {
        world::known().inspect(|world| world.invalidate_numbering());
    }
    completion::release_requests(state);
}
