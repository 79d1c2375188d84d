//! Finds when one process was suspended, and takes that time out of its totals.
//!
//! The rank cannot know, so its counters give the time to whatever call each thread was in.

use super::Process;
use crate::agent::metrics::Totals;
use crate::agent::scheduling::Scheduling;
use crate::agent::sites::Sites;
use crate::agent::suspension::{GAP_SECONDS, LOOK_SECONDS, Periods};
use crate::agent::thread::Thread;
use crate::buffer::{layout::Buffer, reader::Until, record::Position};
use crate::model::{Category, Operation};
use std::collections::BTreeMap;
use std::ops::Range;

/// A thread that has had more of a core than this was not suspended.
const IDLE_SHARE: f64 = 0.02;
/// The kernel counts CPU time in hundredths of a second.
const CPU_ERROR_SECONDS: f64 = 0.03;

#[derive(Default)]
pub struct Suspensions {
    last: Option<Look>,
    /// Of all suspensions, and of the one that goes on.
    ticks: u64,
    current_ticks: u64,
    /// Those in which the thread that ends the steps was outside the runtime.
    while_computing: Periods,
    /// By lane.
    threads: Vec<Deductions>,
}

#[derive(Clone, Copy)]
struct Look {
    at: u64,
    cpu_seconds: f64,
    /// Of all threads. It changes with each call.
    accounted: u64,
    is_stopped: bool,
    /// It was stopped at the look before too, so the time up to this look has been counted.
    is_suspended: bool,
}

/// What one thread's counters have of suspended time.
#[derive(Default)]
struct Deductions {
    /// Each site's own ticks at the last look.
    site_ticks: Vec<u64>,
    /// By the site and the start of a call that has not reached the counters yet.
    open: BTreeMap<(u16, u64), u64>,
    by_site: BTreeMap<u16, u64>,
    in_runtime: u64,
}

impl Deductions {
    /// Gives a suspension to the innermost call that held it. Says whether that is the runtime's.
    fn charge(&mut self, buffer: Buffer<'_>, period: &Range<u64>) -> bool {
        let (ticks, middle) = (period.end - period.start, period.start.midpoint(period.end));
        let gain = |site: u16| {
            let before = self.site_ticks.get(usize::from(site)).copied().unwrap_or(0);
            (buffer.site_counts(site).own_ticks.saturating_sub(before), site)
        };
        let open = buffer.open_calls().rfind(|open| open.call.start < middle);
        let ended = (0..buffer.site_count()).map(gain).max().filter(|(gain, _)| *gain > ticks / 2);
        let (site, ticks) = match (ended, open) {
            (Some((gain, site)), _) => {
                *self.by_site.entry(site).or_default() += ticks.min(gain);
                (site, ticks.min(gain))
            }
            (None, Some(open)) => {
                let ticks = period.end - period.start.max(open.call.start);
                *self.open.entry((open.call.site, open.call.start)).or_default() += ticks;
                (open.call.site, ticks)
            }
            (None, None) => return false,
        };
        let operation = buffer.site(site).and_then(|(number, ..)| buffer.operation(number));
        let is_runtime = operation.is_some_and(|it| it.category != Category::User);
        self.in_runtime += if is_runtime { ticks } else { 0 };
        is_runtime
    }

    fn note_ended_calls(&mut self, buffer: Buffer<'_>) {
        let has_ended = |&(site, start): &(u16, u64), _: &mut u64| {
            !buffer.open_calls().any(|open| (open.call.site, open.call.start) == (site, start))
        };
        for ((site, _), ticks) in self.open.extract_if(.., has_ended) {
            *self.by_site.entry(site).or_default() += ticks;
        }
    }
}

/// The period around the middle of `gap` in which the thread finished no call.
fn silence(thread: &Thread, gap: &Range<u64>) -> Range<u64> {
    let slot_at = |ticks| thread.position_at(Position::default(), Until::Ticks(ticks)).slot;
    let middle = gap.start.midpoint(gap.end);
    let slot = slot_at(middle);
    let edge = |mut outer: u64| {
        let mut inner = if slot_at(outer) == slot { outer } else { middle };
        while inner.abs_diff(outer) > 1 {
            let between = inner.midpoint(outer);
            *(if slot_at(between) == slot { &mut inner } else { &mut outer }) = between;
        }
        inner
    };
    edge(gap.start)..edge(gap.end)
}

impl Process {
    pub fn is_suspended(&self) -> bool {
        self.is_running() && self.suspensions.last.is_some_and(|last| last.is_stopped)
    }

    pub fn seconds_suspended_now(&self) -> f64 {
        if self.is_running() { self.seconds(self.suspensions.current_ticks) } else { 0.0 }
    }

    /// Gives the time since the last look in which it was suspended. In `gap` the agent did not run.
    pub fn look_for_suspension(&mut self, gap: Option<Range<u64>>, now: u64) -> Option<Range<u64>> {
        let id = self.id.filter(|_| self.is_running())?;
        let activities = self.threads.iter().map(|thread| &thread.buffer().tables.activity);
        let accounted = activities.fold(0, |sum: u64, of| sum.wrapping_add(of.accounted.get()));
        let (scheduling, last) = (Scheduling::of(id), self.suspensions.last);
        let cpu_seconds = scheduling.map(|it| it.cpu_seconds);
        let cpu_seconds = cpu_seconds.or(last.map(|last| last.cpu_seconds))?;
        let is_stopped = scheduling.is_some_and(|it| it.is_suspended(id));
        let mut look = Look { at: now, cpu_seconds, accounted, is_stopped, is_suspended: false };
        let period = last.and_then(|last| {
            // A tracer stops a process for a moment at each system call.
            let has_not_moved = (last.cpu_seconds, last.accounted) == (cpu_seconds, accounted);
            look.is_suspended = last.is_stopped && is_stopped && has_not_moved;
            match gap {
                _ if look.is_suspended => Some(self.stopped_since(last)..now),
                Some(gap) => self.suspension_in(gap, last, look),
                // It was resumed at some time since.
                None => last.is_suspended.then(|| last.at..last.at.midpoint(now)),
            }
        });
        let period = period.filter(|period| !period.is_empty());
        self.suspensions.threads.resize_with(self.threads.len(), Deductions::default);
        let lanes = self.threads.iter().zip(&mut self.suspensions.threads).enumerate();
        for (lane, (thread, deductions)) in lanes {
            let buffer = thread.buffer();
            deductions.note_ended_calls(buffer);
            if let Some(period) = &period
                && !deductions.charge(buffer, period)
                && lane == self.begin.inside.lane
            {
                self.suspensions.while_computing.add(period.clone());
            }
            let own_ticks = (0..buffer.site_count()).map(|site| buffer.site_counts(site).own_ticks);
            deductions.site_ticks.clear();
            deductions.site_ticks.extend(own_ticks);
        }
        let ticks = period.as_ref().map_or(0, |period| period.end - period.start);
        let so_far = self.suspensions.current_ticks + ticks;
        self.suspensions.current_ticks = if look.is_suspended { so_far } else { 0 };
        self.suspensions.ticks += ticks;
        self.suspensions.last = Some(look);
        period
    }

    /// The first look that finds a process stopped comes up to a look's interval after its last call.
    fn stopped_since(&self, last: Look) -> u64 {
        let interval = (LOOK_SECONDS / self.seconds(1)) as u64;
        let threads = self.threads.iter().map(Thread::buffer);
        let entered = threads.filter_map(|buffer| Some(buffer.open_calls().last()?.call.start));
        let last_sign = entered.fold(self.recorded_ticks(), u64::max);
        let earliest = if last.is_suspended { last.at } else { last.at.saturating_sub(interval) };
        last_sign.clamp(earliest, last.at)
    }

    /// The agent may have been stopped alone. Then the process has made calls, or used its core.
    fn suspension_in(&self, gap: Range<u64>, last: Look, look: Look) -> Option<Range<u64>> {
        let silences = self.threads.iter().map(|thread| silence(thread, &gap));
        let period = silences.reduce(|a, b| a.start.max(b.start)..a.end.min(b.end))?;
        let seconds = self.seconds(period.end - period.start);
        let awake = self.seconds(look.at.saturating_sub(last.at)) - seconds;
        let most_cpu = awake + IDLE_SHARE * seconds + CPU_ERROR_SECONDS;
        (seconds >= GAP_SECONDS / 2.0 && look.cpu_seconds - last.cpu_seconds <= most_cpu)
            .then_some(period)
    }

    /// Whether a rank of its world was suspended during these ticks.
    pub(super) fn was_held_up(&self, time: Range<u64>) -> bool {
        self.world_suspended.overlap(time) > 0
    }

    pub(super) fn ticks_suspended_outside(&self, time: Range<u64>) -> u64 {
        self.suspensions.while_computing.overlap(time)
    }

    /// The totals of `lifetime`, which is in ticks, as they would be had the process never been suspended.
    pub(super) fn active_totals(&mut self, sites: &mut Sites, lifetime: Range<u64>) -> Totals {
        // Before the counters are read, so that these have every call that is deducted from them.
        let lanes = self.threads.iter().zip(&mut self.suspensions.threads);
        lanes.for_each(|(thread, deductions)| deductions.note_ended_calls(thread.buffer()));
        let (end, is_running) = (lifetime.end, self.is_running());
        let mut totals = Totals::read(&mut self.threads, sites, lifetime, is_running);
        let per_tick = self.seconds(1);
        for (.., age) in &mut totals.pending {
            let start = end.saturating_sub((*age / per_tick) as u64);
            *age -= self.seconds(self.world_suspended.overlap(start..end));
        }
        if self.suspensions.ticks == 0 {
            return totals;
        }
        let deduct =
            |seconds: &mut f64, ticks| *seconds = (*seconds - ticks as f64 * per_tick).max(0.0);
        let mut inside = 0;
        for (lane, thread) in self.threads.iter_mut().enumerate() {
            let deductions = self.suspensions.threads.get(lane);
            let suspended = deductions.map_or(0, |of| of.in_runtime);
            inside = inside.max(thread.buffer().ticks_in_runtime(end).saturating_sub(suspended));
            for (site, ticks) in deductions.into_iter().flat_map(|of| &of.by_site) {
                let Some(known) = thread.site(*site, sites) else { continue };
                let operation = Operation { class: None, ..known.site.operation.clone() };
                let of_operation = totals.operations.get_mut(&operation);
                let counters = of_operation.and_then(|of| of.seconds.as_mut()).into_iter();
                let counters = counters.chain(totals.site_seconds.get_mut(&known.site));
                counters.for_each(|seconds| deduct(seconds, *ticks));
            }
        }
        totals.suspended_seconds = self.seconds(self.suspensions.ticks);
        deduct(&mut totals.lifetime_seconds, self.suspensions.ticks);
        totals.compute_seconds = totals.lifetime_seconds;
        deduct(&mut totals.compute_seconds, inside);
        totals
    }
}
