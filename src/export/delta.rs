//! Turns cumulative metrics into deltas on their way to a receiver that wants those.
//!
//! The folder always holds cumulative points. A delta is taken against the [`Baseline`], which is
//! what the receiver has accepted. So the deltas add up to the totals, whichever requests were
//! lost on the way, and whether an agent, its successor or `send` delivers them.

use super::baseline::{Baseline, Total};
use super::wire::metrics::exponential_histogram_data_point::Buckets;
use super::wire::metrics::{self as otlp, metric::Data, number_data_point::Value};
use super::wire::{KeyValue, metrics::AggregationTemporality};
use super::{EncodedRequest, Request};
use crate::model::hash;
use opentelemetry_proto::tonic::collector::metrics::v1::ExportMetricsServiceRequest;
use prost::Message;
use rustc_hash::FxHashMap;

const CUMULATIVE: i32 = AggregationTemporality::Cumulative as i32;
const DELTA: i32 = AggregationTemporality::Delta as i32;
/// Prometheus counts in milliseconds, and refuses two values for one.
const MILLISECOND: u64 = 1_000_000;

struct Conversion<'a> {
    baseline: &'a Baseline,
    /// The totals of the request's series, as far as it has been converted.
    totals: FxHashMap<u64, Total>,
}

/// The request with deltas, and the totals that the receiver has once it has accepted that.
pub fn convert(
    request: &EncodedRequest,
    baseline: &Baseline,
) -> (EncodedRequest, FxHashMap<u64, Total>) {
    let mut request = ExportMetricsServiceRequest::decode(&request.protobuf[..])
        .expect("bug: the request was encoded by this process");
    let mut conversion = Conversion { baseline, totals: FxHashMap::default() };
    for group in &mut request.resource_metrics {
        let resource = group.resource.as_ref().map_or(0, |of| identity(0, &of.attributes));
        for scope in &mut group.scope_metrics {
            scope.metrics.retain_mut(|metric| conversion.metric(resource, metric));
        }
    }
    (Request::Metrics(request).encode(), conversion.totals)
}

fn identity(owner: u64, attributes: &[KeyValue]) -> u64 {
    attributes.iter().map(|pair| hash::bytes(&pair.encode_to_vec())).fold(owner, hash::mix)
}

impl Conversion<'_> {
    /// False if the receiver has all of the metric's points already.
    fn metric(&mut self, resource: u64, metric: &mut otlp::Metric) -> bool {
        let name = hash::mix(resource, hash::text(&metric.name));
        match &mut metric.data {
            Some(Data::Sum(sum))
                if sum.is_monotonic && sum.aggregation_temporality == CUMULATIVE =>
            {
                sum.aggregation_temporality = DELTA;
                sum.data_points.retain_mut(|point| {
                    let total = self.total(name, &point.attributes, point.start_time_unix_nano);
                    let has_grown = subtract_number(point, total);
                    let times = (&mut point.start_time_unix_nano, &mut point.time_unix_nano);
                    begin_at_last_point(times, has_grown, total)
                });
                !sum.data_points.is_empty()
            }
            Some(Data::ExponentialHistogram(all)) if all.aggregation_temporality == CUMULATIVE => {
                all.aggregation_temporality = DELTA;
                all.data_points.retain_mut(|point| {
                    let total = self.total(name, &point.attributes, point.start_time_unix_nano);
                    subtract_histogram(point, total);
                    let times = (&mut point.start_time_unix_nano, &mut point.time_unix_nano);
                    begin_at_last_point(times, point.count > 0, total)
                });
                !all.data_points.is_empty()
            }
            _ => true,
        }
    }

    fn total(&mut self, metric: u64, attributes: &[KeyValue], start: u64) -> &mut Total {
        let series = identity(metric, attributes);
        let total = self.totals.entry(series).or_insert_with(|| self.baseline.get(series));
        // A new process with the same rank has begun to count from zero.
        if total.time.is_some_and(|time| start > time) {
            *total = Total::default();
        }
        total
    }
}

/// False if the point is old, and says nothing new.
fn begin_at_last_point(
    (start, end): (&mut u64, &mut u64),
    has_grown: bool,
    total: &mut Total,
) -> bool {
    if let Some(last) = total.time {
        if *end <= last && !has_grown {
            return false;
        }
        (*start, *end) = (last, last.saturating_add(MILLISECOND).max(*end));
    }
    total.time = Some(*end);
    true
}

/// A total never falls, so a point that arrives after a later one adds nothing.
fn growth<T: Copy + PartialOrd + std::ops::Sub<Output = T>>(total: &mut T, value: T) -> T {
    let before = *total;
    if value > before {
        *total = value;
    }
    *total - before
}

/// Says whether the counter has grown.
fn subtract_number(point: &mut otlp::NumberDataPoint, total: &mut Total) -> bool {
    point.value = point.value.map(|value| match value {
        Value::AsInt(count) => Value::AsInt(growth(&mut total.count, count.max(0) as u64) as i64),
        Value::AsDouble(sum) => Value::AsDouble(growth(&mut total.sum, sum)),
    });
    matches!(point.value, Some(Value::AsInt(1..) | Value::AsDouble(f64::MIN_POSITIVE..)))
}

/// A series keeps its scale, and has no negative values.
fn subtract_histogram(point: &mut otlp::ExponentialHistogramDataPoint, total: &mut Total) {
    point.zero_count = growth(&mut total.count, point.zero_count);
    point.sum = point.sum.map(|sum| growth(&mut total.sum, sum));
    point.count = point.zero_count;
    if let Some(Buckets { offset, bucket_counts }) = &mut point.positive {
        for (count, index) in bucket_counts.iter_mut().zip(*offset..=i32::MAX) {
            *count = growth(total.buckets.entry(index).or_default(), *count);
            point.count = point.count.saturating_add(*count);
        }
    }
    if let Some(last) = total.time {
        // The extremes are those of the whole run, and the interval's own are unknown.
        (point.min, point.max) = (None, None);
        point.exemplars.retain(|exemplar| exemplar.time_unix_nano > last);
    }
}
