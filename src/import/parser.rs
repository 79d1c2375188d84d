//! What the parser of a format has to do.

use super::{Diagnostics, input::Input};
use anyhow::Result;

/// How well some bytes match a format.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum FormatMatch {
    None,
    /// Only a record or two match, as in a text that quotes a trace.
    Weak,
    Clear,
}

/// How far an input has been read. Ranks' clocks differ, but they all leave a barrier together, so
/// time counts from the end of the last step.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct ReadPosition {
    pub steps: u64,
    pub ns: u64,
}

/// One parser reads all of an import's inputs, by turns, and emits their `tracing` events.
pub trait Parser {
    /// Parses the next few records of an input. `None` when the input has no more, for good or for now.
    fn parse_next(&mut self, input: &mut Input) -> Result<Option<ReadPosition>>;

    /// Emits the events that are held back for a next record, which may be long in coming.
    fn pause(&mut self) {}

    /// Emits the events that can be completed only when all inputs have ended.
    fn finish(&mut self, diagnostics: &mut Diagnostics);
}
