//! What a running process is waiting in, and for whom.

use super::Process;
use crate::agent::Timeline;
use crate::agent::polling::{CpuUse, PollLoop, PollTotals};
use crate::agent::sites::{Site, Sites};
use crate::agent::thread::Thread;
use crate::buffer::{current::Wait, layout::Buffer};
use crate::model::{Category, Runtime, mpi};
use std::collections::BTreeSet;
use std::sync::Arc;

#[derive(Clone, Debug, PartialEq)]
pub struct Waiting {
    pub site: Arc<Site>,
    pub peer: Option<u32>,
    pub target: Target,
    pub is_polling: bool,
    /// Without the time in which any rank of its world was suspended.
    pub seconds: f64,
    /// The part of those in which no other thread of the rank has made progress either.
    pub idle_seconds: f64,
}

/// Who could end a wait.
#[derive(Clone, Debug, PartialEq)]
pub enum Target {
    /// It does not depend on other ranks, as far as is known: a file's access, for one.
    Nobody,
    Anyone,
    /// Some of these. Which of its requests are complete already is not known.
    Peers(BTreeSet<u32>),
    /// All ranks of the communicator with this name.
    Gathering(u32),
}

impl Process {
    /// The longest wait of its threads.
    pub fn waiting(&mut self, sites: &mut Sites, timeline: &Timeline) -> Option<Waiting> {
        if self.replayed || !self.is_running() {
            return None;
        }
        let now = timeline.now();
        let (in_proc, per_tick) = (self.id.map(|id| id.in_proc), self.seconds(1));
        let wait_of = |thread: &mut Thread| {
            let mut wait = thread.buffer().wait(now)?;
            if wait.is_polling
                && let Some(cpu) = in_proc.and_then(CpuUse::of)
            {
                let buffer = thread.buffer();
                let seconds_outside =
                    now.saturating_sub(buffer.ticks_in_runtime(now)) as f64 * per_tick;
                let totals = PollTotals { polls: buffer.empty_polls(), seconds_outside, cpu };
                wait.call.start =
                    PollLoop::look(&mut thread.poll_loop, wait.call.start, totals, now)?;
            }
            Some(wait)
        };
        let waits = Vec::from_iter(self.threads.iter_mut().map(wait_of));
        let progress = self.threads.iter_mut().zip(&waits).map(|(thread, wait)| match wait {
            Some(wait) => wait.call.start,
            None => thread.last_progress(now),
        });
        let progress = progress.max()?;
        self.idle_seconds = self
            .seconds(now.saturating_sub(progress) - self.world_suspended.overlap(progress..now));
        let waiting =
            self.threads.iter_mut().zip(waits).filter_map(|(thread, wait)| Some((thread, wait?)));
        let (thread, wait) = waiting.min_by_key(|(_, wait)| wait.call.start)?;
        let site = thread.site(wait.call.site, sites)?.site.clone();
        let mut target = target(thread.buffer(), &site, wait);
        if wait.is_polling {
            // A loop may test its requests one by one, and each look sees one of them.
            if let Some((_, earlier)) =
                thread.polled.take().filter(|(start, _)| *start == wait.call.start)
            {
                target = target.or(earlier);
            }
            thread.polled = Some((wait.call.start, target.clone()));
        }
        let since = |ticks: u64| {
            self.seconds(now.saturating_sub(ticks) - self.world_suspended.overlap(ticks..now))
        };
        let (seconds, idle_seconds) = (since(wait.call.start), self.idle_seconds);
        Some(Waiting {
            site,
            peer: wait.call.peer,
            target,
            is_polling: wait.is_polling,
            seconds,
            idle_seconds,
        })
    }

    /// How many collectives it has made on a communicator, if it belongs to that.
    pub fn collectives_on(&self, communicator: u32) -> Option<u32> {
        self.threads[0].buffer().collectives_on(communicator)
    }
}

fn target(buffer: Buffer<'_>, site: &Site, wait: Wait) -> Target {
    let (operation, category) = (&site.operation, site.operation.category);
    let function = mpi::named(&operation.name).filter(|_| operation.runtime == Runtime::Mpi);
    let one = wait.call.peer.map_or(Target::Anyone, |peer| Target::Peers([peer].into()));
    match function {
        Some(function) if function.synchronizes_ranks() => {
            Target::Gathering(buffer.tables.awaited.communicator.get() as u32)
        }
        Some(mpi::Function { shape: mpi::Shape::Complete { .. }, .. }) => buffer
            .awaited_peers()
            .map_or(Target::Anyone, |peers| Target::Peers(peers.into_iter().collect())),
        _ if category == Category::P2p => one,
        // A lock's peer has its memory, and need not be the rank that holds it.
        _ if matches!(
            category,
            Category::Sync | Category::Collective | Category::Barrier | Category::Lock
        ) =>
        {
            Target::Anyone
        }
        _ => Target::Nobody,
    }
}

impl Target {
    fn or(self, other: Self) -> Self {
        match (self, other) {
            (Self::Peers(these), Self::Peers(those)) => Self::Peers(&these | &those),
            (Self::Nobody, _) | (_, Self::Nobody) => Self::Nobody,
            _ => Self::Anyone,
        }
    }
}
