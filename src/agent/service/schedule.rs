//! When the agent of a running job does what, and how long it sleeps between its rounds.

use crate::agent::time::Nanos;
use std::time::Duration;

/// The agent wakes before a ring can have filled by this share, at the highest rate seen lately.
const FILL_A_SLEEP: f64 = 0.25;
const SHORTEST_SLEEP: Duration = Duration::from_millis(1);
/// The longest sleep of an agent which has to look often. A round costs some cache misses for each process, so it
/// is longer where there are many.
const ATTENTIVE_SLEEP: Duration = Duration::from_millis(25);
const SLEEP_A_PROCESS: Duration = Duration::from_micros(500);
/// The rate at which the rings fill is halved in this many seconds.
const RATE_HALF_LIFE: f64 = 2.0;
/// Waking up is most of what the agent costs. Only in a young launch does a short delay matter.
const YOUNG: Duration = Duration::from_secs(8);

/// How often the agent works, at some age of the launch.
pub struct Pace {
    pub is_young: bool,
    pub longest_sleep: Duration,
    pub span_flush: Duration,
}

impl Pace {
    pub fn at(age: Duration) -> Self {
        let is_young = age < YOUNG;
        let [longest_sleep, span_flush] =
            if is_young { [100, 500] } else { [250, 2_000] }.map(Duration::from_millis);
        Self { is_young, longest_sleep, span_flush }
    }

    pub fn sleep_limit(&self, processes: usize, is_attentive: bool) -> Duration {
        match is_attentive {
            true => {
                SLEEP_A_PROCESS.mul_f64(processes as f64).clamp(ATTENTIVE_SLEEP, self.longest_sleep)
            }
            false => self.longest_sleep,
        }
    }
}

pub struct Timer {
    pub interval: Duration,
    due: Nanos,
}

impl Timer {
    pub fn new(interval: Duration, now: Nanos) -> Self {
        Self { interval, due: now + interval }
    }

    /// True once for each interval.
    pub fn is_due(&mut self, now: Nanos) -> bool {
        let is_due = now >= self.due;
        if is_due {
            self.due = (self.due + self.interval).max(now);
        }
        is_due
    }
}

/// How fast the ranks fill their rings.
pub struct FillRate {
    rings_a_second: f64,
    measured_at: Nanos,
}

impl FillRate {
    pub fn new(now: Nanos) -> Self {
        Self { rings_a_second: 0.0, measured_at: now }
    }

    /// `growth` is the share of a ring that was written since the last call.
    pub fn sleep_time(&mut self, growth: f64, longest: Duration, now: Nanos) -> Duration {
        let seconds = now
            .since(std::mem::replace(&mut self.measured_at, now))
            .max(SHORTEST_SLEEP)
            .as_secs_f64();
        self.rings_a_second =
            (growth / seconds).max(self.rings_a_second * 0.5_f64.powf(seconds / RATE_HALF_LIFE));
        let time = Duration::try_from_secs_f64(FILL_A_SLEEP / self.rings_a_second);
        time.unwrap_or(longest).clamp(SHORTEST_SLEEP, longest)
    }
}
