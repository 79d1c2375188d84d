//! Ranks that make no progress: whom each waits for, and whether that is a deadlock.

mod alarm;
pub mod cycles;
mod notice;

pub use alarm::Alarm;
pub use notice::SuspensionNotice;

use super::process::{Process, Target, Waiting};
use super::world::World;
use crate::model::{mpi, settings::StuckThreshold};
use cycles::Needs;
use std::collections::{BTreeMap, BTreeSet};

/// A running rank that is in a call, or polls.
#[derive(Clone)]
pub struct Stall {
    pub rank: u32,
    pub waiting: Waiting,
    pub is_stuck: bool,
    /// Those that it is known to wait for. Who has not come to a collective is found only once it is stuck.
    pub awaited: BTreeSet<u32>,
    pub is_deadlocked: bool,
}

impl Stall {
    pub fn communicator(&self) -> Option<String> {
        let Target::Gathering(name) = self.waiting.target else { return None };
        mpi::communicator_name(name).map(Into::into)
    }
}

/// `running` are all of a world's processes that are alive on this node.
pub fn examine(
    running: &[(&Process, Option<Waiting>)],
    world: &World,
    patience: StuckThreshold,
) -> Vec<Stall> {
    let (mut stalls, mut graph) = (Vec::new(), BTreeMap::new());
    for (process, waiting) in
        running.iter().filter_map(|(process, waiting)| Some((process, waiting.as_ref()?)))
    {
        let is_stuck = patience.0.is_some_and(|limit| waiting.idle_seconds >= limit.as_secs_f64());
        let needs = is_stuck.then(|| needs(process, waiting, running, world)).flatten();
        let awaited = match (&waiting.target, &needs) {
            (Target::Peers(ranks), _) | (Target::Gathering(_), Some(Needs { ranks, .. })) => {
                ranks.clone()
            }
            _ => BTreeSet::new(),
        };
        graph.extend(needs.map(|needs| (process.rank, needs)));
        stalls.push(Stall {
            rank: process.rank,
            waiting: waiting.clone(),
            is_stuck,
            awaited,
            is_deadlocked: false,
        });
    }
    // A rank that has ended can help nobody.
    let is_alive = |rank: &u32| {
        !world.has_rank(*rank) || running.iter().any(|(process, _)| process.rank == *rank)
    };
    if world.ranks_here() > running.len() as u64 {
        graph.values_mut().for_each(|needs| needs.ranks.retain(is_alive));
    }
    let deadlocked = cycles::deadlocked(&graph);
    stalls.iter_mut().for_each(|stall| stall.is_deadlocked = deadlocked.contains(&stall.rank));
    stalls
}

/// `None` if the wait may end without any rank of this node.
fn needs(
    own: &Process,
    waiting: &Waiting,
    running: &[(&Process, Option<Waiting>)],
    world: &World,
) -> Option<Needs> {
    let others = running.iter().filter(|(other, _)| other.rank != own.rank);
    let (ranks, needs_all) = match &waiting.target {
        Target::Nobody => return None,
        Target::Anyone if !world.is_whole() => return None,
        Target::Anyone => (others.map(|(other, _)| other.rank).collect(), false),
        Target::Peers(peers) => (peers.clone(), false),
        Target::Gathering(communicator) => {
            let made = own.collectives_on(*communicator)?;
            let is_there = |theirs: &Waiting| {
                theirs.target == waiting.target && theirs.site.operation == waiting.site.operation
            };
            let is_missing = |(other, theirs): &&(&Process, Option<Waiting>)| {
                other.collectives_on(*communicator).is_some_and(|count| {
                    let ahead = count.wrapping_sub(made) as i32;
                    ahead < 0 || (ahead == 0 && !theirs.as_ref().is_some_and(is_there))
                })
            };
            let mut missing =
                BTreeSet::from_iter(others.filter(is_missing).map(|(other, _)| other.rank));
            if *communicator == mpi::WORLD {
                let has_ended = |rank: &u32| running.iter().all(|(other, _)| other.rank != *rank);
                missing.extend(world.ranks().filter(has_ended));
            }
            (missing, true)
        }
    };
    Some(Needs { ranks, needs_all })
}
