//! Keeps the kernel's latest figures of a process, since they are gone once it has ended.

use super::memory::MemoryTrend;
use super::time_classes::TimeClassifier;
use super::work::Work;
use super::workers::WorkerObserver;
use crate::agent::data::{Usage, Workers};
use crate::agent::source::Source;
use crate::agent::time::{Nanos, Now, Ticks};
use crate::buffer::headroom;
use crate::model::TimeClass;
use crate::procfs::resources::{Libraries, Resources, cpu_by_thread};
use crate::procfs::threads::{self, ThreadId};
use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::time::Duration;

/// The figures are read a fifth of the process's age apart, so that little of a short job is missed.
const SHORTEST_INTERVAL: Duration = Duration::from_millis(100);
const LONGEST_INTERVAL: Duration = Duration::from_secs(5);
/// The mappings are read far less often, since a large program has thousands.
const LIBRARY_INTERVALS: RangeInclusive<Duration> =
    Duration::from_secs(1)..=Duration::from_secs(300);

#[derive(Default)]
pub struct ResourceObserver {
    first_look: Option<Nanos>,
    last_look: Nanos,
    due: Nanos,
    libraries_due: Nanos,
    latest: Option<Resources>,
    libraries: Libraries,
    /// From the start of the process until its first call.
    unrecorded_seconds: f64,
    /// The thread of each buffer: the id that it knows itself by, and that in `/proc`.
    threads: Vec<(u32, Option<ThreadId>)>,
    /// The index of the driving thread, while the work is under way.
    driver: Option<usize>,
    /// The same thread with its name in `/proc`, also before and after the work.
    pub driving_thread: Option<(usize, ThreadId)>,
    classifier: TimeClassifier,
    workers: WorkerObserver,
    memory: MemoryTrend,
    memory_left: Option<u64>,
}

impl ResourceObserver {
    pub fn is_due(&self, now: Nanos, least_gap: Duration, may_be_early: bool) -> bool {
        let earliest = self.last_look + least_gap.clamp(SHORTEST_INTERVAL, LONGEST_INTERVAL);
        now >= earliest && (may_be_early || now >= self.due)
    }

    /// With `has_mpi_io`, some of the rank's file accesses are inside the runtime.
    pub fn look(&mut self, source: &Source, work: Work, has_mpi_io: bool, now: Now) -> Option<()> {
        let in_proc = source.id?.in_proc;
        if self.first_look.is_none() {
            let recorded = source.rate.seconds(now.ticks.since(source.start()));
            self.unrecorded_seconds =
                threads::age_seconds(in_proc).map_or(0.0, |age| (age - recorded).max(0.0));
        }
        let age = now.wall.since(*self.first_look.get_or_insert(now.wall));
        // It is a little late, so that an export at the longest interval comes first.
        let interval = (age / 5).clamp(SHORTEST_INTERVAL, LONGEST_INTERVAL + SHORTEST_INTERVAL);
        (self.last_look, self.due) = (now.wall, now.wall + interval);
        self.driver = work.is_under_way.then_some(work.driver);
        self.find_threads(source, in_proc);
        self.driving_thread =
            self.threads.get(work.driver).and_then(|it| Some((work.driver, it.1?)));
        let driver = self.driver.and_then(|index| self.threads.get(index)?.1);
        driver
            .and_then(ThreadId::usage)
            .inspect(|used| self.classifier.look(work, *used, has_mpi_io));
        // A process that is ending has no memory left to show.
        let resources = Resources::of(in_proc).filter(|it| it.resident_bytes > 0)?;
        if let Some(driver) = driver {
            if resources.threads > 1 {
                self.look_at_workers(source, driver, work, now.ticks);
            }
            self.memory.add(work.seconds(), resources.anonymous_bytes);
            let left =
                || headroom::of_node().into_iter().chain(headroom::of_control_groups()).min();
            self.memory_left = self.memory.growth().and_then(|_| left());
        }
        self.latest = Some(resources);
        if now.wall >= self.libraries_due {
            self.libraries_due =
                now.wall + (4 * age).clamp(*LIBRARY_INTERVALS.start(), *LIBRARY_INTERVALS.end());
            self.libraries.update(in_proc);
        }
        Some(())
    }

    fn find_threads(&mut self, source: &Source, in_proc: u32) {
        self.threads.resize(source.buffers().len(), (0, None));
        for (known, buffer) in self.threads.iter_mut().zip(source.buffers()) {
            let own_id = buffer.tables.activity.thread.get() as u32;
            if known.0 != own_id {
                *known = (own_id, ThreadId::find(in_proc, own_id));
            }
        }
    }

    fn look_at_workers(&mut self, source: &Source, driver: ThreadId, work: Work, now: Ticks) {
        let mut others = cpu_by_thread(driver.process);
        others.remove(&driver.thread);
        let of_buffers =
            self.threads.iter().zip(source.buffers()).filter_map(|((_, id), buffer)| {
                Some((
                    id.as_ref()?.thread,
                    source.rate.seconds(Ticks(buffer.ticks_in_runtime(now.0))),
                ))
            });
        let in_runtime = BTreeMap::from_iter(of_buffers);
        let shares = BTreeMap::from_iter(in_runtime.into_iter().filter_map(|(id, seconds)| {
            let wanted = others.get(&id).map(|it| it.seconds + it.waiting_seconds)?;
            Some((id, (1.0 - seconds / wanted).max(0.0)))
        }));
        self.workers.look(others, |id| shares.get(&id).copied().unwrap_or(1.0), work.seconds());
    }

    /// Notes where the driving thread is blocked, if it has been lately. Says whether that cost a look.
    pub fn sample_state(&mut self, source: &Source) -> bool {
        let Some(index) = self.driver.filter(|_| self.classifier.wants_samples()) else {
            return false;
        };
        let is_in_runtime = || source.buffer(index).pending_call().is_some();
        let (before, state) = (is_in_runtime(), self.threads[index].1.and_then(ThreadId::state));
        state
            .filter(|_| before == is_in_runtime())
            .inspect(|state| self.classifier.add_sample(*state, before));
        true
    }

    pub fn resources(&self, source: &Source) -> Option<Resources> {
        let latest = self.latest.clone()?;
        let resident_bytes = if source.is_running() { latest.resident_bytes } else { 0 };
        Some(Resources {
            untraced_libraries: self.libraries.untraced.clone(),
            resident_bytes,
            ..latest
        })
    }

    pub fn usage(&mut self, source: &Source, work: Work) -> Usage {
        if !work.is_under_way || self.latest.is_none() {
            self.classifier.catch_up(work);
        }
        let mut seconds = self.classifier.seconds;
        seconds[TimeClass::Startup] = self.unrecorded_seconds + work.before_seconds;
        seconds[TimeClass::Shutdown] = work.after_seconds;
        let launched_alone = source.header().launched_alone.get() as u32;
        Usage {
            seconds,
            workers: Workers {
                is_openmp: self.libraries.has_openmp,
                ..self.workers.scaled_to(seconds.work())
            },
            memory_growth: self.memory.growth().unwrap_or(0.0),
            memory_left: self.memory_left,
            allocated_cores: None,
            launched_alone: (launched_alone > 1).then_some(launched_alone),
        }
    }
}
