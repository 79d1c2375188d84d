//! Takes a `ctl set` to the job's other nodes, as a small file in a folder that all of them see.
//!
//! Each change is a file of its own, so two never overwrite each other, and an agent that starts late
//! finds them all.

use super::Change;
use crate::buffer::clock::unix_ns;
use crate::model::say;
use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};
use std::path::PathBuf;
use std::time::Duration;

const FORMAT: u32 = 1;
/// A killed job leaves its files behind. They go once no job can be this old.
const MAX_AGE: Duration = Duration::from_secs(90 * 24 * 3600);

#[derive(serde::Serialize, serde::Deserialize)]
struct RelayedChange {
    format: u32,
    /// The agent that wrote the file, and so has applied the change already.
    author: u64,
    values: BTreeMap<String, String>,
    until_unix_ns: Option<u64>,
}

#[derive(Clone)]
pub struct Relay {
    folder: PathBuf,
    /// What the names of this run's files begin with.
    prefix: String,
    author: u64,
    seen: BTreeSet<PathBuf>,
}

impl Relay {
    pub fn new(folder: PathBuf, run: &str) -> Self {
        Self { folder, prefix: format!("{run}."), author: fastrand::u64(..), seen: BTreeSet::new() }
    }

    pub fn publish(
        &self,
        values: BTreeMap<String, String>,
        lasts: Option<Duration>,
    ) -> Result<(), String> {
        let now = unix_ns();
        let until_unix_ns =
            lasts.map(|lasts| now.saturating_add(lasts.as_nanos().try_into().unwrap_or(u64::MAX)));
        let relayed = RelayedChange { format: FORMAT, author: self.author, values, until_unix_ns };
        let write = || -> io::Result<()> {
            let mut file = tempfile::NamedTempFile::new_in(&self.folder)?;
            file.write_all(&serde_json::to_vec(&relayed)?)?;
            file.as_file().sync_all()?;
            file.persist(self.folder.join(format!("{}{now:020}.json", self.prefix)))?;
            Ok(())
        };
        let is_stale = |path: &PathBuf| {
            path.metadata()
                .and_then(|found| found.modified())
                .is_ok_and(|time| time.elapsed().is_ok_and(|age| age > MAX_AGE))
        };
        self.files("").into_iter().filter(is_stale).for_each(|path| _ = std::fs::remove_file(path));
        write().map_err(|error| format!("cannot write to {}: {error}", self.folder.display()))
    }

    /// The changes that other agents have published since the last call, oldest first.
    pub fn new_changes(&mut self) -> Vec<Change> {
        let mut changes = Vec::new();
        for path in &self.files(&self.prefix) - &self.seen {
            // The file may have been removed, or may not have reached this node yet.
            let Ok(bytes) = std::fs::read(&path) else { continue };
            match self.parse(&bytes) {
                Ok(change) => changes.extend(change),
                Err(error) => {
                    say(format_args!("ignoring the change in {}: {error}", path.display()))
                }
            }
            self.seen.insert(path);
        }
        changes
    }

    fn parse(&self, bytes: &[u8]) -> Result<Option<Change>, String> {
        let relayed: RelayedChange =
            serde_json::from_slice(bytes).map_err(|error| error.to_string())?;
        if relayed.format > FORMAT {
            return Err("a newer rankspan wrote it; use one release on all nodes".into());
        }
        let lasts = relayed
            .until_unix_ns
            .map(|until| Duration::from_nanos(until.saturating_sub(unix_ns())));
        let values = relayed.values.iter().map(|(key, value)| (key.as_str(), value.as_str()));
        (relayed.author != self.author).then(|| Change::new(values, lasts)).transpose()
    }

    pub fn clear(self) {
        self.files(&self.prefix).into_iter().for_each(|path| _ = std::fs::remove_file(path));
    }

    fn files(&self, prefix: &str) -> BTreeSet<PathBuf> {
        let entries = std::fs::read_dir(&self.folder).into_iter().flatten().flatten();
        let own = entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(prefix));
        own.map(|entry| entry.path()).collect()
    }
}
