//! Sums the time of the threads that compute beside a rank's driving thread.

use crate::agent::data::Workers;
use crate::procfs::resources::CpuUse;
use std::collections::BTreeMap;

/// A thread is a worker if it computes, or is ready to, for this share of the rank's work. MPI's own
/// threads stay far below that.
const LEAST_SHARE: f64 = 0.05;
const LEAST_SECONDS: f64 = 0.02;

#[derive(Default)]
pub struct WorkerObserver {
    /// Each thread's figures when the work began, and now. A thread that began later starts at zero.
    threads: Option<BTreeMap<u32, [CpuUse; 2]>>,
    /// The rank's work when the threads were first seen.
    unseen_seconds: f64,
    /// The time on a core, and that waiting for one, of the threads that have ended.
    ended: [f64; 2],
    /// The sums at the last look, and the work that they cover.
    workers: Workers,
    seen_seconds: f64,
}

impl WorkerObserver {
    /// `others` are all threads but the driver, and `outside_share` is the part of a thread's time that is outside the runtime.
    pub fn look(
        &mut self,
        others: BTreeMap<u32, CpuUse>,
        outside_share: impl Fn(u32) -> f64,
        work_seconds: f64,
    ) {
        let Some(known) = &mut self.threads else {
            self.threads = Some(others.into_iter().map(|(id, now)| (id, [now; 2])).collect());
            self.unseen_seconds = work_seconds;
            return;
        };
        let used = |id: u32, [first, last]: &[CpuUse; 2]| {
            let times =
                [last.seconds - first.seconds, last.waiting_seconds - first.waiting_seconds];
            times.map(|seconds| seconds.max(0.0) * outside_share(id))
        };
        let add = |sum: [f64; 2], more: [f64; 2]| [sum[0] + more[0], sum[1] + more[1]];
        let ended = known.extract_if(.., |id, _| !others.contains_key(id));
        self.ended = ended.map(|(id, figures)| used(id, &figures)).fold(self.ended, add);
        others.into_iter().for_each(|(id, now)| known.entry(id).or_default()[1] = now);

        let seen_seconds = (work_seconds - self.unseen_seconds).max(LEAST_SECONDS);
        let least = LEAST_SECONDS.max(LEAST_SHARE * seen_seconds);
        let all = known.iter().map(|(id, figures)| used(*id, figures));
        let busy = Vec::from_iter(all.filter(|[running, waiting]| running + waiting >= least));
        let [seconds, waiting] = busy.iter().copied().fold(self.ended, add);
        self.workers = Workers {
            // Threads that come and go are at least as many as their time needs.
            count: (busy.len() as u64)
                .max(((seconds + waiting) / seen_seconds - LEAST_SHARE).ceil() as u64),
            seconds,
            cpu_wait_seconds: waiting,
            is_openmp: false,
        };
        self.seen_seconds = seen_seconds;
    }

    /// The workers are taken to have done before the first look, and since the last, as between them.
    pub fn scaled_to(&self, work_seconds: f64) -> Workers {
        let (Workers { seconds, cpu_wait_seconds, .. }, factor) =
            (self.workers, work_seconds / self.seen_seconds.max(LEAST_SECONDS));
        Workers {
            seconds: seconds * factor,
            cpu_wait_seconds: cpu_wait_seconds * factor,
            ..self.workers
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_thread_that_idles_or_only_waits_in_the_runtime_is_no_worker() {
        let (mut observer, outside_share) = (WorkerObserver::default(), |id| f64::from(id != 3));
        for seconds in [0.0, 5.0, 10.0] {
            let on_core =
                |share: f64| CpuUse { seconds: 1.0 + share * seconds, ..CpuUse::default() };
            let threads = [(1, on_core(0.5)), (2, on_core(0.001)), (3, on_core(1.0))];
            observer.look(threads.into(), outside_share, seconds);
        }
        assert_eq!((observer.workers.count, observer.workers.seconds), (1, 5.0));
    }
}
