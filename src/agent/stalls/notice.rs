//! Tells a run's other nodes that a rank here is suspended, since their ranks may be waiting for it.
//!
//! An agent with a suspended rank keeps rewriting one file in a folder that all nodes see. The others
//! read it only once a rank of theirs has waited for a quarter of `--stuck-after`.
//! A file that does not change says nothing.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

/// The file is written and read this often within `--stuck-after`.
const TURNS: u32 = 8;

pub struct SuspensionNotice {
    path: PathBuf,
    last_turn: Instant,
    has_written: bool,
    /// What the file held at the last turn, if it was read then.
    content: Option<Vec<u8>>,
}

impl SuspensionNotice {
    pub fn new(folder: &Path, run: &str) -> Self {
        let path = folder.join(format!("suspended.{run}"));
        Self { path, last_turn: Instant::now(), has_written: false, content: None }
    }

    /// Gives the time just past in which a rank of another node was suspended, if one was.
    pub fn exchange(
        &mut self,
        is_suspended: bool,
        longest_wait: f64,
        limit: Duration,
    ) -> Option<Duration> {
        let passed = Some(self.last_turn.elapsed()).filter(|passed| *passed >= limit / TURNS)?;
        self.last_turn = Instant::now();
        let earlier = self.content.take();
        if is_suspended {
            self.has_written |= fs::write(&self.path, fastrand::u64(..).to_ne_bytes()).is_ok();
            return None;
        }
        self.withdraw();
        if longest_wait < limit.as_secs_f64() / 4.0 {
            return None;
        }
        let content = self.content.insert(fs::read(&self.path).unwrap_or_default());
        // The writer's turn may have come just too late for the turn before.
        earlier.is_some_and(|earlier| earlier != *content).then_some(2 * passed)
    }

    fn withdraw(&mut self) {
        if std::mem::take(&mut self.has_written) {
            let _ = fs::remove_file(&self.path);
        }
    }
}

impl Drop for SuspensionNotice {
    fn drop(&mut self) {
        self.withdraw();
    }
}
