//! Exports and removes what runs have left in shared memory when they were killed with their agents.

use super::run_dir::{self, NodeRunDir};
use super::{agent_config::AgentConfig, membership::RunMembership};
use crate::buffer::local;
use crate::model::say;
use crate::procfs::pid;
use std::fs::{self, File};
use std::path::Path;
use std::time::Duration;

/// A younger folder may be one whose creator is about to lock it.
const MIN_AGE: Duration = Duration::from_secs(60);

/// Exports each dead run to its own destination, through an agent of its own.
pub fn export_dead_runs(own: &AgentConfig) {
    for (folder, name) in run_dir::own_folders() {
        let run_dir = NodeRunDir::of_run(&name);
        if run_dir.is_locked() || has_living_rank(&folder) {
            continue;
        }
        // A folder with a dot in its name is a bridge's, or was being removed.
        let Some(config) = own.saved_in(&run_dir).filter(|_| !name.contains('.')) else {
            remove_if_abandoned(&folder);
            continue;
        };
        say(format_args!(
            "exporting what the run {name}, started in {}, left here when it was killed",
            config.folder.display()
        ));
        match RunMembership::join(&run_dir, config, std::process::id(), |_| ()) {
            Ok(membership) => drop(membership.leave(None)),
            Err(error) => say(format_args!("{error:#}")),
        }
    }
}

fn has_living_rank(folder: &Path) -> bool {
    let paths = folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    paths
        .filter(|path| path.extension().is_some_and(|ending| ending == local::FILE_EXTENSION))
        .any(|path| File::open(path).is_ok_and(|buffer| pid::has_writer(&buffer)))
}

fn remove_if_abandoned(path: &Path) {
    let Ok(folder) = File::open(path) else { return };
    let age = folder.metadata().ok().and_then(|found| found.modified().ok()?.elapsed().ok());
    if age > Some(MIN_AGE) && folder.try_lock().is_ok() {
        let _ = fs::remove_dir_all(path);
    }
}
