//! The record of what one writer's files lack, from which `report` says what its data covers.
//!
//! It is the JSON file `SIGNAL-WRITER.losses`. A writer that has finished and lost nothing leaves none.

use super::folder;
use super::segment::FileNames;
use crate::model::ranges::hull;
use anyhow::{Context, Result};
use std::{fs, io, ops::Range, path::Path};

const SUFFIX: &str = "losses";

#[derive(Clone, Default, PartialEq, serde::Serialize, serde::Deserialize)]
#[serde(default)]
pub struct LossRecord {
    /// True while the writer runs, and for good if it was killed or its last write never returned.
    pub is_unfinished: bool,
    /// Spans or points that the folder should have had, and could not take or keep.
    pub lost: u64,
    /// Spans or points that thinning has removed.
    pub thinned: u64,
    pub thinned_periods: Vec<ThinnedPeriod>,
}

#[derive(Clone, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct ThinnedPeriod {
    /// In nanoseconds since 1970, by the writer's clock.
    pub time: Range<u64>,
    /// Ordinary steps whose randomness is below this sampling threshold were removed. Zero for metrics.
    pub threshold: u64,
}

impl LossRecord {
    /// The record of the writer of a file of requests.
    pub fn of_file(requests: &Path) -> Result<Self> {
        Self::load(&FileNames::of_file(requests))
    }

    /// The same for all files of one writer and signal.
    pub fn path_for(requests: &Path) -> std::path::PathBuf {
        FileNames::of_file(requests).with_suffix(SUFFIX)
    }

    pub(super) fn load(names: &FileNames) -> Result<Self> {
        let path = names.with_suffix(SUFFIX);
        let record = match fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Self::default()),
            read => read.and_then(|bytes| Ok(serde_json::from_slice(&bytes)?)),
        };
        record.with_context(|| format!("cannot read {}", path.display()))
    }

    pub(super) fn save(&self, names: &FileNames) -> io::Result<()> {
        let path = names.with_suffix(SUFFIX);
        if *self == Self::default() {
            return fs::remove_file(path);
        }
        folder::replace(&path, &serde_json::to_vec(self)?).map(drop)
    }

    /// The new period replaces those that it contains, so the record stays as short as the list of segments.
    pub(super) fn add_thinned(&mut self, items: u64, mut new: ThinnedPeriod) {
        let (start, end) = (new.time.start, new.time.end);
        let overlaps = |old: &ThinnedPeriod| {
            let middle = old.time.start.midpoint(old.time.end);
            (start..=end).contains(&middle)
        };
        for old in self.thinned_periods.extract_if(.., |old| overlaps(old)) {
            new.time = hull(&new.time, &old.time);
            new.threshold = new.threshold.max(old.threshold);
        }
        self.thinned += items;
        self.thinned_periods.push(new);
    }
}
