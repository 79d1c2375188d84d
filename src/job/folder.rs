//! The folder in which the nodes of one run leave their digests. Every function here may block.

use super::digest_file::{DigestFile, Header};
use crate::export::{pacing, space};
use crate::report::Digest;
use anyhow::Result;
use std::collections::BTreeSet;
use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

/// A killed job leaves its folder behind, and a running one writes every few seconds.
const MAX_AGE: Duration = Duration::from_secs(24 * 3600);
/// All nodes' digests together take at most this part of the free space.
const SHARE_DIVISOR: u64 = 10;

pub struct DigestFolder {
    pub path: PathBuf,
    own: Option<OwnFile>,
}

struct OwnFile {
    path: PathBuf,
    file: File,
    /// The free space has been found enough for a digest of this size.
    allowed_bytes: u64,
}

/// Another node's file, and what its header said.
pub type Listed = (PathBuf, Header);

impl DigestFolder {
    pub fn new(path: PathBuf) -> Self {
        Self { path, own: None }
    }

    pub fn own_file(&self) -> Option<&Path> {
        self.own.as_ref().map(|own| &*own.path)
    }

    /// Whether the file that was published has been removed, as the leader does at its end.
    pub fn was_cleared(&self) -> bool {
        self.own.as_ref().is_some_and(|own| !own.file.metadata().is_ok_and(|it| it.nlink() > 0))
    }

    /// An agent that takes over chooses the same name, and so replaces its predecessor's digest.
    pub fn publish(&mut self, name: &str, digest: &DigestFile) -> io::Result<()> {
        let (path, bytes, was_cleared) =
            (self.path.join(name), digest.to_bytes(), self.was_cleared());
        if let Some(outdated) = self.own.take_if(|own| own.path != path || was_cleared) {
            let _ = fs::remove_file(outdated.path);
        }
        let own = match &mut self.own {
            Some(own) => own,
            None => self.own.insert(OwnFile { file: create(&path)?, path, allowed_bytes: 0 }),
        };
        if bytes.len() as u64 > own.allowed_bytes {
            let free = space::free_bytes(&own.file).unwrap_or(u64::MAX);
            let most = free / SHARE_DIVISOR / u64::from(pacing::nodes());
            own.allowed_bytes = most.min(4 * bytes.len() as u64);
            if bytes.len() as u64 > most {
                return Err(io::ErrorKind::StorageFull.into());
            }
        }
        own.file.write_all_at(&bytes, 0)?;
        // Other nodes see nothing of a write until it has been flushed.
        own.file.sync_data()
    }

    pub fn files(&self) -> Vec<PathBuf> {
        self.path.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).collect()
    }

    /// The files beside this one that can be read.
    pub fn others(&self, own: Option<&Path>) -> Vec<Listed> {
        let others = self.files().into_iter().filter(|path| Some(&**path) != own);
        others.filter_map(|path| Header::read(&path).map(|header| (path, header))).collect()
    }

    /// Removes these files and this node's, and the folder if that empties it.
    pub fn clear(&mut self, files: &[Listed]) {
        let own = self.own.take().map(|own| own.path);
        files.iter().map(|(path, _)| path).chain(&own).for_each(|path| _ = fs::remove_file(path));
        let _ = fs::remove_dir(&self.path);
    }
}

fn create(path: &Path) -> io::Result<File> {
    let folder = path.parent().unwrap_or(path);
    // Only the first node of a run gets to make the folder.
    if DirBuilder::new().mode(0o700).create(folder).is_ok() {
        remove_stale_runs(folder.parent().unwrap_or(folder));
    }
    File::options().create(true).write(true).truncate(false).mode(0o600).open(path)
}

fn remove_stale_runs(all_runs: &Path) {
    let is_old = |path: &Path| {
        let modified = path.metadata().and_then(|found| found.modified());
        modified.is_ok_and(|time| time.elapsed().is_ok_and(|age| age > MAX_AGE))
    };
    for run in all_runs.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()) {
        if is_old(&run)
            && run.read_dir().into_iter().flatten().flatten().all(|file| is_old(&file.path()))
        {
            let _ = fs::remove_dir_all(run);
        }
    }
}

/// Keeps the files that cover no other launches than the leader's does, and sorts them by launch. A
/// node that has served more would seem to have had more work.
pub fn of_launches(leader: &Header, mut files: Vec<Listed>) -> Vec<Listed> {
    let launches = BTreeSet::from_iter(&leader.launches);
    files.retain(|(_, header)| header.launches.iter().all(|launch| launches.contains(launch)));
    files.sort_by_cached_key(|(_, it)| {
        leader.launches.iter().rposition(|own| Some(own) == it.launches.last())
    });
    files
}

impl DigestFile {
    pub fn merge_into(&self, digest: &mut Digest) -> Result<()> {
        self.parts.iter().filter(|part| !part.is_empty()).try_for_each(|part| digest.merge(part))
    }
}
