//! Where the wall time of a run's work went, rank by rank.
//!
//! The work is as long as the busiest rank's time, plus the time in which even that rank waits. A finding
//! asks how much shorter it would be without some cause, and then takes that cause out. So no later
//! finding counts the same time again.

use super::basis::Basis;
use super::figures::{Figures, Rank};
use super::numbers::{largest, mean, share, total};
use super::site::Site;
use super::steps::Sampled;
use crate::model::{Category, Direction, TimeClass};
use std::collections::BTreeSet;

/// A coordinator computes at most this share of what its workers do, unless it polls all the time.
const COORDINATOR_SHARE: f64 = 0.25;
const POLLS_A_MESSAGE: u64 = 100;
/// One that sleeps between its polls makes at least this many calls for each message.
const CALLS_A_MESSAGE_WITH_SLEEP: u64 = 8;
/// It exchanges this many messages with each worker for each step, and they compute this much of their time.
const MESSAGES_A_STEP: u64 = 4;
const WORKER_SHARE: f64 = 0.6;
const LONGEST_STAR_CHAIN: usize = 3;

#[derive(Clone)]
pub struct Account {
    pub basis: Basis,
    /// The length of the work, without the causes that have been taken out.
    pub seconds: f64,
    /// Those of the busiest program, without a coordinator.
    pub ranks: Vec<RankTime>,
    /// Those of the launch's other programs.
    pub others: Vec<RankTime>,
}

/// The time in which a rank is at work, and so may hold the others up.
#[derive(Clone, Default)]
pub struct RankTime {
    pub rank: u32,
    pub code: f64,
    /// In calls such as `MPI_Pack`.
    pub packing: f64,
    /// Its own time without a core, and the time in which it waited for threads that had none.
    pub cpu_wait: f64,
    pub files: f64,
    pub blocked: f64,
}

impl RankTime {
    pub fn of(number: u32, rank: &Rank) -> Self {
        let [code, cpu_wait, files, blocked] =
            [TimeClass::Code, TimeClass::CpuWait, TimeClass::Files, TimeClass::Blocked]
                .map(|class| rank.compute_seconds_in(class));
        // The counters of operations hold other threads' calls too.
        let in_runtime = rank.working_seconds() - rank.compute_seconds;
        let own_files = rank.seconds_in(Site::is_own_file_access).min(in_runtime);
        let packing = rank.seconds_in(Site::is_local).min(in_runtime) - own_files;
        let for_workers = blocked.min(
            rank.usage.workers.cpu_wait_seconds
                + rank.usage.workers.seconds * f64::from(shares_its_core(rank)),
        );
        Self {
            rank: number,
            code,
            packing,
            cpu_wait: cpu_wait + for_workers,
            files: files + own_files,
            blocked: blocked - for_workers,
        }
    }

    pub fn busy(&self) -> f64 {
        self.code + self.packing + self.cpu_wait + self.files + self.blocked
    }

    /// Takes some seconds from all of its parts alike.
    pub fn shorten(&mut self, seconds: f64) {
        let left = (1.0 - share(seconds, self.busy())).max(0.0);
        for part in [
            &mut self.code,
            &mut self.packing,
            &mut self.cpu_wait,
            &mut self.files,
            &mut self.blocked,
        ] {
            *part *= left;
        }
    }
}

/// Whether a rank's threads that compute outnumber the cores that it may use.
pub fn shares_its_core(rank: &Rank) -> bool {
    rank.allowed_cores().is_some_and(|cores| cores.count() <= rank.usage.workers.count)
}

/// The rank that hands tasks to all others and collects their results. It is meant to wait.
fn coordinator(figures: &Figures) -> Option<u32> {
    let peers = |rank: &Rank, way: Direction| {
        BTreeSet::from_iter(
            rank.peer_bytes.keys().filter(|(_, own)| *own == way).map(|(peer, _)| *peer),
        )
    };
    let code = |rank: &Rank| rank.compute_seconds_in(TimeClass::Code);
    let is_centre = |(number, rank): &(u32, &Rank)| {
        let others =
            || figures.measured().filter(|(other, _)| other != number).map(|(_, rank)| rank);
        let talks_only_to_it = |worker: &Rank| {
            Direction::BOTH.iter().all(|way| peers(worker, *way) == [*number].into())
        };
        if others().next().is_none() || !others().all(talks_only_to_it) {
            return false;
        }
        let calls = |counts: &dyn Fn(&[u64; 2]) -> bool| {
            let of_messages = rank.operations.iter().filter(|(site, _)| {
                matches!(
                    site.operation.category,
                    Category::P2p | Category::Sync | Category::Progress
                )
            });
            total(
                of_messages.filter(|(_, stats)| counts(&stats.bytes)).map(|(_, stats)| stats.count),
            )
        };
        let sent = calls(&|bytes| bytes[Direction::Transmit as usize] > 0);
        // Among so few ranks, a chain of neighbours is a star too. But its ranks all run the same code.
        let elsewhere =
            |site: &Site| others().all(|worker| !worker.site_seconds.contains_key(site));
        let waits = || rank.site_seconds.iter().filter(|(site, _)| site.is_communication());
        let own_seconds: f64 =
            waits().filter(|(site, _)| elsewhere(site)).map(|(_, seconds)| seconds).sum();
        let has_own_role = figures.ranks.len() > LONGEST_STAR_CHAIN
            || own_seconds > waits().map(|(_, seconds)| seconds).sum::<f64>() / 2.0;
        let polls_all_the_time = calls(&|_| true) / POLLS_A_MESSAGE >= sent;
        let sleeps_between_polls = calls(&|_| true) / CALLS_A_MESSAGE_WITH_SLEEP >= sent
            && rank.compute_seconds_in(TimeClass::Blocked) > code(rank);
        sent / MESSAGES_A_STEP / others().count() as u64 > rank.steps.unwrap_or(0)
            && (has_own_role
                || sleeps_between_polls
                || (polls_all_the_time && waits().next().is_none()))
            && (polls_all_the_time
                || sleeps_between_polls
                || code(rank) <= COORDINATOR_SHARE * mean(others().map(code)))
            && mean(others().map(|worker| worker.compute_seconds))
                >= WORKER_SHARE * figures.working_seconds()
    };
    // Only the centre has more than one peer, unless there are just two ranks.
    let candidates = figures
        .measured()
        .filter(|(_, rank)| figures.ranks.len() == 2 || peers(rank, Direction::Transmit).len() > 1);
    let centres = candidates.take(2).filter(is_centre);
    largest(centres.map(|(number, rank)| (number, -code(rank)))).map(|(number, _)| number)
}

impl Account {
    /// The ranks of all programs of the launch.
    pub fn all(&self) -> impl Iterator<Item = &RankTime> + Clone {
        self.ranks.iter().chain(&self.others)
    }

    pub fn of(figures: &Figures, sampled: &Sampled) -> Self {
        if !figures.has_metrics {
            let time = |(rank, code): (&u32, &f64)| RankTime {
                rank: *rank,
                code: *code,
                ..RankTime::default()
            };
            let ranks = Vec::from_iter(sampled.compute_seconds.iter().map(time));
            let seconds = ranks.iter().map(RankTime::busy).fold(0.0, f64::max);
            return Self { basis: Basis::Sampled, seconds, ranks, others: Vec::new() };
        }
        let coordinator = coordinator(figures);
        let working = figures.measured().filter(|(number, _)| Some(*number) != coordinator);
        let all = Vec::from_iter(working.map(|(number, rank)| RankTime::of(number, rank)));
        let program = |time: &RankTime| &figures.ranks[&time.rank].program;
        let busiest =
            largest(all.iter().map(|time| (program(time), time.busy()))).map(|(name, _)| name);
        let (ranks, others) = all.iter().cloned().partition(|time| Some(program(time)) == busiest);
        Self { basis: Basis::Exact, seconds: figures.working_seconds(), ranks, others }
    }

    /// The busiest rank's time, were each rank's shorter by this much.
    pub fn critical_without(&self, part: impl Fn(&RankTime) -> f64) -> f64 {
        self.ranks
            .iter()
            .chain(&self.others)
            .map(|time| time.busy() - part(time))
            .fold(0.0, f64::max)
    }

    pub fn critical(&self) -> f64 {
        self.critical_without(|_| 0.0)
    }

    /// The time in which even the busiest rank waits.
    pub fn remainder(&self) -> f64 {
        (self.seconds - self.critical()).max(0.0)
    }

    /// Takes a cause out. `change` does that for one rank.
    pub fn take_out(&mut self, gain_seconds: f64, change: impl FnMut(&mut RankTime)) {
        self.ranks.iter_mut().chain(&mut self.others).for_each(change);
        self.seconds = (self.seconds - gain_seconds).max(self.critical());
    }

    /// The ranks that have at least half as much of something as the one with most. Empty if those are all.
    pub fn ranks_with(&self, part: impl Fn(&RankTime) -> f64) -> Vec<u32> {
        let most = self.all().map(&part).fold(0.0, f64::max);
        let chosen = BTreeSet::from_iter(
            self.all().filter(|time| part(time) >= most / 2.0).map(|time| time.rank),
        );
        if chosen.len() < self.all().count() { chosen.into_iter().collect() } else { Vec::new() }
    }
}
