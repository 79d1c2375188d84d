//! The formats that can be imported, and what a parser has to do.

use super::input::Input;
use super::{Remarks, gasnet, mpich, picl, rlog};
use crate::model::settings::Settings;
use anyhow::Result;

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Format {
    /// GASNet-1 and GASNet-EX trace and statistics files
    Gasnet,
    /// The debug log of MPICH
    Mpich,
    /// MPICH's binary .irlog and .rlog files
    Rlog,
    /// PICL 2.0 and MPICL trace files
    Picl,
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
    pub const ALL: [Self; 4] = [Self::Gasnet, Self::Mpich, Self::Rlog, Self::Picl];

    pub fn likeness(self, bytes: &[u8]) -> Likeness {
        match self {
            Self::Gasnet => gasnet::likeness(bytes),
            Self::Mpich => mpich::likeness(bytes),
            Self::Rlog => rlog::likeness(bytes),
            Self::Picl => picl::likeness(bytes),
        }
    }

    /// For the message that refuses a file.
    pub fn all_expected(given: Option<Self>) -> String {
        match given {
            Some(format) => format!("expected {}", format.expected()),
            None => format!(
                "expected {}, within the first 4 MiB (--format searches a whole file)",
                Self::ALL.map(Self::expected).join(", or ")
            ),
        }
    }

    fn expected(self) -> &'static str {
        match self {
            Self::Gasnet => gasnet::EXPECTED,
            Self::Mpich => mpich::EXPECTED,
            Self::Rlog => rlog::EXPECTED,
            Self::Picl => picl::EXPECTED,
        }
    }

    /// `now` dates a recording that does not say when it was made.
    pub fn parser(self, now: u64, settings: &Settings) -> Box<dyn Parser> {
        match self {
            Self::Gasnet => Box::new(gasnet::Parser::new(now, settings)),
            Self::Mpich => Box::new(mpich::Parser::new(now, settings)),
            Self::Rlog => Box::new(rlog::Parser::new(now, settings)),
            Self::Picl => Box::new(picl::Parser::new(now)),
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
    /// Reads a little of an input. `None` once that is used up, for good or for now.
    fn turn(&mut self, input: &mut Input) -> Result<Option<Reached>>;

    /// Emits what waits for a next record, which may be long in coming.
    fn pause(&mut self) {}

    /// Emits what only the end of all inputs settles.
    fn finish(&mut self, remarks: &mut Remarks);
}
