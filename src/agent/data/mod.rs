//! The plain data that the stages hand to each other and to the sinks.

mod counters;
mod decision;
mod node;
pub mod record;
mod segment;
mod serialization;
mod snapshot;
mod step;
mod step_sample;
mod threshold;
mod usage;
mod verdict;
mod wait;
mod world;

pub use counters::{Counters, Histogram, OperationCounters};
pub use decision::{Decision, Keep, TailReason};
pub use node::{KeptSteps, NodeSamples, NodeState};
pub use segment::{ClosingCall, RecordRanges, SegmentEnd, StepSegment};
pub use snapshot::{AgentHealth, DropReason, Losses, RankInfo, RankSnapshot, Snapshot};
pub use step::{
    Call, Detail, Link, RankStep, RankStepEnd, RankTrace, SpanRef, Step, Trace, TraceId,
};
pub use step_sample::{PackedStep, StepSample};
pub use threshold::Threshold;
pub use usage::{ClassSeconds, Death, Exit, Usage, Workers};
pub use verdict::{CoreTime, Finding, Verdict};
pub use wait::{Awaited, Envelope, PendingCall, RankActivity, Stall, Wait};
pub use world::World;

use crate::model::{Operation, attributes::Location};

/// An operation at a place in the program. All ranks share one value for it.
#[derive(Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Site {
    pub operation: Operation,
    pub location: Location,
}

/// Names a step, or one part of a long step, alike on all ranks of a world.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct StepKey {
    pub number: u64,
    /// Zero, or the second of the wall clock at which this later part of a long step begins.
    pub part: u64,
    /// Derived from the collective that began the step. Unlike the number, it stays the same on all
    /// ranks when their threads race.
    pub id: u64,
}

/// Divides the steps that were under way when the settings changed from those that began later.
#[derive(Clone, Copy)]
pub struct SettingsBoundary {
    /// The latest step that any rank had begun, and the second of the wall clock.
    pub step: u64,
    pub second: u64,
}

impl SettingsBoundary {
    pub fn precedes(self, key: StepKey) -> bool {
        key.number > self.step || key.part > self.second
    }
}

/// What writes a process's buffers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SourceKind {
    /// A rank that runs on this node, and times its calls with the node's ticks.
    Rank,
    /// A program that runs on this node, and states the wall times of its events itself.
    SelfTimed,
    /// The bridge, from a runtime's own trace of a rank that runs on this node.
    RuntimeTrace,
    /// An import, from a file whose times are to be moved by this many nanoseconds.
    Recording { shift: i64 },
}

impl SourceKind {
    /// Whether each rank counts time from a start of its own.
    pub fn needs_alignment(self) -> bool {
        matches!(self, Self::RuntimeTrace | Self::Recording { .. })
    }

    pub fn is_recording(self) -> bool {
        matches!(self, Self::Recording { .. })
    }
}

#[cfg(test)]
impl Site {
    pub fn of_mpi(name: &str) -> std::sync::Arc<Self> {
        let (runtime, category) =
            (crate::model::Runtime::Mpi, crate::model::mpi::named(name).unwrap().category);
        let operation = Operation { name: name.into(), runtime, category, class: None };
        Self { operation, location: Location::default() }.into()
    }
}
