//! Starting, awaiting, testing, cancelling and freeing requests.

use super::abi::Family;
use super::arguments::Arguments;
use super::awaited::Peers;
use super::library::Kind;
use super::report::Report;
use super::requests::{Pending, Plan, REQUESTS, Request, Requests};
use super::world::{self, World};
use super::{Handle, State, status};
use crate::buffer::{layout, record::Message};
use crate::entry::Binding;
use crate::model::mpi::Which;
use std::sync::atomic::{AtomicBool, Ordering};

/// A request of ours that the current call may complete.
pub struct Awaited {
    index: usize,
    handle: Handle,
    /// What stood in the program's array, which MPI replaces when it frees the request.
    word: i32,
    /// In the table of requests.
    place: usize,
}

/// How many requests the call has, and the argument that holds them.
#[inline(always)]
fn request_array(arguments: Arguments, many: bool) -> (usize, u8) {
    if many { (arguments.int(0).max(0) as usize, 1) } else { (1, 0) }
}

/// Holds the call's requests. Gives the peer that it waits for, if that is one.
#[inline(always)]
pub fn before(
    arguments: Arguments,
    state: &mut State,
    which: Which,
    list: &layout::Awaited,
) -> Option<u32> {
    let ((count, array), mut peers) =
        (request_array(arguments, which != Which::One), Peers::new(list));
    state.awaited.clear();
    for index in 0..count {
        let handle = arguments.handle_at(array, index, Kind::Request);
        if handle == arguments.library.abi.no_request {
            continue;
        }
        let source = REQUESTS.with(
            #[inline(always)]
            |requests| {
                let (place, word) = (requests.hold(handle)?, arguments.request_word(array, index));
                state.awaited.push(Awaited { index, handle, word, place });
                let Some(Pending::Receive(receive)) = &requests.kept[place].pending else {
                    return None;
                };
                receive.wanted.peer()
            },
        );
        peers.add(source.or_else(|| state.destinations.of(handle)));
    }
    if !state.awaited.is_empty() {
        let statuses = if matches!(which, Which::One | Which::Any) { 1 } else { count };
        status::provide(arguments, &mut state.statuses, statuses);
    }
    peers.publish()
}

#[inline(always)]
pub fn after(
    arguments: Arguments,
    state: &mut State,
    world: &World,
    report: &mut Report,
    which: Which,
    polls: bool,
) {
    let State { awaited, messages, .. } = state;
    REQUESTS.with(
        #[inline(always)]
        |requests| {
            let mut completion = Completion { arguments, requests, world, report, messages };
            match (which, &awaited[..]) {
                _ if polls
                    && which != Which::Some
                    && arguments.int_at(arguments.last() - 1, 0) == 0 => {}
                (Which::One, [only]) => completion.add(only, 0),
                (Which::One, _) => {}
                _ => completion.add_several(awaited, which),
            }
            let_go(awaited, requests);
        },
    );
}

struct Completion<'a, 'r> {
    arguments: Arguments,
    requests: &'a mut Requests,
    world: &'a World,
    report: &'a mut Report<'r>,
    messages: &'a mut Vec<Message>,
}

impl Completion<'_, '_> {
    #[inline(always)]
    fn add(&mut self, awaited: &Awaited, status: usize) {
        let transfer = match self.requests.kept[awaited.place].pending.take() {
            Some(Pending::Receive(receive)) => {
                self.requests.complete(&receive, status::at(self.arguments, status), self.world)
            }
            Some(Pending::Payload(transfer)) => Some(transfer),
            None => None,
        };
        if let Some(transfer) = transfer {
            self.report.add(transfer, self.messages);
        }
    }

    fn add_several(&mut self, awaited: &[Awaited], which: Which) {
        let (arguments, first) = (self.arguments, self.first_index(awaited, which));
        let (count, indices) = match which {
            Which::Some => (arguments.int_at(2, 0).max(0) as usize, Some(3)),
            Which::Any => (1, Some(2)),
            Which::One | Which::All => (awaited.len(), None),
        };
        for number in 0..count {
            let found = match indices {
                None => Some((&awaited[number], awaited[number].index)),
                Some(place) => {
                    let index = (arguments.int_at(place, number) - first) as usize;
                    let found = awaited.binary_search_by_key(&index, |awaited| awaited.index);
                    found.ok().map(|place| (&awaited[place], number))
                }
            };
            if let Some((awaited, status)) = found {
                self.add(awaited, status);
            }
        }
    }

    /// The index by which the call names the first of its requests.
    ///
    /// Fortran counts from one, but `mpi_f08` in MPICH 4.0 counts from zero. That shows as soon as
    /// counting from one disagrees with which requests were freed.
    fn first_index(&self, awaited: &[Awaited], which: Which) -> i32 {
        static COUNTS_FROM_ZERO: AtomicBool = AtomicBool::new(false);
        let arguments = self.arguments;
        let is_suspect = arguments.symbol.binding == Binding::Fortran2008
            && matches!(which, Which::Any | Which::Some);
        if is_suspect && arguments.library.abi.family == Family::Mpich {
            let (place, count) = if which == Which::Any {
                (2, 1)
            } else {
                (3, arguments.int_at(2, 0).max(0) as usize)
            };
            let is_named =
                |index: i32| (0..count).any(|number| arguments.int_at(place, number) == index);
            let disagrees = |awaited: &Awaited| {
                let is_freed = arguments.request_word(1, awaited.index) != awaited.word;
                self.requests.kept[awaited.place].plan.is_none()
                    && is_freed != is_named(awaited.index as i32 + 1)
            };
            if is_named(0) || awaited.iter().any(disagrees) {
                COUNTS_FROM_ZERO.store(true, Ordering::Relaxed);
            }
            return (!COUNTS_FROM_ZERO.load(Ordering::Relaxed)).into();
        }
        arguments.is_fortran().into()
    }
}

/// A request that MPI has freed is over. In `MPI_Waitall`, its status says whether it went well.
#[cold]
pub fn after_failure(arguments: Arguments, state: &mut State, report: &mut Report, which: Which) {
    let (State { awaited, messages, .. }, (_, array)) =
        (state, request_array(arguments, which != Which::One));
    let Some(world) = world::known() else { return };
    REQUESTS.with(|requests| {
        for Awaited { index, word, place, .. } in awaited.iter() {
            let is_over = which == Which::One || arguments.request_word(array, *index) != *word;
            if let Some(Pending::Receive(receive)) =
                requests.kept[*place].pending.take_if(|_| is_over)
            {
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
        let_go(awaited, requests);
    });
}

#[inline(always)]
fn let_go(awaited: &mut Vec<Awaited>, requests: &mut Requests) {
    while let Some(Awaited { handle, place, .. }) = awaited.pop() {
        requests.let_go(handle, place);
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
                requests.get(handle).and_then(|request| request.plan.as_deref().cloned())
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
            if let Some(request) = requests.get(handle) {
                request.pending = pending;
            }
        }
    });
}

pub fn before_free(arguments: Arguments) {
    let handle = arguments.handle_at(0, 0, Kind::Request);
    REQUESTS.with(|requests| {
        let Some(place) = requests.hold(handle) else { return };
        let Request { pending, .. } = std::mem::take(&mut requests.kept[place]);
        requests.let_go(handle, place);
        if let (Some(Pending::Receive(receive)), Some(world)) = (pending, world::known()) {
            requests.abandon(&receive, world);
        }
    });
}

/// A cancelled receive shows in its status. A cancelled send has been counted already, and may never arrive.
pub fn cancel(arguments: Arguments, world: &World) {
    let handle = arguments.handle_at(0, 0, Kind::Request);
    let is_receive = |request: &mut Request| matches!(request.pending, Some(Pending::Receive(_)));
    if !REQUESTS.with(|requests| requests.get(handle).is_some_and(is_receive)) {
        world.lose_count();
    }
}
