//! The gauges that tell of the whole job: its findings, and its core time.

use super::points::{Gauges, Points};
use crate::agent::data::{CoreTime, Finding, Verdict};
use crate::agent::time::Nanos;
use crate::export::resource::Run;
use crate::export::wire::{self, metrics::Metric};
use crate::model::attributes::{Attribute, Value, known};
use crate::model::{names, series};

/// Prometheus counts in milliseconds, and refuses two values for one.
const MILLISECOND: u64 = 1_000_000;

#[derive(Default)]
pub struct VerdictSeries {
    pub verdict: Verdict,
    exported: Vec<Finding>,
    previous_export: u64,
    gauges: Gauges,
}

fn attributes(finding: &Finding) -> impl Iterator<Item = Attribute<'_>> {
    series::finding(finding.kind, finding.rank, finding.function.as_deref())
}

impl VerdictSeries {
    pub fn metrics(&mut self, run: &Run, Nanos(now): Nanos) -> Vec<Metric> {
        self.previous_export = now.max(self.previous_export + MILLISECOND);
        let owner = known([(names::OWNER, run.owner().map(Value::Text))]);
        let mut points = Points {
            common: &wire::key_values(series::common(&run.job, &run.id, None, None).chain(owner)),
            start: 0,
            now: self.previous_export,
            zero_time: None,
            announced: &mut Default::default(),
            gauges: [std::mem::take(&mut self.gauges), Gauges::new()],
            data: Default::default(),
        };
        for (finding, place) in self.verdict.findings.iter().zip(1..) {
            points.gauge(&names::FINDING_LOSS, attributes(finding), finding.gain_seconds);
            points.gauge(&names::FINDING_ORDER, attributes(finding), f64::from(place));
        }
        // A query for a finished job sees each series' last value, which must tell a withdrawn
        // finding from a current one. Of two values for one series, the first counts.
        for earlier in std::mem::replace(&mut self.exported, self.verdict.findings.clone()) {
            points.gauge(&names::FINDING_ORDER, attributes(&earlier), 0.0);
        }
        if let Some(CoreTime { seconds, wasted_seconds }) = self.verdict.core_time {
            points.gauge(&names::CORE_TIME, [], seconds);
            points.gauge(&names::WASTED_TIME, [], wasted_seconds);
        }
        let metrics;
        (metrics, self.gauges) = points.finish();
        metrics
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::export::wire::metrics::{metric::Data, number_data_point::Value::AsDouble};

    #[test]
    fn a_withdrawn_finding_has_the_order_zero_and_its_loss_ends() {
        let (mut series, run) = (VerdictSeries::default(), Run::new("7".into(), None, Vec::new()));
        let mut export = |kinds: &[&'static str]| {
            let finding = |kind: &&'static str| Finding {
                kind,
                text: String::new(),
                rank: None,
                function: None,
                gain_seconds: 3.0,
            };
            series.verdict.findings = kinds.iter().map(finding).collect();
            let points = |metric: Metric| match metric.data {
                Some(Data::Gauge(gauge)) => gauge.data_points,
                _ => Vec::new(),
            };
            let all = series.metrics(&run, Nanos(0)).into_iter().flat_map(points);
            Vec::from_iter(all.map(|point| point.value.filter(|_| point.flags == 0)))
        };
        assert_eq!(export(&["transfer"]), [Some(AsDouble(3.0)), Some(AsDouble(1.0))]);
        assert_eq!(export(&[]), [None, Some(AsDouble(0.0))]);
    }
}
