//! Finds a running job's buffers in shared memory, notices when their processes end, and removes them.

use crate::agent::{data::Exit, time::Nanos};
use crate::buffer::{Mapping, local};
use crate::model::say;
use crate::procfs::exits::ExitWatcher;
use crate::procfs::pid::{self, ProcessId};
use rustix::process::test_kill_process;
use std::collections::{BTreeMap, HashSet};
use std::fs::File;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

/// How long a process that has MPI may take to learn its rank, before its launcher's word is
/// taken for the time being.
const RANK_TIMEOUT: Duration = Duration::from_secs(30);
/// For this long after a buffer has appeared, more are expected.
const ARRIVAL_WINDOW: Duration = Duration::from_secs(2);

pub enum Event {
    /// A process's first buffer comes before its others.
    Attached(Arc<Mapping>, Option<ProcessId>),
    /// The process with this key has ended. All of its buffers have been attached.
    Ended(u64, Option<Ending>),
}

/// How a process has ended, and when that was first noticed.
#[derive(Clone, Copy)]
pub struct Ending {
    pub time: Nanos,
    pub exit: Exit,
}

pub struct Discovery {
    exits: ExitWatcher,
    /// The processes that have ended, and that their parents have yet to collect.
    ended_at: BTreeMap<u64, Nanos>,
    folder: PathBuf,
    /// By the key of the process, and then by thread.
    found: BTreeMap<(u64, u64), FoundBuffer>,
    seen: HashSet<PathBuf>,
    last_arrival: Nanos,
    /// The folder's time of change at the last scan, if that scan left nothing to come back for.
    scanned: Option<SystemTime>,
}

struct FoundBuffer {
    path: PathBuf,
    mapping: Arc<Mapping>,
    /// Known for a process's first buffer.
    writer: Option<Writer>,
    since: Nanos,
    is_attached: bool,
}

/// The process that writes a buffer.
struct Writer {
    id: Option<ProcessId>,
    /// The buffer's file, whose lock tells of a writer that the agent cannot signal.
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

impl FoundBuffer {
    fn is_runtime_trace(&self) -> bool {
        self.mapping.buffer().tables.process.bridge.get() != 0
    }

    /// Whether it has waited long enough for its rank. A hang in `MPI_Init` is reported after `stuck_after`.
    fn is_overdue(&self, now: Nanos, stuck_after: Duration) -> bool {
        let buffer = self.mapping.buffer();
        // A launcher that gives no size has given no rank either, and `MPI_Init` is about to.
        let is_about_to_know = buffer.tables.process.world_size.get() == 0
            && buffer.open_calls().any(|open| open.in_runtime);
        now.since(self.since)
            > if is_about_to_know { stuck_after.max(RANK_TIMEOUT) } else { RANK_TIMEOUT }
    }
}

impl Discovery {
    pub fn new(folder: &Path, now: Nanos) -> Self {
        let (found, seen) = Default::default();
        Self {
            exits: ExitWatcher::new(),
            ended_at: BTreeMap::new(),
            folder: folder.into(),
            found,
            seen,
            last_arrival: now,
            scanned: None,
        }
    }

    /// Whether no process that has a buffer is alive.
    pub fn is_empty(&self) -> bool {
        self.found.is_empty()
    }

    pub fn expects_more(&self, now: Nanos) -> bool {
        now.since(self.last_arrival) < ARRIVAL_WINDOW
            || self.found.values().any(|it| !it.is_attached)
    }

    pub fn update(&mut self, now: Nanos, stuck_after: Duration) -> Vec<Event> {
        self.scan(now);
        let dead =
            self.found.iter().filter(|(_, it)| it.writer.as_ref().is_some_and(Writer::is_dead));
        let dead = Vec::from_iter(dead.map(|((process, _), _)| *process));
        // Times a microsecond apart keep the order, even as seconds in a floating-point number.
        let times = (0..).map(|place| now + Duration::from_micros(place));
        self.ended_at.extend(self.exits.newly_ended().into_iter().zip(times));
        if !dead.is_empty() {
            // A process may have made another buffer between the scan and its end.
            self.scan(now);
        }
        let mut events =
            self.attach(|process, it| dead.contains(&process) || it.is_overdue(now, stuck_after));
        // The memory is given back once the agent, too, has finished with it.
        for (_, found) in self.found.extract_if(.., |(process, _), _| dead.contains(process)) {
            if std::fs::remove_file(&found.path).is_ok() {
                self.seen.remove(&found.path);
            }
        }
        events.extend(dead.into_iter().map(|process| Event::Ended(process, self.ending(process))));
        events
    }

    fn ending(&mut self, process: u64) -> Option<Ending> {
        let exit = self.exits.take_status(process).map_or(Exit::Unknown, |status| {
            status.signal().map(Exit::Signal).or(status.code().map(Exit::Code)).unwrap_or_default()
        });
        Some(Ending { time: self.ended_at.remove(&process)?, exit })
    }

    /// For the agent's last round.
    pub fn attach_all(&mut self, now: Nanos) -> Vec<Event> {
        self.scan(now);
        let mut events = self.attach(|_, _| true);
        // A launcher may end before it has collected its ranks.
        let uncollected = Vec::from_iter(self.ended_at.keys().copied());
        events.extend(
            uncollected.into_iter().map(|process| Event::Ended(process, self.ending(process))),
        );
        events
    }

    fn scan(&mut self, now: Nanos) {
        let changed = self.folder.metadata().and_then(|folder| folder.modified()).ok();
        if changed.is_some() && changed == self.scanned {
            return;
        }
        // A file's time is coarse, so a second change just after the first may not show in it.
        self.scanned = changed.filter(|time| {
            Nanos(0)
                + time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default()
                + ARRIVAL_WINDOW
                < now
        });
        let paths =
            self.folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
        for path in paths.filter(|path| path.extension() == Some(local::FILE_EXTENSION.as_ref())) {
            if self.seen.contains(&path) {
                continue;
            }
            match Mapping::open(&path) {
                Ok(None) => {
                    self.scanned = None;
                    continue;
                }
                Ok(Some(mapping)) => self.add(path.clone(), mapping, now),
                // A rank that finds no room removes its file, and says so itself.
                Err(error) if error.kind() == std::io::ErrorKind::NotFound => continue,
                Err(error) => {
                    say(format_args!("cannot read the buffer {}: {error}", path.display()))
                }
            }
            self.seen.insert(path);
        }
    }

    fn add(&mut self, path: PathBuf, mapping: Mapping, now: Nanos) {
        let tables = mapping.buffer().tables;
        let key = (tables.header.process.get(), tables.header.thread_index.get());
        let pid = tables.process.bridge.get_known().or(tables.process.pid.get_known());
        let (writer, mapping) = (pid.map(|pid| Writer::find(pid, &path)), Arc::new(mapping));
        writer.as_ref().and_then(|it| self.exits.watch(key.0, it.id?.local()?));
        self.found
            .insert(key, FoundBuffer { path, mapping, writer, since: now, is_attached: false });
        self.last_arrival = now;
    }

    /// Attaches the processes that know their ranks, and those that `cannot_wait`.
    fn attach(&mut self, cannot_wait: impl Fn(u64, &FoundBuffer) -> bool) -> Vec<Event> {
        // A rank's own buffer describes it better than its runtime's trace does, and the first one counts.
        let is_rank_waiting =
            self.found.values().any(|it| !it.is_attached && !it.is_runtime_trace());
        let (mut events, mut attached_process) = (Vec::new(), None);
        for (&(process, thread), found) in &mut self.found {
            let knows_rank = || {
                found.mapping.buffer().tables.process.provisional.acquire() == 0
                    && !(is_rank_waiting && found.is_runtime_trace())
            };
            let is_ready = match thread {
                _ if found.is_attached => false,
                0 => knows_rank() || cannot_wait(process, found),
                _ => attached_process == Some(process),
            };
            if is_ready {
                found.is_attached = true;
                events.push(Event::Attached(
                    found.mapping.clone(),
                    found.writer.as_ref().and_then(|it| it.id),
                ));
            }
            attached_process = found.is_attached.then_some(process);
        }
        events
    }
}
