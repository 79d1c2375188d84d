//! Chooses the half of some stored requests that is most worth keeping. It does no I/O.

mod metrics;
mod traces;

use super::losses::ThinnedPeriod;
use super::{Request, Signal};

/// Sees the same requests twice, in the same order, so that they need not all be in memory.
pub trait Filter {
    fn survey(&mut self, request: &Request);

    /// Called between the two passes. `None` if nothing is to be removed.
    fn decide(&mut self) -> Option<ThinnedPeriod>;

    fn apply(&mut self, request: &mut Request);
}

/// `is_start` says that the requests are the oldest of their run.
pub fn filter_for(signal: Signal, is_start: bool) -> Box<dyn Filter> {
    match signal {
        Signal::Metrics => Box::new(metrics::SnapshotFilter::new(is_start)),
        _ => Box::new(traces::StepFilter::default()),
    }
}
