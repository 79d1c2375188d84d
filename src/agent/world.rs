//! The ranks of one launch, and their steps while these wait to be whole.

use super::sampling::{Choices, Eras, Notables, Threshold};
use super::sites::Site;
use super::traces::Links;
use crate::buffer::fields::Fields;
use crate::buffer::record::{Call, Mark, Message};
use crate::model::{hash, settings::Settings};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// How long a running job's step waits for a rank that has not finished it, or has not shown up.
const PATIENCE: Duration = Duration::from_secs(1);
/// How many exported steps are remembered, so that a rank that comes late adds no second root.
const REMEMBERED_STEPS: usize = 4096;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct StepKey {
    pub number: u64,
    /// Zero, or the second of the wall clock at which this later part of a long step begins.
    pub part: u64,
    /// Derived from the collective that began the step. Unlike the number, it stays the same on all
    /// ranks when their threads race.
    pub id: u64,
}

/// A call that has left its buffer. Its times are nanoseconds since 1970.
pub struct ReadCall {
    pub call: Call,
    pub site: Arc<Site>,
    /// Its buffer's lane, and below that its number there.
    pub id: u64,
    /// Its span id, if that has to be known on another node.
    pub derived_id: Option<u64>,
    pub thread: Option<u32>,
    /// Besides the one that `call` itself may describe.
    pub messages: Vec<Message>,
    pub fields: Fields,
}

/// One rank's share of a step.
#[derive(Default)]
pub struct Share {
    /// Each thread's in the order in which they ended.
    pub calls: Vec<ReadCall>,
    pub lost: u64,
    pub replayed: bool,
    /// Its earlier calls have gone ahead.
    pub is_split: bool,
    /// Known once the rank has finished the step.
    pub ending: Option<Ending>,
}

pub struct Ending {
    pub start: u64,
    pub end: u64,
    /// When the rank reached the collective that ended the step, and which that was.
    pub arrival: Option<u64>,
    pub closing: Option<Arc<Site>>,
    pub compute_seconds: Option<f64>,
    /// The process has ended or paused, so that the lack of calls says nothing.
    pub is_quiet: bool,
    /// The step goes on in another part.
    pub is_part: bool,
}

pub struct Step {
    pub key: StepKey,
    /// `None` if it was kept after the fact, with a probability that nobody knows.
    pub threshold: Option<Threshold>,
    pub shares: BTreeMap<u32, Share>,
    /// When its first rank finished it.
    since: Option<Instant>,
    opened: Instant,
}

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
    clocks: BTreeMap<u32, RankClock>,
    /// The first collective that any rank was seen to leave: the step's number, and when.
    first_exit: Option<(u64, u64)>,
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

/// A recording's ranks each count from their own start. Barriers tell how those relate.
#[derive(Default)]
struct RankClock {
    start: Option<u64>,
    offset: i64,
    is_aligned: bool,
}

impl ReadCall {
    pub fn all_messages(&self) -> impl Iterator<Item = Message> {
        self.call.message().into_iter().chain(self.messages.iter().copied())
    }
}

impl Share {
    fn load(&self) -> usize {
        self.calls.len() + usize::from(self.ending.is_some())
    }
}

impl Step {
    /// The bulk of a large step, which can go ahead. Each rank's last calls stay, with its ending.
    fn take_early_calls(&mut self) -> Option<Self> {
        const KEPT: usize = 32;
        const WORTH_IT: usize = 4096;
        let early = |share: &Share| share.calls.len().saturating_sub(KEPT);
        (self.shares.values().map(early).sum::<usize>() >= WORTH_IT).then(|| {
            let take = |(rank, share): (&u32, &mut Share)| {
                let calls = share.calls.drain(..early(share)).collect();
                share.calls.shrink_to_fit();
                share.is_split = true;
                (*rank, Share { calls, replayed: share.replayed, ..Share::default() })
            };
            Self { shares: self.shares.iter_mut().map(take).collect(), since: None, ..*self }
        })
    }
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
            clocks: BTreeMap::new(),
            first_exit: None,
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
        self.clocks.contains_key(&rank)
    }

    /// Those that this node has had.
    pub fn ranks(&self) -> impl Iterator<Item = u32> {
        self.clocks.keys().copied()
    }

    pub fn ranks_here(&self) -> u64 {
        self.clocks.len() as u64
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
        self.clocks.entry(rank).or_default();
        self.size = self.size.max(size);
    }

    /// The low half of the step's trace ids, which is what sampling looks at.
    pub fn randomness(&self, step: StepKey) -> u64 {
        hash::words(&[self.salt, step.id, step.part])
    }

    pub fn note_start(&mut self, rank: u32, ns: u64) {
        self.clocks.entry(rank).or_default().start = Some(ns);
    }

    /// A recording's ranks are first aligned by leaving one collective at the same time.
    pub fn note_step_end(&mut self, rank: u32, mark: Mark, ns: impl Fn() -> u64) {
        self.steps = self.steps.max(mark.step.saturating_add(1));
        if (self.is_replay || self.is_bridged)
            && mark.site.is_some()
            && let Some(clock) = self.clocks.get_mut(&rank).filter(|clock| !clock.is_aligned)
            && let (step, exit) = *self.first_exit.get_or_insert((mark.step, ns()))
            && step == mark.step
        {
            (clock.offset, clock.is_aligned) = (exit.wrapping_sub(ns()) as i64, true);
        }
    }

    /// Wake-ups spread and clocks drift, so the first alignment is mended wherever a rank seems to
    /// leave a collective before another has reached it. Clocks only move forward.
    fn mend_alignment(&mut self, step: &Step) {
        let endings =
            || step.shares.iter().filter_map(|(rank, share)| Some((*rank, share.ending.as_ref()?)));
        let arrivals =
            endings().filter_map(|(rank, ending)| Some(self.aligned(rank, ending.arrival?)));
        let Some(last_arrival) = arrivals.max() else { return };
        for (rank, ending) in endings().filter(|(_, ending)| ending.arrival.is_some()) {
            let early = last_arrival.saturating_sub(self.aligned(rank, ending.end));
            let offset = &mut self.clocks.entry(rank).or_default().offset;
            *offset = offset.saturating_add_unsigned(early);
        }
    }

    pub fn offset(&self, rank: u32) -> i64 {
        self.clocks.get(&rank).map_or(0, |clock| clock.offset)
    }

    pub fn aligned(&self, rank: u32, ns: u64) -> u64 {
        ns.saturating_add_signed(self.offset(rank))
    }

    /// When its first rank started.
    pub fn start(&self) -> Option<u64> {
        self.clocks.iter().filter_map(|(rank, clock)| Some(self.aligned(*rank, clock.start?))).min()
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
        let all_here = self.size.map_or(is_last_chance, |size| self.clocks.len() >= size as usize);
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
        if self.is_replay || self.is_bridged {
            self.mend_alignment(&ready);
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
