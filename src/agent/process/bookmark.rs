//! Tells a rank that waits for room, and any agent that takes over, how far this one has come.

use super::Process;
use super::cutting::{Begin, Inside};
use crate::agent::{Timeline, step::StepKey};
use crate::buffer::layout::{Checkpoint, Word};

impl Begin {
    /// Where an earlier agent left off.
    pub fn resumed(bookmark: &Checkpoint) -> Option<Self> {
        let [number, part, id, ticks] = bookmark.step.each_ref().map(Word::get);
        let (step, inside) = (StepKey { number, part, id }, Inside { lane: 0, ticks: None });
        (bookmark.seen.get() != 0).then_some(Self { step, ticks, inside })
    }
}

impl Process {
    /// Whether an earlier agent has served it. Ask before its first turn.
    pub fn is_resumed(&self) -> bool {
        self.begin.inside.ticks.is_none()
    }

    pub(super) fn leave_bookmark(&mut self, timeline: &Timeline) {
        if timeline.is_replay() {
            return;
        }
        // Nothing of a step that is not kept so far is worth a rank's waiting.
        let needs_records = self.taking.is_some() || self.is_behind;
        self.threads.iter().for_each(|thread| thread.leave_bookmark(needs_records));
        let (bookmark, Begin { step, ticks, .. }) =
            (&self.threads[0].buffer().tables.checkpoint, self.begin);
        bookmark
            .step
            .iter()
            .zip([step.number, step.part, step.id, ticks])
            .for_each(|(word, value)| word.set(value));
        bookmark.seen.set(self.end.unwrap_or(timeline.now()));
        self.was_seen_alive |= self.is_running();
    }

    /// The share of its fullest ring that it has written since it was last asked, if that can matter.
    pub fn filled(&mut self) -> f64 {
        let is_reading = self.taking.is_some();
        self.threads.iter_mut().map(|thread| thread.filled(is_reading)).fold(0.0, f64::max)
    }
}
