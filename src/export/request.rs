//! One export request of either signal.

use super::Signal;
use super::wire::metrics::{Exemplar, metric::Data};
use opentelemetry_proto::tonic::collector::metrics::v1::ExportMetricsServiceRequest;
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use prost::Message;

#[derive(Clone, serde::Serialize)]
#[serde(untagged)]
pub enum Request {
    Traces(ExportTraceServiceRequest),
    Metrics(ExportMetricsServiceRequest),
}

impl Request {
    pub fn signal(&self) -> Signal {
        match self {
            Self::Traces(_) => Signal::Traces,
            Self::Metrics(_) => Signal::Metrics,
        }
    }

    /// Its spans or data points.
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
                let data =
                    scopes.flat_map(|of| &of.metrics).filter_map(|metric| metric.data.as_ref());
                data.map(|data| match data {
                    Data::Sum(sum) => sum.data_points.len(),
                    Data::Gauge(gauge) => gauge.data_points.len(),
                    Data::Histogram(histogram) => histogram.data_points.len(),
                    Data::ExponentialHistogram(histogram) => histogram.data_points.len(),
                    Data::Summary(summary) => summary.data_points.len(),
                })
                .sum()
            }
        };
        count as u64
    }

    pub fn to_protobuf(&self) -> Vec<u8> {
        match self {
            Self::Traces(request) => request.encode_to_vec(),
            Self::Metrics(request) => request.encode_to_vec(),
        }
    }

    pub fn to_json(&self) -> Vec<u8> {
        serde_json::to_vec(self).expect("bug: OTLP's messages always have a JSON form")
    }

    /// Visits every time in it that is set.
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
