//! Cuts a process's records into steps, and long steps into parts.
//!
//! The thread that ended a step has marked the place in its ring. Other threads are cut by time.

use super::{Process, Reading, STEPS_A_TURN};
use crate::agent::rank::DropReason;
use crate::agent::step::StepKey;
use crate::agent::suspension::GAP_SECONDS;
use crate::agent::thread::Thread;
use crate::agent::{Timeline, sampling};
use crate::buffer::{reader::Until, record::Mark};
use std::time::Instant;

/// A turn also ends after this many records.
const RECORDS_A_TURN: usize = 2048;
/// How long a step's end is left alone while a region that belongs to the step may still close.
const REGION_GRACE_SECONDS: f64 = 0.25;
pub const SECOND: u64 = 1_000_000_000;

/// Where a step or a part begins.
#[derive(Clone, Copy)]
pub struct Begin {
    pub step: StepKey,
    pub ticks: u64,
    pub inside: Inside,
}

/// The thread that ended the last step, and its ticks in the runtime at some moment.
#[derive(Clone, Copy)]
pub struct Inside {
    pub lane: usize,
    pub ticks: Option<u64>,
}

/// Where it ends.
#[derive(Clone, Copy)]
pub enum Boundary {
    Mark {
        lane: usize,
        mark: Mark,
    },
    /// The step goes on, in the part that begins at this second of the wall clock.
    Part {
        ticks: u64,
        second: u64,
    },
    Exit {
        ticks: u64,
    },
}

/// A step or a part that has ended.
#[derive(Clone, Copy)]
pub struct Stretch {
    pub begin: Begin,
    pub end: Boundary,
    pub inside: Inside,
}

impl Begin {
    pub fn first(ticks: u64) -> Self {
        Self { step: StepKey::default(), ticks, inside: Inside { lane: 0, ticks: Some(0) } }
    }
}

impl Boundary {
    pub fn ticks(self) -> u64 {
        match self {
            Self::Mark { mark, .. } => mark.end,
            Self::Part { ticks, .. } | Self::Exit { ticks } => ticks,
        }
    }

    pub fn until(self, lane: usize, thread: &Thread) -> Until {
        match self {
            Self::Mark { lane: marking, mark } if marking == lane => Until::Position(mark.records),
            Self::Exit { .. } => Until::Position(thread.settled),
            _ => Until::Ticks(self.ticks()),
        }
    }
}

impl Process {
    /// Takes one turn.
    pub fn advance(&mut self, reading: &mut Reading<'_>) {
        if self.finished.is_some() {
            return;
        }
        reading.world.clocks.note_start(self.rank, self.started(reading.timeline));
        self.threads.iter_mut().for_each(Thread::settle);
        // A file in a container can be read only while its process lives.
        self.threads.iter_mut().for_each(|thread| _ = thread.site(u16::MAX, reading.sites));
        self.is_behind = self.pass_steps(reading);
        self.go_back_for_notable_steps(reading);
        self.finish_change(reading.timeline);
        self.leave_bookmark(reading.timeline);
    }

    /// Says whether there is more.
    fn pass_steps(&mut self, reading: &mut Reading<'_>) -> bool {
        let mut room = RECORDS_A_TURN;
        for _ in 0..STEPS_A_TURN {
            let end = match self.next_boundary(reading.timeline) {
                Some(Boundary::Mark { lane, mark })
                    if self.may_move(lane, mark, reading.timeline) =>
                {
                    return false;
                }
                // The agent may have been suspended since, which only its next round finds out.
                Some(Boundary::Mark { mark, .. })
                    if !self.replayed
                        && reading.timeline.seconds(reading.timeline.now()..mark.end)
                            > GAP_SECONDS
                        && reading.timeline.is_after_round_start(mark.end) =>
                {
                    return false;
                }
                Some(Boundary::Mark { lane, mark }) if mark.step != self.begin.step.number => {
                    self.pass_lost_steps(lane, mark, reading);
                    continue;
                }
                end => end,
            };
            self.choose(end, reading);
            if !self.read_on(end, &mut room, reading) {
                return true;
            }
            // A step that is still open and not kept is skipped as a whole, when its end is known.
            let Some(stretch) = end.map(|end| self.stretch_to(end)) else { return false };
            match self.taking.take() {
                Some(taking) => self.close_share(stretch, taking, reading),
                None => self.pass_over(stretch, reading),
            }
            self.begin_after(stretch, reading);
            if self.finished.is_some() {
                return false;
            }
        }
        true
    }

    fn next_boundary(&mut self, timeline: &Timeline) -> Option<Boundary> {
        let threads = self.threads.iter_mut().enumerate();
        let marks = threads.filter_map(|(lane, thread)| Some((lane, thread.first_mark()?)));
        let first = marks.min_by_key(|(_, mark)| mark.step);
        let known = first.map(|(lane, mark)| Boundary::Mark { lane, mark });
        let known = known.or(self.end.map(|ticks| Boundary::Exit { ticks }));
        self.part_before(known.map_or(u64::MAX, Boundary::ticks).min(timeline.now()), timeline)
            .or(known)
    }

    /// A running step is cut at each whole second of the wall clock, once it is a second old.
    fn part_before(&self, limit: u64, timeline: &Timeline) -> Option<Boundary> {
        // A start from before the agent's own may be a scribble, and must not make parts without end.
        let start = self.begin.ticks.max(timeline.beginning());
        if self.replayed || self.seconds(limit.saturating_sub(start)) < 0.9 {
            return None;
        }
        let start_ns = timeline.ns(start, false);
        let second = match self.begin.step.part {
            0 => start_ns.div_ceil(SECOND) + 1,
            _ => (start_ns + SECOND / 2) / SECOND + 1,
        };
        let wait = (second * SECOND - start_ns) as f64 * 1e-9;
        let ticks = start.saturating_add((wait / self.seconds(1)) as u64);
        (ticks < limit).then_some(Boundary::Part { ticks, second })
    }

    /// See `Writer::extend_step`.
    fn may_move(&self, lane: usize, mark: Mark, timeline: &Timeline) -> bool {
        let thread = &self.threads[lane];
        let is_last_thing_written =
            thread.has_one_mark() && thread.settled.slot <= mark.records.slot;
        is_last_thing_written
            && !self.replayed
            && self.is_running()
            && self.seconds(timeline.now().abs_diff(mark.end)) < REGION_GRACE_SECONDS
    }

    fn stretch_to(&self, end: Boundary) -> Stretch {
        let inside = match end {
            Boundary::Mark { lane, mark } => Inside { lane, ticks: Some(mark.runtime_ticks) },
            _ => {
                let lane = self.begin.inside.lane;
                Inside {
                    lane,
                    ticks: Some(self.threads[lane].buffer().ticks_in_runtime(end.ticks())),
                }
            }
        };
        Stretch { begin: self.begin, end, inside }
    }

    fn begin_after(&mut self, Stretch { end, inside, .. }: Stretch, reading: &mut Reading<'_>) {
        self.begin = Begin { ticks: end.ticks(), inside, ..self.begin };
        self.judge.begin_after(end);
        match end {
            Boundary::Mark { lane, mark } => {
                self.threads[lane].take_mark();
                let number = mark.step.saturating_add(1);
                self.begin.step = StepKey { number, part: 0, id: mark.next_id };
                let ns = || reading.timeline.ns(mark.end, self.replayed);
                reading.world.note_step_end(self.rank, mark, ns);
            }
            Boundary::Part { second, .. } => self.begin.step.part = second,
            Boundary::Exit { .. } => self.finished = Some(Instant::now()),
        }
    }

    /// Moves every cursor to `end`. Gives the number of records passed.
    pub(super) fn skip_to(&mut self, end: Boundary) -> u64 {
        let skip = |(lane, thread): (usize, &mut Thread)| {
            let (before, after) =
                (thread.cursor, thread.position_at(thread.cursor, end.until(lane, thread)));
            thread.cursor = after;
            u64::from(after.number.wrapping_sub(before.number))
        };
        self.threads.iter_mut().enumerate().map(skip).sum()
    }

    /// The step index was overrun, so where the steps before this mark began and ended is unknown.
    fn pass_lost_steps(&mut self, lane: usize, mark: Mark, reading: &mut Reading<'_>) {
        let (first, end) = (self.begin.step, Boundary::Mark { lane, mark });
        if mark.step < first.number {
            // Two threads ended steps at once, and the later one was seen first.
            return self.threads[lane].take_mark();
        }
        let (sample, steps) =
            (reading.world.eras.of(first).sample, first.number..mark.step.saturating_add(1));
        let spans = sampling::share_of(sample, steps, self.skip_to(end));
        reading.ranks.count_dropped(self.rank, DropReason::Overrun, spans);
        self.taking = None;
        self.begin_after(self.stretch_to(end), reading);
    }
}
