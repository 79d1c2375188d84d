//! Lets all ranks of a world pass over the steps that none of them would keep.
//!
//! One rank's marks are read, to find the next step that may be kept by chance. Of the other ranks a few
//! marks show that nothing was slow or has failed before that step.

use super::Pipeline;
use super::process::Process;
use crate::agent::sample::{SLOW_SECONDS, STEPS_BEFORE_CRASH};

/// Fewer steps are not worth it.
const LEAST_STEPS: u64 = 8;

impl Pipeline {
    /// Says whether it has passed over any.
    pub(super) fn skip_ordinary_steps(&mut self, world: u64) -> bool {
        self.try_to_skip(world).is_some()
    }

    fn try_to_skip(&mut self, key: u64) -> Option<()> {
        let is_in_world =
            |process: &&mut Box<Process>| process.world == key && !process.segmenter.is_finished();
        let mut processes = Vec::from_iter(self.processes.values_mut().filter(is_in_world));
        let current = |process: &Process| process.segmenter.current_step();
        let mut end = u64::MAX;
        for process in &processes {
            let (number, Process { source, segmenter, sampler, .. }) =
                (current(process).number, &***process);
            let steps = segmenter.uneventful_steps(source, end.checked_sub(number)?, SLOW_SECONDS);
            let may_skip =
                steps >= LEAST_STEPS && source.has_node_ticks() && !sampler.keeps_open_step();
            end = may_skip.then_some(number + steps)?;
        }
        let hindmost = processes.iter().min_by_key(|it| (current(it).number, it.source.rank))?;
        let (stages, first) = (self.worlds.get(key), current(hindmost));
        let test = stages.sampler.test_for_skipping(&stages.world, first, hindmost.source.rate)?;
        let steps = hindmost.segmenter.steps_while(&hindmost.source, end - first.number, test);
        // The step after these may be one in which a rank has died.
        let end = (steps >= LEAST_STEPS).then(|| first.number + steps - STEPS_BEFORE_CRASH)?;
        for process in &mut processes {
            let steps = end.saturating_sub(current(process).number);
            if let Some(length) = process.segmenter.skip(&process.source, steps) {
                process.sampler.note_skipped(steps, process.source.rate.seconds(length));
            }
        }
        Some(())
    }
}
