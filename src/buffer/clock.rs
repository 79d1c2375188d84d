//! Ticks: the cheapest time that all processes of a node agree on.

use super::system;
use crate::model::variable;
use std::sync::LazyLock;
use std::time::{SystemTime, UNIX_EPOCH};

/// How long the counter's rate is measured for, once in each process. It is then right to 0.01%.
const CALIBRATION_NS: u64 = 1_000_000;

#[derive(Clone, Copy)]
pub struct Clock {
    cycle_counter: bool,
}

impl Clock {
    /// The cycle counter where it runs at one rate on all cores, else the system's clock.
    pub fn of_this_node() -> Self {
        static CLOCK: LazyLock<Clock> =
            LazyLock::new(|| Clock { cycle_counter: is_invariant() && !is_system_clock_wanted() });
        *CLOCK
    }

    pub fn is_cycle_counter(self) -> bool {
        self.cycle_counter
    }

    #[inline(always)]
    pub fn ticks(self) -> u64 {
        if self.cycle_counter {
            return system::cycle_counter();
        }
        std::hint::cold_path();
        system::monotonic_ns()
    }

    pub fn seconds_per_tick(self) -> f64 {
        static RATE: LazyLock<f64> = LazyLock::new(|| {
            let clock = Clock::of_this_node();
            let (first_ticks, first_ns) = clock.paired_reading(system::monotonic_ns);
            while system::monotonic_ns() < first_ns + CALIBRATION_NS {}
            let (ticks, ns) = clock.paired_reading(system::monotonic_ns);
            (ns - first_ns) as f64 * 1e-9 / ticks.saturating_sub(first_ticks).max(1) as f64
        });
        if self.cycle_counter { *RATE } else { 1e-9 }
    }

    /// Reads the ticks and another clock at the same moment. The fastest of a few tries counts, since
    /// the process may lose its core during one.
    pub fn paired_reading(self, other: fn() -> u64) -> (u64, u64) {
        let tries = [(); 5].map(|()| {
            let (before, reading, after) = (self.ticks(), other(), self.ticks());
            (after.wrapping_sub(before), before.midpoint(after), reading)
        });
        let (_, ticks, reading) = tries.into_iter().min().unwrap_or_default();
        (ticks, reading)
    }
}

/// Lets the user overrule a cycle counter that wrongly claims to be invariant.
fn is_system_clock_wanted() -> bool {
    variable("RANKSPAN_CLOCK").is_some_and(|name| name.eq_ignore_ascii_case("system"))
}

pub use system::monotonic_ns;

pub fn unix_ns() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_nanos() as u64)
}

#[cfg(target_arch = "x86_64")]
fn is_invariant() -> bool {
    use std::arch::x86_64::__cpuid;
    const POWER_MANAGEMENT: u32 = 0x8000_0007;
    __cpuid(0x8000_0000).eax >= POWER_MANAGEMENT && __cpuid(POWER_MANAGEMENT).edx & 1 << 8 != 0
}

#[cfg(target_arch = "aarch64")]
fn is_invariant() -> bool {
    true
}
