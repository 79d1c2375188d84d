//! Tells a loop that only polls, and so waits, from one that computes between its polls.

use crate::agent::time::Ticks;
use crate::procfs::resources::CpuUse;

/// A loop that only polls uses no more CPU time than this outside the runtime for each poll,
const SECONDS_A_POLL: f64 = 2e-6;
/// and this much more for each time that it sleeps or yields.
const SECONDS_A_SWITCH: f64 = 100e-6;
/// The runtime's own helper threads wake now and then.
const NOISE_SECONDS: f64 = 1e-3;

/// A polling thread's running totals at one look.
#[derive(Clone, Copy)]
pub struct PollTotals {
    pub polls: u64,
    pub seconds_outside: f64,
    pub cpu: CpuUse,
}

pub struct PollLoop {
    /// The ticks at its first poll, which tell it from the next loop.
    start: Ticks,
    last: PollTotals,
    /// The ticks since which it is known not to have computed.
    idle_since: Ticks,
}

impl PollLoop {
    /// Takes a look at the loop that began at `start`. Gives the ticks since which it has only
    /// polled, or `None` if it has computed since the last look.
    pub fn look(
        known: &mut Option<Self>,
        start: Ticks,
        totals: PollTotals,
        now: Ticks,
    ) -> Option<Ticks> {
        let Some(this) = known.as_mut().filter(|known| known.start == start) else {
            *known = Some(Self { start, last: totals, idle_since: now });
            return Some(now);
        };
        let last = std::mem::replace(&mut this.last, totals);
        let polls = totals.polls.saturating_sub(last.polls);
        let switches = totals.cpu.time_slices.saturating_sub(last.cpu.time_slices).min(polls);
        let work = (totals.cpu.seconds - last.cpu.seconds)
            .min(totals.seconds_outside - last.seconds_outside);
        if work > NOISE_SECONDS + polls as f64 * SECONDS_A_POLL + switches as f64 * SECONDS_A_SWITCH
        {
            this.idle_since = now;
            return None;
        }
        Some(this.idle_since)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether a loop counts as waiting after a second with these totals.
    fn waits(polls: u64, seconds_outside: f64, cpu_seconds: f64, switches: u64) -> bool {
        let (mut known, cpu) =
            (None, CpuUse { seconds: cpu_seconds, waiting_seconds: 0.0, time_slices: switches });
        let first = PollTotals { polls: 0, seconds_outside: 0.0, cpu: CpuUse::default() };
        PollLoop::look(&mut known, Ticks(1), first, Ticks(5));
        PollLoop::look(&mut known, Ticks(1), PollTotals { polls, seconds_outside, cpu }, Ticks(9))
            == Some(Ticks(5))
    }

    #[test]
    fn a_loop_waits_if_it_spins_or_sleeps_and_not_if_it_computes() {
        assert!(
            waits(10_000_000, 0.6, 1.0, 3) && waits(900, 1.0, 0.02, 900) && waits(0, 1.0, 0.0, 0)
        );
        assert!(
            !waits(20, 1.0, 1.0, 3) && !waits(100_000, 1.0, 1.0, 3) && !waits(5, 1.0, 0.2, 250)
        );
    }
}
