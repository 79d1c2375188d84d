//! A rank's sampled time by function, for a bounded number of series.

use crate::stacks::{Frame, Sample};
use std::collections::BTreeMap;

const MOST_SERIES: usize = 16;
/// A function gets a series once it has this share of the rank's time, and this many samples.
const LEAST_SHARE: f64 = 0.02;
const LEAST_SAMPLES: u32 = 3;
const MOST_CANDIDATES: usize = 256;

#[derive(Default)]
pub struct FunctionTimes {
    /// Each with its seconds and its samples.
    functions: BTreeMap<String, (f64, u32)>,
    series: BTreeMap<String, f64>,
    /// The time of the functions that had no series then. A counter must never fall.
    rest_seconds: f64,
    all_seconds: f64,
}

impl FunctionTimes {
    /// Time in the runtime goes to the call through which it was entered.
    pub fn add(&mut self, Sample { frames, seconds, .. }: &Sample) -> Option<()> {
        let name = &Frame::runtime_position(frames)
            .map_or(frames.last(), |entry| frames.get(entry))?
            .function;
        self.all_seconds += seconds;
        if !self.series.contains_key(name) && self.series.len() < MOST_SERIES {
            if self.functions.len() >= MOST_CANDIDATES {
                self.functions.clear();
            }
            let (own, samples) = self.functions.entry(name.clone()).or_default();
            (*own, *samples) = (*own + seconds, *samples + 1);
            if *samples >= LEAST_SAMPLES && *own >= LEAST_SHARE * self.all_seconds {
                self.series.insert(name.clone(), 0.0);
            }
        }
        *self.series.get_mut(name).unwrap_or(&mut self.rest_seconds) += seconds;
        Some(())
    }

    pub fn series(&self) -> BTreeMap<Option<String>, f64> {
        let named = self.series.iter().map(|(name, seconds)| (Some(name.clone()), *seconds));
        named.chain([(None, self.rest_seconds)]).collect()
    }
}
