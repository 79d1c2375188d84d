//! Reads the calls of a kept step out of the rings, and hands them to the world.

use super::cutting::{Boundary, Stretch};
use super::{Process, Reading};
use crate::agent::rank::DropReason;
use crate::agent::sampling::Kept;
use crate::agent::step::{Ending, ReadCall, Share, StepKey};
use crate::buffer::reader::{Record, Until};
use crate::buffer::record::{Call, Position};
use crate::model::{attributes::Value, names, rules::Candidate};
use std::time::Duration;

/// A step that is being read.
#[derive(Clone, Copy)]
pub struct Taking {
    step: StepKey,
    kept: Kept,
    /// Further calls that the budget has room for.
    quota: u64,
    /// All but its last calls are passed over, to stay within that.
    keeps_tail: bool,
}

impl Process {
    pub(super) fn take(
        &self,
        step: StepKey,
        kept: Kept,
        end: Option<Boundary>,
        reading: &Reading<'_>,
    ) -> Taking {
        let (quota, rules) = (reading.sampler.quota(kept), &reading.world.eras.of(step).rules);
        Taking {
            step,
            kept,
            quota,
            keeps_tail: end.is_some() && quota != u64::MAX && rules.admit_all(),
        }
    }

    /// Reads the current step, if it is kept, up to its end or as far as it goes. False if room ran out first.
    pub(super) fn read_on(
        &mut self,
        end: Option<Boundary>,
        room: &mut usize,
        reading: &mut Reading<'_>,
    ) -> bool {
        let Some(mut taking) = self.taking else { return true };
        let mut cursors = Vec::from_iter(self.threads.iter().map(|thread| thread.cursor));
        let arrived = self.read(&mut cursors, end, &mut taking, room, reading);
        self.threads.iter_mut().zip(cursors).for_each(|(thread, cursor)| thread.cursor = cursor);
        self.taking = Some(taking);
        arrived
    }

    /// From a cursor in each thread.
    pub(super) fn read(
        &mut self,
        cursors: &mut [Position],
        end: Option<Boundary>,
        taking: &mut Taking,
        room: &mut usize,
        reading: &mut Reading<'_>,
    ) -> bool {
        if let Some(end) = end.filter(|_| std::mem::take(&mut taking.keeps_tail)) {
            self.skip_to_tail(cursors, end, taking, reading);
        }
        let mut records = Vec::new();
        cursors.iter_mut().enumerate().all(|(lane, cursor)| {
            let thread = &self.threads[lane];
            let until = end.map_or(Until::Position(thread.settled), |end| end.until(lane, thread));
            let progress = thread.buffer().read(cursor, until, *room, &mut records);
            *room -= records.len();
            self.lose(progress.lost, DropReason::Overrun, taking, reading);
            self.hand_over(lane, records.drain(..), taking, reading);
            progress.reached_end
        })
    }

    /// Each thread keeps its share of the quota.
    fn skip_to_tail(
        &self,
        cursors: &mut [Position],
        end: Boundary,
        taking: &Taking,
        reading: &mut Reading<'_>,
    ) {
        let calls = self.calls_between(cursors, end);
        if calls <= taking.quota {
            return;
        }
        for (lane, (thread, cursor)) in self.threads.iter().zip(cursors).enumerate() {
            let last = thread.position_at(*cursor, end.until(lane, thread));
            let own = u64::from(last.number.wrapping_sub(cursor.number));
            let slots = own.saturating_mul(taking.quota) / calls;
            let tail = thread
                .buffer()
                .first_record_in(last.slot.saturating_sub(slots).max(cursor.slot)..last.slot);
            let tail = tail.unwrap_or(last);
            self.lose(
                tail.number.wrapping_sub(cursor.number).into(),
                DropReason::Budget,
                taking,
                reading,
            );
            *cursor = tail;
        }
    }

    fn lose(&self, lost: u64, reason: DropReason, taking: &Taking, reading: &mut Reading<'_>) {
        if lost > 0 {
            reading.ranks.count_dropped(self.rank, reason, lost);
            self.add(Share { lost, ..Share::default() }, taking, reading);
        }
    }

    fn add(&self, share: Share, taking: &Taking, reading: &mut Reading<'_>) {
        let spans = share.calls.len() as u64 + u64::from(share.ending.is_some());
        reading.sampler.spend(taking.kept, spans);
        let share = Share { replayed: self.replayed, ..share };
        reading.world.add(taking.step, taking.kept.threshold(), self.rank, share);
    }

    fn hand_over(
        &mut self,
        lane: usize,
        records: impl ExactSizeIterator<Item = Record>,
        taking: &mut Taking,
        reading: &mut Reading<'_>,
    ) {
        let has_threads =
            self.threads.len() > 1 || self.threads[0].buffer().tables.activity.threads.get() > 1;
        let (rules, mut calls) =
            (&reading.world.eras.of(taking.step).rules, Vec::with_capacity(records.len()));
        let (mut unreadable, mut over_budget) = (0, 0);
        for Record { mut call, number, messages, fields } in records {
            let Some(known) = self.threads[lane].site(call.site, reading.sites) else {
                unreadable += 1;
                continue;
            };
            call.start = reading.timeline.ns(call.start, self.replayed);
            call.end = reading.timeline.ns(call.end, self.replayed).max(call.start);
            let (Call { peer, bytes, .. }, operation) = (call, &known.site.operation);
            let duration = Duration::from_nanos(call.end - call.start);
            let passes =
                rules.admit(Candidate { rank: self.rank, operation, duration, peer, bytes })
                    || fields.get(names::ERROR_TYPE).is_some();
            if !passes
                || self.transitions.iter().any(|change| change.hides(taking.step, &call, known))
            {
                continue;
            }
            if taking.quota == 0 {
                over_budget += 1;
                continue;
            }
            taking.quota -= 1;
            let (id, thread) =
                ((lane as u64) << 32 | u64::from(number), has_threads.then_some(call.thread));
            let site = known.site.clone();
            calls.push(ReadCall { site, id, derived_id: None, thread, messages, call, fields });
        }
        if !calls.is_empty() {
            self.add(Share { calls, ..Share::default() }, taking, reading);
        }
        self.lose(unreadable, DropReason::Overrun, taking, reading);
        self.lose(over_budget, DropReason::Budget, taking, reading);
    }

    pub(super) fn close_share(
        &mut self,
        stretch: Stretch,
        taking: Taking,
        reading: &mut Reading<'_>,
    ) {
        let Stretch { begin, end, inside } = stretch;
        if let Boundary::Exit { ticks } = end {
            self.hand_over_open_calls(ticks, Taking { quota: u64::MAX, ..taking }, reading);
        }
        let (timeline, replayed) = (reading.timeline, self.replayed);
        let both =
            inside.ticks.zip(begin.inside.ticks).filter(|_| inside.lane == begin.inside.lane);
        let spent = both.map(|(after, before)| after.saturating_sub(before));
        let time = begin.ticks..end.ticks();
        let active =
            time.end.saturating_sub(time.start) - self.ticks_suspended_outside(time.clone());
        let outside = spent.map(|spent| active.saturating_sub(spent));
        let mark = if let Boundary::Mark { mark, .. } = end { Some(mark) } else { None };
        let is_paused = self.threads[0].buffer().tables.settings.is_paused.get() != 0;
        let ending = Ending {
            start: timeline.ns(begin.ticks, replayed),
            end: timeline.ns(end.ticks().max(begin.ticks), replayed),
            arrival: mark
                .filter(|mark| mark.site.is_some())
                .map(|mark| timeline.ns(mark.arrival, replayed)),
            compute_seconds: outside.map(|ticks| self.seconds(ticks)),
            suspended_seconds: self.seconds(self.world_suspended.overlap(time)),
            closing: mark.and_then(|mark| {
                Some(self.threads[inside.lane].site(mark.site?, reading.sites)?.site.clone())
            }),
            is_part: matches!(end, Boundary::Part { .. }),
            is_quiet: matches!(end, Boundary::Exit { .. })
                || mark.map_or(is_paused, |mark| mark.is_paused),
        };
        self.add(Share { ending: Some(ending), ..Share::default() }, &taking, reading);
    }

    /// The calls that the process died in. To exit from within a region of one's own is no error.
    fn hand_over_open_calls(&mut self, end: u64, mut taking: Taking, reading: &mut Reading<'_>) {
        let exited = self.description().ended.get() != 0;
        for lane in 0..self.threads.len() {
            let (buffer, first) = (self.threads[lane].buffer(), self.threads[lane].settled.number);
            let open = buffer.open_calls().rev().filter(|open| open.traced).map(|open| {
                let mut record = Record { call: Call { end, ..open.call }, ..Record::default() };
                if open.in_runtime || !exited {
                    record.fields.push(names::ERROR_TYPE, Value::Text(names::UNFINISHED));
                }
                record
            });
            let numbered = |(record, later)| Record { number: first.wrapping_add(later), ..record };
            let records: Vec<_> =
                buffer.unrecorded_polls().chain(open).zip(0..).map(numbered).collect();
            self.hand_over(lane, records.into_iter(), &mut taking, reading);
        }
    }
}
