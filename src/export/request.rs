//! One export request of any signal: as it was read, and ready to be sent.

use super::Signal;
use super::wire::metrics::{Exemplar, Metric, metric::Data};
use opentelemetry_proto::tonic::collector::logs::v1::ExportLogsServiceRequest;
use opentelemetry_proto::tonic::collector::metrics::v1::ExportMetricsServiceRequest;
use opentelemetry_proto::tonic::collector::profiles::v1development::ExportProfilesServiceRequest;
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use prost::Message;
use serde_json::Value;

pub enum Request {
    Traces(ExportTraceServiceRequest),
    Metrics(ExportMetricsServiceRequest),
}

/// A request in its protobuf form. A copy shares the bytes.
#[derive(Clone)]
pub struct EncodedRequest {
    pub signal: Signal,
    /// The number of spans or data points.
    pub items: u64,
    /// The latest time in the request, in nanoseconds since 1970. Zero for one that was read from a file.
    pub latest: u64,
    pub protobuf: bytes::Bytes,
}

impl EncodedRequest {
    pub fn to_json(&self) -> Vec<u8> {
        let json = match self.signal {
            Signal::Traces => super::json::of_traces(&self.protobuf),
            Signal::Metrics => ExportMetricsServiceRequest::decode(&self.protobuf[..])
                .ok()
                .and_then(|request| serde_json::to_vec(&request).ok()),
            Signal::Logs => ExportLogsServiceRequest::decode(&self.protobuf[..])
                .ok()
                .and_then(|request| serde_json::to_vec(&request).ok()),
            Signal::Profiles => ExportProfilesServiceRequest::decode(&self.protobuf[..])
                .ok()
                .and_then(|request| serde_json::to_value(&request).ok())
                .and_then(|json| serde_json::to_vec(&without_bytes(json)).ok()),
        };
        json.expect("bug: the request was encoded by this process")
    }
}

/// `opentelemetry-proto` writes a profile's bytes as lists of numbers, which the Collector refuses. Ours
/// are all empty or zero, so they are left out.
fn without_bytes(json: Value) -> Value {
    let is_kept =
        |(key, _): &(String, Value)| !["originalPayload", "traceId", "spanId"].contains(&&**key);
    match json {
        Value::Array(items) => items.into_iter().map(without_bytes).collect(),
        Value::Object(fields) => {
            let kept = fields.into_iter().filter(is_kept);
            kept.map(|(key, value)| (key, without_bytes(value))).collect()
        }
        other => other,
    }
}

pub fn points(metric: &Metric) -> usize {
    metric.data.as_ref().map_or(0, |data| match data {
        Data::Sum(sum) => sum.data_points.len(),
        Data::Gauge(gauge) => gauge.data_points.len(),
        Data::Histogram(histogram) => histogram.data_points.len(),
        Data::ExponentialHistogram(histogram) => histogram.data_points.len(),
        Data::Summary(summary) => summary.data_points.len(),
    })
}

impl Request {
    pub fn signal(&self) -> Signal {
        match self {
            Self::Traces(_) => Signal::Traces,
            Self::Metrics(_) => Signal::Metrics,
        }
    }

    /// The number of spans or data points.
    pub fn items(&self) -> u64 {
        let count: usize = match self {
            Self::Traces(request) => request
                .resource_spans
                .iter()
                .flat_map(|of| &of.scope_spans)
                .map(|of| of.spans.len())
                .sum(),
            Self::Metrics(request) => {
                let scopes = request.resource_metrics.iter().flat_map(|of| &of.scope_metrics);
                scopes.flat_map(|of| &of.metrics).map(points).sum()
            }
        };
        count as u64
    }

    pub fn encode(&self) -> EncodedRequest {
        let protobuf = match self {
            Self::Traces(request) => request.encode_to_vec(),
            Self::Metrics(request) => request.encode_to_vec(),
        };
        EncodedRequest {
            signal: self.signal(),
            items: self.items(),
            latest: 0,
            protobuf: protobuf.into(),
        }
    }

    /// Visits every timestamp that is set.
    pub fn for_each_time(&mut self, mut visit: impl FnMut(&mut u64)) {
        let mut visit = |time: &mut u64| {
            if *time != 0 {
                visit(time);
            }
        };
        let no_exemplars: &mut [Exemplar] = &mut [];
        macro_rules! points {
            ($of:expr, $point:ident => $exemplars:expr) => {
                for $point in &mut $of.data_points {
                    visit(&mut $point.start_time_unix_nano);
                    visit(&mut $point.time_unix_nano);
                    $exemplars.iter_mut().for_each(|exemplar| visit(&mut exemplar.time_unix_nano));
                }
            };
        }
        match self {
            Self::Traces(request) => {
                let scopes = request.resource_spans.iter_mut().flat_map(|of| &mut of.scope_spans);
                for span in scopes.flat_map(|of| &mut of.spans) {
                    visit(&mut span.start_time_unix_nano);
                    visit(&mut span.end_time_unix_nano);
                    span.events.iter_mut().for_each(|event| visit(&mut event.time_unix_nano));
                }
            }
            Self::Metrics(request) => {
                let scopes =
                    request.resource_metrics.iter_mut().flat_map(|of| &mut of.scope_metrics);
                for data in
                    scopes.flat_map(|of| &mut of.metrics).filter_map(|metric| metric.data.as_mut())
                {
                    match data {
                        Data::Sum(of) => points!(of, point => point.exemplars),
                        Data::Gauge(of) => points!(of, point => point.exemplars),
                        Data::Histogram(of) => points!(of, point => point.exemplars),
                        Data::ExponentialHistogram(of) => points!(of, point => point.exemplars),
                        Data::Summary(of) => points!(of, point => no_exemplars),
                    }
                }
            }
        }
    }
}
