//! The agent's two kinds of time, and the conversion between them. Nothing here reads a clock.

mod periods;
mod wall_clock;

pub use periods::Periods;
pub use wall_clock::WallClock;

use std::ops::Add;
use std::time::Duration;

/// A time or a duration in the unit of one process's buffers. For a rank that is the node's cycle counter.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ticks(pub u64);

/// Nanoseconds since 1970.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Nanos(pub u64);

/// Seconds per tick.
#[derive(Clone, Copy, Debug)]
pub struct TickRate(pub f64);

/// The time at which the agent began its current round.
#[derive(Clone, Copy, Debug, Default)]
pub struct Now {
    pub ticks: Ticks,
    pub wall: Nanos,
    /// The monotonic clock's reading, by which a rank that waits for room sees that the agent lives.
    pub monotonic_ns: u64,
}

/// A buffer may hold any number, so all arithmetic saturates.
impl Ticks {
    pub fn since(self, earlier: Self) -> Self {
        Self(self.0.saturating_sub(earlier.0))
    }

    pub fn midpoint(self, other: Self) -> Self {
        Self(self.0.midpoint(other.0))
    }
}

impl Add for Ticks {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl Nanos {
    pub const A_SECOND: u64 = 1_000_000_000;

    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_nanos(self.0.saturating_sub(earlier.0))
    }

    pub fn shifted(self, by: i64) -> Self {
        Self(self.0.saturating_add_signed(by))
    }
}

impl Add<Duration> for Nanos {
    type Output = Self;

    fn add(self, later_by: Duration) -> Self {
        Self(self.0.saturating_add(later_by.as_nanos().try_into().unwrap_or(u64::MAX)))
    }
}

impl TickRate {
    pub fn seconds(self, ticks: Ticks) -> f64 {
        ticks.0 as f64 * self.0
    }

    pub fn ticks(self, seconds: f64) -> Ticks {
        Ticks((seconds / self.0) as u64)
    }
}
