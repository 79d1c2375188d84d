//! Tests of the whole product: each runs the `rankspan` command and reads back what it exported.
//!
//! They are one binary, because linking takes longer than most of them. Those that need more than
//! Rust and a C compiler are ignored, with the reason; `scripts/test` installs that and runs them.

mod backends;
mod bridge;
mod c_api;
mod cluster;
mod control;
mod corpus;
mod coverage;
mod dashboards;
mod deltas;
mod deploy;
mod disk;
mod export;
mod follow;
mod gasnet;
mod gasp;
mod harmless;
mod import_files;
mod install;
mod jobs;
mod layer;
mod links;
#[cfg(not(feature = "macros-off"))]
mod loading;
mod macros;
mod models;
mod mpi;
mod mpich;
mod node;
mod options;
mod otf2;
mod outages;
mod picl;
mod probe;
mod report;
mod rlog;
mod run;
mod sampling;
mod source_lines;
mod stuck;
mod support;
mod survival;
mod tree;
