//! Each stage's state for one process.

use crate::agent::data::{Counters, RankActivity, RankSnapshot, StepKey};
use crate::agent::decode::Decoder;
use crate::agent::observe::suspension::Suspensions;
use crate::agent::observe::{counters, resources::ResourceObserver, waits::WaitObserver};
use crate::agent::sample::RankSampler;
use crate::agent::segment::Segmenter;
use crate::agent::sites::SiteTable;
use crate::agent::source::{Source, selection::SelectionChanges};
use crate::agent::time::{Nanos, Now, Periods};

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
    /// Its last turn left something to read.
    pub is_behind: bool,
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
            is_behind: false,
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
        let (counters, resources) = (self.counters(now), self.resources.resources());
        RankSnapshot {
            counters,
            resources,
            pending: pending.unwrap_or_default(),
            ..RankSnapshot::default()
        }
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
