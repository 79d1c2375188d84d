//! The totals that a receiver of deltas has been given, kept on disk for whoever delivers next.
//!
//! The file stands beside a file of requests. Each line is a JSON object of the series that one
//! delivery changed, and later lines replace earlier ones.

use super::folder;
use anyhow::{Context, Result};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

/// The file is written anew when it has this many entries for each series.
const MOST_ENTRIES_A_SERIES: usize = 4;

/// One series' sum of deltas.
#[derive(Clone, Default, serde::Serialize, serde::Deserialize)]
pub struct Total {
    /// The end of the last delta.
    pub time: Option<u64>,
    /// An integer counter's value, or a histogram's count of zeros.
    pub count: u64,
    pub sum: f64,
    pub buckets: BTreeMap<i32, u64>,
}

#[derive(Default)]
pub struct Baseline {
    /// By a hash of the series.
    totals: FxHashMap<u64, Total>,
    /// `None` where there is no output folder.
    path: Option<PathBuf>,
    /// `None` until the file has been written whole, and again after a write has failed.
    file: Option<File>,
    entries: usize,
}

impl Baseline {
    /// It is empty if there is no such file.
    pub fn load(path: PathBuf) -> Result<Self> {
        let bytes = match fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
            read => read.with_context(|| format!("cannot read {}", path.display()))?,
        };
        // The last line is torn if its writer was killed.
        let lines = serde_json::Deserializer::from_slice(&bytes).into_iter();
        let totals = lines.map_while(Result::<FxHashMap<_, _>, _>::ok).flatten().collect();
        Ok(Self { totals, path: Some(path), file: None, entries: 0 })
    }

    pub fn get(&self, series: u64) -> Total {
        self.totals.get(&series).cloned().unwrap_or_default()
    }

    /// The totals count from now on, even if they cannot be written.
    pub fn update(&mut self, changed: FxHashMap<u64, Total>) -> io::Result<()> {
        let line = line_of(&changed);
        self.entries += changed.len();
        self.totals.extend(changed);
        let Some(path) = &self.path else { return Ok(()) };
        self.file = Some(match self.file.take() {
            Some(mut file) if self.entries <= MOST_ENTRIES_A_SERIES * self.totals.len() => {
                file.write_all(&line?).map(|()| file)?
            }
            _ => {
                self.entries = self.totals.len();
                replace(path, &line_of(&self.totals)?)?
            }
        });
        Ok(())
    }
}

fn line_of(totals: &FxHashMap<u64, Total>) -> io::Result<Vec<u8>> {
    let mut line = serde_json::to_vec(totals)?;
    line.push(b'\n');
    Ok(line)
}

fn replace(path: &Path, content: &[u8]) -> io::Result<File> {
    let draft = path.with_extension("new.sent");
    let mut file = folder::create_and_append_to(&draft)?;
    let written = file.set_len(0).and_then(|()| file.write_all(content));
    written
        .and_then(|()| fs::rename(&draft, path))
        .inspect_err(|_| drop(fs::remove_file(&draft)))?;
    Ok(file)
}
