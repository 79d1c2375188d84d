//! Finds a running job's buffers in shared memory, gives them to the agent, and removes those of the dead.

use super::Agent;
use super::pid::{self, ProcessId};
use crate::buffer::{Mapping, local};
use crate::model::say;
use rustix::process::test_kill_process;
use std::collections::{BTreeMap, HashSet};
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// How long a process that has MPI may take to learn its rank, before its launcher's word is
/// taken for the time being.
const RANK_PATIENCE: Duration = Duration::from_secs(30);
/// For this long after a buffer has appeared, more are expected.
const ARRIVALS: Duration = Duration::from_secs(2);

pub struct Buffers {
    folder: PathBuf,
    /// By process, then by lane.
    found: BTreeMap<(u64, u64), Found>,
    seen: HashSet<PathBuf>,
    last_arrival: Instant,
}

struct Found {
    path: PathBuf,
    mapping: Arc<Mapping>,
    /// Known for a process's first buffer.
    writer: Option<Writer>,
    since: Instant,
    attached: bool,
}

struct Writer {
    id: Option<ProcessId>,
    /// The buffer, whose lock tells of a writer that the agent has no id for.
    lock: Option<File>,
}

impl Writer {
    fn find(pid: u32, path: &Path) -> Self {
        let file = File::open(path).ok();
        let id = file.as_ref().and_then(|file| ProcessId::of_writer(pid, path, file));
        Self { id, lock: file.filter(|_| id.and_then(ProcessId::local).is_none()) }
    }

    fn is_dead(&self) -> bool {
        match self.id.and_then(ProcessId::local) {
            Some(pid) => test_kill_process(pid).is_err(),
            None => !self.lock.as_ref().is_some_and(pid::has_writer),
        }
    }
}

impl Buffers {
    pub fn new(folder: &Path) -> Self {
        let (found, seen) = Default::default();
        Self { folder: folder.into(), found, seen, last_arrival: Instant::now() }
    }

    /// Whether no process that has a buffer is alive.
    pub fn is_empty(&self) -> bool {
        self.found.is_empty()
    }

    pub fn expects_more(&self) -> bool {
        self.last_arrival.elapsed() < ARRIVALS || self.found.values().any(|found| !found.attached)
    }

    pub fn update(&mut self, agent: &mut Agent) {
        self.find();
        let is_dead = |found: &Found| found.writer.as_ref().is_some_and(Writer::is_dead);
        let dead = Vec::from_iter(
            self.found.iter().filter(|(_, found)| is_dead(found)).map(|((process, _), _)| *process),
        );
        if !dead.is_empty() {
            // All of a dead process's buffers must be found before it is ended.
            self.find();
        }
        self.attach(agent, |process| dead.contains(&process));
        // The memory is given back once the agent, too, has finished with it.
        dead.iter().for_each(|process| agent.end_process(*process));
        for (_, found) in self.found.extract_if(.., |(process, _), _| dead.contains(process)) {
            if std::fs::remove_file(&found.path).is_ok() {
                self.seen.remove(&found.path);
            }
        }
    }

    /// For the agent's last round.
    pub fn attach_all(&mut self, agent: &mut Agent) {
        self.find();
        self.attach(agent, |_| true);
    }

    fn find(&mut self) {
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
                Ok(Some(mapping)) => self.add(path.clone(), mapping),
                // A rank that finds no room removes its file, and says so itself.
                Err(error) if error.kind() == std::io::ErrorKind::NotFound => continue,
                Err(error) => {
                    say(format_args!("cannot read the buffer {}: {error}", path.display()))
                }
            }
            self.seen.insert(path);
        }
    }

    fn add(&mut self, path: PathBuf, mapping: Mapping) {
        let tables = mapping.buffer().tables;
        let key = (tables.header.process.get(), tables.header.thread_index.get());
        let pid = tables.process.bridge.get_known().or(tables.process.pid.get_known());
        let writer = pid.map(|pid| Writer::find(pid, &path));
        self.last_arrival = Instant::now();
        let (mapping, since) = (Arc::new(mapping), self.last_arrival);
        self.found.insert(key, Found { path, mapping, writer, since, attached: false });
    }

    fn attach(&mut self, agent: &mut Agent, has_ended: impl Fn(u64) -> bool) {
        // A rank's own buffer describes it better than a bridge's does, and the first one counts.
        let is_bridged = |found: &Found| found.mapping.buffer().tables.process.bridge.get() != 0;
        let is_own_waiting = self.found.values().any(|found| !found.attached && !is_bridged(found));
        let stuck_after = agent.settings.stuck_after.0.unwrap_or(Duration::MAX);
        for ((process, _), found) in &mut self.found {
            if found.attached {
                agent.confirm_rank(*process);
                continue;
            }
            let buffer = found.mapping.buffer();
            let knows_rank = buffer.tables.process.provisional.acquire() == 0
                && !(is_own_waiting && is_bridged(found));
            // A launcher that gives no size has given no rank either, and `MPI_Init` is about to.
            let is_about_to_know = buffer.tables.process.world_size.get() == 0
                && buffer.open_calls().any(|open| open.in_runtime);
            let patience = if is_about_to_know { stuck_after } else { Duration::ZERO };
            let is_overdue = found.since.elapsed() > patience.max(RANK_PATIENCE);
            if knows_rank || has_ended(*process) || is_overdue {
                let id = found.writer.as_ref().and_then(|writer| writer.id);
                found.attached = agent.attach_running(&found.mapping, id);
            }
        }
    }
}
