//! Splits a rank's work into classes that add up.
//!
//! The buffer says exactly how long the driving thread was outside the runtime. The kernel says how
//! long it ran, waited for a core and was blocked, but not where. Blocking is placed by samples of
//! the thread's state. Waiting for a core is spread over the time in which it wanted one.

use super::work::Work;
use crate::agent::data::ClassSeconds;
use crate::model::TimeClass::{self, *};
use crate::procfs::threads::{ThreadState, ThreadUse};

/// The kernel updates a running thread's figures only every few milliseconds.
const SHORTEST_INTERVAL_SECONDS: f64 = 0.04;
/// A thread's state is sampled once it has been blocked for this share of its latest intervals.
const NOTABLY_BLOCKED: f64 = 0.01;
/// How much the samples of earlier intervals still count in the next one.
const SAMPLE_DECAY: f64 = 0.7;

#[derive(Default)]
pub struct TimeClassifier {
    pub seconds: ClassSeconds,
    previous: Option<(Work, ThreadUse)>,
    /// The classes of the latest interval. Time that no interval covers is split like it.
    latest: ClassSeconds,
    /// What the kernel has reported beyond the time that has passed. The next interval makes up for it.
    surplus_seconds: f64,
    blocked_seconds: f64,
    /// How often the thread was found blocked: in the runtime, and outside of it in files or asleep.
    samples: [f64; 3],
}

fn ratio(part: f64, whole: f64) -> Option<f64> {
    (whole > 0.0).then(|| part / whole)
}

impl TimeClassifier {
    pub fn wants_samples(&self) -> bool {
        self.blocked_seconds >= NOTABLY_BLOCKED * self.latest.work()
    }

    pub fn add_sample(&mut self, state: ThreadState, is_in_runtime: bool) {
        match state {
            ThreadState::Runnable => {}
            _ if is_in_runtime => self.samples[0] += 1.0,
            ThreadState::InFiles => self.samples[1] += 1.0,
            ThreadState::Asleep => self.samples[2] += 1.0,
        }
    }

    /// `thread` is the driver's. With `has_mpi_io`, some of its file accesses are inside the runtime.
    pub fn look(&mut self, work: Work, thread: ThreadUse, has_mpi_io: bool) {
        match self.previous.filter(|(before, _)| before.driver == work.driver) {
            Some((before, _)) if work.seconds() - before.seconds() < SHORTEST_INTERVAL_SECONDS => {
                return;
            }
            Some(before) => {
                self.latest = self.split_interval(before, (work, thread), has_mpi_io);
                self.samples = self.samples.map(|count| count * SAMPLE_DECAY);
                self.catch_up(work);
            }
            None => {}
        }
        self.previous = Some((work, thread));
    }

    /// Classifies the rest of the work so far.
    pub fn catch_up(&mut self, work: Work) {
        let mut spread = |classes: &[TimeClass], total: f64, otherwise: TimeClass| {
            let (more, whole) =
                ((total - self.seconds.sum(classes)).max(0.0), self.latest.sum(classes));
            for class in classes {
                let share = ratio(self.latest[*class], whole);
                self.seconds[*class] += more * share.unwrap_or(f64::from(*class == otherwise));
            }
        };
        spread(&ClassSeconds::OUTSIDE, work.outside_seconds, Unknown);
        spread(&ClassSeconds::INSIDE, work.runtime_seconds, Runtime);
    }

    fn split_interval(
        &mut self,
        (work_before, before): (Work, ThreadUse),
        (work, now): (Work, ThreadUse),
        has_mpi_io: bool,
    ) -> ClassSeconds {
        let whole = work.seconds() - work_before.seconds();
        let outside = (work.outside_seconds - work_before.outside_seconds).clamp(0.0, whole);
        let inside = whole - outside;
        let running = (now.cpu.seconds - before.cpu.seconds).max(0.0);
        let mut waiting = (now.cpu.waiting_seconds - before.cpu.waiting_seconds).max(0.0);
        let rest = whole - running - waiting - self.surplus_seconds;
        self.surplus_seconds = (-rest).clamp(0.0, SHORTEST_INTERVAL_SECONDS);
        let mut blocked = rest.max(0.0);
        // A thread that never gave its core up has lost the rest to a hypervisor or to a limit on CPU time.
        let has_blocked = now.voluntary_switches != before.voluntary_switches
            || [before.state, now.state] != [ThreadState::Runnable; 2];
        if !has_blocked {
            waiting += std::mem::take(&mut blocked);
        }
        self.blocked_seconds = self.blocked_seconds * SAMPLE_DECAY + blocked;

        let [in_runtime, in_files, asleep] = self.samples;
        let outside_share = ratio(in_files + asleep, in_runtime + in_files + asleep).unwrap_or(1.0);
        let blocked_outside = (blocked * outside_share).max(blocked - inside).min(outside);
        let wanted = [outside - blocked_outside, (inside - (blocked - blocked_outside)).max(0.0)];
        let waiting_share = ratio(waiting, running + waiting).unwrap_or(0.0);
        let [running_outside, running_inside] = wanted.map(|time| time * (1.0 - waiting_share));

        let grown =
            |count: fn(&ThreadUse) -> u64| count(&now).saturating_sub(count(&before)) as f64;
        let (bytes, stored) = (grown(|it| it.io.bytes), grown(|it| it.io.storage_bytes));
        let files_share = ratio(in_files, in_files + asleep).unwrap_or(f64::from(stored > 0.0));
        // MPI's sockets are read and written too, so without a sign of storage the runtime is served first.
        let is_own = stored >= bytes / 2.0 && !has_mpi_io;
        let system =
            now.system_seconds - before.system_seconds - if is_own { 0.0 } else { running_inside };
        let most = now.io.since(before.io).most_kernel_seconds();
        let running_in_files = system.min(most).min(running_outside).max(0.0);

        let mut classes = ClassSeconds::default();
        classes[Code] = running_outside - running_in_files;
        classes[CpuWait] = wanted[0] - running_outside;
        classes[Files] = blocked_outside * files_share + running_in_files;
        classes[Blocked] = blocked_outside * (1.0 - files_share);
        classes[RuntimeCpuWait] = wanted[1] - running_inside;
        classes[Runtime] = (inside - classes[RuntimeCpuWait]).max(0.0);
        // An interval that is all in the runtime says nothing of the time outside.
        if outside == 0.0 {
            ClassSeconds::OUTSIDE.into_iter().for_each(|class| classes[class] = self.latest[class]);
        }
        classes
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::procfs::resources::{CpuUse, IoUse};

    /// The tenths of a second in each class, after a second of which 0.6 were outside the runtime.
    fn classes(thread: ThreadUse, sample: Option<(ThreadState, bool)>) -> [u32; 6] {
        let mut classifier = TimeClassifier::default();
        classifier.look(Work::default(), ThreadUse::default(), false);
        sample.inspect(|(state, is_in_runtime)| classifier.add_sample(*state, *is_in_runtime));
        let work = Work { outside_seconds: 0.6, runtime_seconds: 0.4, ..Work::default() };
        classifier.look(work, thread, false);
        assert!((classifier.seconds.work() - 1.0).abs() < 1e-9);
        [Code, CpuWait, Files, Blocked, Runtime, RuntimeCpuWait]
            .map(|class| (classifier.seconds[class] * 10.0).round() as u32)
    }

    fn thread(seconds: f64, waiting_seconds: f64, voluntary_switches: u64) -> ThreadUse {
        let cpu = CpuUse { seconds, waiting_seconds, time_slices: 0 };
        ThreadUse { cpu, voluntary_switches, ..ThreadUse::default() }
    }

    #[test]
    fn time_without_a_core_is_spread_and_blocking_goes_where_it_was_seen() {
        assert_eq!(classes(thread(1.0, 0.0, 0), None), [6, 0, 0, 0, 4, 0]);
        assert_eq!(classes(thread(0.5, 0.5, 0), None), [3, 3, 0, 0, 2, 2]);
        assert_eq!(classes(thread(0.5, 0.0, 0), None), [3, 3, 0, 0, 2, 2], "stolen time");
        let blocked = |sample| classes(thread(0.7, 0.0, 9), Some(sample));
        assert_eq!(blocked((ThreadState::Asleep, false)), [3, 0, 0, 3, 4, 0]);
        assert_eq!(blocked((ThreadState::InFiles, false)), [3, 0, 3, 0, 4, 0]);
        assert_eq!(blocked((ThreadState::InFiles, true)), [6, 0, 0, 0, 4, 0]);
    }

    #[test]
    fn kernel_time_counts_as_files_unless_it_may_be_that_of_mpis_sockets() {
        let writing = |storage_bytes| {
            let io = IoUse { calls: 100_000, bytes: 800_000, storage_bytes };
            classes(ThreadUse { system_seconds: 0.3, io, ..thread(1.0, 0.0, 0) }, None)
        };
        assert_eq!([writing(800_000), writing(0)], [[3, 0, 3, 0, 4, 0], [6, 0, 0, 0, 4, 0]]);
    }
}
