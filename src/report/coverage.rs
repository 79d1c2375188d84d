//! What period a report's data covers, and what was lost or thinned out of it.

use super::basis::Basis;
use super::words::{counted, percent};
use crate::export::losses::{LossRecord, ThinnedPeriod};
use crate::export::{PerSignal, Signal, trace_state};
use crate::model::ranges::hull;
use serde::Serialize;
use std::ops::Range;

/// Spans that go on this long after the last metrics show that the last metrics are missing. A
/// running job stores metrics at least once a minute.
const METRICS_LAG_SECONDS: f64 = 120.0;

/// Its fields are those of `coverage` in `report --json`.
#[derive(Default, Serialize)]
pub struct Coverage {
    /// False while a node's agent runs, and if one was killed or could not write its last data.
    pub finished: bool,
    pub metrics: SignalCoverage,
    pub spans: SignalCoverage,
    /// The lowest sampling probability that thinning has left anywhere.
    pub thinned_to_probability: Option<f64>,
    pub unreadable_lines: u64,
}

#[derive(Default, Serialize)]
pub struct SignalCoverage {
    /// `None` if the folder has nothing of the signal.
    pub period: Option<Period>,
    pub lost: u64,
    pub thinned: u64,
    pub thinned_period: Option<Period>,
}

/// In seconds since 1970, by the nodes' own clocks.
#[derive(Clone, Copy, Serialize)]
pub struct Period {
    pub start: f64,
    pub end: f64,
}

/// What the reader finds of one signal, on all nodes.
#[derive(Default)]
pub struct SignalRecords {
    /// In nanoseconds since 1970.
    pub time: Option<Range<u64>>,
    pub losses: Vec<LossRecord>,
}

impl SignalRecords {
    pub fn extend_to(&mut self, time: Range<u64>) {
        self.time = self.time.take().into_iter().chain([time]).reduce(|a, b| hull(&a, &b));
    }

    pub fn thinned_periods(&self) -> impl Iterator<Item = &ThinnedPeriod> {
        self.losses.iter().flat_map(|record| &record.thinned_periods)
    }

    fn coverage(&self) -> SignalCoverage {
        let sum =
            |count: fn(&LossRecord) -> u64| super::numbers::total(self.losses.iter().map(count));
        let thinned =
            self.thinned_periods().map(|period| period.time.clone()).reduce(|a, b| hull(&a, &b));
        SignalCoverage {
            period: self.time.clone().map(Period::of),
            lost: sum(|record| record.lost),
            thinned: sum(|record| record.thinned),
            thinned_period: thinned.map(Period::of),
        }
    }
}

impl Period {
    fn of(time: Range<u64>) -> Self {
        Self { start: time.start as f64 / 1e9, end: time.end as f64 / 1e9 }
    }
}

impl std::fmt::Display for Period {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let [start, end] = [self.start, self.end].map(|seconds| {
            let time = jiff::Timestamp::from_second(seconds as i64).unwrap_or(jiff::Timestamp::MAX);
            time.strftime("%F %T").to_string()
        });
        write!(out, "{start} to {end} UTC")
    }
}

impl Coverage {
    pub fn new(records: &PerSignal<SignalRecords>, unreadable_lines: u64) -> Self {
        let threshold = records[Signal::Traces].thinned_periods().map(|it| it.threshold).max();
        Self {
            finished: !records.values().flat_map(|it| &it.losses).any(|it| it.is_unfinished),
            metrics: records[Signal::Metrics].coverage(),
            spans: records[Signal::Traces].coverage(),
            thinned_to_probability: threshold.map(|it| 1.0 - it as f64 / trace_state::RANGE as f64),
            unreadable_lines,
        }
    }

    fn do_metrics_end_early(&self) -> bool {
        let periods = self.metrics.period.zip(self.spans.period);
        periods.is_some_and(|(metrics, spans)| spans.end - metrics.end > METRICS_LAG_SECONDS)
    }

    /// The basis of the figures that come from metrics. Thinning keeps them exact, and losses do not.
    pub fn basis(&self) -> Basis {
        let has_gaps = self.metrics.lost > 0 || self.unreadable_lines > 0;
        if !self.finished || has_gaps || self.do_metrics_end_early() {
            Basis::Partial
        } else {
            Basis::Exact
        }
    }

    pub fn sentences(&self) -> Vec<String> {
        let signals = [("Metrics", &self.metrics), ("Spans", &self.spans)];
        let periods =
            signals.iter().filter_map(|(name, it)| Some(format!("{name} cover {}.", it.period?)));
        let mut sentences = Vec::from_iter(periods);
        if !self.finished {
            sentences.push("The data lacks the run's end: it is still running, its agent was killed, or the folder hung.".into());
        } else if self.do_metrics_end_early() {
            sentences.push(
                "The metrics end before the spans do, so the totals lack the run's end.".into(),
            );
        }
        if let Some(period) = self.metrics.thinned_period {
            sentences.push(format!(
                "{} from {period} thinned out to fit the folder. The totals and stuck ranks are not affected.",
                counted(self.metrics.thinned, "metric point")
            ));
        }
        if let Some((period, left)) = self.spans.thinned_period.zip(self.thinned_to_probability) {
            let left = if left < 0.01 { format!("1 in {:.0}", 1.0 / left) } else { percent(left) };
            sentences.push(format!(
                "{} from {period} thinned out to fit the folder, down to {left} of the ordinary steps.",
                counted(self.spans.thinned, "span")
            ));
        }
        if self.metrics.lost > 0 {
            let points = counted(self.metrics.lost, "metric point");
            sentences.push(format!(
                "{points} lost, so totals may be too low and a hang may be missing."
            ));
        }
        if self.spans.lost > 0 {
            sentences
                .push(format!("{} lost, so steps are missing.", counted(self.spans.lost, "span")));
        }
        sentences
    }
}
