//! Sends, receives and probes. Each function is told where the peer is; the tag follows it.

use super::State;
use super::arguments::Arguments;
use super::communicators::Communicator;
use super::library::Kind;
use super::report::{Report, Transfer};
use super::requests::{Pending, Plan, REQUESTS, Wanted};
use super::world::World;
use crate::lock::Key;
use crate::model::{Direction, mpi::Mode};
use std::sync::Arc;

/// The world rank at `place`, if its communicator or window is known already.
#[inline(always)]
pub fn known_peer(
    arguments: Arguments,
    state: &mut State,
    place: u8,
    (holder, kind): (u8, Kind),
) -> Option<u32> {
    let rank = arguments.int(place);
    if rank < 0 {
        return None;
    }
    state.communicators.known(arguments.handle(holder, kind))?.world_rank(rank)
}

#[inline(always)]
fn wanted(arguments: Arguments, communicator: &Arc<Communicator>, source: u8) -> Wanted {
    let abi = &arguments.library.abi;
    let tag = Some(arguments.int(source + 1)).filter(|tag| *tag != abi.any_tag);
    Wanted::new(
        communicator,
        Some(arguments.int(source)).filter(|rank| *rank != abi.any_source),
        tag,
    )
}

#[inline(never)]
pub fn keep(arguments: Arguments, key: &mut Key, plan: Option<Plan>, pending: Option<Pending>) {
    let handle = arguments.new_request();
    REQUESTS.with(key, |requests| requests.insert(handle, plan.map(Box::new), pending));
}

#[inline(always)]
pub fn send(
    arguments: Arguments,
    state: &mut State,
    world: &World,
    report: &mut Report,
    holder: u8,
) -> Option<()> {
    let communicator =
        state.communicators.get(arguments.library, arguments.handle(holder, Kind::Communicator))?;
    let (destination, tag) = (arguments.int(3), arguments.int(4));
    report.call.communicator = communicator.name;
    if destination == arguments.library.abi.no_process {
        return None;
    }
    let (peer, bytes) =
        (communicator.world_rank(destination), state.datatypes.bytes_at(arguments, 1));
    let transfer = Transfer::payload(Direction::Transmit, peer, bytes, communicator.name);
    if arguments.mode() == Mode::Persistent {
        (report.call.peer, report.call.tag) = (peer, Some(tag));
        keep(arguments, &mut state.key, Some(Plan::Send { transfer, tag }), None);
    } else {
        report.add(transfer.numbered(world, tag, 0, false), &mut state.messages);
    }
    Some(())
}

/// The communicator follows the tag.
#[inline(always)]
pub fn receive(
    arguments: Arguments,
    state: &mut State,
    world: &World,
    report: &mut Report,
    source: u8,
) -> Option<()> {
    let communicator = state
        .communicators
        .get(arguments.library, arguments.handle(source + 2, Kind::Communicator))?;
    report.call.communicator = communicator.name;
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
        report.add_second_half(transfer, &mut state.messages);
        return Some(());
    }
    let wanted = wanted(arguments, communicator, source);
    if report.call.bytes.is_none() {
        (report.call.peer, report.call.tag) = (wanted.peer(), wanted.tag);
    }
    if mode == Mode::Persistent {
        keep(arguments, &mut state.key, Some(Plan::Receive(wanted)), None);
    } else {
        let handle = arguments.new_request();
        REQUESTS.with(
            &mut state.key,
            #[inline(always)]
            |requests| {
                let receive = requests.post(wanted);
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
    report: &mut Report,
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
    (report.call.peer, report.call.tag, report.call.communicator) =
        (transfer.peer, transfer.tag, communicator.name);
    let [sent, received] = Direction::BOTH.map(|way| (way == direction).then_some(transfer));
    keep(arguments, &mut state.key, Some(Plan::Payload { sent, received }), None);
    Some(())
}

#[inline(always)]
pub fn probe(
    arguments: Arguments,
    state: &mut State,
    report: &mut Report,
    matches: bool,
) -> Option<()> {
    let communicator =
        state.communicators.get(arguments.library, arguments.handle(2, Kind::Communicator))?;
    report.call.communicator = communicator.name;
    if arguments.has_found_nothing() || arguments.int(0) == arguments.library.abi.no_process {
        return None;
    }
    let status = arguments.status(0);
    (report.call.peer, report.call.tag) =
        (communicator.world_rank(status.source), Some(status.tag));
    if matches {
        let wanted = Wanted::new(communicator, Some(status.source), Some(status.tag));
        let message = arguments.new_handle();
        REQUESTS.with(&mut state.key, |requests| {
            let receive = requests.post(wanted);
            requests.matched.insert(message, receive);
        });
    }
    Some(())
}

/// The call frees the message's handle, and another thread may get the same. So it is taken out first.
pub fn before_matched_receive(arguments: Arguments, state: &mut State) -> Option<u32> {
    let message = arguments.freed_handle();
    state.consumed = REQUESTS.with(&mut state.key, |requests| requests.matched.remove(&message));
    state.consumed.as_ref()?.wanted.peer()
}

pub fn matched_receive(
    arguments: Arguments,
    state: &mut State,
    world: &World,
    report: &mut Report,
) -> Option<()> {
    let receive = state.consumed.take()?;
    if arguments.mode() == Mode::Blocking {
        let status = arguments.status(0);
        report.add(
            REQUESTS.with(&mut state.key, |requests| requests.complete(&receive, status, world))?,
            &mut state.messages,
        );
    } else {
        let wanted = &receive.wanted;
        (report.call.peer, report.call.tag, report.call.communicator) =
            (wanted.peer(), wanted.tag, wanted.communicator);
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
    report: &mut Report,
    source: u8,
) -> Option<()> {
    let handle = arguments.handle(source + 2, Kind::Communicator);
    let wanted = wanted(arguments, state.communicators.get(arguments.library, handle)?, source);
    let missed = REQUESTS.with(&mut state.key, |requests| {
        let receive = requests.post(wanted);
        requests.abandon(&receive, Some(arguments.status(0)), world)
    });
    report.add_unlinkable(missed?, &mut state.messages);
    Some(())
}
