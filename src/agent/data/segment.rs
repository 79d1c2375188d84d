//! Where a step lies in one process's rings.

use super::StepKey;
use crate::agent::time::Ticks;
use crate::buffer::record::Position;
use smallvec::SmallVec;
use std::ops::Range;

/// One range for each of the process's threads.
pub type RecordRanges = SmallVec<[Range<Position>; 1]>;

/// One rank's step, or a part of one. A process's segments follow each other without gap or overlap.
#[derive(Clone, Debug, Default)]
pub struct StepSegment {
    pub key: StepKey,
    pub time: Range<Ticks>,
    pub records: RecordRanges,
    pub end: SegmentEnd,
    /// Its length.
    pub seconds: f64,
    /// The part of that which the thread that ends the steps spent outside the runtime, if that is known.
    pub compute_seconds: Option<f64>,
    /// The part in which any rank of the world was suspended.
    pub suspended_seconds: f64,
    /// Whether a call failed in it. For a step's last part, whether one failed in the whole step.
    pub has_failed: bool,
    /// Whether `MPI_Pcontrol` had switched spans off at its end.
    pub is_paused: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum SegmentEnd {
    /// The rank is still in the step, and the segment holds the records so far.
    #[default]
    Open,
    /// The step ends.
    Step {
        /// The index of the thread that ended it.
        thread: usize,
        /// `None` if the program marked the end itself.
        closing: Option<ClosingCall>,
        /// The length of all its parts together. `None` if a rank was suspended in one of them.
        whole_seconds: Option<f64>,
    },
    /// The step goes on in another part.
    Part,
    /// The process has ended.
    Exit { has_crashed: bool },
    /// The rank has overwritten the ends of these steps, so the segment covers them all.
    Overrun { steps: Range<u64> },
}

/// The collective that ends a step.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ClosingCall {
    pub site: u16,
    pub arrival: Ticks,
}

impl StepSegment {
    pub fn calls(&self) -> u64 {
        let calls = |range: &Range<Position>| {
            (range.end.number.wrapping_sub(range.start.number) as i32).max(0)
        };
        self.records.iter().map(|range| calls(range) as u64).sum()
    }
}
