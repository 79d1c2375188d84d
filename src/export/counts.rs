//! What became of each signal's spans or points, and the warnings that were met on the way.

use crate::model::say;
use std::sync::{Arc, Mutex, PoisonError};

/// A receiver may word its warning anew for every request.
const MOST_WARNINGS: usize = 6;

#[derive(Clone, Default)]
pub struct ItemCounts {
    pub delivered: u64,
    /// The endpoint took the request but not these. OTLP forbids sending them again.
    pub rejected: u64,
    pub undelivered: u64,
    /// Now in the folder.
    pub stored: u64,
    /// Removed from the folder by thinning.
    pub thinned: u64,
    /// Neither delivered nor stored.
    pub lost: u64,
    /// Delivered, but missing from the full copy.
    pub uncopied: u64,
}

/// Prints each warning once, whichever signals and threads meet it.
#[derive(Clone, Default)]
pub struct Warnings(Arc<Mutex<Vec<String>>>);

impl ItemCounts {
    pub fn is_complete(&self) -> bool {
        self.rejected + self.undelivered + self.lost + self.uncopied + self.thinned == 0
    }

    pub(super) fn count_accepted(&mut self, items: u64, rejected: u64) {
        self.delivered += items - rejected;
        self.rejected += rejected;
    }
}

impl Warnings {
    pub fn note(&self, problem: String) {
        let mut said = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if said.len() < MOST_WARNINGS && !said.contains(&problem) {
            say(problem.trim_end());
            said.push(problem);
        }
    }
}
