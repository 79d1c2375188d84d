//! The first stage: divides a process's records into steps, and long steps into parts.
//!
//! The thread that ended a step has marked the place in its ring. The records of other threads are
//! divided by time. No record is read here, so the agent reads at most the mark of a step that is not kept.

mod marks;
mod skip;

use super::data::{ClosingCall, RecordRanges, SegmentEnd, StepKey, StepSegment};
use super::source::Source;
use super::time::{Nanos, Now, Periods, Ticks, WallClock};
use crate::buffer::layout::Word;
use crate::buffer::reader::Until;
use crate::buffer::record::{Mark, Position};
use marks::ThreadCursor;

/// How long a step's end is left alone while a region that belongs to the step may still close.
const REGION_GRACE_SECONDS: f64 = 0.25;
/// A step that ends this long after the round began shows that the agent has been suspended meanwhile.
const STALE_ROUND_SECONDS: f64 = 0.5;

pub struct Segmenter {
    threads: Vec<ThreadCursor>,
    /// The step or part that the next segment belongs to, and its start.
    key: StepKey,
    start: Ticks,
    /// When the first part of that step began, and when a call had last failed by then.
    step_start: Ticks,
    failed_at: u64,
    /// The thread that ended the last step, and its time in the runtime at `start`.
    driver: usize,
    runtime_ticks: Option<Ticks>,
    /// The round in which a mark from the future was left for the next round.
    deferred_in: Option<Ticks>,
    is_finished: bool,
}

/// What a round of the agent gives the segmenter.
#[derive(Clone, Copy)]
pub struct SegmentInput<'a> {
    pub source: &'a Source,
    pub clock: &'a WallClock,
    pub now: Now,
    /// When any rank of the world was suspended, and when this one was while outside the runtime.
    pub world_suspended: &'a Periods,
    pub suspended_computing: &'a Periods,
}

#[derive(Clone, Copy)]
enum Boundary {
    Mark {
        thread: usize,
        mark: Mark,
    },
    /// The step goes on in the part that begins at this second of the wall clock.
    Part {
        ticks: Ticks,
        second: u64,
    },
    Exit {
        ticks: Ticks,
    },
}

pub enum Next {
    Segment(StepSegment),
    /// The rank is still in the current step. [`Segmenter::take_open`] gives its records so far.
    Open,
    /// There is nothing more in this round.
    Nothing,
}

impl Boundary {
    fn ticks(self) -> Ticks {
        match self {
            Self::Mark { mark, .. } => Ticks(mark.end),
            Self::Part { ticks, .. } | Self::Exit { ticks } => ticks,
        }
    }
}

impl Segmenter {
    /// It goes on where an earlier agent left off.
    pub fn new(source: &Source) -> Self {
        let checkpoint = &source.buffer(0).tables.checkpoint;
        let ([number, part, id, ticks], is_resumed) =
            (checkpoint.step.each_ref().map(Word::get), checkpoint.seen.get() != 0);
        let start = if is_resumed { Ticks(ticks) } else { source.start() };
        Self {
            threads: Vec::new(),
            key: if is_resumed { StepKey { number, part, id } } else { StepKey::default() },
            start,
            step_start: start,
            failed_at: 0,
            driver: 0,
            runtime_ticks: (!is_resumed).then_some(Ticks(0)),
            deferred_in: None,
            is_finished: false,
        }
    }

    pub fn current_step(&self) -> StepKey {
        self.key
    }

    /// The index of the thread that ends the steps.
    pub fn driver(&self) -> usize {
        self.driver
    }

    /// Whether the process has ended, and its last segment has been given.
    pub fn is_finished(&self) -> bool {
        self.is_finished
    }

    /// Call it before the segments of a round are taken.
    pub fn begin_round(&mut self, source: &Source) {
        self.threads.extend(source.buffers().skip(self.threads.len()).map(ThreadCursor::new));
        let threads = self.threads.iter_mut().zip(source.buffers());
        threads.for_each(|(cursor, buffer)| cursor.settled = buffer.end_of_records());
    }

    pub fn next(&mut self, input: SegmentInput<'_>) -> Next {
        if self.is_finished {
            return Next::Nothing;
        }
        match self.next_boundary(input) {
            None => Next::Open,
            Some(Boundary::Mark { thread, mark }) if self.must_wait(thread, mark, input) => {
                Next::Nothing
            }
            Some(boundary) => Next::Segment(self.take_segment(boundary, input)),
        }
    }

    /// The records of the current step so far, if there are any.
    pub fn take_open(&mut self, source: &Source) -> Option<StepSegment> {
        let records = self.take_records(source, |_, cursor| Until::Position(cursor.settled));
        let has_any = records.iter().any(|range| range.start.slot < range.end.slot);
        has_any.then(|| StepSegment {
            key: self.key,
            time: self.start..self.start,
            records,
            ..Default::default()
        })
    }

    fn next_boundary(&mut self, input: SegmentInput<'_>) -> Option<Boundary> {
        let mark = loop {
            let threads = self.threads.iter_mut().zip(input.source.buffers()).enumerate();
            let marks = threads.filter_map(|(thread, (cursor, buffer))| {
                Some((thread, cursor.first_mark(buffer)?))
            });
            match marks.min_by_key(|(_, mark)| mark.step) {
                // Two threads ended steps at once, and the later step was seen first.
                Some((thread, mark)) if mark.step < self.key.number => {
                    self.threads[thread].take_mark()
                }
                first => break first.map(|(thread, mark)| Boundary::Mark { thread, mark }),
            }
        };
        let known = mark.or(input.source.end.map(|ticks| Boundary::Exit { ticks }));
        let limit = known.map_or(input.now.ticks, |known| known.ticks().min(input.now.ticks));
        self.part_before(limit, input).or(known)
    }

    /// A running step is divided at each whole second of the wall clock, once it is a second old.
    fn part_before(
        &self,
        limit: Ticks,
        SegmentInput { source, clock, .. }: SegmentInput<'_>,
    ) -> Option<Boundary> {
        // A start from before the agent's own may be a stray write, and must not make parts without end.
        let start = self.start.max(clock.start());
        if !source.has_node_ticks() || source.rate.seconds(limit.since(start)) < 0.9 {
            return None;
        }
        let Nanos(start_ns) = clock.at(start);
        let second = match self.key.part {
            0 => start_ns.div_ceil(Nanos::A_SECOND) + 1,
            _ => (start_ns + Nanos::A_SECOND / 2) / Nanos::A_SECOND + 1,
        };
        let ticks = start + source.rate.ticks((second * Nanos::A_SECOND - start_ns) as f64 * 1e-9);
        (ticks < limit).then_some(Boundary::Part { ticks, second })
    }

    fn must_wait(
        &mut self,
        thread: usize,
        mark: Mark,
        SegmentInput { source, now, .. }: SegmentInput<'_>,
    ) -> bool {
        if !source.has_node_ticks() {
            return false;
        }
        let ahead = (mark.end as f64 - now.ticks.0 as f64) * source.rate.0;
        if ahead > STALE_ROUND_SECONDS {
            // Only the next round finds a suspension out. A mark that is still ahead then is a stray write.
            return *self.deferred_in.get_or_insert(now.ticks) == now.ticks;
        }
        self.deferred_in = None;
        // The writer moves its last mark behind a region that closes just after the step.
        source.is_running()
            && self.threads[thread].ends_with(mark)
            && ahead.abs() < REGION_GRACE_SECONDS
    }

    fn take_records(
        &mut self,
        source: &Source,
        until: impl Fn(usize, &ThreadCursor) -> Until,
    ) -> RecordRanges {
        let take = |(thread, cursor): (usize, &mut ThreadCursor)| {
            let (start, until) = (cursor.next_record, until(thread, cursor));
            source.buffer(thread).skip(&mut cursor.next_record, until);
            start..cursor.next_record
        };
        self.threads.iter_mut().enumerate().map(take).collect()
    }

    fn take_segment(&mut self, boundary: Boundary, input: SegmentInput<'_>) -> StepSegment {
        let (source, time) = (input.source, self.start..boundary.ticks());
        let records = self.take_records(source, |index, cursor| match boundary {
            Boundary::Mark { thread, mark } if thread == index => Until::Position(mark.records),
            Boundary::Exit { .. } => Until::Position(cursor.settled),
            _ => Until::Ticks(time.end.0),
        });
        let (driver, runtime_ticks) = match boundary {
            Boundary::Mark { thread, mark } => (thread, Ticks(mark.runtime_ticks)),
            _ => (self.driver, Ticks(source.buffer(self.driver).ticks_in_runtime(time.end.0))),
        };
        let in_runtime = self
            .runtime_ticks
            .filter(|_| driver == self.driver)
            .map(|before| runtime_ticks.since(before));
        let compute =
            in_runtime.map(|ticks| input.suspended_computing.outside(time.clone()).since(ticks));
        let (key, (end, has_failed)) = (self.key, self.pass(boundary, input));
        (self.start, self.driver, self.runtime_ticks) = (time.end, driver, Some(runtime_ticks));
        StepSegment {
            key,
            records,
            end,
            has_failed,
            seconds: source.rate.seconds(time.end.since(time.start)),
            compute_seconds: compute.map(|ticks| source.rate.seconds(ticks)),
            suspended_seconds: source.rate.seconds(input.world_suspended.overlap(time.clone())),
            is_paused: match boundary {
                Boundary::Mark { mark, .. } => mark.is_paused,
                _ => source.buffer(0).tables.settings.is_paused.get() != 0,
            },
            time,
        }
    }

    /// Moves on to the step or part behind the boundary. Gives the end of the segment before it, and
    /// whether a call has failed there.
    fn pass(&mut self, boundary: Boundary, input: SegmentInput<'_>) -> (SegmentEnd, bool) {
        let source = input.source;
        match boundary {
            Boundary::Mark { thread, mark } => {
                let whole =
                    std::mem::replace(&mut self.step_start, Ticks(mark.end))..Ticks(mark.end);
                let was_suspended = input.world_suspended.overlap(whole.clone()) > Ticks(0);
                let steps = self.key.number..mark.step.saturating_add(1);
                self.key = StepKey { number: steps.end, part: 0, id: mark.next_id };
                self.threads[thread].take_mark();
                let end = match mark.step == steps.start {
                    true => SegmentEnd::Step {
                        thread,
                        closing: mark
                            .site
                            .map(|site| ClosingCall { site, arrival: Ticks(mark.arrival) }),
                        whole_seconds: (!was_suspended)
                            .then(|| source.rate.seconds(whole.end.since(whole.start))),
                    },
                    false => SegmentEnd::Overrun { steps },
                };
                (end, std::mem::replace(&mut self.failed_at, mark.failed_at) != mark.failed_at)
            }
            Boundary::Part { ticks, second } => {
                self.key.part = second;
                (
                    SegmentEnd::Part,
                    (self.start..=ticks).contains(&Ticks(source.header().failed_at.get())),
                )
            }
            Boundary::Exit { .. } => {
                self.is_finished = true;
                let has_failed = source.header().failed_at.get() != self.failed_at;
                (SegmentEnd::Exit { has_crashed: source.has_crashed() }, has_failed)
            }
        }
    }

    /// Tells a rank that waits for room, and any agent that takes over, how far this one has come.
    /// `needed` gives the first record of a thread that must not be overwritten yet, if there is one.
    pub fn leave_checkpoint(
        &self,
        source: &Source,
        needed: impl Fn(usize, Position) -> Option<Position>,
    ) {
        for (thread, (cursor, buffer)) in self.threads.iter().zip(source.buffers()).enumerate() {
            let checkpoint = &buffer.tables.checkpoint;
            checkpoint.slot.set(cursor.next_record.slot);
            checkpoint.number.set(cursor.next_record.number.into());
            // These are release stores, so that the writer reuses no slot that is still being read.
            checkpoint
                .free_records
                .publish(needed(thread, cursor.next_record).unwrap_or(cursor.settled).slot);
            checkpoint.free_marks.publish(cursor.first_mark_position());
        }
        let words = [self.key.number, self.key.part, self.key.id, self.start.0];
        source
            .buffer(0)
            .tables
            .checkpoint
            .step
            .iter()
            .zip(words)
            .for_each(|(word, value)| word.set(value));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::agent::testing::{TestRank, at};

    fn outline(segments: &[StepSegment]) -> Vec<(u64, u64, u64)> {
        segments.iter().map(|it| (it.key.number, it.key.part, it.calls())).collect()
    }

    #[test]
    fn segments_cover_every_call_once_and_know_the_time_outside_the_runtime() {
        let mut rank = TestRank::new();
        rank.call("MPI_Send", 10..20).barrier(90..100).barrier(100..150).call("MPI_Send", 160..170);
        rank.end_at(200);
        let segments = rank.segments(&mut rank.segmenter(), 1_000);
        assert_eq!(outline(&segments), [(0, 0, 2), (1, 0, 1), (2, 0, 1)]);
        let compute = segments.iter().map(|it| (it.compute_seconds.unwrap() * 1e3).round());
        assert_eq!(Vec::from_iter(compute), [80.0, 0.0, 40.0]);
        assert_eq!(segments[2].end, SegmentEnd::Exit { has_crashed: true });
    }

    #[test]
    fn a_long_step_is_divided_at_whole_seconds() {
        let rank = TestRank::new();
        rank.call("MPI_Send", 500..600).call("MPI_Send", 1_500..1_600).barrier(2_400..2_500);
        let segments = rank.segments(&mut rank.segmenter(), 2_900);
        assert_eq!(outline(&segments), [(0, 0, 1), (0, 1, 1), (0, 2, 1)]);
        assert!(matches!(
            segments[2].end,
            SegmentEnd::Step { whole_seconds: Some(2.49..2.51), .. }
        ));
    }

    #[test]
    fn steps_whose_marks_were_overwritten_become_one_segment() {
        let rank = TestRank::new();
        (0..100).for_each(|step| _ = rank.barrier(step..step + 1));
        let segments = rank.segments(&mut rank.segmenter(), 500);
        assert_eq!(segments[0].end, SegmentEnd::Overrun { steps: 0..38 });
        assert_eq!(segments.iter().map(StepSegment::calls).sum::<u64>(), 100);
    }

    #[test]
    fn a_new_agent_goes_on_behind_the_checkpoint() {
        let (mut rank, mut first) = (TestRank::new(), None);
        rank.barrier(0..10).call("MPI_Send", 20..30);
        rank.segments(first.insert(rank.segmenter()), 100);
        first.unwrap().leave_checkpoint(&rank.source, |_, _| None);
        rank.source.note_served(at(100));
        rank.barrier(110..120);
        assert_eq!(outline(&rank.segments(&mut rank.segmenter(), 500)), [(1, 0, 2)]);
    }
}
