//! Sends, receives and probes. Each function is told where the peer is; the tag follows it.

use super::State;
use super::arguments::Arguments;
use super::communicators::Communicator;
use super::library::Kind;
use super::recorder::{CallRecorder, Transfer};
use super::requests::{Pending, PersistentOperation, REQUESTS, ReceiveSelector};
use super::world::World;
use crate::buffer::layout::Awaited;
use crate::lock::Key;
use crate::model::{Direction, mpi::Mode};
use std::sync::Arc;

/// The world rank at `position`, if its communicator or window is known already.
#[inline(always)]
pub fn known_peer(
    arguments: Arguments,
    state: &mut State,
    position: u8,
    (holder, kind): (u8, Kind),
) -> Option<u32> {
    let rank = arguments.int(position);
    if rank < 0 {
        return None;
    }
    state.communicators.known(arguments.handle(holder, kind))?.world_rank(rank)
}

/// For a send or a receive: tells the agent its communicator and tag, and gives its peer.
#[inline(always)]
pub fn publish_envelope(arguments: Arguments, state: &mut State, awaited: &Awaited) -> Option<u32> {
    let rank = arguments.int(3);
    if rank < 0 {
        return None;
    }
    let communicator = state.communicators.known(arguments.handle(5, Kind::Communicator))?;
    let tag = arguments.int(4).wrapping_add(1) as u32;
    awaited.communicator.set(u64::from(communicator.name) | u64::from(tag) << 32);
    communicator.world_rank(rank)
}

#[inline(always)]
fn selector(arguments: Arguments, communicator: &Arc<Communicator>, source: u8) -> ReceiveSelector {
    let abi = &arguments.library.abi;
    let tag = Some(arguments.int(source + 1)).filter(|tag| *tag != abi.any_tag);
    ReceiveSelector::new(
        communicator,
        Some(arguments.int(source)).filter(|rank| *rank != abi.any_source),
        tag,
    )
}

#[inline(never)]
pub fn keep(
    arguments: Arguments,
    key: &mut Key,
    persistent: Option<PersistentOperation>,
    pending: Option<Pending>,
) {
    let handle = arguments.new_request();
    REQUESTS.with(key, |requests| requests.insert(handle, persistent.map(Box::new), pending));
}

#[inline(always)]
pub fn send(
    arguments: Arguments,
    state: &mut State,
    world: &World,
    recorder: &mut CallRecorder,
    holder: u8,
) -> Option<()> {
    let communicator =
        state.communicators.get(arguments.library, arguments.handle(holder, Kind::Communicator))?;
    let (destination, tag) = (arguments.int(3), arguments.int(4));
    recorder.call.communicator = communicator.name;
    if destination == arguments.library.abi.no_process {
        return None;
    }
    let (peer, bytes) =
        (communicator.world_rank(destination), state.datatypes.bytes_at(arguments, 1));
    let transfer = Transfer::payload(Direction::Transmit, peer, bytes, communicator.name);
    if arguments.mode() == Mode::Persistent {
        (recorder.call.peer, recorder.call.tag) = (peer, Some(tag));
        keep(arguments, &mut state.key, Some(PersistentOperation::Send { transfer, tag }), None);
    } else {
        recorder.add(transfer.numbered(world, tag, 0, false), &mut state.messages);
    }
    Some(())
}

/// Records a receive. `source` is the position of its source argument, which the tag and the
/// communicator follow.
#[inline(always)]
pub fn receive(
    arguments: Arguments,
    state: &mut State,
    world: &World,
    recorder: &mut CallRecorder,
    source: u8,
) -> Option<()> {
    let communicator = state
        .communicators
        .get(arguments.library, arguments.handle(source + 2, Kind::Communicator))?;
    recorder.call.communicator = communicator.name;
    if arguments.int(source) == arguments.library.abi.no_process {
        return None;
    }
    let mode = arguments.mode();
    if mode == Mode::Blocking {
        let status = arguments.status(0);
        let transfer = REQUESTS.with(
            &mut state.key,
            #[inline(always)]
            |requests| requests.complete_at_once(communicator, status, world),
        )?;
        recorder.add_second_half(transfer, &mut state.messages);
        return Some(());
    }
    let selector = selector(arguments, communicator, source);
    if recorder.call.bytes.is_none() {
        (recorder.call.peer, recorder.call.tag) = (selector.peer(), selector.tag);
    }
    if mode == Mode::Persistent {
        keep(arguments, &mut state.key, Some(PersistentOperation::Receive(selector)), None);
    } else {
        let handle = arguments.new_request();
        REQUESTS.with(
            &mut state.key,
            #[inline(always)]
            |requests| {
                let receive = requests.post(selector);
                requests.insert(handle, None, Some(Pending::Receive(receive)));
            },
        );
    }
    Some(())
}

/// Partitioned transfers match only each other, and out of order, so they get no links.
pub fn partitioned(
    arguments: Arguments,
    state: &mut State,
    recorder: &mut CallRecorder,
    direction: Direction,
) -> Option<()> {
    let communicator =
        state.communicators.get(arguments.library, arguments.handle(6, Kind::Communicator))?;
    let peer = communicator.world_rank(arguments.int(4))?;
    let elements = arguments.count(1).saturating_mul(arguments.count(2));
    let bytes =
        state.datatypes.bytes(arguments.library, elements, || arguments.handle(3, Kind::Datatype));
    let transfer = Transfer {
        tag: Some(arguments.int(5)),
        ..Transfer::payload(direction, Some(peer), bytes, communicator.name)
    };
    (recorder.call.peer, recorder.call.tag, recorder.call.communicator) =
        (transfer.peer, transfer.tag, communicator.name);
    let [sent, received] = Direction::BOTH.map(|way| (way == direction).then_some(transfer));
    keep(arguments, &mut state.key, Some(PersistentOperation::Payload { sent, received }), None);
    Some(())
}

#[inline(always)]
pub fn probe(
    arguments: Arguments,
    state: &mut State,
    recorder: &mut CallRecorder,
    matches: bool,
) -> Option<()> {
    let communicator =
        state.communicators.get(arguments.library, arguments.handle(2, Kind::Communicator))?;
    recorder.call.communicator = communicator.name;
    if arguments.has_found_nothing() || arguments.int(0) == arguments.library.abi.no_process {
        return None;
    }
    let status = arguments.status(0);
    (recorder.call.peer, recorder.call.tag) =
        (communicator.world_rank(status.source), Some(status.tag));
    if matches {
        let selector = ReceiveSelector::new(communicator, Some(status.source), Some(status.tag));
        let message = arguments.new_handle();
        REQUESTS.with(&mut state.key, |requests| {
            let receive = requests.post(selector);
            requests.matched.insert(message, receive);
        });
    }
    Some(())
}

/// The call frees the message's handle, and another thread may get the same. So it is taken out first.
pub fn before_matched_receive(arguments: Arguments, state: &mut State) -> Option<u32> {
    let message = arguments.freed_handle();
    state.consumed = REQUESTS.with(&mut state.key, |requests| requests.matched.remove(&message));
    state.consumed.as_ref()?.selector.peer()
}

pub fn matched_receive(
    arguments: Arguments,
    state: &mut State,
    world: &World,
    recorder: &mut CallRecorder,
) -> Option<()> {
    let receive = state.consumed.take()?;
    if arguments.mode() == Mode::Blocking {
        let status = arguments.status(0);
        recorder.add(
            REQUESTS.with(&mut state.key, |requests| requests.complete(&receive, status, world))?,
            &mut state.messages,
        );
    } else {
        let selector = &receive.selector;
        (recorder.call.peer, recorder.call.tag, recorder.call.communicator) =
            (selector.peer(), selector.tag, selector.communicator);
        keep(arguments, &mut state.key, None, Some(Pending::Receive(receive)));
    }
    Some(())
}

/// A blocking receive that failed because its buffer was too small has still taken its message.
#[cold]
pub fn truncated(
    arguments: Arguments,
    state: &mut State,
    world: &World,
    recorder: &mut CallRecorder,
    source: u8,
) -> Option<()> {
    let handle = arguments.handle(source + 2, Kind::Communicator);
    let selector = selector(arguments, state.communicators.get(arguments.library, handle)?, source);
    let missed = REQUESTS.with(&mut state.key, |requests| {
        let receive = requests.post(selector);
        requests.abandon(&receive, Some(arguments.status(0)), world)
    });
    recorder.add_unlinkable(missed?, &mut state.messages);
    Some(())
}
