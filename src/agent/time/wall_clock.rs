//! Turns the node's ticks into wall time.

use super::{Nanos, TickRate, Ticks};

/// The time between two comparisons with the system's clock. It starts short and doubles, because
/// the rate that was measured at the start is off by microseconds within a second.
const FIRST_ANCHOR_SECONDS: f64 = 0.02;
const ANCHOR_SECONDS: f64 = 2.0;
/// If the system's clock seems to run faster or slower than the ticks by more than this, it was stepped.
const GREATEST_DRIFT: f64 = 0.001;
/// A difference is made up over this long, at no more than this rate. So time never jumps, and a
/// system clock that is stepped back gives no negative duration.
const CATCH_UP_SECONDS: f64 = 10.0;
const GREATEST_SLEW: f64 = 0.001;
/// Beyond this many segments, the older ones are joined in pairs.
const MOST_SEGMENTS: usize = 2048;

pub struct WallClock {
    rate: TickRate,
    /// What the system's clock read at the last anchor, and how fast it ran before that.
    system: Nanos,
    system_ns_per_tick: f64,
    /// The recent segments never change, so a tick that is still being exported has one wall time.
    segments: Vec<ClockSegment>,
}

/// From `start` on, wall time grows evenly with the ticks.
#[derive(Clone, Copy)]
struct ClockSegment {
    start: Ticks,
    wall: Nanos,
    ns_per_tick: f64,
}

impl ClockSegment {
    fn at(&self, ticks: Ticks) -> Nanos {
        let elapsed = ticks.0.wrapping_sub(self.start.0) as i64 as f64 * self.ns_per_tick;
        self.wall.shifted(elapsed as i64)
    }
}

impl WallClock {
    /// `start` and `wall` are readings of the two clocks at one moment.
    pub fn new(rate: TickRate, start: Ticks, wall: Nanos) -> Self {
        let ns_per_tick = rate.0 * 1e9;
        let segments = vec![ClockSegment { start, wall, ns_per_tick }];
        Self { rate, system: wall, system_ns_per_tick: ns_per_tick, segments }
    }

    pub fn rate(&self) -> TickRate {
        self.rate
    }

    /// When the agent started.
    pub fn start(&self) -> Ticks {
        self.segments[0].start
    }

    fn last(&self) -> &ClockSegment {
        &self.segments[self.segments.len() - 1]
    }

    pub fn needs_anchor(&self, now: Ticks) -> bool {
        let last = self.last().start;
        let age = self.rate.seconds(last.since(self.start()));
        self.rate.seconds(now.since(last)) > age.clamp(FIRST_ANCHOR_SECONDS, ANCHOR_SECONDS)
    }

    /// Steers towards the system's clock, which read `system` at `start`.
    pub fn anchor(&mut self, start: Ticks, system: Nanos) {
        self.measure_system_rate(start, system);
        let wall = self.last().at(start);
        let behind = system.0.wrapping_sub(wall.0) as i64 as f64 * 1e-9;
        let slew = (behind / CATCH_UP_SECONDS).clamp(-GREATEST_SLEW, GREATEST_SLEW);
        let ns_per_tick = self.system_ns_per_tick * (1.0 + slew);
        self.segments.push(ClockSegment { start, wall, ns_per_tick });
        if self.segments.len() > MOST_SEGMENTS {
            self.join_old_segments();
        }
    }

    /// Slewing alone would leave a wrong rate as a lasting offset, and receives would end before
    /// their sends on other nodes.
    fn measure_system_rate(&mut self, now: Ticks, system: Nanos) {
        let elapsed = system.since(std::mem::replace(&mut self.system, system));
        let ns_per_tick = elapsed.as_nanos() as f64 / now.since(self.last().start).0 as f64;
        if (ns_per_tick / (self.rate.0 * 1e9) - 1.0).abs() < GREATEST_DRIFT {
            self.system_ns_per_tick = ns_per_tick;
        }
    }

    fn join_old_segments(&mut self) {
        let joined = |three: &[ClockSegment]| {
            let (first, after) = (three[0], three[2]);
            let ns_per_tick = after.wall.since(first.wall).as_nanos() as f64
                / after.start.since(first.start).0 as f64;
            ClockSegment { ns_per_tick, ..first }
        };
        let half = MOST_SEGMENTS / 2;
        let old = Vec::from_iter(self.segments[..=half].windows(3).step_by(2).map(joined));
        self.segments.splice(..half, old);
    }

    #[inline]
    pub fn at(&self, ticks: Ticks) -> Nanos {
        if ticks >= self.last().start {
            return self.last().at(ticks);
        }
        let after = self.segments.partition_point(|segment| segment.start <= ticks);
        self.segments[after.saturating_sub(1)].at(ticks)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::ops::Range;

    const STEP: u64 = 2 * Nanos::A_SECOND;
    const HOUR: u64 = 3600 * Nanos::A_SECOND;

    /// Follows a system clock for so many ticks, in rounds of 100 ms. A tick was measured to last a nanosecond.
    fn follow(ticks: u64, system: impl Fn(u64) -> u64) -> WallClock {
        let mut clock = WallClock::new(TickRate(1e-9), Ticks(0), Nanos(system(0)));
        for now in (0..=ticks).step_by(100_000_000) {
            if clock.needs_anchor(Ticks(now)) {
                clock.anchor(Ticks(now), Nanos(system(now)));
            }
        }
        clock
    }

    /// The greatest difference from the system's clock in these seconds, in nanoseconds.
    fn greatest_error(seconds: Range<u64>, system: impl Fn(u64) -> u64) -> u64 {
        let clock = follow(seconds.end * Nanos::A_SECOND, &system);
        let error = |ticks| clock.at(Ticks(ticks)).0.abs_diff(system(ticks));
        (seconds.start * 100..seconds.end * 100).map(|it| error(it * 10_000_000)).max().unwrap()
    }

    #[test]
    fn an_error_in_the_measured_rate_leaves_no_offset() {
        let fast_by_10_ppm = |ticks| HOUR + ticks - ticks / 100_000;
        assert!(greatest_error(0..60, fast_by_10_ppm) < 1_100);
    }

    #[test]
    fn a_change_of_the_system_clocks_rate_leaves_no_offset() {
        let system = |ticks: u64| ticks + ticks.saturating_sub(30 * Nanos::A_SECOND) / 5_000;
        assert!(greatest_error(120..180, system) < 1_000);
    }

    #[test]
    fn a_slow_counter_stays_close_to_the_system_clock_for_a_week_in_bounded_memory() {
        let system = |ticks: u64| 1_000 + ticks + ticks / 10_000;
        let clock = follow(168 * HOUR, system);
        let error = |hour: u64| clock.at(Ticks(hour * HOUR)).0.abs_diff(system(hour * HOUR));
        assert!(
            (0..=168).all(|hour| error(hour) < 20_000) && clock.segments.len() <= MOST_SEGMENTS
        );
    }

    #[test]
    fn time_goes_on_when_the_system_clock_is_stepped_back() {
        let clock =
            follow(
                HOUR,
                |ticks| if ticks < HOUR / 2 { 9 * HOUR + ticks } else { 8 * HOUR + ticks },
            );
        let at = |step: u64| clock.at(Ticks(step * STEP)).0;
        assert!((0..HOUR / STEP).all(|step| at(step + 1) - at(step) >= 1_998_000_000));
    }
}
