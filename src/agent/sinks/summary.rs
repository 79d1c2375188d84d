//! What is known of a run when its agent has finished, for the lines that `run` and `import` end with.

use crate::agent::data::{RankSnapshot, SourceKind, Step};
use crate::export::Outcome;
use crate::export::resource::Run;
use crate::stacks::profile::StackProfile;
use std::collections::BTreeMap;
use std::ops::Range;

pub struct Summary {
    pub run: Run,
    pub ranks: Vec<RankSnapshot>,
    pub kept_steps: KeptSteps,
    /// The kept steps, or a sample of them if they were many.
    pub sampled_steps: Vec<Step>,
    /// For each rank that was reported stuck, the last time of that and its snapshot then.
    pub last_stuck: BTreeMap<u32, (u64, RankSnapshot)>,
    pub agent_cpu_seconds: f64,
    pub stacks: StackProfile,
    /// From the first rank's start to the last one's end, in nanoseconds since 1970.
    pub period: Range<u64>,
    pub outcome: Outcome,
    /// False on all but one of a run's nodes.
    pub speaks_for_run: bool,
}

#[derive(Clone, Copy, Default)]
pub struct KeptSteps {
    pub count: u64,
    pub highest_number: Option<u64>,
}

/// Counts the exported steps. A runtime's own trace has the ranks' steps over again, so it is counted apart.
#[derive(Default)]
pub struct StepCounter {
    of_ranks: KeptSteps,
    of_runtime_trace: KeptSteps,
}

impl StepCounter {
    pub fn add_step(&mut self, step: &Step) {
        let kept = if step.source == SourceKind::RuntimeTrace {
            &mut self.of_runtime_trace
        } else {
            &mut self.of_ranks
        };
        if step.is_new {
            *kept = KeptSteps {
                count: kept.count + 1,
                highest_number: kept.highest_number.max(Some(step.key.number)),
            };
        }
    }

    pub fn kept_steps(&self) -> KeptSteps {
        if self.of_ranks.count > 0 { self.of_ranks } else { self.of_runtime_trace }
    }
}
