//! Samples the call stacks of running ranks from outside, and sums them up.
//!
//! ```text
//! a thread on a core ──► perf ─────┐
//! a blocked thread ────► blocked ──┼─► unwind ─► code ──┐
//! a thread in write() ─► io_calls ─┘                    ├─► process ─► Sample ─► StackProfile
//! a Python thread ─────► python ────────────────────────┘
//! ```
//!
//! No rank is stopped or signalled. A stack's bytes are the user's data, so they never leave this
//! module: a [`Sample`] has only functions and lines.

mod blocked;
mod code;
mod io_calls;
mod numbered;
mod perf;
mod permissions;
mod process;
pub mod profile;
mod python;
mod rate;
mod registers;
mod sample;
mod sampler;
mod target;
mod unwind;

pub use numbered::Numbered;
pub use permissions::obstacles;
pub use sample::{Frame, Sample, Tag};
pub use sampler::{Round, Sampler};
pub use target::Target;
