//! Counts the steps that have been exported.

use crate::agent::data::{KeptSteps, SourceKind, Step};

/// A runtime's own trace has the ranks' steps over again, so it is counted apart.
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
