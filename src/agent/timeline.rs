//! Turns ticks into nanoseconds since 1970.

use crate::buffer::clock::{self, Clock};
use std::ops::Range;

/// How often the counter is compared with the system's clock.
const ANCHOR_SECONDS: f64 = 2.0;
/// A difference is made up over this long, at no more than this rate. So time never jumps, and a
/// system clock that is stepped back gives no negative duration.
const CATCH_UP_SECONDS: f64 = 10.0;
const GREATEST_SLEW: f64 = 0.001;

pub enum Timeline {
    /// This node's clock. The stretches of the past never change, so a tick has one time for good.
    Live { clock: Clock, now: u64, round_began: u64, stretches: Vec<Stretch> },
    /// A recording, whose ticks are nanoseconds already, moved by `shift`.
    Replay { shift: i64 },
}

#[derive(Clone, Copy)]
pub struct Stretch {
    ticks: u64,
    ns: u64,
    ns_per_tick: f64,
}

impl Stretch {
    fn ns_at(&self, ticks: u64) -> u64 {
        let elapsed = ticks.wrapping_sub(self.ticks) as i64 as f64 * self.ns_per_tick;
        self.ns.saturating_add_signed(elapsed as i64)
    }

    /// The stretch that follows, given the system's time at its start.
    fn next(&self, ticks: u64, system_ns: u64, nominal_ns_per_tick: f64) -> Self {
        let ns = self.ns_at(ticks);
        let behind = system_ns.wrapping_sub(ns) as i64 as f64 * 1e-9;
        let slew = (behind / CATCH_UP_SECONDS).clamp(-GREATEST_SLEW, GREATEST_SLEW);
        Self { ticks, ns, ns_per_tick: nominal_ns_per_tick * (1.0 + slew) }
    }
}

impl Timeline {
    pub fn live() -> Self {
        let clock = Clock::of_this_node();
        let ns_per_tick = clock.seconds_per_tick() * 1e9;
        let (ticks, ns) = clock.paired_reading(clock::unix_ns);
        let stretches = vec![Stretch { ticks, ns, ns_per_tick }];
        Self::Live { clock, now: ticks, round_began: ticks, stretches }
    }

    pub fn is_replay(&self) -> bool {
        matches!(self, Self::Replay { .. })
    }

    /// Moves [`Timeline::now`] on.
    pub fn tick(&mut self) {
        let Self::Live { clock, now, stretches, .. } = self else { return };
        *now = clock.ticks();
        if let Some(last) = stretches.last()
            && now.saturating_sub(last.ticks) as f64 * clock.seconds_per_tick() > ANCHOR_SECONDS
        {
            let (ticks, system_ns) = clock.paired_reading(clock::unix_ns);
            stretches.push(last.next(ticks, system_ns, clock.seconds_per_tick() * 1e9));
        }
    }

    /// The node's ticks at the start of this round of reading.
    pub fn now(&self) -> u64 {
        match self {
            Self::Live { now, .. } => *now,
            Self::Replay { .. } => 0,
        }
    }

    /// The ticks since this was last asked. A recording has none.
    pub fn take_round(&mut self) -> Option<Range<u64>> {
        let Self::Live { now, round_began, .. } = self else { return None };
        Some(std::mem::replace(round_began, *now)..*now)
    }

    /// The length of some of the node's ticks.
    pub fn seconds(&self, ticks: Range<u64>) -> f64 {
        let Self::Live { clock, .. } = self else { return 0.0 };
        ticks.end.saturating_sub(ticks.start) as f64 * clock.seconds_per_tick()
    }

    /// Whether these ticks have passed since the round began. Those of the future are a scribble.
    pub fn is_after_round_start(&self, ticks: u64) -> bool {
        matches!(self, Self::Live { clock, now, .. } if ticks > *now && ticks <= clock.ticks())
    }

    /// [`Timeline::now`] in nanoseconds since 1970.
    pub fn now_ns(&self) -> u64 {
        self.ns(self.now(), false)
    }

    /// The node's ticks when the agent started.
    pub fn beginning(&self) -> u64 {
        match self {
            Self::Live { stretches, .. } => stretches[0].ticks,
            Self::Replay { .. } => 0,
        }
    }

    /// `replayed` is what the buffer says of its ticks.
    pub fn ns(&self, ticks: u64, replayed: bool) -> u64 {
        match self {
            Self::Replay { shift } => ticks.saturating_add_signed(*shift),
            Self::Live { .. } if replayed => ticks,
            Self::Live { stretches, .. } => {
                let latest_first =
                    stretches.iter().rev().take(4).find(|stretch| stretch.ticks <= ticks);
                let by_search = || {
                    &stretches[stretches.partition_point(|s| s.ticks <= ticks).saturating_sub(1)]
                };
                latest_first.unwrap_or_else(by_search).ns_at(ticks)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A counter of one tick a nanosecond, beside a system clock given by `system`.
    fn follow(system: impl Fn(u64) -> u64) -> Vec<Stretch> {
        let first = Stretch { ticks: 0, ns: system(0), ns_per_tick: 1.0 };
        let next = |last: &Stretch| {
            Some(last.next(last.ticks + 2_000_000_000, system(last.ticks + 2_000_000_000), 1.0))
        };
        std::iter::successors(Some(first), next).take(1_800).collect()
    }

    #[test]
    fn a_counter_that_runs_slow_stays_close_to_the_system_clock() {
        let system = |ticks: u64| 1_000 + ticks + ticks / 10_000;
        let last = follow(system).pop().unwrap();
        assert!(last.ns.abs_diff(system(last.ticks)) < 2_000_000);
    }

    #[test]
    fn time_goes_on_when_the_system_clock_is_stepped_back() {
        let hour = 3_600_000_000_000;
        let stretches =
            follow(|ticks| if ticks < hour / 2 { 9 * hour + ticks } else { 8 * hour + ticks });
        assert!(stretches.windows(2).all(|pair| pair[1].ns - pair[0].ns >= 1_998_000_000));
    }
}
