//! The probe: the library that is preloaded into a job's processes, or linked into a program.
//!
//! It reaches shells and launchers too, so it links to no runtime, and does nothing in a process until that
//! uses one. `build.rs` compiles it with a bare `rustc`.
//!
//! ```text
//! MPI_Send ──────────► mpi ────┬─► the next definition: another tool's, or the runtime's
//! shmem_long_put ────► pgas ───┴────────────┐
//! OMPT ──────────────► openmp ──────────────┤
//! gasp_event_notify ─► gasp ───┬─► regions ─┴─► buffer
//! kokkosp_begin_… ───► kokkos ─┤
//! rankspan_begin ────► c_api ──┘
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
mod callers;
#[cfg(not(archive))]
mod escape;
mod foreign;
#[cfg(not(archive))]
mod frame;
mod gasp;
#[cfg(not(archive))]
mod kokkos;
mod loader;
#[cfg(not(archive))]
mod lock;
#[cfg(not(archive))]
mod modules;
#[cfg(not(archive))]
mod mpi;
#[cfg(not(archive))]
mod old_glibc;
#[cfg(not(archive))]
mod openmp;
#[cfg(not(archive))]
mod pgas;
mod reaper;
mod regions;
#[cfg(not(archive))]
mod sanitizers;
#[cfg(not(archive))]
mod shared_writer;
#[cfg(not(archive))]
mod start;
#[cfg(not(archive))]
mod unwinder;
#[cfg(not(archive))]
mod weak;
#[cfg(not(archive))]
mod yama;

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
