//! Finds the runs in output folders and in users' histories.

use super::JobRow;
use crate::export::folder::file_name;
use crate::report::Analysis;
use anyhow::{Context, Error, anyhow};
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

#[derive(Default)]
pub struct Listing {
    pub rows: Vec<JobRow>,
    /// What could not be read, and has been skipped.
    pub problems: Vec<Error>,
}

/// The id of the run that a file of requests belongs to, as in `metrics-RUN-HOST.1.jsonl.gz`.
fn run_of(name: &str) -> Option<&str> {
    name.contains(".jsonl").then(|| name.split(['-', '.']).nth(1).unwrap_or_default())
}

impl Listing {
    /// A run without a row, as one that was killed or is still running, is analysed.
    pub fn of(folders: &[PathBuf]) -> Self {
        let (mut listing, mut with_data) =
            (Self::default(), BTreeMap::<String, BTreeSet<PathBuf>>::new());
        for folder in folders {
            let mut is_empty = true;
            for entry in walkdir::WalkDir::new(folder).follow_links(true).min_depth(1) {
                let entry = match entry {
                    Ok(entry) => entry,
                    Err(error) => {
                        let cause = error.io_error().map_or(error.to_string(), ToString::to_string);
                        let path = error.path().unwrap_or(folder).display();
                        listing.problems.push(anyhow!("skipping {path}: {cause}"));
                        is_empty = false;
                        continue;
                    }
                };
                let (name, path) = (entry.file_name().to_string_lossy(), entry.path());
                if JobRow::is_file(&name) {
                    match JobRow::read(path).with_context(|| format!("skipping {}", path.display()))
                    {
                        Ok(row) => listing.rows.push(row),
                        Err(error) => listing.problems.push(error),
                    }
                } else if let Some(run) = run_of(&name) {
                    with_data.entry(run.into()).or_default().extend(path.parent().map(Into::into));
                } else {
                    continue;
                }
                is_empty = false;
            }
            listing.problems.extend(
                is_empty.then(|| anyhow!("skipping {}: it holds no run", folder.display())),
            );
        }
        listing.rows.iter().for_each(|row| drop(with_data.remove(&file_name(&row.run))));
        for (run, folders) in with_data {
            let folders = Vec::from_iter(folders);
            match Analysis::of_folders(&folders, Some(&run)) {
                Ok(analysis) => listing.rows.push(JobRow::of(&analysis.report)),
                Err(error) => listing.problems.push(error.context(format!("skipping run {run}"))),
            }
        }
        // A history and an output folder may both have a run.
        listing.rows.sort_by(|a, b| (b.started, &b.run).cmp(&(a.started, &a.run)));
        listing.rows.dedup_by(|a, b| (a.started, &a.run) == (b.started, &b.run));
        listing
    }
}
