//! Wraps MPI's functions: look at the arguments, make the call, record what it did.
//!
//! Before a call nothing is asked of MPI, since the arguments may be wrong and its error handler would
//! run for us. After a call that succeeded, MPI is asked only about the arguments that it used.

mod abi;
mod arguments;
mod awaited;
mod bypass;
mod collectives;
mod communicators;
mod completion;
mod datatypes;
mod dispatch;
mod entry;
mod library;
mod one_sided;
mod point_to_point;
mod recorder;
mod requests;
mod sessions;
mod sites;
mod symbol;
mod targets;
mod thread;
mod thread_word;
mod wide_fortran;
mod world;

use crate::buffer::writer::Entered;
use crate::buffer::{local, thread_state};
use crate::escape::on_escape;
use crate::frame::Frame;
use crate::loader::Scope;
use crate::model::mpi::{self, Function, Mode, Pattern, Shape, Which};
use arguments::Arguments;
use recorder::CallRecorder;
use sites::Caller;
use std::mem::ManuallyDrop;
use std::panic::{AssertUnwindSafe, catch_unwind};
use symbol::{Binding, Interceptor, Symbol};
use thread::State;

pub use awaited::CommunicatorEntry;
pub use thread::InCall;

/// A communicator, type, request or window, as C has it.
type Handle = usize;

/// Whether the program was linked with MPI, and so will learn its rank from it.
pub fn is_linked() -> bool {
    Scope::GLOBAL.find(c"PMPI_Init").is_some()
}

trait Specialization {
    /// A function with the shape, the mode and the number of arguments of all that share this
    /// specialization.
    const C_FUNCTION: Option<&'static Function> = None;
}

impl Specialization for () {}

/// The interceptor for a symbol. The calls that programs make by the million get a copy of their
/// own, in which the compiler knows the shape and removes every branch on it.
pub const fn interceptor(
    function: &Function,
    binding: Binding,
    has_large_counts: bool,
) -> Interceptor {
    macro_rules! specialized {
        ($name:literal) => {{
            struct This;
            impl Specialization for This {
                const C_FUNCTION: Option<&'static Function> = mpi::named($name);
            }
            intercept::<This>
        }};
    }
    let general = intercept::<()>;
    if !matches!(binding, Binding::C) || has_large_counts {
        return general;
    }
    match (function.shape, function.mode) {
        (Shape::Send, Mode::Blocking) => specialized!("MPI_Send"),
        (Shape::Send, Mode::Immediate) => specialized!("MPI_Isend"),
        (Shape::Receive, Mode::Blocking) => specialized!("MPI_Recv"),
        (Shape::Receive, Mode::Immediate) => specialized!("MPI_Irecv"),
        (Shape::Probe { polls: true, matches: false }, _) => specialized!("MPI_Iprobe"),
        (Shape::Complete { which: Which::One, polls: true }, _) => specialized!("MPI_Test"),
        (Shape::Complete { which: Which::One, polls: false }, _) => specialized!("MPI_Wait"),
        (Shape::Collective { pattern: Pattern::AllReduce, .. }, Mode::Blocking) => {
            specialized!("MPI_Allreduce")
        }
        _ => general,
    }
}

/// Every wrapped call comes here. Panics are caught around our own work, and never around MPI's.
/// Each closure makes its own [`Arguments`], so that the constants are in it even if it is not inlined.
extern "C-unwind" fn intercept<F: Specialization>(frame: Frame, symbol: &'static Symbol) -> usize {
    let Some(target) = targets::traced(symbol) else { return targets::untraced(frame, symbol) };
    let Some(in_call) = InCall::enter() else { return targets::pass_through(frame, symbol) };
    // If the call does not return, `abandon` ends it.
    let mut in_call = ManuallyDrop::new(in_call);
    let (sites, state, errno) = in_call.parts();
    // SAFETY: the trampoline has made the frame for this symbol, and no copy outlives this call.
    let arguments = move |library| unsafe { Arguments::new(frame, symbol, library, F::C_FUNCTION) };
    let begun = errno.preserve(
        #[inline(always)]
        || {
            guarded(
                #[inline(always)]
                || {
                    let caller = sites::find(sites, symbol, frame.return_address())?;
                    Some((caller, begin(arguments(caller.context), state, caller)))
                },
            )
        },
    );
    let Some(Some((caller, entered))) = begun else {
        drop(ManuallyDrop::into_inner(in_call));
        return targets::pass_through(frame, symbol);
    };
    // SAFETY: nothing in this frame has a destructor, and after an escape nothing here runs again.
    let result = unsafe {
        on_escape(
            abandon,
            symbol,
            #[inline(always)]
            || frame.forward(target, arguments(caller.context).words()),
        )
    };
    let end = caller.context.clock.ticks();
    errno.preserve(
        #[inline(always)]
        || {
            guarded(
                #[inline(always)]
                move || finish(arguments(caller.context), state, caller, entered, result, end),
            )
        },
    );
    drop(ManuallyDrop::into_inner(in_call));
    result
}

#[inline(always)]
fn guarded<T>(work: impl FnOnce() -> T) -> Option<T> {
    catch_unwind(AssertUnwindSafe(work)).map_err(|_| targets::disable_tracing()).ok()
}

/// Ends a call that the program has left by `longjmp` or an exception. It is not counted.
///
/// # Safety
/// The `intercept` of that call does not go on.
unsafe extern "C" fn abandon(symbol: &Symbol) {
    // SAFETY: the caller's promise.
    let Some(mut in_call) = (unsafe { InCall::take_over() }) else { return };
    local::existing_writer().inspect(|writer| writer.abandon_leaf());
    let state = in_call.parts().1;
    thread_state::preserve(|| guarded(|| dispatch::after_escape(symbol.function.shape, state)));
}

#[inline(always)]
fn begin(arguments: Arguments, state: &mut State, caller: &Caller) -> Entered {
    // SAFETY: the thread's state stays where it is, and nothing else uses `error` during the call.
    unsafe { arguments.provide_error_code(&mut state.error) };
    let peer = dispatch::before(arguments, state, &caller.writer.buffer.tables.awaited);
    caller.writer.enter_leaf(caller.site, peer, caller.context.clock.ticks())
}

#[inline(always)]
fn finish(
    arguments: Arguments,
    state: &mut State,
    caller: &Caller,
    entered: Entered,
    result: usize,
    end: u64,
) {
    let own_ticks = caller.writer.leave_leaf(entered, end);
    let mut recorder = CallRecorder::new(caller, entered.start..end, own_ticks);
    match (arguments.error_code(result), world::known()) {
        (0, Some(world)) => {
            dispatch::after(arguments, state, world, &mut recorder);
            recorder.submit_success(&mut state.messages);
        }
        (code, _) => finish_unusual(arguments.unspecialized(), state, recorder, code),
    }
}

/// A call that has failed, or that came before we knew the world.
#[cold]
#[inline(never)]
fn finish_unusual(
    arguments: Arguments,
    state: &mut State,
    mut recorder: CallRecorder<'_>,
    code: i32,
) {
    thread_state::preserve(|| {
        let error = (code != 0).then(|| arguments.library.error_name(code));
        if let Some(error) = &error {
            dispatch::after_failure(arguments, state, &mut recorder, error);
        } else if let Some(world) = world::discover(arguments, recorder.writer(), recorder.call.end)
        {
            dispatch::after_any(arguments, state, world, &mut recorder);
        }
        recorder.submit_any(&mut state.messages, error.as_deref());
    });
}
