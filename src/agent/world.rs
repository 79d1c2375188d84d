//! The ranks of one launch, and their steps while these wait to be whole.

use super::alignment::Clocks;
use super::sampling::{Choices, Eras, Notables, Threshold};
use super::step::{Share, Step, StepKey};
use super::traces::Links;
use crate::buffer::record::Mark;
use crate::model::{hash, settings::Settings};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// How long a running job's step waits for a rank that has not finished it, or has not shown up.
const PATIENCE: Duration = Duration::from_secs(1);
/// How many exported steps are remembered, so that a rank that comes late adds no second root.
const REMEMBERED_STEPS: usize = 4096;

#[derive(Clone, Copy, PartialEq)]
pub enum Release {
    /// Steps that are whole, have waited long enough, or take too much memory.
    Complete,
    /// Those too that have been waiting for long, even if no rank has finished them.
    Overdue,
    Everything,
}

pub struct World {
    pub launch: u64,
    /// Goes into every id of its traces.
    salt: u64,
    is_replay: bool,
    /// It has ranks on other nodes, with agents of their own.
    pub is_spread: bool,
    /// Its ranks run, but have a recording's clocks, and their steps are not cut into parts.
    pub is_bridged: bool,
    size: Option<u32>,
    ranks: BTreeSet<u32>,
    pub clocks: Clocks,
    waiting: BTreeMap<StepKey, Step>,
    /// Calls and shares in `waiting`.
    load: usize,
    rooted: BTreeSet<(StepKey, u32)>,
    pub links: Links,
    pub choices: Choices,
    pub eras: Eras,
    pub notables: Notables,
    /// Steps that have ended, and how many were exported.
    pub steps: u64,
    pub exported: u64,
    lately_exported: BTreeSet<u64>,
}

impl World {
    pub fn new(
        run: u64,
        launch: u64,
        generation: usize,
        is_replay: bool,
        settings: Arc<Settings>,
    ) -> Self {
        Self {
            launch,
            salt: hash::words(&[run, launch, generation as u64]),
            is_replay,
            is_spread: false,
            is_bridged: false,
            size: None,
            ranks: BTreeSet::new(),
            clocks: Clocks::default(),
            waiting: BTreeMap::new(),
            load: 0,
            rooted: BTreeSet::new(),
            links: Links::default(),
            choices: Choices::default(),
            eras: Eras::new(settings),
            notables: Notables::default(),
            steps: 0,
            exported: 0,
            lately_exported: BTreeSet::new(),
        }
    }

    pub fn has_rank(&self, rank: u32) -> bool {
        self.ranks.contains(&rank)
    }

    /// Those that this node has had.
    pub fn ranks(&self) -> impl Iterator<Item = u32> {
        self.ranks.iter().copied()
    }

    pub fn ranks_here(&self) -> u64 {
        self.ranks.len() as u64
    }

    /// With those that have yet to show up, as far as that is known.
    pub fn ranks_expected_here(&self) -> u64 {
        if self.is_spread { self.ranks_here() } else { self.size() }
    }

    /// Whether all of its ranks are on this node.
    pub fn is_whole(&self) -> bool {
        self.size.is_some_and(|size| self.ranks_here() >= size.into())
    }

    pub fn size(&self) -> u64 {
        self.ranks_here().max(self.size.unwrap_or(0).into())
    }

    /// Whether it falls to this agent to export what is shared by the ranks from this one on.
    pub fn speaks_for(&self, rank: u32) -> bool {
        !self.is_spread || self.has_rank(rank)
    }

    pub fn add_rank(&mut self, rank: u32, size: Option<u32>) {
        self.ranks.insert(rank);
        self.size = self.size.max(size);
    }

    /// The rank takes its count of steps along to another world.
    pub fn remove_rank(&mut self, rank: u32) {
        self.ranks.remove(&rank);
        if self.ranks.is_empty() {
            self.steps = 0;
        }
    }

    /// The low half of the step's trace ids, which is what sampling looks at.
    pub fn randomness(&self, step: StepKey) -> u64 {
        hash::words(&[self.salt, step.id, step.part])
    }

    pub fn note_step_end(&mut self, rank: u32, mark: Mark, ns: impl Fn() -> u64) {
        self.steps = self.steps.max(mark.step.saturating_add(1));
        if self.has_recorded_clocks() && mark.site.is_some() {
            self.clocks.note_exit(rank, mark.step, ns);
        }
    }

    fn has_recorded_clocks(&self) -> bool {
        self.is_replay || self.is_bridged
    }

    pub fn add(&mut self, key: StepKey, threshold: Option<Threshold>, rank: u32, mut more: Share) {
        self.load += more.load();
        let step = self.waiting.entry(key).or_insert_with(|| Step {
            key,
            threshold,
            shares: BTreeMap::new(),
            since: None,
            opened: Instant::now(),
        });
        if more.ending.is_some() {
            step.since.get_or_insert_with(Instant::now);
        }
        let share = step.shares.entry(rank).or_default();
        match share.calls.is_empty() {
            true => share.calls = more.calls,
            false => share.calls.append(&mut more.calls),
        }
        share.lost = share.lost.saturating_add(more.lost);
        share.replayed = more.replayed;
        share.ending = more.ending.or(share.ending.take());
    }

    /// Takes out the oldest step if it should be exported now, with its clocks aligned. `reached`
    /// is the step that the slowest living rank is in. `room` bounds the calls that may wait.
    pub fn next_ready(
        &mut self,
        release: Release,
        reached: Option<StepKey>,
        room: usize,
    ) -> Option<Step> {
        let mut entry = self.waiting.first_entry()?;
        let (key, step) = (*entry.key(), entry.get_mut());
        // A recording that does not give its size may show another rank at any time.
        let is_last_chance = self.is_replay && self.load > room;
        let all_here = self.size.map_or(is_last_chance, |size| self.ranks.len() >= size as usize);
        let passed =
            reached.is_none_or(|reached| (key.number, key.part) < (reached.number, reached.part));
        let overdue = !self.is_replay && step.since.is_some_and(|since| since.elapsed() > PATIENCE);
        let is_stale =
            (release == Release::Overdue || self.is_bridged) && step.opened.elapsed() > PATIENCE;
        let is_whole = release == Release::Everything || is_stale || (passed && all_here);
        let ready = if !is_whole
            && self.load > room
            && let Some(early) = step.take_early_calls()
        {
            early
        } else if is_whole || self.load > room {
            entry.remove()
        } else if overdue {
            // The ranks that are still in it follow later, under the same root.
            let shares = step.shares.extract_if(.., |_, share| share.ending.is_some()).collect();
            let ready = Step { shares, since: step.since.take(), ..*step };
            if step.shares.is_empty() {
                entry.remove();
            }
            ready
        } else {
            return None;
        };
        self.load = self.load.saturating_sub(ready.shares.values().map(Share::load).sum());
        if self.has_recorded_clocks() {
            self.clocks.mend(&ready);
        }
        Some(ready)
    }

    pub fn count_exported(&mut self, key: StepKey) {
        self.exported += u64::from(self.lately_exported.insert(key.number));
        if self.lately_exported.len() > REMEMBERED_STEPS {
            self.lately_exported.pop_first();
        }
        self.steps = self.steps.max(key.number.saturating_add(1));
    }

    /// Whether this group of ranks' trace of the step still needs its root span. It does only once.
    pub fn claim_root(&mut self, key: StepKey, group: u32) -> bool {
        let is_new = self.rooted.insert((key, group));
        let forgotten =
            (self.rooted.len() > REMEMBERED_STEPS).then(|| self.rooted.pop_first()).flatten();
        is_new && forgotten != Some((key, group))
    }
}
