//! How often a thread is sampled, and how much locked memory its ring may take.

use super::perf::{LARGEST_RING, SMALLEST_RING};
use crate::model::settings::Stacks;
use rustix::process::{Resource, getrlimit};

/// Until a process has this age in seconds: samples a second for each thread, and for the whole node.
/// The rates are primes, so that they do not fall into step with a program's own period.
const SCHEDULE: [(f64, f64, f64); 3] =
    [(4.0, 47.0, 1_500.0), (120.0, 13.0, 200.0), (f64::INFINITY, 7.0, 150.0)];
/// The node's budget for a rate that the user has set.
const MOST_SAMPLES_A_SECOND: f64 = 5_000.0;
const MOST_LOCKED_BYTES: u64 = 32 << 20;

/// Samples a second for each of a process's threads, on a node that samples this many threads.
pub fn rate(setting: Stacks, age_seconds: f64, threads: usize) -> Option<f64> {
    let (wanted, budget) = match setting {
        Stacks::Off => return None,
        Stacks::Rate(rate) => (rate, MOST_SAMPLES_A_SECOND),
        Stacks::Auto => SCHEDULE.iter().find(|it| age_seconds < it.0).map(|it| (it.1, it.2))?,
    };
    // The count is rounded, so that not every new thread changes the rate of all others.
    Some(wanted.min(budget / threads.next_power_of_two() as f64))
}

/// The bytes that all rings together may lock.
pub fn lockable_bytes() -> u64 {
    let setting =
        std::fs::read_to_string("/proc/sys/kernel/perf_event_mlock_kb").unwrap_or_default();
    let cores = std::thread::available_parallelism().map_or(1, |cores| cores.get() as u64);
    let of_user = setting.trim().parse::<u64>().unwrap_or(0).saturating_mul(1024 * cores);
    let of_process = getrlimit(Resource::Memlock).current.unwrap_or(u64::MAX);
    of_user.saturating_add(of_process).min(MOST_LOCKED_BYTES)
}

/// The size of the next ring. It leaves room for many more threads than there are so far.
pub fn ring_bytes(lockable_bytes: u64, threads: usize) -> usize {
    let share = lockable_bytes as usize / (4 * threads.max(1));
    1 << share.clamp(SMALLEST_RING, LARGEST_RING).ilog2()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_number_of_threads_exceeds_the_nodes_budgets() {
        for threads in 1..=2_048 {
            let total = |setting, age| rate(setting, age, threads).unwrap() * threads as f64;
            assert!(total(Stacks::Auto, 1.0) <= 1_500.0 && total(Stacks::Auto, 1e6) <= 150.0);
            assert!(total(Stacks::Rate(997.0), 1.0) <= MOST_SAMPLES_A_SECOND);
        }
        assert_eq!([1.0, 60.0].map(|age| rate(Stacks::Auto, age, 2)), [Some(47.0), Some(13.0)]);
        let locked: usize = (1..=128).map(|threads| ring_bytes(8 << 20, threads) + 4096).sum();
        assert!(locked <= 8 << 20, "{locked}");
    }
}
