//! Wraps MPI's functions: look at the arguments, make the call, record what it did.
//!
//! Before a call nothing is asked of MPI, since the arguments may be wrong and its error handler would
//! run for us. After a call that succeeded, MPI is asked only about the arguments that it used.

mod abi;
mod arguments;
mod awaited;
mod collectives;
mod communicators;
mod completion;
mod datatypes;
mod dispatch;
mod library;
mod one_sided;
mod point_to_point;
mod report;
mod requests;
mod sites;
mod status;
mod targets;
mod world;

pub use targets::Target;

use crate::buffer::writer::Entered;
use crate::entry::{Binding, Frame, Symbol};
use crate::loader::Scope;
use crate::model::mpi::{self, Function, Mode, Pattern, Shape, Which};
use arguments::Arguments;
use report::Report;
use sites::Caller;
use std::cell::RefCell;
use std::mem::{self, ManuallyDrop};
use std::panic::{AssertUnwindSafe, catch_unwind};

/// A communicator, type, request or window, as C has it.
type Handle = usize;

/// What one thread remembers, and its room to work in. The vectors keep their memory.
struct State {
    communicators: communicators::Cache,
    datatypes: datatypes::Cache,
    /// Stands in for statuses that the program ignores.
    statuses: Vec<u64>,
    /// Stands in for an error code that Fortran leaves out.
    error: i32,
    /// The requests that the current call may complete.
    awaited: Vec<completion::Awaited>,
    destinations: awaited::Destinations,
    /// The matched message that the current call receives.
    matched: Option<requests::Receive>,
    messages: Vec<crate::buffer::record::Message>,
}

thread_local! {
    /// It is borrowed for the length of a call. So a call that MPI makes itself, as a Fortran binding
    /// does, finds it taken and passes through. With no destructor, it also serves exit handlers.
    static STATE: ManuallyDrop<RefCell<(sites::Cache, State)>> = const {
        let state = State {
            communicators: communicators::Cache::new(),
            datatypes: datatypes::Cache::new(),
            statuses: Vec::new(),
            error: 0,
            awaited: Vec::new(),
            destinations: awaited::Destinations::new(),
            matched: None,
            messages: Vec::new(),
        };
        ManuallyDrop::new(RefCell::new((sites::Cache::new(), state)))
    };
}

/// Whether the program was linked with MPI, and so will learn its rank from it.
pub fn is_linked() -> bool {
    Scope::GLOBAL.find(c"PMPI_Init").is_some()
}

/// What a symbol's trampoline calls.
pub type Interceptor = extern "C-unwind" fn(Frame, &'static Symbol) -> usize;

trait Foreknown {
    /// A function with the shape, the mode and the number of arguments of all that share this copy.
    const IN_PLAIN_C: Option<&'static Function> = None;
}

impl Foreknown for () {}

/// The interceptor for a symbol. The calls that programs make by the million get a copy of their
/// own, in which the compiler knows the shape and removes every branch on it.
pub const fn interceptor(
    function: &Function,
    binding: Binding,
    has_large_counts: bool,
) -> Interceptor {
    macro_rules! copy_like {
        ($name:literal) => {{
            struct This;
            impl Foreknown for This {
                const IN_PLAIN_C: Option<&'static Function> = mpi::named($name);
            }
            intercept::<This>
        }};
    }
    let general = intercept::<()>;
    if !matches!(binding, Binding::C) || has_large_counts {
        return general;
    }
    match (function.shape, function.mode) {
        (Shape::Send, Mode::Blocking) => copy_like!("MPI_Send"),
        (Shape::Send, Mode::Immediate) => copy_like!("MPI_Isend"),
        (Shape::Receive, Mode::Blocking) => copy_like!("MPI_Recv"),
        (Shape::Receive, Mode::Immediate) => copy_like!("MPI_Irecv"),
        (Shape::Probe { polls: true, matches: false }, _) => copy_like!("MPI_Iprobe"),
        (Shape::Complete { which: Which::One, polls: true }, _) => copy_like!("MPI_Test"),
        (Shape::Complete { which: Which::One, polls: false }, _) => copy_like!("MPI_Wait"),
        (Shape::Collective { pattern: Pattern::AllReduce, .. }, Mode::Blocking) => {
            copy_like!("MPI_Allreduce")
        }
        _ => general,
    }
}

/// Every wrapped call comes here. Panics are caught around our own work, and never around MPI's.
/// Each closure makes its own [`Arguments`], so that the constants are in it even if it is not inlined.
extern "C-unwind" fn intercept<F: Foreknown>(frame: Frame, symbol: &'static Symbol) -> usize {
    let Some(target) = targets::traced(symbol) else { return targets::pass_through(frame, symbol) };
    // SAFETY: this keeps the whole call out of a closure, which the compiler would not inline. The
    // value has no destructor, so it lasts as long as the thread that we are on.
    let state = unsafe { &*STATE.with(std::ptr::from_ref) };
    let Ok(mut borrowed) = state.try_borrow_mut() else {
        return targets::pass_through(frame, symbol);
    };
    let (sites, state) = &mut *borrowed;
    let Some(Some(caller)) = guarded(
        #[inline(always)]
        move || { sites }.find(symbol, frame.return_address()),
    ) else {
        return targets::pass_through(frame, symbol);
    };
    let arguments = move || Arguments::new(frame, symbol, caller.library, F::IN_PLAIN_C);
    let Some(entered) = guarded(
        #[inline(always)]
        || begin(arguments(), state, caller),
    ) else {
        return targets::pass_through(frame, symbol);
    };
    let on_exception = Abandon(caller);
    let result = frame.forward(target, arguments().words());
    let end = caller.library.clock.ticks();
    mem::forget(on_exception);
    guarded(
        #[inline(always)]
        move || finish(arguments(), state, caller, entered, result, end),
    );
    result
}

#[inline(always)]
fn guarded<T>(work: impl FnOnce() -> T) -> Option<T> {
    catch_unwind(AssertUnwindSafe(work)).map_err(|_| targets::step_aside()).ok()
}

/// It is dropped only if an error handler throws an exception.
struct Abandon<'a>(&'a Caller);

impl Drop for Abandon<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        self.0.writer.abandon_leaf();
    }
}

#[inline(always)]
fn begin(arguments: Arguments, state: &mut State, caller: &Caller) -> Entered {
    arguments.ask_for_error_code(&mut state.error);
    let peer = dispatch::before(arguments, state, &caller.writer.buffer.tables.awaited);
    caller.writer.enter_leaf(caller.site, peer, caller.library.clock.ticks())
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
    let mut report = Report::new(caller, entered.start..end, own_ticks);
    match (arguments.error_code(result), world::known()) {
        (0, Some(world)) => {
            dispatch::after(arguments, state, world, &mut report);
            report.submit_success(&mut state.messages);
        }
        (code, _) => finish_unusual(arguments.in_general(), state, report, code),
    }
}

/// A call that has failed, or that came before we knew the world.
#[cold]
#[inline(never)]
fn finish_unusual(arguments: Arguments, state: &mut State, mut report: Report<'_>, code: i32) {
    let error = (code != 0).then(|| arguments.library.error_name(code));
    if let Some(error) = &error {
        dispatch::after_failure(arguments, state, &mut report, error);
    } else if let Some(world) = world::discover(arguments, report.writer()) {
        dispatch::after_any(arguments, state, world, &mut report);
    }
    report.submit_any(&mut state.messages, error.as_deref());
}
