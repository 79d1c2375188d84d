//! Remembers where the steps that were not kept lie in the rings, to go back for one that matters.
//!
//! That may show only on another rank, or at the end of a step whose first parts are long past.

use super::cutting::{Begin, Boundary, Stretch};
use super::{Process, Reading, STEPS_A_TURN};
use crate::agent::{sampling::Kept, step::StepKey};
use crate::buffer::record::Position;

/// No rank is read more than two turns ahead of another that has something to read.
const REMEMBERED: usize = 3 * STEPS_A_TURN as usize;

pub struct Passed {
    stretch: Stretch,
    /// Where it begins in the first thread, and in any others.
    first: Position,
    others: Box<[Position]>,
    /// It is a part in which no call ended.
    is_empty: bool,
}

impl Passed {
    pub fn step(&self) -> StepKey {
        self.stretch.begin.step
    }
}

impl Process {
    pub(super) fn pass_over(&mut self, mut stretch: Stretch, reading: &Reading<'_>) {
        let (first, others) = (
            self.threads[0].cursor,
            self.threads[1..].iter().map(|thread| thread.cursor).collect(),
        );
        let is_empty =
            self.skip_to(stretch.end) == 0 && matches!(stretch.end, Boundary::Part { .. });
        if reading.world.eras.of(stretch.begin.step).sample.is_selective() {
            // Such parts join the next, so that a long wait is one stretch and pushes nothing out.
            let joins = |last: &mut Passed| {
                last.is_empty && last.stretch.end.ticks() == stretch.begin.ticks
            };
            if let Some(empty) = self.passed.pop_back_if(joins) {
                stretch.begin = Begin { step: stretch.begin.step, ..empty.stretch.begin };
            }
            if self.passed.len() == REMEMBERED {
                self.passed.pop_front();
            }
            self.passed.push_back(Passed { stretch, first, others, is_empty });
        }
    }

    pub fn go_back_for_notable_steps(&mut self, reading: &mut Reading<'_>) {
        let Some((oldest, newest)) = self.passed.front().zip(self.passed.back()) else { return };
        for number in reading.world.notables.kept_among(oldest.step().number..=newest.step().number)
        {
            let mut place = self.passed.partition_point(|passed| passed.step().number < number);
            while let Some(step) =
                self.passed.get(place).map(Passed::step).filter(|step| step.number == number)
            {
                match reading.world.notables.reason(step).and_then(|_| self.passed.remove(place)) {
                    Some(passed) => self.read_passed(passed, reading),
                    None => place += 1,
                }
            }
        }
    }

    fn read_passed(
        &mut self,
        Passed { stretch, first, others, .. }: Passed,
        reading: &mut Reading<'_>,
    ) {
        let mut taking =
            self.take(stretch.begin.step, Kept::AfterTheFact, Some(stretch.end), reading);
        let (mut cursors, mut room) = ([&[first], &*others].concat(), usize::MAX);
        self.read(&mut cursors, Some(stretch.end), &mut taking, &mut room, reading);
        self.close_share(stretch, taking, reading);
    }
}
