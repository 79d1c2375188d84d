//! Cuts one process's records into steps, and hands those that are kept to its world.
//!
//! The thread that ended a step has marked the place in its ring. Other threads are cut by time.

use super::Timeline;
use super::metrics::Totals;
use super::rank::{DropReason, Ranks};
use super::sampling::{Sampler, Threshold};
use super::sites::Sites;
use super::thread::Thread;
use super::world::{Ending, ReadCall, Share, StepKey, World};
use crate::buffer::reader::{Record, Until};
use crate::buffer::record::{Call, Mark};
use crate::buffer::{Mapping, layout};
use crate::export::resource::RankIdentity;
use crate::model::{attributes::Value, hash, names};
use std::sync::Arc;

/// A turn ends after this many records or steps, so that no rank runs far ahead of the others.
const RECORDS_A_TURN: usize = 2048;
const STEPS_A_TURN: usize = 256;
/// How long a step's end is left alone while a region that belongs to the step may still close.
const REGION_GRACE_SECONDS: f64 = 0.25;
const SECOND: u64 = 1_000_000_000;

/// What the rest of the agent lends a process for its turn.
pub struct Reading<'a> {
    pub timeline: &'a Timeline,
    pub sites: &'a mut Sites,
    pub sampler: &'a mut Sampler,
    pub world: &'a mut World,
    pub ranks: &'a mut Ranks,
}

pub struct Process {
    pub rank: u32,
    pub world: usize,
    replayed: bool,
    /// The first has the process's own description.
    threads: Vec<Thread>,
    /// The step, or part of one, that the cursors are in, and its start in ticks.
    step: StepKey,
    start: u64,
    /// The thread that ended the last step, and its ticks in the runtime at `start`.
    inside_at_start: (usize, u64),
    /// When it ended, in ticks.
    end: Option<u64>,
    finished: bool,
}

/// Where the current step or part ends.
#[derive(Clone, Copy)]
enum Boundary {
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

impl Boundary {
    fn ticks(self) -> u64 {
        match self {
            Self::Mark { mark, .. } => mark.end,
            Self::Part { ticks, .. } | Self::Exit { ticks } => ticks,
        }
    }

    fn until(self, lane: usize, thread: &Thread) -> Until {
        match self {
            Self::Mark { lane: marking, mark } if marking == lane => Until::Position(mark.records),
            Self::Exit { .. } => Until::Position(thread.settled),
            _ => Until::Ticks(self.ticks()),
        }
    }
}

impl Process {
    pub fn new(first: Arc<Mapping>) -> Self {
        let tables = first.buffer().tables;
        Self {
            rank: tables.process.rank.get() as u32,
            world: 0,
            replayed: tables.header.replayed.get() != 0,
            step: StepKey::default(),
            start: tables.process.started.get(),
            inside_at_start: (0, 0),
            end: None,
            finished: false,
            threads: vec![Thread::new(first.clone())],
        }
    }

    pub fn add_thread(&mut self, mapping: Arc<Mapping>) {
        self.threads.push(Thread::new(mapping));
    }

    fn description(&self) -> &layout::Process {
        &self.threads[0].buffer().tables.process
    }

    pub fn identity(&self) -> RankIdentity {
        let (process, buffer) = (self.description(), self.threads[0].buffer());
        RankIdentity {
            rank: self.rank,
            world_size: process.world_size.get_known(),
            pid: process.pid.get_known(),
            program: buffer.name(process.program.get() as u16),
            host: buffer.name(process.host.get() as u16),
        }
    }

    /// Replayed ranks share no steps with those that run.
    pub fn launch(&self) -> u64 {
        hash::mix(self.description().launch.get(), self.replayed.into())
    }

    /// Whether it is a runtime's own trace of a rank that runs.
    pub fn is_bridged(&self) -> bool {
        self.description().bridge.get() != 0
    }

    /// Whether its launcher has started ranks on other nodes too.
    pub fn is_spread(&self) -> bool {
        self.description().spread.get() != 0
    }

    pub fn step(&self) -> StepKey {
        self.step
    }

    pub fn is_finished(&self) -> bool {
        self.finished
    }

    pub fn started(&self, timeline: &Timeline) -> u64 {
        timeline.ns(self.description().started.get(), self.replayed)
    }

    pub fn latest(&self, timeline: &Timeline) -> u64 {
        timeline.ns(self.latest_ticks(timeline), self.replayed)
    }

    fn latest_ticks(&self, timeline: &Timeline) -> u64 {
        let recorded =
            self.threads.iter().map(|thread| thread.buffer().tables.activity.latest.get());
        let (recorded, exit) =
            (recorded.fold(self.start, u64::max), self.description().ended.get());
        self.end.unwrap_or(match exit {
            _ if self.replayed => recorded.max(exit),
            0 => timeline.now(),
            // Destructors that run after the exit handler may record calls too.
            _ => recorded.max(exit).min(timeline.now()),
        })
    }

    pub fn end(&mut self, timeline: &Timeline) {
        self.end = Some(self.latest_ticks(timeline));
    }

    pub fn totals(&mut self, sites: &mut Sites, timeline: &Timeline) -> Totals {
        let lifetime = self.description().started.get()..self.latest_ticks(timeline);
        let totals = Totals::read(&mut self.threads, sites, lifetime, self.end.is_none());
        Totals { is_bridged: self.is_bridged(), ..totals }
    }

    /// Takes one turn. Says whether there is more to read.
    pub fn advance(&mut self, reading: &mut Reading<'_>) -> bool {
        if self.finished {
            return false;
        }
        reading.world.note_start(self.rank, self.started(reading.timeline));
        self.threads
            .iter_mut()
            .for_each(|thread| thread.settled = thread.buffer().end_of_records());
        let mut room = RECORDS_A_TURN;
        for _ in 0..STEPS_A_TURN {
            let boundary = match self.next_boundary(reading.timeline) {
                Some(Boundary::Mark { lane, mark })
                    if self.may_move(lane, mark, reading.timeline) =>
                {
                    return false;
                }
                Some(Boundary::Mark { lane, mark }) if mark.step != self.step.number => {
                    self.pass_lost_steps(lane, mark, reading);
                    continue;
                }
                boundary => boundary,
            };
            let per_tick = self.threads[0].buffer().seconds_per_tick();
            let seconds = boundary.map(|boundary| match boundary {
                // How a process ended is always worth seeing.
                Boundary::Exit { .. } => f64::INFINITY,
                _ => boundary.ticks().saturating_sub(self.start) as f64 * per_tick,
            });
            let randomness = reading.world.randomness(self.step);
            let threshold =
                reading.sampler.choose(self.step, randomness, seconds, &mut reading.world.choices);
            if !self.pass_records(boundary, threshold, &mut room, reading) {
                return true;
            }
            let Some(boundary) = boundary else { return false };
            if let Some(threshold) = threshold {
                self.close_share(boundary, threshold, reading);
            }
            self.begin_after(boundary, reading);
            if self.finished {
                return false;
            }
        }
        true
    }

    fn next_boundary(&mut self, timeline: &Timeline) -> Option<Boundary> {
        let marks = self
            .threads
            .iter_mut()
            .enumerate()
            .filter_map(|(lane, thread)| Some((lane, thread.first_mark()?)));
        let first = marks.min_by_key(|(_, mark)| mark.step);
        let known = first.map(|(lane, mark)| Boundary::Mark { lane, mark });
        let known = known.or(self.end.map(|ticks| Boundary::Exit { ticks }));
        self.part_before(known.map_or(u64::MAX, Boundary::ticks).min(timeline.now()), timeline)
            .or(known)
    }

    /// A running step is cut at each whole second of the wall clock, once it is a second old.
    fn part_before(&self, limit: u64, timeline: &Timeline) -> Option<Boundary> {
        let per_tick = self.threads[0].buffer().seconds_per_tick();
        if self.replayed || (limit.saturating_sub(self.start) as f64) * per_tick < 0.9 {
            return None;
        }
        let start_ns = timeline.ns(self.start, false);
        let second =
            if self.step.part == 0 { start_ns.div_ceil(SECOND) + 1 } else { self.step.part + 1 };
        let wait = second.saturating_mul(SECOND).saturating_sub(start_ns) as f64 * 1e-9;
        // A start from before the agent's own is a scribble, and must not make parts without end.
        let ticks = self.start.max(timeline.beginning()).saturating_add((wait / per_tick) as u64);
        (ticks < limit).then_some(Boundary::Part { ticks, second })
    }

    /// See `Writer::extend_step`.
    fn may_move(&self, lane: usize, mark: Mark, timeline: &Timeline) -> bool {
        let thread = &self.threads[lane];
        let age =
            timeline.now().saturating_sub(mark.end) as f64 * thread.buffer().seconds_per_tick();
        let is_last_thing_written =
            thread.has_one_mark() && thread.settled.slot <= mark.records.slot;
        !self.replayed && self.end.is_none() && is_last_thing_written && age < REGION_GRACE_SECONDS
    }

    /// Reads or skips the records up to the boundary, or all there are. False if room ran out first.
    fn pass_records(
        &mut self,
        boundary: Option<Boundary>,
        threshold: Option<Threshold>,
        room: &mut usize,
        reading: &mut Reading<'_>,
    ) -> bool {
        let mut records = Vec::new();
        for lane in 0..self.threads.len() {
            let thread = &mut self.threads[lane];
            let until = boundary
                .map_or(Until::Position(thread.settled), |boundary| boundary.until(lane, thread));
            let (buffer, cursor) = thread.records();
            let Some(threshold) = threshold else {
                // A step that is still open is skipped as a whole, when its end is known.
                if boundary.is_some() {
                    buffer.skip(cursor, until);
                }
                continue;
            };
            let progress = buffer.read(cursor, until, *room, &mut records);
            *room -= records.len();
            reading.sampler.spend(records.len());
            if !records.is_empty() || progress.lost > 0 {
                self.hand_over(lane, records.drain(..), progress.lost, threshold, reading);
            }
            if !progress.arrived {
                return false;
            }
        }
        true
    }

    fn hand_over(
        &mut self,
        lane: usize,
        records: impl Iterator<Item = Record>,
        mut lost: u64,
        threshold: Threshold,
        reading: &mut Reading<'_>,
    ) {
        let has_threads =
            self.threads.len() > 1 || self.threads[0].buffer().tables.activity.threads.get() > 1;
        let (thread, mut calls) = (&mut self.threads[lane], Vec::new());
        for Record { mut call, number, messages, fields } in records {
            let Some((site, _)) = thread.site(call.site, reading.sites).cloned() else {
                lost += 1;
                continue;
            };
            call.start = reading.timeline.ns(call.start, self.replayed);
            call.end = reading.timeline.ns(call.end, self.replayed).max(call.start);
            calls.push(ReadCall {
                site,
                id: (lane as u64) << 32 | u64::from(number),
                derived_id: None,
                thread: has_threads.then_some(call.thread),

                messages,
                call,
                fields,
            });
        }
        reading.ranks.count_dropped(self.rank, DropReason::Overrun, lost);
        let share = Share { calls, lost, replayed: self.replayed, ..Share::default() };
        reading.world.add(self.step, threshold, self.rank, share);
    }

    fn close_share(&mut self, boundary: Boundary, threshold: Threshold, reading: &mut Reading<'_>) {
        if let Boundary::Exit { ticks } = boundary {
            self.hand_over_open_calls(ticks, threshold, reading);
        }
        let (timeline, replayed) = (reading.timeline, self.replayed);
        let (lane, inside) = self.inside_at(boundary);
        let spent =
            (lane == self.inside_at_start.0).then(|| inside.saturating_sub(self.inside_at_start.1));
        let outside =
            spent.map(|spent| boundary.ticks().saturating_sub(self.start).saturating_sub(spent));
        let mark = if let Boundary::Mark { mark, .. } = boundary { Some(mark) } else { None };
        let closing = mark.and_then(|mark| self.threads[lane].site(mark.site?, reading.sites));
        let ending = Ending {
            start: timeline.ns(self.start, replayed),
            end: timeline.ns(boundary.ticks().max(self.start), replayed),
            arrival: mark
                .filter(|mark| mark.site.is_some())
                .map(|mark| timeline.ns(mark.arrival, replayed)),
            closing: closing.map(|(site, _)| site.clone()),
            compute_seconds: outside
                .map(|ticks| ticks as f64 * self.threads[0].buffer().seconds_per_tick()),
            is_part: matches!(boundary, Boundary::Part { .. }),
            is_exit: matches!(boundary, Boundary::Exit { .. }),
        };
        reading.world.add(
            self.step,
            threshold,
            self.rank,
            Share { ending: Some(ending), replayed, ..Share::default() },
        );
    }

    /// The calls that the process died in. To exit from within a region of one's own is no error.
    fn hand_over_open_calls(&mut self, end: u64, threshold: Threshold, reading: &mut Reading<'_>) {
        let exited = self.description().ended.get() != 0;
        for lane in 0..self.threads.len() {
            let (buffer, number) = (self.threads[lane].buffer(), self.threads[lane].cursor.number);
            let open = buffer.open_calls().rev().filter(|open| open.traced).zip(0..);
            let records = open.map(|(open, later)| {
                let call = Call { end, ..open.call };
                let mut record =
                    Record { call, number: number.wrapping_add(later), ..Record::default() };
                if open.in_runtime || !exited {
                    record.fields.push(names::ERROR_TYPE, Value::Text(names::UNFINISHED));
                }
                record
            });
            let records: Vec<_> = records.collect();
            self.hand_over(lane, records.into_iter(), 0, threshold, reading);
        }
    }

    fn inside_at(&self, boundary: Boundary) -> (usize, u64) {
        match boundary {
            Boundary::Mark { lane, mark } => (lane, mark.inside),
            _ => (
                self.inside_at_start.0,
                self.threads[self.inside_at_start.0].buffer().ticks_inside(boundary.ticks()),
            ),
        }
    }

    fn begin_after(&mut self, boundary: Boundary, reading: &mut Reading<'_>) {
        (self.inside_at_start, self.start) = (self.inside_at(boundary), boundary.ticks());
        match boundary {
            Boundary::Mark { lane, mark } => {
                self.threads[lane].take_mark();
                self.step =
                    StepKey { number: mark.step.saturating_add(1), part: 0, id: mark.next_id };
                reading.world.note_step_end(
                    self.rank,
                    mark,
                    reading.timeline.ns(mark.end, self.replayed),
                );
            }
            Boundary::Part { second, .. } => self.step.part = second,
            Boundary::Exit { .. } => self.finished = true,
        }
    }

    /// The step index was overrun, so where the steps before this mark began and ended is unknown.
    fn pass_lost_steps(&mut self, lane: usize, mark: Mark, reading: &mut Reading<'_>) {
        if mark.step < self.step.number {
            // Two threads ended steps at once, and the later one was seen first.
            return self.threads[lane].take_mark();
        }
        let (boundary, mut records) = (Boundary::Mark { lane, mark }, 0);
        for (lane, thread) in self.threads.iter_mut().enumerate() {
            let (until, before) = (boundary.until(lane, thread), thread.cursor.number);
            let (buffer, cursor) = thread.records();
            buffer.skip(cursor, until);
            records += u64::from(cursor.number.wrapping_sub(before));
        }
        reading.ranks.count_dropped(
            self.rank,
            DropReason::Overrun,
            reading.sampler.share_of(self.step.number..mark.step.saturating_add(1), records),
        );
        self.begin_after(boundary, reading);
    }
}
