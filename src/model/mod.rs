//! The definitions that every other part shares: categories, the class table, masks, settings and ids.
//!
//! The probe compiles this module with a bare `rustc`, so it uses `std` alone.

pub mod attributes;
mod choices;
pub mod hash;
pub mod histogram;
pub mod hydra;
pub mod launcher;
pub mod mask;
mod module;
pub mod mpi;
pub mod names;
pub mod openmp;
#[allow(dead_code, reason = "most of it is for the probe and `build.rs`")]
pub mod pgas;
pub mod quantity;
pub mod ranges;
pub mod rules;
pub mod series;
pub mod settings;
pub mod table;
mod vocabulary;

pub use module::Module;
pub use vocabulary::{Category, Direction, Level, Runtime, TimeClass};

/// What is counted under one name: `PUT_NB`, `MPI_Send`, a user's region.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Operation {
    pub name: String,
    pub runtime: Runtime,
    pub category: Category,
    /// The runtime's own class, such as GASNet's letter.
    pub class: Option<String>,
}

impl Operation {
    /// Whether the rank is inside the runtime during it. A user's regions are part of its computing, and
    /// so is all that its threads do among themselves.
    pub fn is_runtime(&self) -> bool {
        self.category != Category::User && self.runtime != Runtime::OpenMp
    }

    /// Whether it ends all ranks of the job.
    pub fn aborts_job(&self) -> bool {
        ["MPI_Abort", "shmem_global_exit", "error stop"].contains(&self.name.as_str())
    }

    /// Whether it shows that the program uses OpenSHMEM's C interface. The Fortran interface, which
    /// is not traced, calls C's functions only to start and to end.
    pub fn is_of_c_shmem(&self) -> bool {
        self.runtime == Runtime::Shmem && self.category != Category::Lifecycle
    }

    /// Whether the rank's work begins when it returns.
    pub fn starts_runtime(&self) -> bool {
        self.name.starts_with("MPI_Init") || pgas::STARTS.contains(&self.name.as_str())
    }
}

/// Where in the user's program an operation was called.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Place {
    #[default]
    Unknown,
    Source {
        file: String,
        line: Option<u32>,
    },
    /// A return address, relative to the load address of its program or library.
    Code {
        module: Module,
        address: u64,
    },
}

/// Writes one line of rankspan's own to standard error. Unlike `eprintln!`, it cannot panic.
pub fn say(message: impl std::fmt::Display) {
    use std::io::Write;
    // One write, so that the lines of many ranks do not interleave.
    let line = format!("rankspan: {}\n", printable(&message.to_string()));
    let _ = std::io::stderr().write_all(line.as_bytes());
}

/// Escapes control characters, so that text from a trace cannot drive a terminal.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        if character.is_control() {
            shown.extend(character.escape_default());
        } else {
            shown.push(character);
        }
    }
    shown
}

/// Open MPI passes every variable with this prefix to other nodes. `run` copies rankspan's variables
/// under it when the usual way would garble them.
pub const CARRIER: &str = "OMPI_";

/// An environment variable's value. An empty one counts as unset, as OpenTelemetry specifies.
pub fn variable(name: &str) -> Option<String> {
    let value = std::env::var(name).or_else(|_| std::env::var(format!("{CARRIER}{name}")));
    value.ok().filter(|value| !value.is_empty())
}
