//! The hang detector: which ranks make no progress, whom each waits for, and whether that is a deadlock.

mod alarm;
pub mod cycles;
mod messages;

pub use alarm::{Alarm, AlarmEvent, StuckRanks};

use crate::agent::data::{Awaited, RankActivity, Stall, Wait, World};
use crate::model::mpi;
use cycles::Needs;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

/// `running` are all of the world's processes that are alive on this node.
pub fn find_stalls(
    world: &World,
    running: &[RankActivity],
    stuck_after: Option<Duration>,
) -> Vec<Stall> {
    let (mut stalls, mut graph) = (Vec::new(), BTreeMap::new());
    for (own, wait) in running.iter().filter_map(|own| Some((own, own.wait.as_ref()?))) {
        let is_stuck = stuck_after.is_some_and(|limit| own.idle_seconds >= limit.as_secs_f64());
        let needs = is_stuck.then(|| needs(own, wait, running, world)).flatten();
        let awaited_ranks = match (&wait.awaited, &needs) {
            (Awaited::Peers(ranks), _) | (Awaited::Communicator(_), Some(Needs { ranks, .. })) => {
                ranks.clone()
            }
            _ => BTreeSet::new(),
        };
        graph.extend(needs.map(|needs| (own.rank, needs)));
        stalls.push(Stall {
            rank: own.rank,
            wait: wait.clone(),
            is_stuck,
            awaited_ranks,
            is_deadlocked: false,
        });
    }
    // A rank that has ended can end no wait.
    let is_alive = |rank: &u32| !world.has_rank(*rank) || running.iter().any(|it| it.rank == *rank);
    if world.ranks.len() > running.len() {
        graph.values_mut().for_each(|needs| needs.ranks.retain(is_alive));
    }
    let deadlocked = cycles::deadlocked(&graph);
    stalls.iter_mut().for_each(|stall| stall.is_deadlocked = deadlocked.contains(&stall.rank));
    stalls
}

/// `None` if the wait may end without any rank of this node.
fn needs(
    own: &RankActivity,
    wait: &Wait,
    running: &[RankActivity],
    world: &World,
) -> Option<Needs> {
    let others = running.iter().filter(|other| other.rank != own.rank);
    let (ranks, needs_all) = match &wait.awaited {
        Awaited::Nobody => return None,
        Awaited::Anyone if !world.is_complete() => return None,
        Awaited::Anyone => (others.map(|other| other.rank).collect(), false),
        Awaited::Peers(peers) => (peers.clone(), false),
        Awaited::Communicator(name) => {
            let collectives = |of: &RankActivity| {
                of.collectives.iter().find(|(known, _)| known == name).map(|(_, count)| *count)
            };
            let made = collectives(own)?;
            let is_same = |theirs: &Wait| {
                theirs.awaited == wait.awaited
                    && theirs.call.site.operation == wait.call.site.operation
            };
            let is_missing = |other: &&RankActivity| {
                let ahead = collectives(other).map(|count| count.wrapping_sub(made) as i32);
                ahead.is_some_and(|ahead| {
                    ahead < 0 || (ahead == 0 && !other.wait.as_ref().is_some_and(is_same))
                })
            };
            let mut missing =
                BTreeSet::from_iter(others.filter(is_missing).map(|other| other.rank));
            if mpi::WORLDS.contains(name) {
                missing.extend(
                    world
                        .ranks
                        .iter()
                        .filter(|rank| running.iter().all(|other| other.rank != **rank)),
                );
            }
            (missing, true)
        }
    };
    Some(Needs { ranks, needs_all })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::agent::data::{PendingCall, Site};
    use crate::agent::time::Nanos;
    use crate::model::settings::OnStuck;

    const LIMIT: Option<Duration> = Some(Duration::from_secs(5));

    fn computing(rank: u32, idle_seconds: f64) -> RankActivity {
        RankActivity {
            rank,
            idle_seconds,
            collectives: vec![(mpi::WORLD, 7)],
            ..RankActivity::default()
        }
    }

    fn waiting(rank: u32, name: &str, awaited: Awaited) -> RankActivity {
        let call = PendingCall { site: Site::of_mpi(name), peer: None, seconds: 9.0 };
        RankActivity {
            wait: Some(Wait { call, awaited, is_polling: false, envelope: None }),
            ..computing(rank, 9.0)
        }
    }

    /// What the alarm does at the second of two looks, with `--on-stuck abort`.
    fn events(running: &[RankActivity]) -> Vec<AlarmEvent> {
        let (stalls, mut alarm) =
            (find_stalls(&World::of_size(running.len() as u32), running, LIMIT), Alarm::default());
        let mut look = || alarm.look(&stalls, running, (LIMIT, &OnStuck::Abort), Nanos(0));
        assert_eq!(look(), []);
        look()
    }

    #[test]
    fn a_receive_from_a_rank_that_is_in_a_barrier_is_a_deadlock() {
        let running = [
            waiting(0, "MPI_Recv", Awaited::Peers([1].into())),
            waiting(1, "MPI_Barrier", Awaited::Communicator(mpi::WORLD)),
        ];
        let events = events(&running);
        let has = |text: &str| events.contains(&AlarmEvent::Message(text.into()));
        assert!(
            has("rank 1 is stuck for 9 s in MPI_Barrier; rank 0 has not entered it"),
            "{events:?}"
        );
        assert!(
            has("deadlock: ranks 0-1 wait for each other")
                && events.contains(&AlarmEvent::Terminate)
        );
    }

    #[test]
    fn a_deadlock_on_other_nodes_is_reported_and_ends_the_job_although_ranks_here_go_on() {
        let mut alarm = Alarm::default();
        alarm.job_deadlock = [4, 9].into_iter().collect();
        let mut look = || alarm.look(&[], &[computing(0, 0.1)], (LIMIT, &OnStuck::Abort), Nanos(0));
        let (_, events) = (look(), look());
        assert_eq!(
            events[0],
            AlarmEvent::Message("deadlock: ranks 4,9 wait for each other".into())
        );
        assert!(events.contains(&AlarmEvent::Terminate));
    }

    #[test]
    fn the_job_is_ended_only_if_the_awaited_rank_makes_no_calls_either() {
        let is_ended = |idle_seconds| {
            events(&[waiting(0, "MPI_Recv", Awaited::Anyone), computing(1, idle_seconds)])
                .contains(&AlarmEvent::Terminate)
        };
        assert_eq!([is_ended(0.2), is_ended(9.0)], [false, true]);
    }
}
