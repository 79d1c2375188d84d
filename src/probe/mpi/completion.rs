//! Starting, awaiting, testing, cancelling and freeing requests.

use super::State;
use super::abi::Family;
use super::arguments::Arguments;
use super::awaited::Peers;
use super::recorder::CallRecorder;
use super::requests::{HeldRequest, Pending, PersistentOperation, REQUESTS, Request, Requests};
use super::symbol::Binding;
use super::world::World;
use crate::buffer::{layout, record::Message};
use crate::model::mpi::Which;
use std::sync::atomic::{AtomicBool, Ordering};

/// Marks the call's requests as held. Returns the peer that the call waits for, if there is just one.
#[inline(always)]
pub fn before(arguments: Arguments, state: &mut State, list: &layout::Awaited) -> Option<u32> {
    let mut peers = Peers::new(list);
    state.awaited.clear();
    for index in 0..arguments.request_count() {
        let handle = arguments.request(index);
        if handle == arguments.library.abi.no_request {
            continue;
        }
        let source = REQUESTS.with(
            &mut state.key,
            #[inline(always)]
            |requests| {
                let (place, word) = (requests.hold(handle)?, arguments.request_word(index));
                state.awaited.push(HeldRequest { index, handle, word, place });
                let Some(Pending::Receive(receive)) = &requests.kept[place].pending else {
                    return None;
                };
                receive.selector.peer()
            },
        );
        peers.add(source.or_else(|| state.destinations.of(handle)));
    }
    peers.publish()
}

#[inline(always)]
pub fn after(
    arguments: Arguments,
    state: &mut State,
    world: &World,
    recorder: &mut CallRecorder,
    which: Which,
) {
    let State { awaited, messages, key, .. } = state;
    REQUESTS.with(
        key,
        #[inline(always)]
        |requests| {
            let mut completion = Completion { arguments, requests, world, recorder, messages };
            match (which, &awaited[..]) {
                _ if arguments.has_found_nothing() => {}
                (Which::One, [only]) => completion.add(only, 0),
                (Which::One, _) => {}
                _ => completion.add_several(awaited, which),
            }
            release(awaited, requests);
        },
    );
}

struct Completion<'a, 'r> {
    arguments: Arguments,
    requests: &'a mut Requests,
    world: &'a World,
    recorder: &'a mut CallRecorder<'r>,
    messages: &'a mut Vec<Message>,
}

impl Completion<'_, '_> {
    #[inline(always)]
    fn add(&mut self, awaited: &HeldRequest, status: usize) {
        let transfer = match self.requests.kept[awaited.place].pending.take() {
            Some(Pending::Receive(receive)) => {
                self.requests.complete(&receive, self.arguments.status(status), self.world)
            }
            Some(Pending::Payload(transfer)) => Some(transfer),
            None => None,
        };
        if let Some(transfer) = transfer {
            self.recorder.add(transfer, self.messages);
        }
    }

    fn add_several(&mut self, awaited: &[HeldRequest], which: Which) {
        if which == Which::All {
            return awaited.iter().for_each(|request| self.add(request, request.index));
        }
        let first = self.first_index(awaited);
        for (status, index) in self.arguments.completed_indices().enumerate() {
            let index = index.wrapping_sub(first) as usize;
            if let Ok(place) = awaited.binary_search_by_key(&index, |awaited| awaited.index) {
                self.add(&awaited[place], status);
            }
        }
    }

    /// The index by which the call names the first of its requests.
    ///
    /// Fortran counts from one, but `mpi_f08` in MPICH 4.0 counts from zero. That shows as soon as
    /// counting from one disagrees with which requests were freed.
    fn first_index(&self, awaited: &[HeldRequest]) -> i32 {
        static COUNTS_FROM_ZERO: AtomicBool = AtomicBool::new(false);
        let arguments = self.arguments;
        let is_suspect = arguments.symbol.binding == Binding::Fortran2008;
        if is_suspect && arguments.library.abi.family == Family::Mpich {
            let is_named = |index: i32| arguments.completed_indices().any(|named| named == index);
            let disagrees = |awaited: &HeldRequest| {
                let is_freed = arguments.request_word(awaited.index) != awaited.word;
                self.requests.kept[awaited.place].persistent.is_none()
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
pub fn after_failure(
    arguments: Arguments,
    state: &mut State,
    world: &World,
    recorder: &mut CallRecorder,
    (which, is_truncation): (Which, bool),
) {
    let State { awaited, messages, key, .. } = state;
    REQUESTS.with(key, |requests| {
        for HeldRequest { index, word, place, .. } in awaited.iter() {
            // A persistent request keeps its handle.
            let is_over =
                (which == Which::One && is_truncation) || arguments.request_word(*index) != *word;
            let pending = requests.kept[*place].pending.take_if(|_| is_over);
            let Some(Pending::Receive(receive)) = pending else { continue };
            if which == Which::All && arguments.status(*index).error == 0 {
                let transfer = requests.complete(&receive, arguments.status(*index), world);
                transfer.into_iter().for_each(|transfer| recorder.add(transfer, messages));
            } else {
                let truncated = is_truncation.then(|| arguments.status(0));
                let missed = requests.abandon(&receive, truncated, world);
                missed.into_iter().for_each(|missed| recorder.add_unlinkable(missed, messages));
            }
        }
        release(awaited, requests);
    });
}

/// Releases the held requests of a call that will not return.
pub fn release_requests(state: &mut State) {
    REQUESTS.with(&mut state.key, |requests| release(&mut state.awaited, requests));
}

#[inline(always)]
fn release(awaited: &mut Vec<HeldRequest>, requests: &mut Requests) {
    while let Some(HeldRequest { handle, place, .. }) = awaited.pop() {
        requests.release(handle, place);
    }
}

pub fn start(arguments: Arguments, state: &mut State, world: &World, recorder: &mut CallRecorder) {
    REQUESTS.with(&mut state.key, |requests| {
        for handle in (0..arguments.request_count()).map(|index| arguments.request(index)) {
            let Some(persistent) =
                requests.get(handle).and_then(|request| request.persistent.as_deref().cloned())
            else {
                continue;
            };
            let (sent, pending) = match persistent {
                PersistentOperation::Send { transfer, tag } => {
                    (Some(transfer.numbered(world, tag, 0, false)), None)
                }
                PersistentOperation::Receive(selector) => {
                    (None, Some(Pending::Receive(requests.post(selector))))
                }
                PersistentOperation::Payload { sent, received } => {
                    (sent, received.map(Pending::Payload))
                }
            };
            sent.into_iter().for_each(|transfer| recorder.add(transfer, &mut state.messages));
            if let Some(request) = requests.get(handle) {
                request.pending = pending;
            }
        }
    });
}

/// Takes the request out of the table, since another thread may get its handle once it is freed.
pub fn before_free(arguments: Arguments, state: &mut State) {
    let handle = arguments.request(0);
    state.consumed = REQUESTS.with(&mut state.key, |requests| {
        let place = requests.hold(handle)?;
        let Request { pending, .. } = std::mem::take(&mut requests.kept[place]);
        requests.release(handle, place);
        if let Some(Pending::Receive(receive)) = pending { Some(receive) } else { None }
    });
}

/// Ends a receive whose request was freed, or whose matched message was not delivered.
pub fn abandon_consumed(
    state: &mut State,
    world: &World,
    recorder: &mut CallRecorder,
) -> Option<()> {
    let receive = state.consumed.take()?;
    let missed = REQUESTS.with(&mut state.key, |requests| requests.abandon(&receive, None, world));
    recorder.add_unlinkable(missed?, &mut state.messages);
    Some(())
}

/// A cancelled receive shows in its status. A cancelled send has been counted already, and may never arrive.
pub fn cancel(arguments: Arguments, state: &mut State, world: &World) {
    REQUESTS.with(&mut state.key, |requests| {
        match requests.get(arguments.request(0)).and_then(|request| request.pending.as_mut()) {
            Some(Pending::Receive(receive)) => receive.is_cancelled = true,
            _ => world.invalidate_numbering(),
        }
    });
}
