//! The probe: the library that is preloaded into a job's processes, or linked into a program.
//!
//! It reaches shells and launchers too, so it has no constructor, links to no MPI, and does nothing
//! before the first call of a function that it wraps. `build.rs` compiles it with a bare `rustc`.
//!
//! ```text
//! MPI_Send ─► entry ─► mpi::intercept ─► the next MPI_Send: another tool's, or MPI's
//!                           └─────────────────┐
//! gasp_event_notify ─► gasp ──┬─► regions ─► buffer
//! rankspan_begin ────► c_api ─┘
//! ```
//!
//! With `--cfg archive` it is the static library, which must not stand in for MPI.

#![warn(clippy::undocumented_unsafe_blocks)]

#[path = "../buffer/mod.rs"]
pub mod buffer;
#[path = "../model/mod.rs"]
pub mod model;

mod agent;
mod c_api;

#[cfg(not(archive))]
mod escape;
mod foreign;
mod gasp;
mod loader;
#[cfg(not(archive))]
mod lock;
#[cfg(not(archive))]
mod modules;
#[cfg(not(archive))]
mod mpi;
#[cfg(not(archive))]
mod old_glibc;
mod reaper;
mod regions;
#[cfg(not(archive))]
mod sanitizers;
#[cfg(not(archive))]
mod shared_writer;
#[cfg(not(archive))]
mod unwinder;
#[cfg(not(archive))]
mod weak;

/// The layer and the static library write the probe's buffers. Only the probe has buffers of its own.
const IS_PROBE: bool = cfg!(not(archive));

/// Whether there is an agent to record for. Call it before the first use of a buffer.
fn prepare() -> bool {
    static IS_RECORDING: std::sync::LazyLock<bool> = std::sync::LazyLock::new(|| {
        buffer::thread_state::preserve(|| {
            #[cfg(not(archive))]
            shared_writer::await_mpi();
            agent::is_there()
        })
    });
    *IS_RECORDING
}
