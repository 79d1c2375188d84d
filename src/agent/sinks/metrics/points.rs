//! Builds OTLP data points for one rank at one moment.

use crate::agent::data::{Histogram, SpanRef};
use crate::agent::time::Nanos;
use crate::export::wire::metrics::exponential_histogram_data_point::Buckets;
use crate::export::wire::metrics::metric::Data;
use crate::export::wire::metrics::number_data_point::Value as Number;
use crate::export::wire::metrics::{self as otlp, AggregationTemporality, DataPointFlags};
use crate::export::wire::{KeyValue, key_value};
use crate::model::attributes::Attribute;
use crate::model::{hash, histogram::Scale, names::Metric};
use prost::Message;
use rustc_hash::FxHashSet;
use std::collections::BTreeMap;
use std::ops::Range;

const CUMULATIVE: i32 = AggregationTemporality::Cumulative as i32;

/// An exported span that can stand for its operation's durations.
#[derive(Clone)]
pub struct Exemplar {
    pub time: Range<Nanos>,
    pub span: SpanRef,
}

impl Exemplar {
    pub fn duration(&self) -> std::time::Duration {
        self.time.end.since(self.time.start)
    }
}

/// The gauges that have a value, by a hash of their series.
pub type Gauges = BTreeMap<u64, (&'static Metric, Vec<KeyValue>)>;

pub struct Points<'a> {
    pub common: &'a [KeyValue],
    pub start: u64,
    pub now: u64,
    /// A counter's first point is a zero at this time, or `rate()` would miss all it had counted.
    pub zero_time: Option<u64>,
    /// The counters whose zero has been sent.
    pub announced: &'a mut FxHashSet<u64>,
    /// The gauges of the last export that have had no point in this one, and those that have.
    pub gauges: [Gauges; 2],
    pub data: BTreeMap<&'static Metric, Data>,
}

impl Points<'_> {
    fn attributes<'k>(&self, own: impl IntoIterator<Item = Attribute<'k>>) -> Vec<KeyValue> {
        own.into_iter().map(key_value).chain(self.common.iter().cloned()).collect()
    }

    fn number<'k>(
        &self,
        attributes: impl IntoIterator<Item = Attribute<'k>>,
        value: Number,
    ) -> otlp::NumberDataPoint {
        otlp::NumberDataPoint {
            attributes: self.attributes(attributes),
            start_time_unix_nano: self.start,
            time_unix_nano: self.now,
            value: Some(value),
            ..Default::default()
        }
    }

    pub fn count<'k>(
        &mut self,
        metric: &'static Metric,
        attributes: impl IntoIterator<Item = Attribute<'k>>,
        count: u64,
    ) {
        let point = self.number(attributes, Number::AsInt(count.try_into().unwrap_or(i64::MAX)));
        self.counter(metric, point, Number::AsInt(0));
    }

    pub fn seconds<'k>(
        &mut self,
        metric: &'static Metric,
        attributes: impl IntoIterator<Item = Attribute<'k>>,
        seconds: f64,
    ) {
        self.counter(
            metric,
            self.number(attributes, Number::AsDouble(seconds)),
            Number::AsDouble(0.0),
        );
    }

    fn counter(&mut self, metric: &'static Metric, point: otlp::NumberDataPoint, zero: Number) {
        let empty = otlp::Sum {
            data_points: Vec::new(),
            aggregation_temporality: CUMULATIVE,
            is_monotonic: true,
        };
        let Data::Sum(sum) = self.data.entry(metric).or_insert(Data::Sum(empty)) else { return };
        if self.announced.insert(identity(metric, &point.attributes))
            && let Some(zero_time) = self.zero_time
        {
            sum.data_points.push(otlp::NumberDataPoint {
                time_unix_nano: zero_time,
                value: Some(zero),
                ..point.clone()
            });
        }
        sum.data_points.push(point);
    }

    /// Of several values for one series, the first counts.
    pub fn gauge<'k>(
        &mut self,
        metric: &'static Metric,
        attributes: impl IntoIterator<Item = Attribute<'k>>,
        value: f64,
    ) {
        let point = self.number(attributes, Number::AsDouble(value));
        let (series, [earlier, current]) = (identity(metric, &point.attributes), &mut self.gauges);
        earlier.remove(&series);
        if current.insert(series, (metric, point.attributes.clone())).is_none() {
            self.add_gauge(metric, point);
        }
    }

    fn add_gauge(&mut self, metric: &'static Metric, point: otlp::NumberDataPoint) {
        if let Data::Gauge(gauge) =
            self.data.entry(metric).or_insert(Data::Gauge(otlp::Gauge::default()))
        {
            gauge.data_points.push(point);
        }
    }

    pub fn histogram<'k>(
        &mut self,
        (metric, scale): (&'static Metric, &Scale),
        attributes: impl IntoIterator<Item = Attribute<'k>>,
        histogram: &Histogram,
        exemplar: Option<&Exemplar>,
    ) {
        let count = |bucket| histogram.buckets.get(&bucket).copied().unwrap_or(0);
        let mut filled = histogram.buckets.range(1..).map(|(bucket, _)| *bucket);
        let positive = filled.next().map(|first| Buckets {
            offset: scale.first_index + first as i32 - 1,
            bucket_counts: (first..=filled.next_back().unwrap_or(first)).map(count).collect(),
        });
        let point = otlp::ExponentialHistogramDataPoint {
            attributes: self.attributes(attributes),
            start_time_unix_nano: self.start,
            time_unix_nano: self.now,
            count: histogram.buckets.values().fold(0, |sum, count| sum.saturating_add(*count)),
            sum: Some(histogram.sum),
            scale: scale.scale,
            zero_count: count(0),
            positive,
            exemplars: exemplar.map(|exemplar| self.exemplar(exemplar)).into_iter().collect(),
            min: histogram.extremes.map(|(least, _)| least),
            max: histogram.extremes.map(|(_, most)| most),
            ..Default::default()
        };
        let empty = otlp::ExponentialHistogram {
            data_points: Vec::new(),
            aggregation_temporality: CUMULATIVE,
        };
        if let Data::ExponentialHistogram(all) =
            self.data.entry(metric).or_insert(Data::ExponentialHistogram(empty))
        {
            all.data_points.push(point);
        }
    }

    fn exemplar(&self, exemplar: &Exemplar) -> otlp::Exemplar {
        otlp::Exemplar {
            filtered_attributes: Vec::new(),
            time_unix_nano: exemplar.time.end.0.min(self.now),
            span_id: exemplar.span.span.to_be_bytes().into(),
            trace_id: exemplar.span.trace.0.to_be_bytes().into(),
            value: Some(otlp::exemplar::Value::AsDouble(exemplar.duration().as_secs_f64())),
        }
    }

    /// Also gives the gauges that go on. The others are ended, or Prometheus would show them for five more minutes.
    pub fn finish(mut self) -> (Vec<otlp::Metric>, Gauges) {
        let [ended, current] = std::mem::take(&mut self.gauges);
        for (metric, attributes) in ended.into_values() {
            let (flags, zero) = (
                DataPointFlags::NoRecordedValueMask as u32,
                self.number([], Number::AsDouble(0.0)),
            );
            self.add_gauge(metric, otlp::NumberDataPoint { flags, attributes, ..zero });
        }
        let metric = |(metric, data): (&Metric, Data)| otlp::Metric {
            name: metric.name.into(),
            description: metric.description.into(),
            unit: metric.unit.into(),
            metadata: Vec::new(),
            data: Some(data),
        };
        (self.data.into_iter().map(metric).collect(), current)
    }
}

fn identity(metric: &Metric, attributes: &[KeyValue]) -> u64 {
    let parts = attributes.iter().map(|attribute| hash::bytes(&attribute.encode_to_vec()));
    parts.fold(hash::text(metric.name), hash::mix)
}
