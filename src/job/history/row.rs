//! One line of `rankspan jobs`, and the file that holds it.

use crate::export::folder::file_name;
use crate::report::{Report, Topic};
use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use std::io::Read;
use std::path::Path;

const FORMAT: u32 = 1;
/// The beginning and the end of the file's name.
const NAME: [&str; 2] = ["job-", ".json"];
/// No row of ours comes near this.
const LARGEST_FILE: u64 = 64 << 10;
const LONGEST_TEXT: usize = 1_000;
const AN_HOUR: f64 = 3_600.0;

/// Its fields are those of `jobs --json`, and so none may be renamed.
#[derive(Serialize, Deserialize)]
pub struct JobRow {
    pub job: String,
    pub run: String,
    pub program: Option<String>,
    pub user: Option<String>,
    pub started: jiff::Timestamp,
    pub seconds: f64,
    /// The figures cover these ranks. They are fewer than the world's if some nodes' data was missing.
    pub ranks: u64,
    pub world_size: Option<u32>,
    pub core_hours: Option<f64>,
    pub wasted_core_hours: Option<f64>,
    /// The first finding's kind, and its text.
    pub finding: Option<String>,
    pub finding_text: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    format: u32,
    job: T,
}

impl JobRow {
    pub fn of(report: &Report) -> Self {
        let (finding, cores) = (report.findings_on(Topic::Job).next(), report.core_time());
        let second = (report.started.unwrap_or(0) / 1_000_000_000) as i64;
        Self {
            job: report.job.clone(),
            run: report.run.clone(),
            program: report.program.clone(),
            user: report.user.clone(),
            started: jiff::Timestamp::from_second(second).unwrap_or_default(),
            seconds: report.seconds,
            ranks: report.ranks as u64,
            world_size: report.world_size,
            core_hours: cores.map(|it| it.seconds / AN_HOUR),
            wasted_core_hours: cores.map(|it| it.wasted_seconds / AN_HOUR),
            finding: finding.map(|it| it.kind.into()),
            finding_text: finding.map(|it| it.text.chars().take(LONGEST_TEXT).collect()),
        }
    }

    /// Names sort by the time at which they were made, so the oldest are found without opening any.
    pub fn file_name(&self, now: jiff::Timestamp) -> String {
        format!("{}{:013}-{}{}", NAME[0], now.as_millisecond(), file_name(&self.run), NAME[1])
    }

    pub fn is_file(name: &str) -> bool {
        name.starts_with(NAME[0]) && name.ends_with(NAME[1])
    }

    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        Ok([serde_json::to_vec(&Versioned { format: FORMAT, job: self })?, vec![b'\n']].concat())
    }

    pub fn read(path: &Path) -> Result<Self> {
        // Opening a pipe would block.
        ensure!(path.metadata()?.is_file(), "it is not a file");
        let mut text = String::new();
        let file = std::fs::File::open(path)?.take(LARGEST_FILE);
        encoding_rs_io::DecodeReaderBytes::new(file).read_to_string(&mut text)?;
        let Versioned { format, job } =
            serde_json::from_str::<Versioned<serde_json::Value>>(&text)?;
        ensure!(
            format <= FORMAT,
            "it has format {format}, and this rankspan reads up to {FORMAT}; install a newer one"
        );
        Ok(serde_json::from_value(job)?)
    }
}
