//! Spans as the analysis needs them, whether they come from an agent or from an output folder.

use serde::{Deserialize, Serialize};

/// A place in the table of sites that comes with the records.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct SiteId(pub usize);

/// What a report needs of a span. Sorting brings a step's together: roots, rows, and calls by end.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Record {
    pub step: StepKey,
    pub part: Part,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct StepKey {
    /// Only a root span has the step's number, and the root may be in the folder of another node.
    pub number: Option<u64>,
    pub id: u64,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Part {
    Root(Root),
    Row(Row),
    Call(Call),
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Root {
    /// Of a step's roots, the one that names the closing call comes last.
    pub name: String,
    pub number: u64,
    pub trace: u128,
    pub is_partial: bool,
    /// The step was kept only for being slow or failing, and is not part of the random sample.
    pub is_exception: bool,
}

/// A rank's span in one of the step's traces. Times are nanoseconds since 1970.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Row {
    pub rank: u32,
    pub start: u64,
    pub end: u64,
    pub id: u64,
    pub compute_ns: Option<u64>,
    pub threshold: u64,
    /// The span states no threshold, because its step is not part of the random sample.
    pub is_exception: bool,
    /// This rank or another was suspended for some of the time.
    pub is_suspended: bool,
    /// The job is so large that the step has none of this rank's calls.
    pub is_summarized: bool,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Call {
    pub end: u64,
    pub start: u64,
    pub rank: u32,
    pub id: u64,
    pub thread: Option<u32>,
    pub site: SiteId,
    pub peer: Option<u32>,
    pub tag: Option<i32>,
    pub bytes: Option<u64>,
    /// A hash of the communicator's name.
    pub communicator: Option<u64>,
    /// The span ids of the sends whose messages this call received.
    pub sends: Vec<u64>,
    pub error: Option<Box<str>>,
    /// The handler's id, for an active message.
    pub handler: Option<u32>,
}
