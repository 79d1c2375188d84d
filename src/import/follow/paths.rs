//! Finds the files that appear at the paths that the user named.

use super::growing::{GrowingFile, Piped, identity};
use crate::import::input::{Input, Origin};
use anyhow::{Context, Result};
use std::collections::HashSet;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

pub const BUFFER_BYTES: usize = 32 << 10;

pub struct Paths {
    /// The named paths that do not exist yet, or are still empty.
    pub awaited: Vec<PathBuf>,
    folders: Vec<PathBuf>,
    seen: HashSet<(u64, u64)>,
    is_ending: Arc<AtomicBool>,
}

/// Whether this is the temporary name that MPICH logs to until it knows its rank.
pub fn is_provisional(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"templog"))
}

impl Paths {
    pub fn new(awaited: Vec<PathBuf>, is_ending: Arc<AtomicBool>) -> Self {
        Self { awaited, folders: Vec::new(), seen: HashSet::new(), is_ending }
    }

    pub fn may_find_more(&self) -> bool {
        !(self.awaited.is_empty() && self.folders.is_empty())
    }

    /// Calls `add` with each new input, and with whether the user named it.
    pub fn scan(&mut self, mut add: impl FnMut(Input, bool)) -> Result<()> {
        for path in std::mem::take(&mut self.awaited) {
            if path.is_dir() {
                self.folders.push(path);
                continue;
            }
            match self.open(&path, true) {
                Ok(input) => input.into_iter().for_each(|input| add(input, true)),
                Err(error) if error.kind() == io::ErrorKind::NotFound => self.awaited.push(path),
                Err(error) => {
                    return Err(error).with_context(|| format!("cannot read {}", path.display()));
                }
            }
        }
        let entries =
            self.folders.iter().flat_map(|folder| folder.read_dir().into_iter().flatten());
        let mut paths: Vec<_> = entries.flatten().map(|entry| entry.path()).collect();
        paths.sort_unstable();
        for path in paths.iter().filter(|path| !is_provisional(path)) {
            // A file in a folder may be gone again, or be somebody else's.
            self.open(path, false).into_iter().flatten().for_each(|input| add(input, false));
        }
        Ok(())
    }

    /// `None` if the file is to be ignored or is open already. A file counts as missing until it has
    /// enough bytes to show whether it is compressed.
    fn open(&mut self, path: &Path, is_named: bool) -> io::Result<Option<Input>> {
        let piped = |origin, name| {
            let reader = Piped::spawn(origin, self.is_ending.clone())?;
            Ok(Some(Input::of(Box::new(reader), name, BUFFER_BYTES)))
        };
        if path == Path::new("-") {
            return piped(Origin::StandardInput, "standard input".into());
        }
        let (metadata, name) = (path.metadata()?, path.display().to_string());
        if metadata.is_file() && metadata.len() < 2 {
            return Err(io::ErrorKind::NotFound.into());
        }
        if !(metadata.is_file() || is_named) || !self.seen.insert(identity(&metadata)) {
            return Ok(None);
        }
        if !metadata.is_file() {
            return piped(Origin::Stream(path.into()), name);
        }
        let mut magic = [0; 2];
        std::fs::File::open(path)?.read_exact(&mut magic)?;
        // No runtime writes gzip or UTF-16, so such a file is finished.
        if matches!(magic, [0x1f, 0x8b] | [0xff, 0xfe] | [0xfe, 0xff] | [0xef, 0xbb]) {
            return Input::open(&Origin::File(path.into()), name, BUFFER_BYTES).map(Some);
        }
        let reader = GrowingFile::new(path.into(), &metadata, self.is_ending.clone());
        let mut input = Input::of(Box::new(reader), name, BUFFER_BYTES);
        input.plain_file = Some(path.into());
        Ok(Some(input))
    }
}
