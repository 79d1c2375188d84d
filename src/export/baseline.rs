//! The totals that a receiver of deltas has been given, kept on disk for whoever delivers next.
//!
//! The file stands beside a file of requests. Each line is a JSON object of the series that one
//! delivery changed, and later lines replace earlier ones.

use super::{folder, receipts::ReceiverId, segment::FileNames};
use anyhow::{Context, Result};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;

/// The file is written anew when it has this many entries for each series.
const MOST_ENTRIES_A_SERIES: usize = 4;

/// A series that was in none of this many deliveries is forgotten, so that memory does not grow with
/// the processes that have ended. A live process has all of its series in every snapshot.
const MOST_IDLE_DELIVERIES: u64 = 256;

/// By a hash of the series.
pub type Totals = FxHashMap<u64, Total>;

/// One series' sum of deltas.
#[derive(Clone, Default, serde::Serialize, serde::Deserialize)]
pub struct Total {
    /// The end of the last delta.
    pub time: Option<u64>,
    /// An integer counter's value, or a histogram's count of zeros.
    pub count: u64,
    pub sum: f64,
    pub buckets: BTreeMap<i32, u64>,
    /// The number of the last delivery that had the series.
    #[serde(skip)]
    delivery: u64,
}

#[derive(Default)]
pub struct Baseline {
    totals: Totals,
    deliveries: u64,
    /// `None` for a baseline that is only in memory.
    path: Option<PathBuf>,
    /// `None` until the file has been written whole, and again after a write has failed.
    file: Option<File>,
    entries: usize,
}

impl Baseline {
    /// The baseline is empty if there is no such file.
    pub fn load(path: PathBuf) -> Result<Self> {
        let bytes = match fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
            read => read.with_context(|| format!("cannot read {}", path.display()))?,
        };
        // The last line is torn if its writer was killed.
        let lines = serde_json::Deserializer::from_slice(&bytes).into_iter();
        let totals = lines.map_while(Result::<FxHashMap<_, _>, _>::ok).flatten().collect();
        Ok(Self { totals, path: Some(path), ..Self::default() })
    }

    pub fn get(&self, series: u64) -> Total {
        self.totals.get(&series).cloned().unwrap_or_default()
    }

    pub fn in_memory(&self) -> Self {
        Self { totals: self.totals.clone(), ..Self::default() }
    }

    /// Takes the totals of one delivery, without writing them.
    pub fn remember(&mut self, mut changed: Totals) {
        self.deliveries += 1;
        changed.values_mut().for_each(|total| total.delivery = self.deliveries);
        self.totals.extend(changed);
        if self.deliveries.is_multiple_of(MOST_IDLE_DELIVERIES) {
            self.totals.retain(|_, total| self.deliveries - total.delivery <= MOST_IDLE_DELIVERIES);
        }
    }

    /// The totals count from now on, even if they cannot be written.
    pub fn update(&mut self, changed: Totals) -> io::Result<()> {
        let line = line_of(&changed);
        self.entries += changed.len();
        self.remember(changed);
        let Some(path) = &self.path else { return Ok(()) };
        self.file = Some(match self.file.take() {
            Some(mut file) if self.entries <= MOST_ENTRIES_A_SERIES * self.totals.len() => {
                file.write_all(&line?).map(|()| file)?
            }
            _ => {
                self.entries = self.totals.len();
                folder::replace(path, &line_of(&self.totals)?)?
            }
        });
        Ok(())
    }
}

fn line_of(totals: &Totals) -> io::Result<Vec<u8>> {
    let mut line = serde_json::to_vec(totals)?;
    line.push(b'\n');
    Ok(line)
}

/// The file has the receipts' extension, so that removing `*.sent` to send everything again removes both.
pub fn path(names: &FileNames, receiver: ReceiverId) -> PathBuf {
    names.with_suffix(&format!("totals-1-{receiver}.sent"))
}

pub fn explain(error: &io::Error) -> anyhow::Error {
    anyhow::anyhow!(
        "cannot note in the folder which deltas have been delivered ({error}), so `send` or a new \
         agent would deliver them again; name a folder that you may write to in --out"
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_series_of_ended_processes_are_forgotten_and_live_ones_are_not() {
        let (mut baseline, total) = (Baseline::default(), Total { count: 7, ..Total::default() });
        baseline.remember(Totals::from_iter([(0, total.clone())]));
        for launch in 1..=1_500 {
            let series = if launch % 100 == 0 { 0 } else { launch };
            assert_eq!(baseline.get(0).count, 7);
            baseline.remember(Totals::from_iter([(series, total.clone())]));
            assert!(baseline.totals.len() as u64 <= 2 * MOST_IDLE_DELIVERIES + 1);
        }
    }
}
