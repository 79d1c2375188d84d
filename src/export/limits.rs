//! How many bytes one writer may have of one signal in the output folder.
//!
//! Three limits apply: `--out-limit`, `ulimit -f`, and beside a running job a share of the free
//! space. The last quarter of each is kept for the copy that thinning makes, and for the job's end.

use super::pacing::{self, Access};
use super::segment::FileNames;
use super::{Signal, space};
use indicatif::BinaryBytes;
use rustix::process::{Resource, getrlimit};
use std::collections::HashSet;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Instant;

/// The files of all signals and nodes together take at most this part of the space that would be
/// free without them.
const SHARE_DIVISOR: u64 = 10;
/// The last metrics are worth more. Those of all nodes together may take this part of what is free.
const TOTALS_DIVISOR: u64 = 4;
/// When the job runs out of space, a writer keeps only this part of its files.
const SHRINK_DIVISOR: u64 = 20;
/// The size of the folder is estimated from this many files. Every node asks, and a parallel file
/// system answers slowly.
const MEASURED_FILES: usize = 32;
/// With more nodes than this, each looks at the file system less often, and at fewer files.
const FEW_NODES: u32 = 4;
const SIGNALS: u64 = Signal::STORED.len() as u64;
/// The file of stack samples may take this part of `--out-limit`, and this part of the free space.
const STACKS_DIVISOR: u64 = 32;
const STACKS_SPACE_DIVISOR: u64 = 1_000;

#[derive(Clone, Copy)]
pub struct LimitOptions {
    /// `--out-limit`, which the signals share equally.
    pub bytes: Option<u64>,
    /// A job may need the file system's free space.
    pub is_beside_job: bool,
}

pub struct Budget {
    pub bytes: u64,
    /// What to tell the user when the budget is reached. It is the same for all signals.
    pub warning: String,
}

pub struct Limits {
    options: LimitOptions,
    folder: PathBuf,
    signal: Signal,
    /// `None` if no job needs the space.
    free: Option<u64>,
    /// The number of writers of this signal in the folder, and the bytes of all but this one.
    writers: u64,
    other_bytes: u64,
    /// The folder is measured again after this many more bytes, since the other nodes' files grow alike.
    bytes_until_measuring: u64,
    /// When the free space and the folder's size were last measured.
    measured_at: [Option<Instant>; 2],
    /// This writer's size when a write failed for want of space, as under a quota that cannot be read.
    full_at: Option<u64>,
}

impl LimitOptions {
    /// The most bytes that one node's file of stack samples may have.
    pub fn for_stacks(self, folder: &File) -> u64 {
        let by_space = space::free_bytes(folder).map(|free| free / STACKS_SPACE_DIVISOR);
        let limits = [
            self.bytes.map(|limit| limit / STACKS_DIVISOR),
            getrlimit(Resource::Fsize).current,
            by_space,
        ];
        limits.into_iter().flatten().min().unwrap_or(u64::MAX)
    }
}

impl Limits {
    pub fn new(options: LimitOptions, folder: &Path, signal: Signal) -> Self {
        Self {
            options,
            folder: folder.into(),
            signal,
            free: None,
            writers: 1,
            other_bytes: 0,
            bytes_until_measuring: 0,
            measured_at: [None; 2],
            full_at: None,
        }
    }

    /// Looks at the file system before a writer that has `size` bytes adds `more`.
    pub fn measure(&mut self, size: u64, more: u64) -> io::Result<()> {
        if !self.options.is_beside_job {
            return Ok(());
        }
        let is_due = |last: &mut Option<Instant>, access: Access| {
            let is_due = pacing::nodes() <= FEW_NODES
                || last.is_none_or(|last| last.elapsed() >= access.interval());
            is_due.then(|| *last = Some(Instant::now())).is_some()
        };
        // In between, all nodes are taken to write alike.
        let of_others = more.saturating_mul(self.writers - 1);
        if self.free.is_none() | is_due(&mut self.measured_at[0], Access::FreeSpace) {
            let create =
                |_| fs::create_dir_all(&self.folder).and_then(|()| File::open(&self.folder));
            // Another writer may remove the empty folder just as it is made.
            let folder = File::open(&self.folder).or_else(create).or_else(create)?;
            self.free = Some(space::free_bytes(&folder).unwrap_or(u64::MAX));
        } else {
            self.free = self.free.map(|free| free.saturating_sub(more).saturating_sub(of_others));
        }
        self.bytes_until_measuring = self.bytes_until_measuring.saturating_sub(more);
        if self.bytes_until_measuring == 0 && is_due(&mut self.measured_at[1], Access::FolderSize) {
            self.measure_folder(size);
        } else if pacing::nodes() > FEW_NODES {
            self.other_bytes = self.other_bytes.saturating_add(of_others);
        }
        Ok(())
    }

    /// The tightest limit for a writer that has `size` bytes and wants to add `more`.
    pub fn budget(&self, size: u64, more: u64, has_job_ended: bool) -> Budget {
        let usable = |limit: u64| if has_job_ended { limit } else { limit / 4 * 3 };
        let budget = |bytes, limit: String, advice| Budget {
            bytes,
            warning: format!(
                "{} has reached {limit}, so older steps and metrics are thinned out; {advice}, \
                 or lower --sample",
                self.folder.display()
            ),
        };
        let by_option = self.options.bytes.map(|limit| {
            let name = format!("its limit of {} for this run and node", BinaryBytes(limit));
            budget(usable((limit - limit / STACKS_DIVISOR) / SIGNALS), name, "raise --out-limit")
        });
        let by_ulimit = getrlimit(Resource::Fsize).current.map(|limit| {
            let name = format!("the limit of {} on a file's size", BinaryBytes(limit));
            budget(usable(limit), name, "raise `ulimit -f`")
        });
        let by_space = self.free.map(|free| {
            let share =
                usable(free.saturating_add(self.other_bytes + size) / SHARE_DIVISOR / SIGNALS);
            // Without a floor, nodes that thin first would lose their space to the others.
            let own = share.saturating_sub(self.other_bytes).max(share / self.writers / 2);
            let own = own.min(self.full_at.map_or(u64::MAX, |full_at| full_at / SHRINK_DIVISOR));
            let are_totals = has_job_ended && self.signal == Signal::Metrics;
            let is_exempt = are_totals && more <= free / TOTALS_DIVISOR / self.writers;
            let bytes = if is_exempt { own.max(size + more) } else { own };
            budget(
                bytes,
                "its share of the free space".into(),
                "name a folder with more room in --out",
            )
        });
        let budgets = [by_option, by_ulimit, by_space].into_iter().flatten();
        let unlimited = Budget { bytes: u64::MAX, warning: String::new() };
        budgets.min_by_key(|budget| budget.bytes).unwrap_or(unlimited)
    }

    pub fn note_full(&mut self, size: u64) {
        if self.options.is_beside_job {
            self.full_at.get_or_insert(size);
        }
    }

    /// The size that the writer should shrink to at once, because the job is running out of space.
    pub fn size_to_shrink_to(&self, size: u64) -> Option<u64> {
        let is_short = self.free? < size.saturating_mul(self.writers).min(self.other_bytes + size);
        let target = self.full_at.or(is_short.then_some(size))? / SHRINK_DIVISOR;
        (target < size).then_some(target)
    }

    fn measure_folder(&mut self, size: u64) {
        let prefix = format!("{}-", self.signal.name());
        let entries = self.folder.read_dir().into_iter().flatten().flatten();
        let mut files = Vec::from_iter(entries.filter(|entry| {
            let name = entry.file_name();
            name.to_str().is_some_and(|name| name.starts_with(&prefix) && name.contains(".jsonl"))
        }));
        let writers = files.iter().map(|file| FileNames::of_file(&file.path()).with_suffix(""));
        // The first node to write finds no other's files yet, and will not look again soon.
        let expected = if pacing::nodes() > FEW_NODES { pacing::nodes() } else { 1 };
        self.writers = (HashSet::<_>::from_iter(writers).len() as u64).max(expected.into());
        let count = files.len() as u64;
        fastrand::shuffle(&mut files);
        files.truncate(MEASURED_FILES / if pacing::nodes() > FEW_NODES { 8 } else { 1 });
        let bytes: u64 = files.iter().filter_map(|file| Some(file.metadata().ok()?.len())).sum();
        let estimate = bytes.saturating_mul(count) / files.len().max(1) as u64;
        self.other_bytes =
            if self.writers > 1 || size == 0 { estimate.saturating_sub(size) } else { 0 };
        self.bytes_until_measuring = size / 8;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn after_a_write_has_hit_a_hidden_quota_the_files_shrink_and_only_the_totals_may_exceed_that() {
        let folder = tempfile::tempdir().unwrap();
        let options = LimitOptions { bytes: None, is_beside_job: true };
        let mut limits = Limits::new(options, folder.path(), Signal::Metrics);
        limits.measure(2_000, 10).unwrap();
        assert!(limits.budget(2_000, 10, false).bytes > 2_010);
        assert_eq!(limits.size_to_shrink_to(2_000), None);
        limits.note_full(2_000);
        assert_eq!([2_000, 100].map(|size| limits.size_to_shrink_to(size)), [Some(100), None]);
        assert_eq!([false, true].map(|end| limits.budget(100, 10, end).bytes), [100, 110]);
    }
}
