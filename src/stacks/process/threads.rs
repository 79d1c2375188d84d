//! Keeps a perf event on each thread that computes. MPI's own threads mostly sleep, and get none.

use crate::procfs::{resources::cpu_by_thread, threads::ThreadId};
use crate::stacks::{perf::PerfEvent, rate};
use std::collections::BTreeMap;
use std::io;

/// A thread gets an event once it has had this share of a core between two searches.
const LEAST_SHARE: f64 = 0.01;
/// Searches are this share of the time since the last new thread apart, within these limits.
const SEARCH_INTERVAL_SHARE: f64 = 0.5;
const SEARCH_SECONDS: [f64; 2] = [0.02, 10.0];

#[derive(Default)]
pub struct ThreadEvents {
    pub events: BTreeMap<u32, PerfEvent>,
    /// Each thread's CPU time at the last search. Times are the process's ages in seconds.
    cpu_seconds: Option<BTreeMap<u32, f64>>,
    searched_at: f64,
    new_thread_at: f64,
}

impl ThreadEvents {
    pub fn note_new_thread(&mut self, age_seconds: f64) {
        self.new_thread_at = age_seconds;
    }

    /// Sets the rate, and looks for new threads if that is due. `node` is its count of sampled threads, and
    /// the bytes that their rings may lock.
    pub fn update(
        &mut self,
        driver: ThreadId,
        age_seconds: f64,
        rate: f64,
        node: (usize, u64),
    ) -> io::Result<()> {
        self.events.values_mut().for_each(|event| event.set_rate(rate));
        let (interval, [shortest, longest]) = (age_seconds - self.searched_at, SEARCH_SECONDS);
        let wanted = SEARCH_INTERVAL_SHARE * (self.searched_at - self.new_thread_at);
        if self.cpu_seconds.is_some() && interval < wanted.clamp(shortest, longest) {
            return Ok(());
        }
        let now = BTreeMap::from_iter(
            cpu_by_thread(driver.process).into_iter().map(|(id, cpu)| (id, cpu.seconds)),
        );
        let before = self.cpu_seconds.replace(now.clone()).unwrap_or(now.clone());
        self.searched_at = age_seconds;
        self.events.retain(|id, _| now.contains_key(id));
        let mut result = Ok(());
        for (id, seconds) in now {
            let computes = seconds - before.get(&id).unwrap_or(&0.0) > LEAST_SHARE * interval;
            if (computes || id == driver.thread) && !self.events.contains_key(&id) {
                match PerfEvent::on_cpu_clock(
                    id,
                    rate,
                    rate::ring_bytes(node.1, node.0 + self.events.len()),
                ) {
                    Ok(event) => drop(self.events.insert(id, event)),
                    Err(error) if driver.has_memory() => result = Err(error),
                    Err(_) => {}
                }
            }
        }
        result
    }
}
