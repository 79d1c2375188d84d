//! Notices when ranks are suspended, by a signal or by the cgroup freezer, with or without the agent.
//!
//! A rank's own suspensions are taken out of its times: see `process::suspended`. While any rank of
//! a world is suspended the others can only wait, so none of them is getting stuck, and no step of
//! theirs is slow.

use super::Agent;
use super::pid::ProcessId;
use super::scheduling::Scheduling;
use std::collections::VecDeque;
use std::ops::Range;

/// How often the kernel is asked, while no rank is suspended.
pub const LOOK_SECONDS: f64 = 0.1;
/// An agent that has neither made a round nor worked for this long has been suspended itself.
pub const GAP_SECONDS: f64 = 0.5;
/// A busy node may give the agent as little as this share of a core.
const LEAST_SHARE: f64 = 0.25;
const MOST_PERIODS: usize = 4096;

/// Periods in ticks, in order and apart from each other.
#[derive(Default)]
pub struct Periods(VecDeque<Range<u64>>);

impl Periods {
    /// No period may end before one that was added earlier has begun.
    pub fn add(&mut self, mut new: Range<u64>) {
        while let Some(last) = self.0.pop_back_if(|last| last.end >= new.start) {
            new = new.start.min(last.start)..new.end.max(last.end);
        }
        if self.0.len() == MOST_PERIODS {
            self.0.pop_front();
        }
        self.0.push_back(new);
    }

    /// The ticks of `time` that lie in a period.
    pub fn overlap(&self, time: Range<u64>) -> u64 {
        let later = self.0.iter().rev().take_while(|period| period.end > time.start);
        later
            .map(|period| period.end.min(time.end).saturating_sub(period.start.max(time.start)))
            .sum()
    }
}

/// The agent's latest look at the ranks.
#[derive(Default)]
pub struct SuspensionWatch {
    looked_at: u64,
    own: Option<ProcessId>,
    own_cpu_seconds: f64,
}

impl Agent {
    /// Call it before anything is read at a new time.
    pub(super) fn look_for_suspensions(&mut self) {
        let (watch, now) = (&mut self.suspensions, self.timeline.now());
        let Some(round) = self.timeline.take_round() else { return };
        let is_due = self.timeline.seconds(watch.looked_at..now) >= LOOK_SECONDS;
        if !is_due && !self.processes.values().any(|process| process.is_suspended()) {
            return;
        }
        let mut gap = None;
        if is_due {
            watch.own = watch.own.or_else(ProcessId::own);
            let cpu_seconds = watch.own.and_then(Scheduling::of).map_or(0.0, |own| own.cpu_seconds);
            let worked = cpu_seconds - std::mem::replace(&mut watch.own_cpu_seconds, cpu_seconds);
            let idle = self.timeline.seconds(round.clone()) - worked / LEAST_SHARE;
            (watch.looked_at, gap) = (now, (idle >= GAP_SECONDS).then_some(round));
        }
        let mut by_world = vec![Vec::new(); self.worlds.len()];
        for process in self.processes.values_mut() {
            if is_due || process.is_suspended() {
                by_world[process.world].extend(process.look_for_suspension(gap.clone(), now));
            }
        }
        for process in self.processes.values_mut() {
            let periods = &by_world[process.world];
            // They were all found in one round, and so lie close together.
            let start = periods.iter().map(|period| period.start).min();
            let end = periods.iter().map(|period| period.end).max();
            if let Some((start, end)) = start.zip(end) {
                process.world_suspended.add(start..end);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn periods_that_touch_count_once() {
        let mut periods = Periods::default();
        [10..20, 15..30, 50..60, 60..70].into_iter().for_each(|period| periods.add(period));
        let overlaps = [0..100, 25..55, 30..50, 65..66].map(|time| periods.overlap(time));
        assert_eq!(overlaps, [40, 10, 0, 1]);
    }
}
