//! Counters to metrics: [`Totals`] sums what a rank's buffers hold, and [`Series`] makes points of it.

mod budget;
mod points;
mod series;
mod totals;

pub use series::{Sample, Series};
pub use totals::Totals;
