//! The formats that can be imported, and what a parser has to do.

use super::input::Input;
use super::{Remarks, gasnet};
use crate::model::settings::Settings;
use anyhow::Result;

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Format {
    /// GASNet-1 and GASNet-EX trace and statistics files
    Gasnet,
}

/// How sure a format is that some bytes are its own.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Likeness {
    None,
    /// A record or two, as a note that quotes a trace has too.
    Slight,
    Clear,
}

impl Format {
    pub const ALL: [Self; 1] = [Self::Gasnet];

    pub fn likeness(self, bytes: &[u8]) -> Likeness {
        match self {
            Self::Gasnet => gasnet::likeness(bytes),
        }
    }

    /// For the message that refuses a file.
    pub fn expected(self) -> &'static str {
        match self {
            Self::Gasnet => gasnet::EXPECTED,
        }
    }

    /// `now` dates a recording that does not say when it was made.
    pub fn parser(self, now: u64, settings: &Settings) -> Box<dyn Parser> {
        match self {
            Self::Gasnet => Box::new(gasnet::Parser::new(now, settings.level)),
        }
    }
}

/// How far an input has been read. Ranks' clocks differ, but they all leave a barrier together, so
/// time counts from the end of the last step.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Reached {
    pub steps: u64,
    pub ns: u64,
}

/// One parser reads all of an import's inputs, by turns, and emits their `tracing` events.
pub trait Parser {
    /// Reads a little of an input. `None` once that is used up.
    fn turn(&mut self, input: &mut Input) -> Result<Option<Reached>>;

    /// Emits what only the end of all inputs settles.
    fn finish(&mut self, remarks: &mut Remarks);
}
