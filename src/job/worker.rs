//! The thread that makes this node's digest and publishes it, and on the leader analyses the job.

use super::digest_file::{DigestFile, Header, Stage};
use super::folder::DigestFolder;
use super::leader::Leader;
use super::schedule::{self, PAUSE_FACTOR};
use crate::agent::data::{NodeSamples, NodeState, Verdict};
use crate::control::proto::Status;
use crate::export::folder::file_name;
use crate::model::{ranges::Ranges, say};
use crate::report::{Digest, Report};
use anyhow::Result;
use prost::Message;
use std::path::PathBuf;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender, SyncSender};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

/// By this time after a node's first digest, all other nodes have published one.
const START_SPREAD: Duration = Duration::from_secs(10);

pub struct Task {
    pub state: NodeState,
    /// Without them the last ones are published again.
    pub samples: Option<NodeSamples>,
    pub status: Status,
    pub stall_changes: u64,
    pub has_ended: bool,
}

pub enum Update {
    Published(PathBuf),
    /// With the ranks of a deadlock across nodes.
    Analysed(Verdict, Ranges),
    /// The leader has the job's report.
    Finished(Option<Box<Result<Report>>>),
}

pub struct Mailbox {
    /// Only the newest is worth doing.
    task: Mutex<Option<Task>>,
    wake: SyncSender<()>,
    samples_due: Mutex<Instant>,
    nodes: OnceLock<u32>,
}

pub struct Worker {
    mailbox: Arc<Mailbox>,
    updates: Sender<Update>,
    folder: Option<DigestFolder>,
    own: Option<DigestFile>,
    leader: Leader,
    started: Instant,
    has_failed: bool,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Mailbox {
    pub fn send(&self, task: Task) {
        let mut waiting = lock(&self.task);
        let samples = task.samples.or(waiting.take().and_then(|earlier| earlier.samples));
        *waiting = Some(Task { samples, ..task });
        let _ = self.wake.try_send(());
    }

    pub fn wants_samples(&self) -> bool {
        Instant::now() >= *lock(&self.samples_due)
    }

    /// The number of the job's nodes, if their digests have shown it.
    pub fn counted_nodes(&self) -> Option<u32> {
        self.nodes.get().copied().filter(|nodes| *nodes > 1)
    }
}

impl Worker {
    pub fn start(
        folder: Option<PathBuf>,
        exports_verdicts: bool,
    ) -> Result<(Arc<Mailbox>, Receiver<Update>)> {
        let ((wake, woken), (updates, receiver), now) =
            (mpsc::sync_channel(1), mpsc::channel(), Instant::now());
        let mailbox = Arc::new(Mailbox {
            task: Mutex::default(),
            wake,
            samples_due: now.into(),
            nodes: OnceLock::new(),
        });
        let worker = Self {
            mailbox: mailbox.clone(),
            updates,
            folder: folder.map(DigestFolder::new),
            own: None,
            leader: Leader::new(exports_verdicts),
            started: now,
            has_failed: false,
        };
        std::thread::Builder::new().name("job".into()).spawn(move || worker.serve(&woken))?;
        Ok((mailbox, receiver))
    }

    fn serve(mut self, woken: &Receiver<()>) {
        loop {
            let is_leader = self.own.as_ref().is_some_and(|own| own.header.is_leader);
            let timeout = if is_leader { schedule::until_next_look() } else { Duration::MAX };
            let is_look_due = woken.recv_timeout(timeout) == Err(RecvTimeoutError::Timeout);
            let task = lock(&self.mailbox.task).take();
            task.into_iter().for_each(|task| self.publish(task));
            let Some(own) = &self.own else { continue };
            let is_alone = own.header.launches.is_empty();
            let folder = self.folder.as_mut().filter(|_| !is_alone);
            if own.header.stage == Stage::Ended {
                let report = own.header.is_leader.then(|| self.leader.conclude(own, folder).into());
                let _ = self.updates.send(Update::Finished(report));
                return;
            }
            if !is_alone && self.started.elapsed() > START_SPREAD {
                let count = || folder.as_ref().map_or(0, |folder| folder.files().len() as u32);
                if *self.mailbox.nodes.get_or_init(count) <= 1 && own.header.is_leader {
                    self.leader.say_if_alone(folder.as_deref());
                }
            }
            if (is_look_due || is_alone)
                && let Some((verdict, deadlock)) = self.leader.look(own, folder)
            {
                let _ = self.updates.send(Update::Analysed(verdict, deadlock));
            }
        }
    }

    fn publish(&mut self, Task { state, samples, status, stall_changes, has_ended }: Task) {
        let (began, digest) = (Instant::now(), Digest::of_counters(&state));
        let stage = match (has_ended, state.has_running_ranks) {
            (true, _) => Stage::Ended,
            (_, true) => Stage::Running,
            _ => Stage::Idle,
        };
        let (launches, is_leader) = (state.shared_launches, state.is_leader);
        let header =
            Header { launches, is_leader, stage, stall_changes, outline: digest.outline() };
        let ((counters, samples), earlier) = (digest.into_parts(samples), self.own.take());
        if samples.is_some() {
            *lock(&self.mailbox.samples_due) = began + began.elapsed() * PAUSE_FACTOR;
        }
        let was_idle = earlier.as_ref().is_some_and(|it| it.header.stage == Stage::Idle);
        let samples = samples.or(earlier.map(|DigestFile { parts: [_, samples], .. }| samples));
        let parts = [counters, samples.unwrap_or_default()];
        let own = self.own.insert(DigestFile { header, status: status.encode_to_vec(), parts });

        let (Some(folder), Some(launch), Some(first)) =
            (&mut self.folder, own.header.launches.first(), state.ranks.first())
        else {
            return;
        };
        // The leader reads its own digest from memory, and may have finished with this one already.
        if has_ended && (is_leader || (was_idle && folder.was_cleared())) {
            return;
        }
        let host = first.info.identity.host.as_deref().unwrap_or_default();
        match folder.publish(&file_name(&format!("{launch:016x}-{}-{host}", first.rank())), own) {
            Ok(()) => folder.own_file().into_iter().for_each(|path| {
                let _ = self.updates.send(Update::Published(path.into()));
            }),
            Err(error) if is_leader && !std::mem::replace(&mut self.has_failed, true) => {
                say(format_args!(
                    "cannot write in {}: {error}; name another folder in RANKSPAN_PROBE_DIR",
                    folder.path.display()
                ))
            }
            Err(_) => {}
        }
    }
}
