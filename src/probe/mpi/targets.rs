//! Finds the function behind each exported symbol, on its first call.

use super::entry::SYMBOLS;
use super::symbol::{Binding, Symbol};
use super::{library::Library, wide_fortran};
use crate::buffer::thread_state;
use crate::frame::Frame;
use crate::loader::Scope;
use crate::model::{hydra, say};
use std::ffi::CString;
use std::num::NonZeroUsize;
use std::sync::atomic::{AtomicBool, Ordering};

static IS_DISABLED: AtomicBool = AtomicBool::new(false);

#[inline(always)]
pub fn traced(symbol: &Symbol) -> Option<NonZeroUsize> {
    NonZeroUsize::new(symbol.target.traced.load(Ordering::Relaxed)).or_else(|| resolve(symbol))
}

#[cold]
fn resolve(symbol: &Symbol) -> Option<NonZeroUsize> {
    if symbol.target.next.load(Ordering::Relaxed) != 0 {
        return None;
    }
    let search = || {
        crate::weak::unbind_missing();
        let scope = Scope::NEXT.or_any_with(symbol.c_name())?;
        let target = scope.find(symbol.c_name())?;
        // Every MPICH has the first of these two. One that is built for PMIx may never talk to Hydra.
        if symbol.is_init()
            && scope.find(c"MPIR_Dup_fn").is_some()
            && scope.find(c"PMIx_Init").is_none()
        {
            hydra::expect_pmi_client();
        }
        let is_wanted = crate::agent::is_there() && !IS_DISABLED.load(Ordering::Relaxed);
        let library = (is_wanted && belongs_to_mpi(symbol, scope)).then(Library::load).flatten();
        let traced = library
            .filter(|library| symbol.binding == Binding::C || !wide_fortran::detect(scope, library))
            .map(|_| target);
        symbol.target.traced.store(traced.map_or(0, NonZeroUsize::get), Ordering::Relaxed);
        symbol.target.next.store(target.get(), Ordering::Relaxed);
        traced
    };
    thread_state::preserve(|| std::panic::catch_unwind(search).ok())?
}

/// Libraries for big numbers have an `mpi_init` too, and serial stand-ins have all of MPI's names.
/// The real thing also has each under a second name, for tools.
fn belongs_to_mpi(symbol: &Symbol, scope: Scope) -> bool {
    let prefix = if symbol.name.starts_with('M') { 'P' } else { 'p' };
    let twin = CString::from_vec_with_nul(format!("{prefix}{}", symbol.name).into());
    // The second names of `mpi_f08` differ from one MPI to the next, and nobody else has the first.
    !matches!(symbol.binding, Binding::C | Binding::Fortran)
        || twin.is_ok_and(|twin| scope.find(&twin).is_some())
}

/// Forwards a call of a symbol that [`traced`] has no target for.
#[inline(never)]
pub fn untraced(frame: Frame, symbol: &'static Symbol) -> usize {
    if symbol.binding != Binding::C {
        wide_fortran::note_caller(symbol, frame.return_address());
    }
    pass_through(frame, symbol)
}

/// Whether the program has called any function that the probe wraps.
pub fn any_was_called() -> bool {
    SYMBOLS.iter().any(|symbol| symbol.target.next.load(Ordering::Relaxed) != 0)
}

#[inline(never)]
pub fn pass_through(frame: Frame, symbol: &Symbol) -> usize {
    /// `MPI_ERR_OTHER` or its neighbour, in every MPI.
    const SOME_ERROR: usize = 16;
    const MOST_ARGUMENTS: usize = 16;
    // Another thread may have stored only the first of the two so far.
    let known =
        [&symbol.target.traced, &symbol.target.next].map(|word| word.load(Ordering::Relaxed));
    match known.into_iter().find_map(NonZeroUsize::new) {
        Some(target) => frame.forward(target, MOST_ARGUMENTS),
        None => {
            let name = symbol.name.trim_end_matches('\0');
            say(format_args!(
                "{name} was called, but no library has it; the program may have seen the probe's and taken it for MPI's"
            ));
            SOME_ERROR
        }
    }
}

/// Makes every call pass through untraced. It is called after a panic in the probe.
#[cold]
pub fn disable_tracing() {
    if !IS_DISABLED.swap(true, Ordering::Relaxed) {
        say("the probe has failed, which is a bug; this rank goes on untraced");
    }
    SYMBOLS.iter().for_each(|symbol| symbol.target.traced.store(0, Ordering::Relaxed));
}
