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
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

/// A ring lasts this long at five million calls a second.
const POLL: Duration = Duration::from_millis(25);
const SPANS_EVERY: Duration = Duration::from_millis(500);
const METRICS_EVERY: Duration = Duration::from_secs(5);

pub struct Watch {
    folder: PathBuf,
    /// By process, then by lane.
    buffers: BTreeMap<(u64, u64), Found>,
    seen: HashSet<PathBuf>,
}

struct Found {
    path: PathBuf,
    mapping: Arc<Mapping>,
    attached: bool,
}

impl Watch {
    pub fn new(folder: &Path) -> Self {
        Self { folder: folder.into(), buffers: BTreeMap::new(), seen: HashSet::new() }
    }

    /// Runs until the job's exit code arrives, or its sender is dropped.
    pub fn serve(mut self, mut agent: Agent, job_end: &Receiver<i32>) -> Summary {
        let metrics_every = milliseconds("OTEL_METRIC_EXPORT_INTERVAL").unwrap_or(METRICS_EVERY);
        let (mut spans_due, mut metrics_due) = (Instant::now(), Instant::now() + metrics_every);
        let exit_code = loop {
            // In this order, all of a dead process's buffers are found before it is ended.
            let dead = self.dead_processes();
            self.attach_new(&mut agent);
            self.forget(&dead, &mut agent);
            let began = Instant::now();
            let mut more = agent.poll();
            while more && began.elapsed() < POLL {
                more = agent.poll();
            }
            if began >= spans_due {
                agent.flush_spans();
                spans_due = began + SPANS_EVERY;
            }
            if began >= metrics_due {
                agent.export_metrics();
                metrics_due = (metrics_due + metrics_every).max(began);
            }
            match job_end.recv_timeout(if more { Duration::ZERO } else { POLL }) {
                Err(RecvTimeoutError::Timeout) => {}
                ended => break ended.ok(),
            }
        };
        self.attach_new(&mut agent);
        agent.finish(exit_code)
    }

    fn dead_processes(&self) -> Vec<u64> {
        let is_dead = |found: &Found| {
            let pid = found.mapping.buffer().tables.process.pid.get_known();
            let pid = pid.and_then(|pid| Pid::from_raw(pid.try_into().ok()?));
            pid.is_some_and(|pid| test_kill_process(pid) == Err(rustix::io::Errno::SRCH))
        };
        let first_buffers = self.buffers.iter().filter(|((_, lane), _)| *lane == 0);
        first_buffers
            .filter(|(_, found)| is_dead(found))
            .map(|((process, _), _)| *process)
            .collect()
    }

    fn attach_new(&mut self, agent: &mut Agent) {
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
                        Found { path: path.clone(), mapping: Arc::new(mapping), attached: false },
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
        for found in self.buffers.values_mut().filter(|found| !found.attached) {
            found.attached = agent.attach(&found.mapping);
        }
    }

    /// The memory is given back once the agent, too, has finished with it.
    fn forget(&mut self, dead: &[u64], agent: &mut Agent) {
        dead.iter().for_each(|process| agent.end_process(*process));
        for (_, found) in self.buffers.extract_if(.., |(process, _), _| dead.contains(process)) {
            if std::fs::remove_file(&found.path).is_ok() {
                self.seen.remove(&found.path);
            }
        }
    }
}
