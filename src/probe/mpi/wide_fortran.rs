//! Fortran programs whose integers have 64 bits, as with Intel MPI's `-ilp64`.
//!
//! Their statuses, arrays and even datatypes are another binding's, which converts them and then calls
//! C. So the Fortran wrapper only notes where it was called from, and the C wrapper records the call.

use super::abi::Family;
use super::library::Library;
use super::symbol::Symbol;
use crate::buffer::local;
use crate::loader::Scope;
use crate::model::{mpi::Function, say};
use std::cell::Cell;
use std::sync::OnceLock;

static IS_WIDE: OnceLock<bool> = OnceLock::new();

thread_local! {
    /// The function and the return address of the Fortran call that is on its way to C.
    static CALLER: Cell<Option<(&'static Function, usize)>> = const { Cell::new(None) };
}

/// Whether the Fortran binding in this scope has 64-bit integers.
pub fn detect(scope: Scope, library: &Library) -> bool {
    *IS_WIDE.get_or_init(|| {
        let is_wide = writes_wide_error_code(scope);
        // Open MPI's Fortran binding goes past the C wrappers.
        if is_wide && library.abi.family == Family::OpenMpi && local::is_first_on_node(local::EXPLAINED_FILE) {
            say("this Open MPI's Fortran integers have 64 bits, so calls from Fortran are not traced");
        }
        is_wide
    })
}

/// No name or constant tells in every MPI. `MPI_INITIALIZED` may be called at any time, and sets
/// as many bytes of its error code to zero as an integer has.
fn writes_wide_error_code(scope: Scope) -> bool {
    let names = [c"mpi_initialized_", c"mpi_initialized", c"mpi_initialized__", c"MPI_INITIALIZED"];
    let Some(address) = names.into_iter().find_map(|name| scope.find(name)) else { return false };
    // SAFETY: the function takes the addresses of a `LOGICAL` and an `INTEGER`, of at most 64 bits.
    let initialized: extern "C" fn(&mut i64, &mut i64) = unsafe { std::mem::transmute(address) };
    let (mut flag, mut error) = (0, -1);
    initialized(&mut flag, &mut error);
    error == 0
}

pub fn note_caller(symbol: &'static Symbol, return_address: usize) {
    if IS_WIDE.get() == Some(&true) {
        CALLER.set(Some((symbol.function, return_address)));
    }
}

/// Where in a Fortran program the call of this C symbol comes from, if it does.
pub fn take_caller(symbol: &Symbol) -> Option<usize> {
    let (function, address) = CALLER.take()?;
    (function.name == symbol.function.name).then_some(address)
}
