//! An OTLP receiver on loopback that only keeps count.

use opentelemetry_proto::tonic::collector::metrics::v1::ExportMetricsServiceRequest;
use opentelemetry_proto::tonic::metrics::v1::metric::Data;
use prost::Message;
use std::collections::HashSet;
use std::sync::{Arc, Mutex};
use std::time::Instant;

pub struct Sink {
    pub url: String,
    counts: Arc<Mutex<Counts>>,
}

#[derive(Default)]
pub struct Counts {
    pub spans: usize,
    pub span_bytes: usize,
    pub metric_bytes: usize,
    pub series: HashSet<String>,
    /// The requests with log records, each with its time of arrival.
    pub logs: Vec<(Instant, String)>,
}

/// A request for traces, read no deeper than it takes to count the spans.
#[derive(Message)]
struct NestedMessages {
    #[prost(bytes = "bytes", repeated, tag = "1")]
    first: Vec<bytes::Bytes>,
    #[prost(bytes = "bytes", repeated, tag = "2")]
    second: Vec<bytes::Bytes>,
}

impl Sink {
    pub fn start() -> Self {
        let server = tiny_http::Server::http("127.0.0.1:0").expect("loopback has a free port");
        let (url, counts) =
            (format!("http://{}", server.server_addr()), Arc::<Mutex<Counts>>::default());
        let shared = counts.clone();
        std::thread::spawn(move || {
            for mut request in server.incoming_requests() {
                let mut body = Vec::new();
                request.as_reader().read_to_end(&mut body).expect("the request is whole");
                let mut counts = shared.lock().expect("nothing panics");
                if request.url().ends_with("traces") {
                    counts.add_spans(body)
                } else if request.url().ends_with("metrics") {
                    counts.add_metrics(&body)
                } else {
                    counts.logs.push((Instant::now(), String::from_utf8_lossy(&body).into()))
                }
                let _ = request.respond(tiny_http::Response::empty(200));
            }
        });
        Self { url, counts }
    }

    /// The counts since the last call.
    pub fn take(&self) -> Counts {
        std::mem::take(&mut self.counts.lock().expect("nothing panics"))
    }
}

impl Counts {
    fn add_spans(&mut self, body: Vec<u8>) {
        let level = |bytes| NestedMessages::decode(bytes).expect("it is protobuf");
        self.span_bytes += body.len();
        let scopes =
            level(bytes::Bytes::from(body)).first.into_iter().flat_map(|group| level(group).second);
        self.spans += scopes.map(|scope| level(scope).second.len()).sum::<usize>();
    }

    fn add_metrics(&mut self, body: &[u8]) {
        self.metric_bytes += body.len();
        let groups =
            ExportMetricsServiceRequest::decode(body).expect("it is protobuf").resource_metrics;
        for metric in
            groups.into_iter().flat_map(|group| group.scope_metrics).flat_map(|scope| scope.metrics)
        {
            let attributes: Vec<_> = match metric.data {
                Some(Data::Sum(of)) => {
                    of.data_points.into_iter().map(|point| point.attributes).collect()
                }
                Some(Data::Gauge(of)) => {
                    of.data_points.into_iter().map(|point| point.attributes).collect()
                }
                Some(Data::ExponentialHistogram(of)) => {
                    of.data_points.into_iter().map(|point| point.attributes).collect()
                }
                _ => Vec::new(),
            };
            self.series.extend(
                attributes.iter().map(|attributes| format!("{} {attributes:?}", metric.name)),
            );
        }
    }
}
