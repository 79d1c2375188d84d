//! Tells a run's other nodes that a rank here is suspended, since their ranks may be waiting for it.
//!
//! An agent with a suspended rank keeps rewriting one file in a folder that all nodes see. The others
//! read it only once a rank of theirs has waited for a quarter of `--stuck-after`. A file that does
//! not change says nothing. That file system may hang, so a thread of its own does the I/O.

use crate::agent::time::Nanos;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::time::Duration;

/// The file is written or read this often within `--stuck-after`.
const TURNS: u32 = 8;
/// How long the agent's end waits for the file to be removed.
const REMOVAL_TIMEOUT: Duration = Duration::from_secs(1);

pub struct SuspensionNotice {
    tasks: SyncSender<Task>,
    /// The periods just past in which a rank of another node was suspended.
    remote: Receiver<Duration>,
    last_turn: Nanos,
}

#[derive(Clone, Copy)]
enum Task {
    Write,
    /// With the time since the last turn.
    Read(Duration),
    Rest,
}

impl SuspensionNotice {
    pub fn start(folder: &Path, run: &str) -> Option<Self> {
        let path = folder.join(format!("suspended.{run}"));
        let ((tasks, inbox), (outbox, remote)) = (mpsc::sync_channel(1), mpsc::sync_channel(1));
        std::thread::Builder::new().spawn(move || serve(path, &inbox, &outbox)).ok()?;
        Some(Self { tasks, remote, last_turn: Nanos(0) })
    }

    /// Gives the time just past in which a rank of another node was suspended, if one was.
    pub fn exchange(
        &mut self,
        is_suspended: bool,
        longest_wait: f64,
        limit: Duration,
        now: Nanos,
    ) -> Option<Duration> {
        let passed = now.since(self.last_turn);
        if passed >= limit / TURNS {
            self.last_turn = now;
            let _ = self.tasks.try_send(match is_suspended {
                true => Task::Write,
                false if longest_wait >= limit.as_secs_f64() / 4.0 => Task::Read(passed),
                false => Task::Rest,
            });
        }
        self.remote.try_recv().ok()
    }

    pub fn stop(self) {
        drop(self.tasks);
        while self.remote.recv_timeout(REMOVAL_TIMEOUT).is_ok() {}
    }
}

fn serve(path: PathBuf, tasks: &Receiver<Task>, remote: &SyncSender<Duration>) {
    let (mut has_written, mut last_read) = (false, None);
    for task in tasks.iter().chain([Task::Rest]) {
        let earlier = last_read.take();
        if matches!(task, Task::Write) {
            has_written |= fs::write(&path, fastrand::u64(..).to_ne_bytes()).is_ok();
        } else if std::mem::take(&mut has_written) {
            let _ = fs::remove_file(&path);
        }
        if let Task::Read(passed) = task {
            last_read = Some(fs::read(&path).unwrap_or_default());
            if earlier.is_some() && earlier != last_read {
                // The writer's turn may have come just too late for the turn before.
                let _ = remote.try_send(2 * passed);
            }
        }
    }
}
