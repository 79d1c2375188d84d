//! Counters to metrics: [`Totals`] sums what a rank's buffers hold, and [`Series`] makes points of it.

mod budget;
mod node;
mod points;
mod series;
mod state;
mod totals;

pub use node::{Health, Nodes};
pub use series::{Sample, Scope, Series};
pub use totals::{OperationTotals, Totals};
