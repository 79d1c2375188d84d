//! Reads one run from output folders, a line at a time.

mod attributes;
mod launches;
mod metrics;
pub mod node;
mod spans;
mod usage;

use super::coverage::SignalRecords;
use super::figures::Figures;
use super::steps::{Record, Sorter};
use crate::export::wire::Resource;
use crate::export::{PerSignal, Request, Signal, folder, losses::LossRecord};
use crate::model::names;
use crate::stacks::profile::StackProfile;
use anyhow::{Context, Result, anyhow, bail};
use attributes::Attributes;
use launches::Launches;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

/// A message lists no more runs than this.
const LISTED_RUNS: usize = 10;

pub struct Recording {
    pub figures: Figures,
    pub records: Sorter<Record>,
    pub unreadable: UnreadableLines,
    pub signals: PerSignal<SignalRecords>,
    /// The ids of the folders' other runs, newest first.
    pub other_runs: Vec<String>,
}

/// Lines that could not be read.
#[derive(Default)]
pub struct UnreadableLines {
    pub lines: u64,
    pub first: Option<String>,
}

/// One pass over some files, which takes in one run and notes where the others are.
#[derive(Default)]
struct Pass {
    /// The id of the run to read. If none was asked for, it is the first run that is found.
    wanted: Option<String>,
    launches: Launches,
    records: Sorter<Record>,
    unreadable: UnreadableLines,
    signals: PerSignal<SignalRecords>,
    /// The records of losses that have been read. The files of one writer share one.
    loss_records: BTreeSet<PathBuf>,
    runs: BTreeMap<String, RunFiles>,
}

#[derive(Default)]
struct RunFiles {
    latest: u64,
    /// When the run's files were last written, which orders two imports of one recording.
    written: Option<SystemTime>,
    files: BTreeSet<PathBuf>,
}

/// Reads the run with this id, or else the newest.
pub fn folders(paths: &[PathBuf], run: Option<&str>) -> Result<Recording> {
    let mut files = BTreeSet::new();
    for path in paths {
        files.extend(folder::files(path)?);
    }
    let mut pass = Pass::over(&files, run)?;
    let mut runs = Vec::from_iter(std::mem::take(&mut pass.runs));
    runs.sort_by_key(|(_, run_files)| std::cmp::Reverse((run_files.latest, run_files.written)));
    let named = paths.iter().map(|path| path.to_string_lossy()).collect::<Vec<_>>().join(", ");
    if runs.is_empty() {
        let cause = pass.unreadable.first.map(|first| format!(" ({first})")).unwrap_or_default();
        bail!(
            "found no run in {named}{cause}; name a folder that `rankspan run` or `import` wrote"
        );
    }
    let place =
        runs.iter().position(|(id, _)| run.is_none_or(|run| run == id)).ok_or_else(|| {
            let ids = Vec::from_iter(runs.iter().take(LISTED_RUNS).map(|(id, _)| id.as_str()));
            let run = run.unwrap_or_default();
            anyhow!("found no run `{run}` in {named}; the newest there are {}", ids.join(", "))
        })?;
    let (id, run_files) = runs.remove(place);
    if pass.wanted.as_ref() != Some(&id) {
        drop(pass);
        pass = Pass::over(&run_files.files, Some(&id))?;
    }
    let mut figures = pass.launches.finish();
    for file in BTreeSet::from_iter(paths.iter().flat_map(|path| folder::stacks_files(path, &id))) {
        let read = || StackProfile::decode(&std::fs::read(&file)?, &id);
        match read().with_context(|| format!("cannot read {}", file.display())) {
            Ok(profile) => profile.into_iter().for_each(|profile| figures.stacks.merge(profile)),
            Err(error) => pass.unreadable.note(&error),
        }
    }
    if figures.ranks.is_empty() {
        bail!("{named} holds only sums by node of run {id}; add --out to the run for a full copy");
    }
    let other_runs = runs.into_iter().map(|(id, _)| id).collect();
    Ok(Recording {
        figures,
        records: pass.records,
        unreadable: pass.unreadable,
        signals: pass.signals,
        other_runs,
    })
}

impl UnreadableLines {
    fn note(&mut self, error: &anyhow::Error) {
        self.lines += 1;
        self.first.get_or_insert_with(|| format!("{error:#}"));
    }
}

impl Pass {
    fn over(files: &BTreeSet<PathBuf>, run: Option<&str>) -> Result<Self> {
        let mut pass = Self { wanted: run.map(Into::into), ..Self::default() };
        for file in files {
            let mut outcome = Ok(());
            let read = folder::read(file, |request| match request {
                Ok(request) if outcome.is_ok() => outcome = pass.add(request, file),
                Ok(_) => {}
                Err(error) => pass.unreadable.note(&error),
            });
            read.unwrap_or_else(|error| pass.unreadable.note(&error));
            outcome?;
        }
        Ok(pass)
    }

    fn add(&mut self, mut request: Request, file: &Path) -> Result<()> {
        let (mut earliest, mut latest) = (u64::MAX, 0);
        request.for_each_time(|time| (earliest, latest) = (earliest.min(*time), latest.max(*time)));
        match request {
            Request::Metrics(request) => {
                for group in request.resource_metrics {
                    if self.note_run(group.resource.as_ref(), latest, file) {
                        self.note_coverage(Signal::Metrics, earliest..latest, file);
                        let all = group.scope_metrics.iter().flat_map(|scope| &scope.metrics);
                        self.launches.add_metrics(group.resource.as_ref(), all);
                    }
                }
            }
            Request::Traces(request) => {
                for group in request.resource_spans {
                    let resource = group.resource.as_ref();
                    if self.note_run(resource, latest, file)
                        && let Some(process) = self.launches.add_resource(resource)
                    {
                        self.note_coverage(Signal::Traces, earliest..latest, file);
                        let all = group.scope_spans.iter().flat_map(|scope| &scope.spans);
                        let sites = self.launches.sites();
                        all.filter_map(|span| spans::record(span, process.rank, sites))
                            .try_for_each(|record| self.records.push(record))?;
                    }
                }
            }
        }
        Ok(())
    }

    fn note_coverage(&mut self, signal: Signal, time: std::ops::Range<u64>, file: &Path) {
        if time.start <= time.end {
            self.signals[signal].extend_to(time);
        }
        if self.loss_records.insert(LossRecord::path_for(file)) {
            match LossRecord::of_file(file) {
                Ok(record) => self.signals[signal].losses.push(record),
                Err(error) => self.unreadable.note(&error),
            }
        }
    }

    /// Notes that a resource's run is in this file, and says whether that is the wanted one.
    fn note_run(&mut self, resource: Option<&Resource>, time: u64, file: &Path) -> bool {
        let Some(run) = Attributes::of(resource).text(names::RUN) else { return false };
        let run_files = self.runs.entry(run.into()).or_default();
        run_files.latest = run_files.latest.max(time);
        if run_files.files.insert(file.into()) {
            let written = file.metadata().and_then(|metadata| metadata.modified());
            run_files.written = run_files.written.max(written.ok());
        }
        self.wanted.get_or_insert_with(|| run.into()) == run
    }
}
