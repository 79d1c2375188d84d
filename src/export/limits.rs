//! How large one signal's file in the output folder may grow.
//!
//! Three limits apply: `--out-limit`, `ulimit -f`, and beside a running job a share of the free
//! space. The last quarter of each is kept for the job's end, which has the totals, and the step that
//! a crash happened in.

use super::{Signal, space};
use anyhow::{Result, bail};
use indicatif::BinaryBytes;
use rustix::process::{Resource, getrlimit};
use std::fs::File;
use std::ops::Range;
use std::path::{Path, PathBuf};

/// Each signal's files, of all nodes together, take at most this part of the space that would be
/// free without them.
const SHARE_DIVISOR: u64 = 20;
/// The last metrics are worth more. Those of all nodes together may take this part of what is free.
const TOTALS_DIVISOR: u64 = 4;
/// The size of the folder is estimated from this many files. Every node asks, and a parallel file
/// system answers slowly.
const MEASURED_FILES: usize = 32;

#[derive(Clone, Copy)]
pub struct LimitOptions {
    /// `--out-limit`, for the files of both signals together.
    pub bytes: Option<u64>,
    /// A job may need the file system's free space.
    pub is_beside_job: bool,
}

pub struct Limits {
    options: LimitOptions,
    folder: PathBuf,
    signal: Signal,
    /// The number of this signal's files in the folder, and the bytes of all but ours.
    files: u64,
    other_bytes: u64,
    /// Those are measured again when our file's size leaves this range, since the other nodes' grow alike.
    measured_for: Range<u64>,
    /// The file's size when a write failed for want of space, as under a quota that cannot be read.
    full_at: Option<u64>,
}

impl Limits {
    pub fn new(options: LimitOptions, folder: &Path, signal: Signal) -> Self {
        let folder = folder.into();
        Self {
            options,
            folder,
            signal,
            files: 1,
            other_bytes: 0,
            measured_for: 0..0,
            full_at: None,
        }
    }

    /// Whether `file`, which has `size` bytes, may get `more`. The errors are worded alike for both
    /// signals, so that each is reported once.
    pub fn check(&mut self, file: &File, size: u64, more: u64, has_job_ended: bool) -> Result<()> {
        let exceeds =
            |bytes: u64, limit: u64| bytes >= limit / 4 * if has_job_ended { 4 } else { 3 };
        if let Some(limit) = self.options.bytes.filter(|limit| exceeds(size + more, limit / 2)) {
            bail!(
                "{} has reached its limit of {} for this run and node, so it takes only the job's end; \
                 raise --out-limit, or lower --sample",
                self.folder.display(),
                BinaryBytes(limit)
            );
        }
        if let Some(limit) =
            getrlimit(Resource::Fsize).current.filter(|limit| exceeds(size + more, *limit))
        {
            bail!(
                "the files in {} may have only {} each, so they take only the job's end; \
                 raise `ulimit -f`, or lower --sample",
                self.folder.display(),
                BinaryBytes(limit)
            );
        }
        let Some(free) = self.free_bytes(file) else { return Ok(()) };
        if !self.measured_for.contains(&size) {
            self.measure_folder(size);
        }
        let used = self.other_bytes + size;
        let is_within_share = !exceeds(used + more, free.saturating_add(used) / SHARE_DIVISOR)
            && self.full_at.is_none();
        let are_totals = has_job_ended && self.signal == Signal::Metrics;
        if !(is_within_share || (are_totals && more <= free / TOTALS_DIVISOR / self.files)) {
            bail!(
                "{} has reached its share of the free space, so it takes only the job's totals and \
                 leaves the rest to the job; name a folder with more room in --out, or lower --sample",
                self.folder.display()
            );
        }
        Ok(())
    }

    pub fn note_full(&mut self, size: u64) {
        self.full_at.get_or_insert(size);
    }

    /// The size that `file` should be cut to, because the job is running out of space.
    pub fn size_to_shrink_to(&self, file: &File, size: u64) -> Option<u64> {
        let free = self.free_bytes(file)?;
        let target = match self.full_at {
            Some(full_at) => full_at / SHARE_DIVISOR,
            None if free < size.saturating_mul(self.files).min(self.other_bytes + size) => {
                size / SHARE_DIVISOR
            }
            None => return None,
        };
        (target < size).then_some(target)
    }

    fn free_bytes(&self, file: &File) -> Option<u64> {
        self.options.is_beside_job.then(|| space::free_bytes(file).unwrap_or(u64::MAX))
    }

    fn measure_folder(&mut self, size: u64) {
        let prefix = format!("{}-", self.signal.name());
        let entries = self.folder.read_dir().into_iter().flatten().flatten();
        let mut files = Vec::from_iter(entries.filter(|entry| {
            let name = entry.file_name();
            name.to_str().is_some_and(|name| name.starts_with(&prefix) && name.ends_with(".jsonl"))
        }));
        self.files = files.len().max(1) as u64;
        fastrand::shuffle(&mut files);
        files.truncate(MEASURED_FILES);
        let bytes: u64 = files.iter().filter_map(|file| Some(file.metadata().ok()?.len())).sum();
        let estimate = bytes.saturating_mul(self.files) / files.len().max(1) as u64;
        (self.other_bytes, self.measured_for) =
            (estimate.saturating_sub(size), size..size + size / 8);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn after_a_write_has_hit_a_hidden_quota_the_file_shrinks_and_takes_only_the_totals() {
        let folder = tempfile::tempdir().unwrap();
        let file = File::create(folder.path().join("metrics-a.jsonl")).unwrap();
        let options = LimitOptions { bytes: None, is_beside_job: true };
        let mut limits = Limits::new(options, folder.path(), Signal::Metrics);
        assert!(limits.check(&file, 2_000, 10, false).is_ok());
        assert_eq!(limits.size_to_shrink_to(&file, 2_000), None);
        limits.note_full(2_000);
        assert_eq!(
            [2_000, 100].map(|size| limits.size_to_shrink_to(&file, size)),
            [Some(100), None]
        );
        assert_eq!(
            [false, true].map(|end| limits.check(&file, 100, 10, end).is_ok()),
            [false, true]
        );
    }
}
