//! Passes over many short steps at once, where a job makes them by the hundred thousand a second.

use super::Segmenter;
use crate::agent::data::StepKey;
use crate::agent::source::Source;
use crate::agent::time::Ticks;
use crate::buffer::reader::Until;
use crate::buffer::record::Mark;

const MARKS_AT_ONCE: u64 = 128;

impl Segmenter {
    /// The mark that ends the step which is this many behind the current one.
    fn mark_ahead(&self, source: &Source, steps: u64) -> Option<Mark> {
        let position = self.threads.get(self.driver)?.first_mark_position().checked_add(steps)?;
        source
            .buffer(self.driver)
            .mark_at(position)
            .filter(|mark| mark.step.wrapping_sub(steps) == self.key.number)
    }

    /// How many of the next steps, up to `most`, have ended without a failure and within `seconds` together.
    /// It reads only a few marks, and may give half as many as there are.
    pub fn uneventful_steps(&self, source: &Source, most: u64, seconds: f64) -> u64 {
        let Some(cursor) = self.threads.get(self.driver).filter(|_| self.key.part == 0) else {
            return 0;
        };
        let head = source.buffer(self.driver).mark_ring().readable().end;
        let ended = head.saturating_sub(cursor.first_mark_position());
        let is_uneventful = |steps: &u64| {
            self.mark_ahead(source, steps - 1).is_some_and(|last| {
                last.failed_at == self.failed_at
                    && source.rate.seconds(Ticks(last.end).since(self.start)) < seconds
            })
        };
        let halves = std::iter::successors(Some(most.min(ended)), |steps| Some(steps / 2));
        halves.take_while(|steps| *steps > 0).find(is_uneventful).unwrap_or(0)
    }

    /// How many of the next steps, up to `most`, pass a test of their keys and lengths.
    pub fn steps_while(
        &self,
        source: &Source,
        most: u64,
        passes: impl Fn(StepKey, Ticks) -> bool,
    ) -> u64 {
        let Some(cursor) = self.threads.get(self.driver) else { return 0 };
        let (mut position, mut key, mut start) =
            (cursor.first_mark_position(), self.key, self.start);
        let (end, mut marks) = (self.key.number.saturating_add(most), Vec::new());
        loop {
            marks.clear();
            source.buffer(self.driver).read_marks(
                &mut position,
                MARKS_AT_ONCE.min(end - key.number),
                &mut marks,
            );
            for mark in &marks {
                if mark.step != key.number || !passes(key, Ticks(mark.end).since(start)) {
                    return key.number - self.key.number;
                }
                (key, start) = (
                    StepKey { number: key.number + 1, part: 0, id: mark.next_id },
                    Ticks(mark.end),
                );
            }
            if marks.is_empty() {
                return key.number - self.key.number;
            }
        }
    }

    /// Moves on by this many steps, and gives their length. `None` if their marks have been overwritten.
    pub fn skip(&mut self, source: &Source, steps: u64) -> Option<Ticks> {
        let (last, driver) = (self.mark_ahead(source, steps.checked_sub(1)?)?, self.driver);
        let (end, length) = (Ticks(last.end), Ticks(last.end).since(self.start));
        self.take_records(source, |thread, _| match thread == driver {
            true => Until::Position(last.records),
            false => Until::Ticks(last.end),
        });
        self.threads[driver].skip_marks(steps);
        self.key = StepKey { number: last.step.saturating_add(1), part: 0, id: last.next_id };
        (self.start, self.step_start, self.runtime_ticks) =
            (end, end, Some(Ticks(last.runtime_ticks)));
        Some(length)
    }
}

#[cfg(test)]
mod tests {
    use crate::agent::testing::TestRank;

    #[test]
    fn after_skipping_the_next_segments_are_the_same_as_without() {
        let rank = TestRank::new();
        (0..40).for_each(|step| {
            _ = rank.call("MPI_Send", 2 * step..2 * step + 1).barrier(2 * step + 1..2 * step + 2)
        });
        rank.barrier(300..301);
        let all = rank.segments(&mut rank.segmenter(), 800);
        let mut segmenter = rank.segmenter();
        segmenter.begin_round(&rank.source);
        assert_eq!(segmenter.uneventful_steps(&rank.source, 100, 0.1), 20, "the last step is slow");
        assert_eq!(segmenter.steps_while(&rank.source, 100, |key, _| key.id != all[17].key.id), 17);
        assert_eq!(segmenter.steps_while(&rank.source, 9, |_, _| true), 9);
        segmenter.skip(&rank.source, 17).unwrap();
        assert_eq!(
            format!("{:?}", rank.segments(&mut segmenter, 800)),
            format!("{:?}", &all[17..])
        );
    }
}
