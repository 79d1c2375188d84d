//! The options that say what is recorded and kept.

use crate::control::standard_sampler;
use crate::model::settings::{
    OnStuck, Sample, SeriesBy, Settings, StrategySource, StuckThreshold, WhenFull,
};
use crate::model::{Level, mask::Mask, rules::Rules};
use clap::Args;

/// For a recording as well.
#[derive(Args)]
#[command(next_help_heading = "What is kept")]
pub struct Kept {
    /// Which steps become spans: all, off, auto, a ratio such as 0.01, or a rate such as 20/s. Metrics do not depend on it [default: auto for run, all for import]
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
    /// Which calls become spans, such as 'ranks=17; min-duration=1ms' [default: all]
    #[arg(long, value_name = "RULES")]
    rule: Option<Rules>,
    /// Whether an endpoint gets each rank's metrics or each node's sum: rank or node [default: rank up to 256 ranks]
    #[arg(long, value_name = "WHOSE")]
    series: Option<SeriesBy>,
}

/// For a job that runs.
#[derive(Args)]
pub struct Selection {
    #[command(flatten)]
    kept: Kept,
    /// Poll this for Jaeger's sampling strategies, such as http://jaeger:5778/sampling
    #[arg(long, value_name = "URL")]
    sampling_endpoint: Option<StrategySource>,
    /// What a rank does when its ring is full: overwrite, or wait for the agent [default: overwrite]
    #[arg(long, value_name = "WHAT")]
    when_full: Option<WhenFull>,
    /// Report a rank that makes no progress for this long, such as 30s, or never with `off` [default: 5m]
    #[arg(long, value_name = "DURATION", help_heading = "When a rank is stuck")]
    stuck_after: Option<StuckThreshold>,
    /// Then `abort` the job, or run this shell command [default: report]
    #[arg(long, value_name = "ACTION", help_heading = "When a rank is stuck")]
    on_stuck: Option<OnStuck>,
}

impl Kept {
    /// The standard variables count only where `--sample` says nothing.
    pub fn settings(self, default_sample: Sample) -> Settings {
        let default = Settings::default();
        let (sample, strategies) =
            if self.sample.is_some() { (self.sample, None) } else { standard_sampler() };
        Settings {
            sample: sample.unwrap_or(default_sample),
            mask: self.mask.unwrap_or(default.mask),
            stats_mask: self.stats_mask.unwrap_or(default.stats_mask),
            level: self.level.unwrap_or(default.level),
            rules: self.rule.unwrap_or(default.rules),
            series: self.series.unwrap_or(default.series),
            strategies: strategies.unwrap_or(default.strategies),
            ..default
        }
    }
}

impl Selection {
    pub fn settings(self, default_sample: Sample) -> Settings {
        let kept = self.kept.settings(default_sample);
        Settings {
            strategies: self.sampling_endpoint.unwrap_or(kept.strategies),
            when_full: self.when_full.unwrap_or(kept.when_full),
            stuck_after: self.stuck_after.unwrap_or(kept.stuck_after),
            on_stuck: self.on_stuck.unwrap_or(kept.on_stuck),
            ..kept
        }
    }
}
