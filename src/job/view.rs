//! The agent's side of the job's view. It only copies the agent's state, and never waits for the worker
//! while the job runs.

use super::schedule::tick;
use super::worker::{Mailbox, Task, Update, Worker};
use super::{Summary, analyse_alone};
use crate::agent::data::NodeState;
use crate::agent::service::Service;
use crate::export::{Exporter, Outcome, pacing};
use crate::report::Digest;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

/// How long the agent's end waits for a shared file system that may hang.
const WRITE_TIMEOUT: Duration = Duration::from_secs(2);
const LEADER_TIMEOUT: Duration = Duration::from_secs(8);

pub struct JobView {
    /// Where the run's nodes leave their digests.
    folder: Option<PathBuf>,
    /// It is started when it is first needed.
    worker: Option<(Arc<Mailbox>, Receiver<Update>)>,
    /// The period in which the last digest was made.
    tick: u128,
    /// What the last digest said of these: whether the job spans nodes, whether ranks run, and the changes of stuck ranks.
    published: (bool, bool, u64),
}

impl JobView {
    pub fn new(folder: Option<PathBuf>) -> Self {
        Self { folder, worker: None, tick: tick(), published: Default::default() }
    }

    /// Call it several times a second.
    pub fn update(&mut self, service: &mut Service) {
        for request in std::mem::take(&mut service.digest_requests) {
            let (state, samples) = (service.state(), service.samples());
            let _ = std::thread::Builder::new().spawn(move || {
                let (counters, samples) = Digest::of_counters(&state).into_parts(Some(samples));
                request.answer([counters].into_iter().chain(samples).collect());
            });
        }
        let share = service.share_of_job();
        let counted = self.worker.as_ref().and_then(|(mailbox, _)| mailbox.counted_nodes());
        share.inspect(|share| pacing::set_nodes(counted.unwrap_or(share.recip().ceil() as u32)));
        if share.is_none() && !service.exports_verdicts() {
            return;
        }
        let now = (share.is_some(), service.has_running_ranks(), service.stall_changes);
        let is_due = std::mem::replace(&mut self.tick, tick()) != self.tick && now.1;
        let earlier = std::mem::replace(&mut self.published, now);
        // A single node's start and end are of interest to nobody else.
        let is_urgent = if share.is_some() { earlier != now } else { earlier.2 != now.2 };
        if (is_due || is_urgent)
            && let Some((mailbox, _)) = self.worker(service.exports_verdicts())
        {
            let samples = (is_urgent || mailbox.wants_samples()).then(|| service.samples());
            let status = share.map(|_| service.status()).unwrap_or_default();
            mailbox.send(Task {
                state: service.state(),
                samples,
                status,
                stall_changes: now.2,
                has_ended: false,
            });
        }
        for update in self.worker.iter().flat_map(|(_, updates)| updates.try_iter()) {
            match update {
                Update::Published(path) => service.set_digest_file(&path),
                Update::Analysed(verdict, deadlock) => {
                    service.set_job_deadlock(deadlock);
                    service.set_verdict(verdict);
                }
                Update::Finished(_) => {}
            }
        }
    }

    fn worker(&mut self, exports_verdicts: bool) -> Option<&(Arc<Mailbox>, Receiver<Update>)> {
        if self.worker.is_none() {
            self.worker = Worker::start(self.folder.clone(), exports_verdicts).ok();
        }
        self.worker.as_ref()
    }

    /// `close` decides how long the delivery is waited for.
    pub fn finish(
        mut self,
        service: Service,
        exit_code: Option<i32>,
        close: impl FnOnce(Exporter) -> Outcome,
    ) -> Summary {
        let stall_changes = service.stall_changes;
        let mut ending = service.finish(exit_code);
        if ending.state.shared_launches.is_empty() {
            return Summary::of_one_node(ending, close);
        }
        // The totals must not wait for the other nodes, since a scheduler may kill this process soon.
        ending.export_totals();
        let deadline =
            Instant::now() + if ending.state.is_leader { LEADER_TIMEOUT } else { WRITE_TIMEOUT };
        let report = self.worker(false).and_then(|(mailbox, updates)| {
            let (state, samples) = (NodeState::clone(&ending.state), Some(ending.samples()));
            mailbox.send(Task {
                state,
                samples,
                status: Default::default(),
                stall_changes,
                has_ended: true,
            });
            loop {
                let left = deadline.saturating_duration_since(Instant::now());
                if let Update::Finished(report) = updates.recv_timeout(left).ok()? {
                    break report.map(|report| *report);
                }
            }
        });
        match report.or_else(|| ending.speaks_for_run.then(|| analyse_alone(&ending))) {
            Some(report) => Summary::new(ending, report, close),
            None => Summary::without_report(ending, close),
        }
    }
}
