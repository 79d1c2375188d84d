//! Starting, awaiting, testing, cancelling and freeing requests.

use super::abi::{Family, UNDEFINED};
use super::arguments::Arguments;
use super::library::Kind;
use super::report::Report;
use super::requests::{Pending, Plan, REQUESTS, Request, Requests};
use super::world::{self, World};
use super::{Handle, State, status};
use crate::entry::Binding;
use crate::model::mpi::Which;
use std::sync::atomic::{AtomicBool, Ordering};

/// A request of ours that the current call may complete.
pub struct Awaited {
    index: usize,
    handle: Handle,
    /// What stood in the program's array, which MPI replaces when it frees the request.
    word: i32,
    request: Request,
}

/// How many requests the call has, and the argument that holds them.
#[inline(always)]
fn request_array(arguments: Arguments, many: bool) -> (usize, u8) {
    if many { (arguments.int(0).max(0) as usize, 1) } else { (1, 0) }
}

/// Takes the call's requests out of the table. Once MPI has freed one, another thread may get its handle.
/// Gives the peer that the call waits for, if that is one.
#[inline(always)]
pub fn before(arguments: Arguments, state: &mut State, which: Which) -> Option<u32> {
    let (count, array) = request_array(arguments, which != Which::One);
    REQUESTS.with(
        #[inline(always)]
        |requests| {
            if !requests.by_handle.is_empty() {
                take_out(arguments.in_general(), requests, &mut state.awaited, count, array);
            }
        },
    );
    let first = state.awaited.first()?;
    status::provide(
        arguments,
        &mut state.statuses,
        if matches!(which, Which::One | Which::Any) { 1 } else { count },
    );
    match &first.request.pending {
        Some(Pending::Receive(receive)) if state.awaited.len() == 1 => receive.wanted.peer(),
        _ => None,
    }
}

#[inline(never)]
fn take_out(
    arguments: Arguments,
    requests: &mut Requests,
    awaited: &mut Vec<Awaited>,
    count: usize,
    array: u8,
) {
    for index in 0..count {
        let handle = arguments.handle_at(array, index, Kind::Request);
        if let Some(request) = requests.by_handle.remove(&handle) {
            awaited.push(Awaited {
                index,
                handle,
                word: arguments.request_word(array, index),
                request,
            });
        }
    }
}

#[inline(never)]
pub fn after(
    arguments: Arguments,
    state: &mut State,
    world: &World,
    report: &mut Report,
    which: Which,
    polls: bool,
) {
    let State { awaited, messages, .. } = state;
    let first = first_index(arguments, awaited, which);
    let index_at = |place, number| usize::try_from(arguments.int_at(place, number) - first).ok();
    REQUESTS.with(|requests| {
        let mut complete = |awaited: &mut Awaited, status_index| {
            let transfer = match awaited.request.pending.take() {
                Some(Pending::Receive(receive)) => {
                    requests.complete(&receive, status::at(arguments, status_index), world)
                }
                Some(Pending::Payload(transfer)) => Some(transfer),
                None => None,
            };
            transfer.into_iter().for_each(|transfer| report.add(transfer, messages));
        };
        let mut complete_index = |index: Option<usize>, status_index| {
            if let Some(Ok(place)) =
                index.map(|index| awaited.binary_search_by_key(&index, |awaited| awaited.index))
            {
                complete(&mut awaited[place], status_index);
            }
        };
        match which {
            Which::Some if arguments.int_at(2, 0) == UNDEFINED => {}
            Which::Some => (0..arguments.int_at(2, 0) as usize)
                .for_each(|number| complete_index(index_at(3, number), number)),
            _ if polls && arguments.int_at(arguments.last() - 1, 0) == 0 => {}
            Which::Any => complete_index(index_at(2, 0), 0),
            Which::One | Which::All => {
                awaited.iter_mut().for_each(|awaited| complete(awaited, awaited.index))
            }
        }
        put_back(awaited, requests);
    });
}

/// The index by which the call names the first of its requests.
///
/// Fortran counts from one, but `mpi_f08` in MPICH 4.0 counts from zero. That shows as soon as
/// counting from one disagrees with which requests were freed.
#[inline]
fn first_index(arguments: Arguments, awaited: &[Awaited], which: Which) -> i32 {
    static COUNTS_FROM_ZERO: AtomicBool = AtomicBool::new(false);
    let is_suspect = arguments.symbol.binding == Binding::Fortran2008
        && matches!(which, Which::Any | Which::Some);
    if is_suspect && arguments.library.abi.family == Family::Mpich {
        let (place, count) =
            if which == Which::Any { (2, 1) } else { (3, arguments.int_at(2, 0).max(0) as usize) };
        let is_named =
            |index: i32| (0..count).any(|number| arguments.int_at(place, number) == index);
        let disagrees = |awaited: &Awaited| {
            let is_freed = arguments.request_word(1, awaited.index) != awaited.word;
            awaited.request.plan.is_none() && is_freed != is_named(awaited.index as i32 + 1)
        };
        if is_named(0) || awaited.iter().any(disagrees) {
            COUNTS_FROM_ZERO.store(true, Ordering::Relaxed);
        }
        return (!COUNTS_FROM_ZERO.load(Ordering::Relaxed)).into();
    }
    arguments.is_fortran().into()
}

/// A request that MPI has freed is over. In `MPI_Waitall`, its status says whether it went well.
#[cold]
pub fn after_failure(arguments: Arguments, state: &mut State, report: &mut Report, which: Which) {
    let (State { awaited, messages, .. }, (_, array)) =
        (state, request_array(arguments, which != Which::One));
    let Some(world) = world::known() else { return };
    REQUESTS.with(|requests| {
        for Awaited { index, word, request, .. } in awaited.iter_mut() {
            let is_over = which == Which::One || arguments.request_word(array, *index) != *word;
            if let Some(Pending::Receive(receive)) = request.pending.take_if(|_| is_over) {
                match Some(*index)
                    .filter(|_| which == Which::All)
                    .map(|index| status::at(arguments, index))
                {
                    Some(status) if status.error == 0 => {
                        requests
                            .complete(&receive, status, world)
                            .into_iter()
                            .for_each(|transfer| report.add(transfer, messages));
                    }
                    _ => requests.abandon(&receive, world),
                }
            }
        }
        put_back(awaited, requests);
    });
}

#[inline]
fn put_back(awaited: &mut Vec<Awaited>, requests: &mut Requests) {
    for Awaited { handle, request, .. } in awaited.drain(..) {
        if request.plan.is_some() || request.pending.is_some() {
            requests.by_handle.insert(handle, request);
        }
    }
}

pub fn start(
    arguments: Arguments,
    state: &mut State,
    world: &World,
    report: &mut Report,
    many: bool,
) {
    let (count, array) = request_array(arguments, many);
    REQUESTS.with(|requests| {
        for handle in (0..count).map(|index| arguments.handle_at(array, index, Kind::Request)) {
            let Some(plan) =
                requests.by_handle.get(&handle).and_then(|request| request.plan.clone())
            else {
                continue;
            };
            let (sent, pending) = match plan {
                Plan::Send { transfer, tag } => {
                    (Some(transfer.numbered(world, tag, 0, false)), None)
                }
                Plan::Receive(wanted) => (None, Some(Pending::Receive(requests.post(wanted)))),
                Plan::Payload { sent, received } => (sent, received.map(Pending::Payload)),
            };
            sent.into_iter().for_each(|transfer| report.add(transfer, &mut state.messages));
            requests.by_handle.entry(handle).and_modify(|request| request.pending = pending);
        }
    });
}

pub fn before_free(arguments: Arguments) {
    let handle = arguments.handle_at(0, 0, Kind::Request);
    REQUESTS.with(|requests| {
        let pending = requests.by_handle.remove(&handle).and_then(|request| request.pending);
        if let (Some(Pending::Receive(receive)), Some(world)) = (pending, world::known()) {
            requests.abandon(&receive, world);
        }
    });
}

/// A cancelled receive shows in its status. A cancelled send has been counted already, and may never arrive.
pub fn cancel(arguments: Arguments, world: &World) {
    let handle = arguments.handle_at(0, 0, Kind::Request);
    let is_receive = |request: &Request| matches!(request.pending, Some(Pending::Receive(_)));
    if !REQUESTS.with(|requests| requests.by_handle.get(&handle).is_some_and(is_receive)) {
        world.lose_count();
    }
}
