//! The user's past runs: a row for `rankspan jobs`, and for the latest ones their reports.
//!
//! Each run has files of its own, so that jobs on different nodes never write to the same one.

pub mod listing;
mod row;

pub use row::JobRow;

use crate::export::folder::file_name;
use crate::model::variable;
use anyhow::{Context, Result, ensure};
use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use serde::{Deserialize, Serialize};
use std::fs::{self, DirBuilder};
use std::io::{Read, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

pub const FOLDER_VARIABLE: &str = "RANKSPAN_STATE_DIR";
const FORMAT: u32 = 1;
const MOST_ROWS: usize = 10_000;
const MOST_REPORTS: usize = 1_000;
/// Of a report's file, and of what it may unpack to.
const LARGEST_REPORT: usize = 256 << 10;
const LARGEST_JSON: u64 = 64 << 20;
/// A report's file has the name of its row's, with this added.
const REPORT_ENDING: &str = ".report.gz";

/// A report as `rankspan report` prints it, with and without `--json`.
#[derive(Serialize, Deserialize)]
pub struct StoredReport {
    format: u32,
    pub lines: Vec<String>,
    pub json: serde_json::Value,
}

pub struct History(PathBuf);

impl StoredReport {
    pub fn new(lines: Vec<String>, json: serde_json::Value) -> Self {
        Self { format: FORMAT, lines, json }
    }

    fn read(path: &Path) -> Result<Self> {
        let mut json = Vec::new();
        GzDecoder::new(fs::File::open(path)?).take(LARGEST_JSON).read_to_end(&mut json)?;
        let value: serde_json::Value = serde_json::from_slice(&json)?;
        let format = value["format"].as_u64().unwrap_or(0);
        ensure!(
            format <= FORMAT.into(),
            "it has format {format}, and this rankspan reads up to {FORMAT}; install a newer one"
        );
        Ok(serde_json::from_value(value)?)
    }
}

/// The file appears whole, and only its owner can read it.
fn write_private(path: &Path, content: &[u8]) -> Result<()> {
    let mut draft = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    draft.write_all(content)?;
    draft.persist(path)?;
    Ok(())
}

impl History {
    pub fn of_user() -> Result<Self> {
        if let Some(named) = variable(FOLDER_VARIABLE) {
            return Ok(Self(std::path::absolute(named)?));
        }
        let named = variable("XDG_STATE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
        let state = named.or_else(|| Some(std::env::home_dir()?.join(".local/state")));
        Ok(Self(
            state
                .context("there is no home folder; name a folder in RANKSPAN_STATE_DIR")?
                .join("rankspan"),
        ))
    }

    pub fn folder(&self) -> &Path {
        &self.0
    }

    pub fn listing(&self) -> listing::Listing {
        if self.names().is_empty() {
            Default::default()
        } else {
            listing::Listing::of(std::slice::from_ref(&self.0))
        }
    }

    /// Keeps a run, and removes the oldest beyond the limits.
    pub fn save(&self, row: &JobRow, report: &StoredReport) -> Result<()> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.0)?;
        let name = row.file_name(jiff::Timestamp::now());
        write_private(&self.0.join(&name), &row.to_bytes()?)?;
        let mut packed = GzEncoder::new(Vec::new(), Compression::fast());
        packed.write_all(&serde_json::to_vec(report)?)?;
        let packed = packed.finish()?;
        let fits = packed.len() <= LARGEST_REPORT;
        if fits {
            write_private(&self.0.join(name + REPORT_ENDING), &packed)?;
        }
        let (reports, rows): (Vec<_>, _) =
            self.names().into_iter().partition(|it| it.ends_with(REPORT_ENDING));
        let surplus = reports.iter().skip(MOST_REPORTS).chain(rows.iter().skip(MOST_ROWS));
        surplus.for_each(|name| _ = fs::remove_file(self.0.join(name)));
        ensure!(fits, "it is larger than {}", indicatif::BinaryBytes(LARGEST_REPORT as u64));
        Ok(())
    }

    /// Those of rows and reports, newest first.
    fn names(&self) -> Vec<String> {
        let entries = self.0.read_dir().into_iter().flatten().flatten();
        let names = entries.filter_map(|entry| entry.file_name().into_string().ok());
        let mut names =
            Vec::from_iter(names.filter(|it| JobRow::is_file(it.trim_end_matches(REPORT_ENDING))));
        names.sort_unstable_by(|a, b| b.cmp(a));
        names
    }

    /// The newest report, or the newest that this names: a run, a job, or a job's default folder.
    pub fn report(&self, id: Option<&str>) -> Option<Result<StoredReport>> {
        let is_meant = |name: &String| {
            let Some(row) = name.strip_suffix(REPORT_ENDING) else { return false };
            id.is_none_or(|id| {
                JobRow::read(&self.0.join(row)).is_ok_and(|JobRow { job, run, .. }| {
                    id == run || id == job || id.strip_prefix("rankspan-") == Some(&file_name(&job))
                })
            })
        };
        let path = self.0.join(self.names().into_iter().find(is_meant)?);
        Some(StoredReport::read(&path).with_context(|| format!("cannot read {}", path.display())))
    }
}

/// Lets `rankspan jobs` list the run of an output folder without analysing it again.
pub fn save_in_output_folder(row: &JobRow, folder: &Path) -> Result<()> {
    let path = folder.join(row.file_name(jiff::Timestamp::now()));
    let written = fs::File::create_new(&path)?.write_all(&row.to_bytes()?);
    Ok(written.inspect_err(|_| _ = fs::remove_file(&path))?)
}
