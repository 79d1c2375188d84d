//! Each stage's state for one process.

use crate::agent::data::{Counters, Death, Exit, RankActivity, RankSnapshot, StepKey};
use crate::agent::decode::Decoder;
use crate::agent::observe::suspension::Suspensions;
use crate::agent::observe::{
    counters, resources::ResourceObserver, waits::WaitObserver, work::Work,
};
use crate::agent::sample::RankSampler;
use crate::agent::segment::Segmenter;
use crate::agent::sites::SiteTable;
use crate::agent::source::{Source, discovery::Ending, selection::SelectionChanges};
use crate::agent::time::{Nanos, Now, Periods};
use crate::model::Category;
use crate::procfs::resources::OPENSHMEM;
use crate::procfs::threads::ThreadId;
use crate::stacks::Target;

pub struct Process {
    /// The key of its world.
    pub world: u64,
    pub source: Source,
    pub sites: SiteTable,
    pub segmenter: Segmenter,
    pub sampler: RankSampler,
    pub decoder: Decoder,
    pub changes: SelectionChanges,
    pub suspensions: Suspensions,
    pub resources: ResourceObserver,
    waits: WaitObserver,
    /// The rank and the driving thread that the stack sampler was last told of.
    sampled_as: Option<(u32, ThreadId)>,
    /// Its last turn left something to read.
    pub is_behind: bool,
    /// Known once the process is gone.
    pub ending: Option<Ending>,
    /// When it had ended, and the last of it had been read.
    pub finished_at: Option<Nanos>,
    /// For each thread, the heads of its records and its marks when its rate of writing was last measured.
    heads: Vec<[u64; 2]>,
}

impl Process {
    pub fn new(source: Source, world: u64) -> Self {
        Self {
            world,
            segmenter: Segmenter::new(&source),
            source,
            sites: SiteTable::default(),
            sampler: RankSampler::default(),
            decoder: Decoder::default(),
            changes: SelectionChanges::default(),
            suspensions: Suspensions::default(),
            resources: ResourceObserver::default(),
            waits: WaitObserver::default(),
            sampled_as: None,
            is_behind: false,
            ending: None,
            finished_at: None,
            heads: Vec::new(),
        }
    }

    /// The oldest step that it may still add calls to.
    pub fn oldest_step(&self) -> Option<StepKey> {
        let current = (!self.segmenter.is_finished()).then(|| self.segmenter.current_step());
        self.decoder.oldest_step().or(current)
    }

    pub fn counters(&mut self, now: Now) -> Counters {
        self.suspensions.note_ended_calls(&self.source);
        counters::read(&self.source, &self.sites, &self.suspensions, now)
    }

    fn can_wait(&self) -> bool {
        self.source.is_running() && self.source.has_node_ticks()
    }

    /// `None` unless it is a rank that runs. `suspended` is its world's.
    pub fn activity(&mut self, suspended: &Periods, now: Now) -> Option<RankActivity> {
        let (activity, _) = self
            .can_wait()
            .then(|| self.waits.look(&self.source, &self.sites, suspended, now.ticks))?;
        let suspended_seconds = self
            .suspensions
            .is_stopped()
            .then(|| self.source.rate.seconds(self.suspensions.current()));
        Some(RankActivity { suspended_seconds, ..activity })
    }

    /// What it adds to its rank's snapshot.
    pub fn snapshot(&mut self, suspended: &Periods, now: Now) -> RankSnapshot {
        let pending = self
            .can_wait()
            .then(|| self.waits.look(&self.source, &self.sites, suspended, now.ticks).1);
        let (counters, work) = (self.counters(now), self.work(now));
        let mut resources = self.resources.resources(&self.source);
        if counters.operations.keys().any(|it| it.is_of_c_shmem()) {
            resources.iter_mut().for_each(|it| _ = it.untraced_libraries.remove(OPENSHMEM));
        }
        RankSnapshot {
            counters,
            resources,
            usage: work.map(|work| self.resources.usage(&self.source, work)).unwrap_or_default(),
            death: work.and_then(|work| self.death(work, now)),
            pending: pending.unwrap_or_default(),
            ..RankSnapshot::default()
        }
    }

    /// `None` unless it is a rank that the agent's own clock can time.
    fn work(&self, now: Now) -> Option<Work> {
        self.source
            .has_node_ticks()
            .then(|| Work::of(&self.source, &self.sites, &self.suspensions, now))
    }

    pub fn observe_resources(&mut self, now: Now) -> Option<()> {
        let work = self.work(now)?;
        let mut sites = self.sites.of_thread(work.driver);
        let has_mpi_io = sites.any(|(_, known)| known.site.operation.category == Category::Io);
        self.resources.look(&self.source, work, has_mpi_io, now)
    }

    /// What the stack sampler needs to know, unless it knows that already.
    pub fn changed_stack_target(&mut self) -> Option<Target> {
        let ((index, driver), source) = (self.resources.driving_thread?, &self.source);
        let has_changed =
            self.sampled_as.replace((source.rank, driver)) != Some((source.rank, driver));
        let local_id = source.id?.local().map(|pid| pid.as_raw_pid() as u32);
        has_changed.then(|| Target {
            rank: source.rank,
            driver,
            is_local: local_id == Some(driver.process),
            first_buffer: source.mapping(0),
            driver_buffer: source.mapping(index),
        })
    }

    fn death(&self, work: Work, now: Now) -> Option<Death> {
        let (last_call, is_in_call) = work.last_call(&self.source, &self.sites);
        // The job may be over while the rank that has aborted it is still in that call.
        let is_aborting =
            is_in_call && last_call.as_ref().is_some_and(|site| site.operation.aborts_job());
        let aborted = (is_aborting && !self.source.is_running())
            .then_some(Ending { time: now.wall, exit: Exit::Unknown });
        let Ending { time, exit } =
            self.ending.or(aborted).filter(|_| self.source.has_crashed())?;
        // Without MPI, a process may well leave by `_exit`.
        let is_normal =
            self.source.header().runtime_state.get() == 0 && !matches!(exit, Exit::Signal(_));
        (!is_normal).then_some(Death { time, exit, last_call, is_in_call })
    }

    /// The share of its fullest ring that it has written since this was last asked.
    pub fn ring_growth(&mut self) -> f64 {
        self.heads.resize(self.source.buffers().len(), [0; 2]);
        let is_reading = self.sampler.keeps_open_step() || self.decoder.next_step().is_some();
        let of_threads = self.source.buffers().zip(&mut self.heads).map(|(buffer, heads)| {
            let rings = [buffer.record_ring(), buffer.mark_ring()];
            let [records, marks] = [0, 1].map(|which| {
                let head = rings[which].head.get();
                head.saturating_sub(std::mem::replace(&mut heads[which], head)) as f64
                    / rings[which].slots.len() as f64
            });
            // The records of a step that is not being read matter only once steps end, or to a writer that waits.
            let matters = is_reading || marks > 0.0 || buffer.tables.settings.waits.get() != 0;
            if matters { records.max(marks).min(1.0) } else { 0.0 }
        });
        of_threads.fold(0.0, f64::max)
    }
}
