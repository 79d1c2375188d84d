//! The options that say what is recorded and kept.

use crate::model::settings::{Sample, Settings};
use crate::model::{Level, mask::Mask};
use clap::Args;

#[derive(Args)]
#[command(next_help_heading = "What is kept")]
pub struct Selection {
    /// Which steps become spans: all, off, auto, or a ratio such as 0.01. Metrics do not depend on it [default: auto for run, all for import]
    #[arg(long, value_name = "STEPS")]
    sample: Option<Sample>,
    /// Which operations become spans, such as put,get or all,-lock or gasnet:GPB [default: all]
    #[arg(long, value_name = "LIST", allow_hyphen_values = true)]
    mask: Option<Mask>,
    /// Which operations are counted [default: all]
    #[arg(long, value_name = "LIST", allow_hyphen_values = true)]
    stats_mask: Option<Mask>,
    /// Detail of spans: terse, typical or verbose [default: typical]
    #[arg(long)]
    level: Option<Level>,
}

impl Selection {
    pub fn settings(self, default_sample: Sample) -> Settings {
        let default = Settings::default();
        Settings {
            sample: self.sample.unwrap_or(default_sample),
            mask: self.mask.unwrap_or(default.mask),
            stats_mask: self.stats_mask.unwrap_or(default.stats_mask),
            level: self.level.unwrap_or(default.level),
        }
    }
}
