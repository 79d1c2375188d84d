//! Wraps MPI's functions: look at the arguments, make the call, record what it did.
//!
//! Before a call nothing is asked of MPI, since the arguments may be wrong and its error handler would
//! run for us. After a call that succeeded, MPI is asked only about the arguments that it used.

mod abi;
mod arguments;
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

use crate::buffer::writer::{Entered, Writer};
use crate::buffer::{Site, local};
use crate::entry::{Binding, Frame, Symbol};
use crate::loader::Scope;
use crate::model::mpi::{Function, Mode, Pattern, Shape, Which};
use arguments::Arguments;
use report::Report;
use std::cell::RefCell;
use std::mem::ManuallyDrop;
use std::panic::{AssertUnwindSafe, catch_unwind};

/// A communicator, type, request or window, as C has it.
type Handle = usize;

/// What one thread remembers, and its room to work in. The vectors keep their memory.
struct State {
    sites: sites::Cache,
    communicators: communicators::Cache,
    datatypes: datatypes::Cache,
    /// Stands in for statuses that the program ignores.
    statuses: Vec<u64>,
    /// Stands in for an error code that Fortran leaves out.
    error: i32,
    /// The requests that the current call may complete.
    awaited: Vec<completion::Awaited>,
    /// The matched message that the current call receives.
    matched: Option<requests::Receive>,
    messages: Vec<crate::buffer::record::Message>,
}

thread_local! {
    /// It is borrowed for the length of a call. So a call that MPI makes itself, as a Fortran binding
    /// does, finds it taken and passes through. With no destructor, it also serves exit handlers.
    static STATE: ManuallyDrop<RefCell<State>> = const {
        ManuallyDrop::new(RefCell::new(State {
            sites: sites::Cache::new(),
            communicators: communicators::Cache::new(),
            datatypes: datatypes::Cache::new(),
            statuses: Vec::new(),
            error: 0,
            awaited: Vec::new(),
            matched: None,
            messages: Vec::new(),
        }))
    };
}

/// Whether the program was linked with MPI, and so will learn its rank from it.
pub fn is_linked() -> bool {
    Scope::GLOBAL.find(c"PMPI_Init").is_some()
}

/// What a symbol's trampoline calls.
pub type Interceptor = extern "C-unwind" fn(Frame, &'static Symbol) -> usize;

trait Foreknown {
    const IN_PLAIN_C: Option<(&'static Shape, Mode)> = None;
}

impl Foreknown for () {}

/// The interceptor for a symbol. The calls that programs make by the million get a copy of their
/// own, in which the compiler knows the shape and removes every branch on it.
pub const fn interceptor(
    function: &Function,
    binding: Binding,
    has_large_counts: bool,
) -> Interceptor {
    macro_rules! copy_for {
        ($shape:expr, $mode:ident) => {{
            struct This;
            impl Foreknown for This {
                const IN_PLAIN_C: Option<(&'static Shape, Mode)> = Some((&$shape, Mode::$mode));
            }
            intercept::<This>
        }};
    }
    let general = intercept::<()>;
    if !matches!(binding, Binding::C) || has_large_counts {
        return general;
    }
    match (function.shape, function.mode) {
        (Shape::Send, Mode::Blocking) => copy_for!(Shape::Send, Blocking),
        (Shape::Send, Mode::Immediate) => copy_for!(Shape::Send, Immediate),
        (Shape::Receive, Mode::Blocking) => copy_for!(Shape::Receive, Blocking),
        (Shape::Receive, Mode::Immediate) => copy_for!(Shape::Receive, Immediate),
        (Shape::Probe { polls: true, matches: false }, _) => {
            copy_for!(Shape::Probe { polls: true, matches: false }, Blocking)
        }
        (Shape::Complete { which: Which::One, polls: true }, _) => {
            copy_for!(Shape::Complete { which: Which::One, polls: true }, Blocking)
        }
        (Shape::Complete { which: Which::One, polls: false }, _) => {
            copy_for!(Shape::Complete { which: Which::One, polls: false }, Blocking)
        }
        (Shape::Collective { pattern: Pattern::AllReduce, .. }, Mode::Blocking) => {
            copy_for!(Shape::Collective { pattern: Pattern::AllReduce, communicator: 5 }, Blocking)
        }
        _ => general,
    }
}

/// Every wrapped call comes here. Panics are caught around our own work, and never around MPI's.
/// Each closure makes its own [`Arguments`], so that the constants are in it even if it is not inlined.
extern "C-unwind" fn intercept<F: Foreknown>(frame: Frame, symbol: &'static Symbol) -> usize {
    let Some((target, library)) = targets::traced(symbol) else {
        return targets::pass_through(frame, symbol);
    };
    // SAFETY: this keeps the whole call out of a closure, which the compiler would not inline. The
    // value has no destructor, so it lasts as long as the thread that we are on.
    let state = unsafe { &*STATE.with(std::ptr::from_ref) };
    let Ok(mut borrowed) = state.try_borrow_mut() else { return frame.forward(target, usize::MAX) };
    let state = &mut *borrowed;
    let begun = guarded(
        #[inline(always)]
        move || begin(Arguments::new(frame, symbol, library, F::IN_PLAIN_C), state),
    );
    let Some(Some(open)) = begun else { return frame.forward(target, usize::MAX) };
    let result =
        frame.forward(target, Arguments::new(frame, symbol, library, F::IN_PLAIN_C).words());
    let (end, open, state) = (library.clock.ticks(), ManuallyDrop::new(open), &mut *borrowed);
    guarded(
        #[inline(always)]
        move || {
            finish(Arguments::new(frame, symbol, library, F::IN_PLAIN_C), state, &open, result, end)
        },
    );
    result
}

#[inline(always)]
fn guarded<T>(work: impl FnOnce() -> T) -> Option<T> {
    catch_unwind(AssertUnwindSafe(work)).map_err(|_| targets::step_aside()).ok()
}

/// A call that is under way. It is dropped only if an error handler throws an exception.
struct OpenCall {
    writer: &'static Writer<'static>,
    site: Site<'static>,
    entered: Entered,
}

impl Drop for OpenCall {
    fn drop(&mut self) {
        self.writer.leave(self.site, 0, self.entered, self.entered.start);
    }
}

#[inline(always)]
fn begin(arguments: Arguments, state: &mut State) -> Option<OpenCall> {
    let (writer, symbol, caller) =
        (local::writer_in_place()?, arguments.symbol, arguments.frame.return_address());
    let site = state.sites.find(writer, symbol, caller);
    arguments.ask_for_error_code(&mut state.error);
    let peer = dispatch::before(arguments, state);
    Some(OpenCall {
        writer,
        site,
        entered: writer.enter(site, peer, 0, arguments.library.clock.ticks()),
    })
}

#[inline(always)]
fn finish(arguments: Arguments, state: &mut State, open: &OpenCall, result: usize, end: u64) {
    let own_ticks = open.writer.leave(open.site, 0, open.entered, end);
    let mut report = Report::new(open.writer, open.site, open.entered.start..end);
    match arguments.error_code(result) {
        0 => {
            if let Some(world) = world::known_after(arguments, *open.writer) {
                dispatch::after(arguments, state, world, &mut report);
            }
            report.submit_success(own_ticks, &mut state.messages);
        }
        code => finish_failed(arguments.in_general(), state, report, own_ticks, code),
    }
}

#[cold]
#[inline(never)]
fn finish_failed(
    arguments: Arguments,
    state: &mut State,
    report: Report,
    own_ticks: u64,
    code: i32,
) {
    let error = arguments.library.error_name(code);
    dispatch::after_failure(arguments, state, report, &error).submit(
        own_ticks,
        &mut state.messages,
        Some(&error),
    );
}
