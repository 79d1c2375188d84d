//! Wraps the functions of OpenSHMEM and of gfortran's coarray library.
//!
//! Both may be built on MPI. The MPI calls that they make pass through unrecorded, so their time belongs to
//! the call that the program has made.

mod arguments;
mod entry;
mod library;

use crate::buffer::layout::runtime_state;
use crate::buffer::record::Call;
use crate::buffer::writer::{Entered, StepEnd, Writer};
use crate::buffer::{Site, local, thread_state};
use crate::callers::{Cache, Caller};
use crate::escape::on_escape;
use crate::foreign::guarded;
use crate::frame::{FloatRegister, Frame};
use crate::model::pgas::{Flow, Function, Role, STATIC_COARRAY};
use crate::model::{Category, Direction, Operation, Runtime, hash, say};
use crate::{lock, mpi::InCall};
use arguments::{Arguments, Members};
use entry::Symbol;
use library::{Library, World};
use std::ffi::{c_int, c_void};
use std::mem::ManuallyDrop;
use std::num::NonZeroUsize;
use std::sync::atomic::Ordering;

unsafe extern "C" {
    safe fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
}

/// A call that has begun.
struct OpenCall {
    library: &'static Library,
    writer: &'static Writer<'static>,
    site: Site<'static>,
    entered: Entered,
    peer: Option<u32>,
    members: Option<Members>,
}

extern "C-unwind" fn intercept(frame: Frame, symbol: Symbol) -> usize {
    let words = symbol.function().words.into();
    wrap(
        frame,
        symbol,
        #[inline(always)]
        |target| frame.forward(target, words),
        |result| *result,
    )
    .unwrap_or(0)
}

#[allow(improper_ctypes_definitions, reason = "only the register matters")]
extern "C-unwind" fn intercept_with_float(
    frame: Frame,
    symbol: Symbol,
    float: FloatRegister,
) -> FloatRegister {
    wrap(
        frame,
        symbol,
        #[inline(always)]
        |target| frame.forward_with_float(target, float),
        |_| 0,
    )
    .unwrap_or(float)
}

/// Makes the call through `forward`, and records it. `None` if no library has the function.
#[inline(always)]
fn wrap<T>(
    frame: Frame,
    symbol: Symbol,
    forward: impl Fn(NonZeroUsize) -> T,
    as_word: impl FnOnce(&T) -> usize,
) -> Option<T> {
    let Some(target) = symbol.target() else { return report_missing(symbol) };
    let function = symbol.function();
    let library = guarded(
        #[inline(always)]
        || Library::of(function.runtime),
    );
    let Some((library, in_call)) = library.and_then(|it| Some((it, InCall::enter()?))) else {
        return Some(forward(target));
    };
    // If the call does not return, `abandon` ends it.
    let mut in_call = ManuallyDrop::new(in_call);
    let (_, state, errno) = in_call.parts();
    let callers = &mut state.pgas_callers;
    let open = errno.preserve(
        #[inline(always)]
        || {
            guarded(
                #[inline(always)]
                || begin(frame, symbol, library, callers),
            )
        },
    );
    // SAFETY: nothing in this frame has a destructor, and after an escape nothing here runs again.
    let result = unsafe {
        on_escape(
            abandon,
            &(),
            #[inline(always)]
            || forward(target),
        )
    };
    if let Some(open) = open {
        let (end, word) = (library.clock.ticks(), as_word(&result));
        errno.preserve(
            #[inline(always)]
            || {
                guarded(
                    #[inline(always)]
                    || open.finish(frame, function, word, end),
                )
            },
        );
    }
    drop(ManuallyDrop::into_inner(in_call));
    Some(result)
}

#[cold]
fn report_missing<T>(symbol: Symbol) -> Option<T> {
    let name = symbol.name().to_string_lossy();
    say(format_args!(
        "{name} was called, but no library has it; the program may have seen the probe's and taken it for the runtime's"
    ));
    None
}

/// Ends a call that the program has left by `longjmp` or an exception. It is not counted.
///
/// # Safety
/// The `wrap` of that call does not go on.
unsafe extern "C" fn abandon(_: &()) {
    // SAFETY: the caller's promise.
    if let Some(_in_call) = unsafe { InCall::take_over() } {
        local::existing_writer().inspect(|writer| writer.abandon_leaf());
    }
}

#[inline(always)]
fn begin(
    frame: Frame,
    symbol: Symbol,
    library: &'static Library,
    callers: &mut Cache<()>,
) -> Option<OpenCall> {
    let (function, key) = (symbol.function(), (symbol.number(), frame.return_address()));
    let look_up =
        move |modules: &mut _| Caller::new(modules, key, (), || operation(symbol, library));
    let Caller { writer, site, .. } = *callers.find(key.0, key.1, look_up)?;
    let (mut peer, mut members, mut awaited) = (None, None, 0);
    if let Some(world) = library.world.get() {
        // SAFETY: the trampoline has made the frame for this symbol, and the positions are its function's.
        let arguments = unsafe { Arguments::new(frame, world) };
        match function.role {
            Role::Collective { group, .. } => {
                awaited = members.insert(arguments.members(group, library)).name
            }
            Role::Finalize | Role::Stop => {
                awaited = world.name;
                before_finalizing(function.role, writer, library.clock.ticks())?;
            }
            _ => {}
        }
        peer = arguments.peer(function.peer, members);
    }
    writer.buffer.tables.awaited.communicator.set(awaited.into());
    let entered = writer.enter_leaf(site, peer, library.clock.ticks());
    Some(OpenCall { library, writer, site, entered, peer, members })
}

fn operation(symbol: Symbol, library: &Library) -> Operation {
    match symbol.operation() {
        early @ Operation { runtime: Runtime::Caf, category: Category::Memory, .. }
            if library.world.get().is_none() =>
        {
            Operation { name: STATIC_COARRAY.into(), category: Category::Lifecycle, ..early }
        }
        usual => usual,
    }
}

/// `None` for a call that is not to be recorded, because it never ends.
#[cold]
fn before_finalizing(role: Role, writer: &Writer<'_>, now: u64) -> Option<()> {
    writer.pass_boundary(&writer.process.work_end, now, 0);
    if role == Role::Stop {
        writer.process.runtime_state.set(runtime_state::FINALIZED);
    }
    (role != Role::Stop).then_some(())
}

/// OpenSHMEM finalizes at exit, so a program need not.
extern "C" fn finalize_at_exit(status: c_int, _: *mut c_void) {
    if let Some(writer) = guarded(|| local::writers().first().copied()).filter(|_| status == 0) {
        writer.process.runtime_state.set(runtime_state::FINALIZED);
    }
}

impl OpenCall {
    #[inline(always)]
    fn finish(self, frame: Frame, function: &Function, result: usize, end: u64) {
        let Self { writer, entered, peer, members, .. } = self;
        let (site, own_ticks) = (self.site.refreshed(), writer.leave_leaf(entered, end));
        let mut has_found = false;
        match function.role {
            Role::Plain | Role::Collective { .. } => {}
            Role::Test => has_found = result as c_int != 0,
            Role::TestLock => has_found = result as c_int == 0,
            _ => self.note_change(function, end),
        }
        let world = self.library.world.get();
        let bytes = world.and_then(|world| {
            // SAFETY: as in `begin`.
            let bytes = unsafe { Arguments::new(frame, world) }.bytes(function.payload, members)?;
            self.count_payload(site, function.flow, world, bytes);
            Some(bytes)
        });
        writer.count(site, Some(end.saturating_sub(entered.start)), own_ticks, bytes);
        let call = Call {
            site: site.id,
            start: entered.start,
            end,
            peer,
            // A poll that has found something is told from the others by having a size.
            bytes: bytes.or(has_found.then_some(0)),
            communicator: members.map_or(0, |members| members.name),
            thread: writer.thread(),
            parent: writer.current_region(),
            ..Call::default()
        };
        if call.is_bare() && site.is_poll() {
            return writer.record_empty_poll(&call);
        }
        writer.record(site, call);
        if let Some(world) = world.filter(|world| world.name == call.communicator) {
            self.after_collective(world, function, bytes, end);
        }
    }

    #[inline(always)]
    fn count_payload(&self, site: Site<'_>, flow: Flow, world: &World, bytes: u64) {
        let is_peer = self.peer.is_none_or(|peer| peer == world.rank);
        let (transmits, receives) = match flow {
            Flow::Out => (true, false),
            Flow::In => (false, true),
            Flow::Both => (true, true),
            Flow::FromPeer => (is_peer && self.peer.is_some(), !is_peer),
            Flow::ToPeer => (true, is_peer),
        };
        // A collective's bytes belong to no one peer, so the root goes on the span alone.
        let peer = self.peer.filter(|_| self.members.is_none());
        if transmits {
            self.writer.count_payload(site, Direction::Transmit, peer, bytes);
        }
        if receives {
            self.writer.count_payload(site, Direction::Receive, peer, bytes);
        }
    }

    /// Counts a collective of all ranks, and ends the step if the call has synchronized them.
    #[inline(always)]
    fn after_collective(&self, world: &World, function: &Function, bytes: Option<u64>, end: u64) {
        world.entry.count_collective();
        if matches!(function.role, Role::Collective { synchronizes: true, .. })
            && self.peer.is_none()
            && bytes != Some(0)
        {
            let id = hash::mix(world.name.into(), lock::count_up(&world.steps).into());
            self.writer.end_step(
                StepEnd::Collective { site: self.site, id, arrival: self.entered.start },
                end,
            );
        }
    }

    /// Handles the calls that start or end the runtime, or change how it numbers the ranks.
    #[cold]
    fn note_change(&self, function: &Function, end: u64) {
        let Self { library, writer, .. } = self;
        thread_state::preserve(|| match (function.role, library.world.get()) {
            (Role::Init, None) if library.discover(writer).is_some() => {
                writer.pass_boundary(&writer.process.work_start, end, 0);
                writer.process.runtime_state.set(runtime_state::INITIALIZED);
                if function.runtime == Runtime::Shmem {
                    on_exit(finalize_at_exit, std::ptr::null_mut());
                }
            }
            (Role::Finalize, _) => writer.process.runtime_state.set(runtime_state::FINALIZED),
            (Role::EnterTeam, Some(world)) => {
                world.change_team(library.team_query.map(|query| query(0, 0)))
            }
            (Role::LeaveTeam, Some(world)) => world.change_team(None),
            (Role::NewTeamContext, Some(world)) => {
                world.has_team_contexts.store(true, Ordering::Relaxed)
            }
            _ => {}
        });
    }
}
