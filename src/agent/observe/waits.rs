//! Finds what a running rank is waiting in, for whom, and since when.

use super::polling::{PollLoop, PollTotals};
use crate::agent::data::{Awaited, Envelope, PendingCall, RankActivity, Site, Wait};
use crate::agent::sites::SiteTable;
use crate::agent::source::Source;
use crate::agent::time::{Periods, Ticks};
use crate::buffer::{current, layout::Buffer};
use crate::model::{Category, Runtime, mpi};
use crate::procfs::resources::CpuUse;

#[derive(Default)]
pub struct WaitObserver {
    threads: Vec<ThreadHistory>,
}

/// What earlier looks have shown of one thread.
#[derive(Default)]
struct ThreadHistory {
    /// Its accounted ticks, which grow with each call, and when they were last seen to change.
    accounted: u64,
    last_progress: Ticks,
    poll_loop: Option<PollLoop>,
    /// Since when it has only polled, and whom that has been seen to wait for.
    polled_for: Option<(Ticks, Awaited)>,
}

impl WaitObserver {
    /// Gives the rank's activity, and the pending call of each thread that has one.
    /// `suspended` holds the periods in which any rank of its world was suspended.
    pub fn look(
        &mut self,
        source: &Source,
        sites: &SiteTable,
        suspended: &Periods,
        now: Ticks,
    ) -> (RankActivity, Vec<PendingCall>) {
        self.threads.resize_with(source.buffers().len(), ThreadHistory::default);
        let age = |since: Ticks| source.rate.seconds(suspended.outside(since..now));
        let (mut waits, mut last_progress) = (Vec::new(), Ticks(0));
        for (thread, (history, buffer)) in self.threads.iter_mut().zip(source.buffers()).enumerate()
        {
            let Some((wait, since)) = history.wait(source, buffer, now) else {
                last_progress = last_progress.max(history.last_progress(buffer, now));
                continue;
            };
            last_progress = last_progress.max(since);
            if let Some(known) = sites.get(thread, wait.call.site) {
                let awaited =
                    history.awaited(awaited(buffer, &known.site, wait), wait.is_polling, since);
                let call = PendingCall {
                    site: known.site.clone(),
                    peer: wait.call.peer,
                    seconds: age(since),
                };
                let envelope = envelope(buffer, &known.site).filter(|_| call.peer.is_some());
                waits.push(Wait { call, awaited, is_polling: wait.is_polling, envelope });
            }
        }
        let pending = waits.iter().map(|wait| wait.call.clone()).collect();
        let wait = waits.into_iter().max_by(|a, b| a.call.seconds.total_cmp(&b.call.seconds));
        let collectives = source.buffer(0).collectives();
        let (rank, idle_seconds) = (source.rank, age(last_progress));
        (RankActivity { rank, wait, idle_seconds, suspended_seconds: None, collectives }, pending)
    }
}

impl ThreadHistory {
    /// The thread's wait and its start. A loop that computes between its polls is no wait.
    fn wait(
        &mut self,
        source: &Source,
        buffer: Buffer<'_>,
        now: Ticks,
    ) -> Option<(current::Wait, Ticks)> {
        let wait = buffer.wait(now.0)?;
        let start = Ticks(wait.call.start);
        let Some(cpu) =
            source.id.filter(|_| wait.is_polling).and_then(|id| CpuUse::of_process(id.in_proc))
        else {
            return Some((wait, start));
        };
        let seconds_outside = source.rate.seconds(now.since(Ticks(buffer.ticks_in_runtime(now.0))));
        let totals = PollTotals { polls: buffer.empty_polls(), seconds_outside, cpu };
        Some((wait, PollLoop::look(&mut self.poll_loop, start, totals, now)?))
    }

    fn last_progress(&mut self, buffer: Buffer<'_>, now: Ticks) -> Ticks {
        let accounted = buffer.tables.activity.accounted.get();
        if std::mem::replace(&mut self.accounted, accounted) != accounted {
            self.last_progress = now;
        }
        self.last_progress
    }

    /// A loop may test its requests one by one, and each look sees only one of them.
    fn awaited(&mut self, seen: Awaited, is_polling: bool, since: Ticks) -> Awaited {
        let earlier = self.polled_for.take().filter(|(start, _)| is_polling && *start == since);
        let awaited = earlier.into_iter().fold(seen, |seen, (_, earlier)| seen.or(earlier));
        self.polled_for = is_polling.then(|| (since, awaited.clone()));
        awaited
    }
}

fn envelope(buffer: Buffer<'_>, Site { operation, .. }: &Site) -> Option<Envelope> {
    let function = mpi::named(&operation.name).filter(|_| operation.runtime == Runtime::Mpi)?;
    let (communicator, tag) = buffer.envelope();
    matches!(function.shape, mpi::Shape::Send | mpi::Shape::Receive)
        .then_some(Envelope { communicator, tag })
}

fn awaited(buffer: Buffer<'_>, Site { operation, .. }: &Site, wait: current::Wait) -> Awaited {
    let function = mpi::named(&operation.name).filter(|_| operation.runtime == Runtime::Mpi);
    let communicator = buffer.tables.awaited.communicator.get() as u32;
    // GASP's events of the same runtimes have a class, and do not say whom they wait for.
    let is_wrapped_pgas =
        matches!(operation.runtime, Runtime::Shmem | Runtime::Caf) && operation.class.is_none();
    match (function, operation.category) {
        (Some(function), _) if function.synchronizes_ranks() => Awaited::Communicator(communicator),
        _ if is_wrapped_pgas && communicator != 0 => Awaited::Communicator(communicator),
        (_, Category::Sync) if is_wrapped_pgas => {
            wait.call.peer.map_or(Awaited::Anyone, |peer| Awaited::Peers([peer].into()))
        }
        (Some(mpi::Function { shape: mpi::Shape::Complete { .. }, .. }), _) => buffer
            .awaited_peers()
            .map_or(Awaited::Anyone, |peers| Awaited::Peers(peers.into_iter().collect())),
        (_, Category::P2p) => {
            wait.call.peer.map_or(Awaited::Anyone, |peer| Awaited::Peers([peer].into()))
        }
        // A lock's peer has its memory, and need not be the rank that holds it.
        (_, Category::Sync | Category::Collective | Category::Barrier | Category::Lock) => {
            Awaited::Anyone
        }
        _ => Awaited::Nobody,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::agent::testing::{TestRank, at};

    #[test]
    fn a_wait_has_its_peer_and_does_not_age_during_a_suspension() {
        let (rank, mut suspended) = (TestRank::new(), Periods::default());
        rank.enter("MPI_Recv", Some(3), 1_000);
        suspended.add(at(2_000).ticks..at(9_000).ticks);
        let (activity, _) =
            WaitObserver::default().look(&rank.source, &rank.sites(), &suspended, at(10_000).ticks);
        assert_eq!(
            (activity.idle_seconds.round(), activity.wait.unwrap().awaited),
            (2.0, Awaited::Peers([3].into()))
        );
    }
}
