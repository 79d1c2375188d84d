//! What became of each signal's spans or points, and the problems that were met on the way.

use super::courier::Receipt;
use crate::model::say;
use std::sync::{Arc, Mutex, PoisonError};

/// A receiver may word its complaint anew for every request.
const MOST_PROBLEMS: usize = 6;

#[derive(Clone, Default)]
pub struct Tally {
    pub delivered: u64,
    /// The endpoint took the request but not these. OTLP forbids sending them again.
    pub rejected: u64,
    pub undelivered: u64,
    /// In the folder.
    pub stored: u64,
    /// Neither delivered nor stored.
    pub lost: u64,
    /// Delivered, but missing from the full copy.
    pub uncopied: u64,
}

/// Says each problem once, whichever signals and threads meet it.
#[derive(Clone, Default)]
pub struct Problems(Arc<Mutex<Vec<String>>>);

impl Tally {
    pub fn is_complete(&self) -> bool {
        self.rejected + self.undelivered + self.lost + self.uncopied == 0
    }

    pub(super) fn count_taken(&mut self, items: u64, receipt: Receipt, problems: &Problems) {
        self.delivered += items - receipt.rejected;
        self.rejected += receipt.rejected;
        receipt.complaint.into_iter().for_each(|complaint| problems.note(complaint));
    }
}

impl Problems {
    pub fn note(&self, problem: String) {
        let mut said = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if said.len() < MOST_PROBLEMS && !said.contains(&problem) {
            say(problem.trim_end());
            said.push(problem);
        }
    }
}
