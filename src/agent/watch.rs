//! Serves a running job: finds its buffers in shared memory, and keeps the agent's schedule.

use super::Agent;
use super::summary::Summary;
use crate::buffer::{Mapping, local};
use crate::export::milliseconds;
use crate::model::say;
use rustix::process::{Pid, test_kill_process};
use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// A ring lasts this long at five million calls a second.
const POLL: Duration = Duration::from_millis(25);
const SPANS_EVERY: Duration = Duration::from_millis(500);
const METRICS_EVERY: Duration = Duration::from_secs(5);

/// How long a process that has MPI may take to learn its rank, before its launcher's word is taken.
const RANK_PATIENCE: Duration = Duration::from_secs(30);

pub struct Watch {
    agent: Agent,
    folder: PathBuf,
    /// By process, then by lane.
    buffers: BTreeMap<(u64, u64), Found>,
    seen: HashSet<PathBuf>,
    metrics_every: Duration,
    spans_due: Instant,
    metrics_due: Instant,
}

struct Found {
    path: PathBuf,
    mapping: Arc<Mapping>,
    since: Instant,
    attached: bool,
}

impl Watch {
    pub fn new(folder: &Path, agent: Agent) -> Self {
        let (now, metrics_every) =
            (Instant::now(), milliseconds("OTEL_METRIC_EXPORT_INTERVAL").unwrap_or(METRICS_EVERY));
        let (buffers, seen) = Default::default();
        Self {
            agent,
            folder: folder.into(),
            buffers,
            seen,
            metrics_every,
            spans_due: now,
            metrics_due: now + metrics_every,
        }
    }

    /// One round of reading and exporting. It sleeps if it has caught up.
    pub fn work_a_while(&mut self) {
        // In this order, all of a dead process's buffers are found before it is ended.
        let dead = self.dead_processes();
        self.find_buffers();
        self.attach(|process| dead.contains(&process));
        self.forget(&dead);
        let began = Instant::now();
        let mut more = self.agent.poll();
        while more && began.elapsed() < POLL {
            more = self.agent.poll();
        }
        if began >= self.spans_due {
            self.agent.flush_spans();
            self.spans_due = began + SPANS_EVERY;
        }
        if began >= self.metrics_due {
            self.agent.export_metrics();
            self.metrics_due = (self.metrics_due + self.metrics_every).max(began);
        }
        if !more {
            std::thread::sleep(POLL);
        }
    }

    /// Whether no process that has a buffer is alive.
    pub fn is_deserted(&self) -> bool {
        self.buffers.is_empty()
    }

    pub fn finish(mut self, exit_code: Option<i32>) -> Summary {
        self.find_buffers();
        self.attach(|_| true);
        self.agent.finish(exit_code)
    }

    fn dead_processes(&self) -> Vec<u64> {
        let is_dead = |found: &Found| {
            let process = &found.mapping.buffer().tables.process;
            let pid = process.bridge.get_known().or(process.pid.get_known());
            let pid = pid.and_then(|pid| Pid::from_raw(pid.try_into().ok()?));
            pid.is_some_and(|pid| test_kill_process(pid).is_err())
        };
        let first_buffers = self.buffers.iter().filter(|((_, lane), _)| *lane == 0);
        first_buffers
            .filter(|(_, found)| is_dead(found))
            .map(|((process, _), _)| *process)
            .collect()
    }

    fn find_buffers(&mut self) {
        let paths = std::fs::read_dir(&self.folder)
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.path());
        for path in paths
            .filter(|path| path.extension().is_some_and(|ending| ending == local::FILE_EXTENSION))
        {
            if self.seen.contains(&path) {
                continue;
            }
            match Mapping::open(&path) {
                Ok(None) => continue,
                Ok(Some(mapping)) => {
                    let header = &mapping.buffer().tables.header;
                    let key = (header.process.get(), header.lane.get());
                    self.buffers.insert(
                        key,
                        Found {
                            path: path.clone(),
                            mapping: Arc::new(mapping),
                            since: Instant::now(),
                            attached: false,
                        },
                    );
                }
                // A rank that finds no room removes its file, and says so itself.
                Err(error) if error.kind() == std::io::ErrorKind::NotFound => continue,
                Err(error) => {
                    say(format_args!("cannot read the buffer {}: {error}", path.display()))
                }
            }
            self.seen.insert(path);
        }
    }

    fn attach(&mut self, has_ended: impl Fn(u64) -> bool) {
        // A rank's own buffer describes it better than a bridge's does, and the first one counts.
        let is_bridged = |found: &Found| found.mapping.buffer().tables.process.bridge.get() != 0;
        let is_own_waiting =
            self.buffers.values().any(|found| !found.attached && !is_bridged(found));
        for ((process, _), found) in self.buffers.iter_mut().filter(|(_, found)| !found.attached) {
            let knows_rank = found.mapping.buffer().tables.process.provisional.acquire() == 0
                && !(is_own_waiting && is_bridged(found));
            if knows_rank || has_ended(*process) || found.since.elapsed() > RANK_PATIENCE {
                found.attached = self.agent.attach(&found.mapping);
            }
        }
    }

    /// The memory is given back once the agent, too, has finished with it.
    fn forget(&mut self, dead: &[u64]) {
        dead.iter().for_each(|process| self.agent.end_process(*process));
        for (_, found) in self.buffers.extract_if(.., |(process, _), _| dead.contains(process)) {
            if std::fs::remove_file(&found.path).is_ok() {
                self.seen.remove(&found.path);
            }
        }
    }
}
