//! The probe: the library that is preloaded into a job's processes.
//!
//! It reaches shells and launchers too, so it has no constructor, links to no MPI, and does nothing
//! before the first call of a function that it wraps. `build.rs` compiles it with a bare `rustc`.
//!
//! ```text
//! MPI_Send ─► entry ─► mpi::intercept ─► the next MPI_Send: another tool's, or MPI's
//!                           └─► buffer
//! ```

#![warn(clippy::undocumented_unsafe_blocks)]

#[path = "../buffer/mod.rs"]
pub mod buffer;
#[path = "../model/mod.rs"]
pub mod model;

mod entry;
mod loader;
mod lock;
mod mpi;
mod weak;

use buffer::{lending::Loan, local};

/// The layer borrows its buffers from the probe. The probe borrows from nobody.
const IS_PROBE: bool = true;

/// Gives the layer in a Rust program this thread's buffer, so that its regions hold MPI's calls.
/// The number in the name is the layout's version.
#[unsafe(no_mangle)]
extern "C" fn rankspan_buffer_v1() -> Loan {
    let lend = || {
        if mpi::is_linked() {
            local::await_rank();
        }
        Loan::of(local::writer())
    };
    std::panic::catch_unwind(lend).unwrap_or(Loan::of(None))
}
