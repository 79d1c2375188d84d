//! What a source says about a call site when it first uses it.

use crate::model::{Level, Operation, Place};

#[derive(Clone)]
pub struct SiteDescription {
    pub operation: Operation,
    pub place: Place,
    pub level: Level,
    /// Whether the site holds the runtime's own totals. See [`super::layout::site_flags::TOTALS`].
    pub totals: bool,
    /// False for a log message, which becomes a span but is not counted as an operation.
    pub counted: bool,
}

impl SiteDescription {
    pub fn new(operation: Operation, place: Place, level: Level) -> Self {
        Self { operation, place, level, totals: false, counted: true }
    }
}
