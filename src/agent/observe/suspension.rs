//! Notices when a rank is suspended, by a signal or by the cgroup freezer, with or without the agent.
//!
//! Its own suspensions are taken out of its times. While any rank of a world is suspended the others
//! can only wait, so none of them is getting stuck, and no step of theirs is slow.

use super::deductions::Deductions;
use crate::agent::source::Source;
use crate::agent::time::{Periods, TickRate, Ticks};
use crate::buffer::{layout::Buffer, reader::Until, record::Position};
use crate::procfs::resources::CpuUse;
use std::ops::Range;

/// How often the ranks are looked at, while none is suspended.
const LOOK_SECONDS: f64 = 0.25;
/// A rank that finishes calls is not suspended, so the kernel is asked only this often for its CPU time.
const CPU_TIME_SECONDS: f64 = 1.0;
/// An agent that has neither run nor been ready to run for this long has been suspended itself.
const GAP_SECONDS: f64 = 0.5;
/// A thread that has had more of a core than this was not suspended.
const IDLE_SHARE: f64 = 0.02;
/// The kernel counts CPU time in hundredths of a second.
const CPU_ERROR_SECONDS: f64 = 0.03;

/// Finds the periods in which the agent itself did not run.
pub struct GapDetector {
    /// The start of the last round, and the time of the last look.
    last_round: Ticks,
    last_look: Ticks,
    /// The seconds in which the agent's thread ran or was ready to run, as of that look.
    awake_seconds: f64,
}

/// What the kernel says of a rank's main thread.
#[derive(Clone, Copy)]
pub struct KernelState {
    pub cpu_seconds: f64,
    pub is_stopped: bool,
}

/// One process's suspensions.
#[derive(Default)]
pub struct Suspensions {
    last: Option<Look>,
    /// The length of all of them, and of the one that goes on.
    total: Ticks,
    current: Ticks,
    /// The periods in which the thread that ends the steps was suspended outside the runtime.
    pub while_computing: Periods,
    threads: Vec<Deductions>,
}

#[derive(Clone, Copy)]
struct Look {
    at: Ticks,
    kernel: KernelState,
    /// When the kernel was last asked.
    asked_at: Ticks,
    /// The latest time at which the process is known not to have been stopped.
    ran_at: Ticks,
    /// The sum over all threads, which changes with each call.
    accounted: u64,
    /// It was stopped at the look before too, so the time up to this look has been counted.
    is_suspended: bool,
}

impl GapDetector {
    pub fn new(now: Ticks) -> Self {
        Self { last_round: now, last_look: now, awake_seconds: 0.0 }
    }

    /// Call it at the start of each round. If a look at the ranks is due, it gives the gap before this round, if any.
    pub fn begin_round(
        &mut self,
        now: Ticks,
        rate: TickRate,
        own: impl FnOnce() -> Option<CpuUse>,
    ) -> Option<Option<Range<Ticks>>> {
        let round = std::mem::replace(&mut self.last_round, now)..now;
        if rate.seconds(now.since(self.last_look)) < LOOK_SECONDS {
            return None;
        }
        self.last_look = now;
        let awake = own().map_or(0.0, |own| own.seconds + own.waiting_seconds);
        let worked = awake - std::mem::replace(&mut self.awake_seconds, awake);
        Some((rate.seconds(now.since(round.start)) - worked >= GAP_SECONDS).then_some(round))
    }
}

impl Suspensions {
    pub fn is_stopped(&self) -> bool {
        self.last.is_some_and(|last| last.kernel.is_stopped)
    }

    pub fn total(&self) -> Ticks {
        self.total
    }

    pub fn current(&self) -> Ticks {
        self.current
    }

    pub fn at_site(&self, thread: usize, site: u16) -> Ticks {
        self.threads.get(thread).and_then(|it| it.by_site.get(&site).copied()).unwrap_or_default()
    }

    pub fn in_runtime(&self, thread: usize) -> Ticks {
        self.threads.get(thread).map(|it| it.in_runtime).unwrap_or_default()
    }

    /// Call it before the counters are read, so that these have every call that is deducted from them.
    pub fn note_ended_calls(&mut self, source: &Source) {
        self.threads
            .iter_mut()
            .zip(source.buffers())
            .for_each(|(it, buffer)| it.note_ended_calls(buffer));
    }

    /// Gives the period since the last look in which the process was suspended.
    ///
    /// `ask_kernel` is told whether the process may be stopped, and gives `None` if that is gone. In `gap`
    /// the agent did not run. `driver` is the thread that ends the steps.
    pub fn look(
        &mut self,
        (source, driver): (&Source, usize),
        ask_kernel: impl FnOnce(bool) -> Option<KernelState>,
        gap: Option<Range<Ticks>>,
        now: Ticks,
    ) -> Option<Range<Ticks>> {
        let accounted = source
            .buffers()
            .fold(0, |sum: u64, it| sum.wrapping_add(it.tables.activity.accounted.get()));
        let running = self
            .last
            .filter(|last| last.accounted != accounted && !last.kernel.is_stopped && gap.is_none());
        let (kernel, asked_at) = match running {
            Some(last) if source.rate.seconds(now.since(last.asked_at)) < CPU_TIME_SECONDS => {
                (last.kernel, last.asked_at)
            }
            _ => {
                let gone = self.last.map(|last| KernelState { is_stopped: false, ..last.kernel });
                (ask_kernel(running.is_none()).or(gone)?, now)
            }
        };
        let ran_at = match self.last {
            Some(last) if running.is_some() => last.at,
            Some(last) if kernel.is_stopped => last.ran_at,
            _ => now,
        };
        let mut look = Look { at: now, kernel, asked_at, ran_at, accounted, is_suspended: false };
        let period = self.last.and_then(|last| {
            // A tracer stops a process for a moment at each system call.
            let has_not_moved =
                (last.kernel.cpu_seconds, last.accounted) == (kernel.cpu_seconds, accounted);
            look.is_suspended = last.kernel.is_stopped && kernel.is_stopped && has_not_moved;
            match gap {
                _ if look.is_suspended => Some(stopped_since(source, last)..now),
                Some(gap) => suspension_in(source, gap, last, look),
                // It was resumed at some time since the last look.
                None => last.is_suspended.then(|| last.at..last.at.midpoint(now)),
            }
        });
        let period = period.filter(|period| !period.is_empty());
        self.threads.resize_with(source.buffers().len(), Deductions::default);
        self.note_ended_calls(source);
        for (thread, (deductions, buffer)) in
            self.threads.iter_mut().zip(source.buffers()).enumerate()
        {
            if let Some(period) = &period
                && !deductions.charge(buffer, period)
                && thread == driver
            {
                self.while_computing.add(period.clone());
            }
            deductions.note_site_ticks(buffer);
        }
        let ticks = period.as_ref().map_or(Ticks(0), |period| period.end.since(period.start));
        self.current = if look.is_suspended { self.current + ticks } else { Ticks(0) };
        (self.total, self.last) = (self.total + ticks, Some(look));
        period
    }
}

/// A process was stopped at some time between its last sign of life and the first look that found it so.
fn stopped_since(source: &Source, last: Look) -> Ticks {
    let entered =
        source.buffers().filter_map(|buffer| Some(Ticks(buffer.open_calls().last()?.call.start)));
    let earliest = if last.is_suspended { last.at } else { last.ran_at.min(last.at) };
    entered.fold(source.last_recorded(), Ticks::max).clamp(earliest, last.at)
}

/// The agent may have been stopped alone. Then the process has made calls in the gap, or used its core.
fn suspension_in(
    source: &Source,
    gap: Range<Ticks>,
    last: Look,
    look: Look,
) -> Option<Range<Ticks>> {
    let around = |time: Ticks| {
        let silences = source.buffers().map(|buffer| silence(buffer, &gap, time));
        silences.reduce(|a, b| a.start.max(b.start)..a.end.min(b.end))
    };
    // Slurm's SIGTSTP may stop the agent seconds before its SIGSTOP stops the ranks.
    let middle = gap.start.midpoint(gap.end);
    let times = [gap.start.midpoint(middle), middle, middle.midpoint(gap.end)];
    let period = times.into_iter().filter_map(around).max_by_key(|it| it.end.since(it.start))?;
    let seconds = source.rate.seconds(period.end.since(period.start));
    let awake = source.rate.seconds(look.at.since(last.asked_at)) - seconds;
    let most_cpu = awake + IDLE_SHARE * seconds + CPU_ERROR_SECONDS;
    (seconds >= GAP_SECONDS / 2.0 && look.kernel.cpu_seconds - last.kernel.cpu_seconds <= most_cpu)
        .then_some(period)
}

/// The part of `gap` around this time in which a thread finished no call.
fn silence(buffer: Buffer<'_>, gap: &Range<Ticks>, middle: Ticks) -> Range<Ticks> {
    let slot_at = |ticks: Ticks| {
        let mut position = Position::default();
        buffer.skip(&mut position, Until::Ticks(ticks.0));
        position.slot
    };
    let slot = slot_at(middle);
    let edge = |mut outer: Ticks| {
        let mut inner = if slot_at(outer) == slot { outer } else { middle };
        while inner.0.abs_diff(outer.0) > 1 {
            let between = inner.midpoint(outer);
            *(if slot_at(between) == slot { &mut inner } else { &mut outer }) = between;
        }
        inner
    };
    edge(gap.start)..edge(gap.end)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::agent::testing::{TestRank, at};

    #[test]
    fn an_agent_that_only_waited_for_a_core_has_no_gap() {
        let gap_after = |waiting_seconds| {
            let own = CpuUse { seconds: 0.1, waiting_seconds, time_slices: 1 };
            GapDetector::new(at(0).ticks).begin_round(at(3_000).ticks, TickRate(1e-9), || Some(own))
        };
        assert_eq!(
            [gap_after(2.8), gap_after(0.0)],
            [Some(None), Some(Some(at(0).ticks..at(3_000).ticks))]
        );
    }

    #[test]
    fn a_rank_that_used_no_core_during_the_agents_gap_was_suspended_in_its_call() {
        let suspended_after = |cpu_seconds| {
            let (rank, mut suspensions) = (TestRank::new(), Suspensions::default());
            let kernel =
                |cpu_seconds| move |_| Some(KernelState { cpu_seconds, is_stopped: false });
            rank.enter("MPI_Recv", None, 50);
            suspensions.look((&rank.source, 0), kernel(0.0), None, at(100).ticks);
            suspensions.look(
                (&rank.source, 0),
                kernel(cpu_seconds),
                Some(at(100).ticks..at(5_100).ticks),
                at(5_100).ticks,
            );
            (suspensions.total(), suspensions.in_runtime(0))
        };
        assert_eq!(
            [suspended_after(0.01), suspended_after(4.9)],
            [(at(5_000).ticks, at(5_000).ticks), (Ticks(0), Ticks(0))]
        );
    }
}
