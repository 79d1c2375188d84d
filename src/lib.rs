//! A bridge from HPC runtimes to OpenTelemetry.
//!
//! [`layer()`] turns a program's `tracing` spans and events into operations of its rank. Under
//! `rankspan run` they go to a buffer in shared memory, from which the node's agent makes traces
//! and metrics. The program itself runs no exporter.
//!
//! ```
//! use tracing_subscriber::prelude::*;
//!
//! tracing_subscriber::registry().with(rankspan::layer()).init();
//! for iteration in 0..3 {
//!     let _region = tracing::info_span!("relax", iteration).entered();
//!     tracing::info!(target: "gasnet", op = "PUT_NB", class = "P", peer = 1, bytes = 512);
//!     rankspan::step();
//! }
//! ```
//!
//! # Targets and fields
//!
//! The target names the runtime: `gasnet`, `mpich`, `gasp`, `picl` or `mpi`. A span with any other
//! target is a region of the user's own. An event of a runtime is an operation that takes no time.
//!
//! | Field | Meaning |
//! | --- | --- |
//! | `op` | The operation's name. By default the span's |
//! | `class` | The runtime's own class, which decides the category |
//! | `category` | The category, in place of that |
//! | `peer`, `bytes`, `tag` | The other rank, the payload, and the message's tag |
//! | `file`, `line` | The caller in the user's program |
//! | `rank`, `start_ns`, `end_ns` | For replaying: whose it was, and when, in nanoseconds since 1970 |
//!
//! Other fields become attributes. `INFO` and above is the level *terse*, `DEBUG` is *typical* and
//! `TRACE` is *verbose*.
//!
//! # For the authors of runtimes
//!
//! [`count!`], [`value!`], [`time!`], [`message!`] and [`function!`] make such events and spans, and
//! evaluate nothing while the masks exclude them. [`set_source_line!`] says whose they are.
//!
//! # Features
//!
//! - `sdk` adds `init()`, which exports from inside the program when there is no agent.
//! - `cli`, the default, builds the `rankspan` command too.
//! - `macros-off` compiles the macros away.
//!
//! With neither `sdk` nor `cli`, a program gets the layer and compiles little more than `tracing`.

#![warn(missing_docs, clippy::undocumented_unsafe_blocks)]
// The half of these modules that reads a buffer serves the agent alone.
#![cfg_attr(not(feature = "cli"), allow(unused))]

#[cfg(feature = "cli")]
mod agent;
mod buffer;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
#[cfg(feature = "cli")]
mod control;
#[cfg(feature = "sdk")]
mod export;
#[cfg(feature = "cli")]
mod import;
#[cfg(feature = "cli")]
mod job;
#[cfg(feature = "cli")]
mod launch;
mod layer;
mod macros;
mod model;
#[cfg(feature = "cli")]
mod procfs;
#[cfg(feature = "cli")]
mod report;
#[cfg(feature = "sdk")]
mod sdk;
#[cfg(feature = "cli")]
mod stacks;
#[cfg(feature = "cli")]
mod symbols;

/// The probe shares `buffer` with this crate, and the layer writes the probe's buffers.
const IS_PROBE: bool = false;

#[cfg(feature = "cli")]
#[doc(hidden)]
pub use job::simulate_nodes;
pub use layer::{Layer, layer, step};
#[doc(hidden)]
pub use macros::expansion as __expansion;
pub use macros::{
    FrozenSourceLine, MaskError, mask, set_mask, set_stats_mask, source_line, stats_mask,
};
#[cfg(feature = "sdk")]
pub use sdk::{Guard, init};
