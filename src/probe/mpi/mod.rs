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
mod status;
mod targets;
mod world;

use crate::buffer::writer::{Entered, Writer};
use crate::buffer::{Site, SiteDescription, local};
use crate::entry::{Frame, SYMBOL_COUNT, SYMBOLS, Symbol};
use crate::loader::{self, Scope};
use crate::model::{Level, Operation, Place, Runtime};
use arguments::Arguments;
use report::Report;
use std::cell::RefCell;
use std::mem::ManuallyDrop;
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
    /// The matched message that the current call receives.
    matched: Option<requests::Receive>,
    messages: Vec<crate::buffer::record::Message>,
}

thread_local! {
    /// It is borrowed for the length of a call. So a call that MPI makes itself, as a Fortran binding
    /// does, finds it taken and passes through. With no destructor, it also serves exit handlers.
    static STATE: ManuallyDrop<RefCell<State>> = const {
        ManuallyDrop::new(RefCell::new(State {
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

/// Every wrapped call comes here. Panics are caught around our own work, and never around MPI's.
pub extern "C-unwind" fn intercept(frame: Frame, number: u32) -> usize {
    let number = number as usize % SYMBOL_COUNT;
    let symbol = &SYMBOLS[number];
    let Some((target, library)) = targets::traced(number) else {
        return targets::pass_through(frame, number);
    };
    STATE.with(
        #[inline(always)]
        |state| {
            let arguments = Arguments::new(frame, symbol, library);
            let Ok(mut state) = state.try_borrow_mut() else {
                return frame.forward(target, arguments.words());
            };
            let begun = guarded(
                #[inline(always)]
                || begin(arguments, &mut state),
            );
            let Some(Some(open)) = begun else { return frame.forward(target, arguments.words()) };
            let result = frame.forward(target, arguments.words());
            let (end, open) = (library.clock.ticks(), ManuallyDrop::new(open));
            guarded(
                #[inline(always)]
                || finish(arguments, &mut state, &open, result, end),
            );
            result
        },
    )
}

#[inline(always)]
fn guarded<T>(work: impl FnOnce() -> T) -> Option<T> {
    catch_unwind(AssertUnwindSafe(work)).map_err(|_| targets::step_aside()).ok()
}

/// A call that is under way. It is dropped only if an error handler throws an exception.
struct OpenCall {
    writer: Writer<'static>,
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
        (local::writer()?, arguments.symbol, arguments.frame.return_address());
    // Addresses have 48 bits. A call through a pointer may reach several functions from one place.
    let key = caller as u64 ^ (std::ptr::from_ref(symbol) as u64) << 45;
    let site = writer.site(key, || describe(symbol, caller));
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
            if let Some(world) = world::known_after(arguments, open.writer) {
                dispatch::after(arguments, state, world, &mut report);
            }
            report.submit(own_ticks, &mut state.messages, None);
        }
        code => {
            let error = arguments.library.error_name(code);
            let report = dispatch::after_failure(arguments, state, report, &error);
            report.submit(own_ticks, &mut state.messages, Some(&error));
        }
    }
}

#[cold]
fn describe(symbol: &Symbol, caller: usize) -> SiteDescription {
    let (name, category) = (symbol.function.name.into(), symbol.function.category);
    // The return address may be on the next line already. The byte before it is in the call.
    let place = loader::object_at(caller).and_then(|object| {
        Some(Place::Code {
            module: object.path()?,
            address: (caller - 1).wrapping_sub(object.bias) as u64,
        })
    });
    let operation = Operation { name, runtime: Runtime::Mpi, category, class: None };
    SiteDescription::new(operation, place.unwrap_or_default(), Level::Terse)
}
