//! Turns the node's ticks into wall time.

use super::{Nanos, TickRate, Ticks};

/// How often the ticks are compared with the system's clock.
const ANCHOR_SECONDS: f64 = 2.0;
/// A difference is made up over this long, at no more than this rate. So time never jumps, and a
/// system clock that is stepped back gives no negative duration.
const CATCH_UP_SECONDS: f64 = 10.0;
const GREATEST_SLEW: f64 = 0.001;
/// Beyond this many segments, the older ones are joined in pairs.
const MOST_SEGMENTS: usize = 2048;

pub struct WallClock {
    rate: TickRate,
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
        Self { rate, segments: vec![ClockSegment { start, wall, ns_per_tick: rate.0 * 1e9 }] }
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
        self.rate.seconds(now.since(self.last().start)) > ANCHOR_SECONDS
    }

    /// Steers towards the system's clock, which read `system` at `start`.
    pub fn anchor(&mut self, start: Ticks, system: Nanos) {
        let wall = self.last().at(start);
        let behind = system.0.wrapping_sub(wall.0) as i64 as f64 * 1e-9;
        let slew = (behind / CATCH_UP_SECONDS).clamp(-GREATEST_SLEW, GREATEST_SLEW);
        self.segments.push(ClockSegment {
            start,
            wall,
            ns_per_tick: self.rate.0 * 1e9 * (1.0 + slew),
        });
        if self.segments.len() > MOST_SEGMENTS {
            self.join_old_segments();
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

    const STEP: u64 = 2 * Nanos::A_SECOND;
    const HOUR: u64 = 3600 * Nanos::A_SECOND;

    /// Follows a system clock for so many nanoseconds, with one tick a nanosecond.
    fn follow(ns: u64, system: impl Fn(u64) -> u64) -> WallClock {
        let mut clock = WallClock::new(TickRate(1e-9), Ticks(0), Nanos(system(0)));
        (1..=ns / STEP).for_each(|n| clock.anchor(Ticks(n * STEP), Nanos(system(n * STEP))));
        clock
    }

    #[test]
    fn a_slow_counter_stays_close_to_the_system_clock_for_a_week_in_bounded_memory() {
        let system = |ticks: u64| 1_000 + ticks + ticks / 10_000;
        let clock = follow(168 * HOUR, system);
        let error = |hour: u64| clock.at(Ticks(hour * HOUR)).0.abs_diff(system(hour * HOUR));
        assert!(
            (0..=168).all(|hour| error(hour) < 2_000_000) && clock.segments.len() <= MOST_SEGMENTS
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
