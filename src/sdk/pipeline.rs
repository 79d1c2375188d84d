//! The SDK's providers and `opentelemetry-otlp`'s exporters, with the endpoints that the agent would
//! use.

use super::losses::{Counted, Losses};
use crate::buffer::local;
use crate::export::answer::{Answer, NOT_OTLP_ADVICE};
use crate::export::endpoint::{Endpoint, EndpointOptions, Endpoints, Protocol, choice};
use crate::export::resource::{RankIdentity, Run};
use crate::export::{PerSignal, Signal};
use crate::layer::mirror;
use crate::model::settings::Sample;
use crate::model::{histogram, launcher, names, say, variable};
use opentelemetry::{global, trace::TracerProvider};
use opentelemetry_http::{Bytes, HttpClient, HttpError, Request, Response};
use opentelemetry_otlp::{Compression, MetricExporter, SpanExporter};
use opentelemetry_otlp::{WithExportConfig, WithHttpConfig, WithTonicConfig};
use opentelemetry_sdk::metrics::{
    Aggregation, Instrument, InstrumentKind, SdkMeterProvider, Stream,
};
use opentelemetry_sdk::trace::{
    BatchConfigBuilder, BatchSpanProcessor, Sampler, SdkTracer, SdkTracerProvider,
};
use opentelemetry_sdk::{Resource, error::OTelSdkResult};
use std::{error::Error, sync::Arc};
use tokio::runtime::{Handle, Runtime};

/// As many spans as a rank's ring holds calls. The SDK's default of 2,048 drops an ordinary burst.
const QUEUED_SPANS: usize = 65_536;

pub struct Pipeline {
    traces: SdkTracerProvider,
    metrics: SdkMeterProvider,
    /// Drives the exporters' connections.
    runtime: Option<Runtime>,
}

/// The two exporters have builders of the same shape, but no trait that builds.
macro_rules! exporter {
    ($kind:ident, $endpoint:expr, $runtime:expr) => {{
        let endpoint: Endpoint = $endpoint;
        let gzip = endpoint.gzip.then_some(Compression::Gzip);
        let losses = Losses::new(&endpoint);
        let exporter = if endpoint.protocol == Protocol::Grpc {
            let mut builder = $kind::builder().with_tonic();
            if endpoint.url.scheme() == "https" {
                builder = builder.with_tls_config(endpoint.tls.for_grpc());
            }
            let builder = gzip.into_iter().fold(builder, WithTonicConfig::with_compression);
            builder.with_endpoint(endpoint.url.as_str()).build()?
        } else {
            let protocol = match endpoint.protocol {
                Protocol::HttpJson => opentelemetry_otlp::Protocol::HttpJson,
                _ => opentelemetry_otlp::Protocol::HttpBinary,
            };
            let http = endpoint.tls.for_http(&endpoint.url)?.timeout(endpoint.timeout).build()?;
            let builder = $kind::builder().with_http().with_http_client(OnRuntime(
                http,
                $runtime.handle().clone(),
                losses.clone(),
            ));
            let builder = gzip.into_iter().fold(builder, WithHttpConfig::with_compression);
            builder.with_protocol(protocol).with_endpoint(endpoint.url.as_str()).build()?
        };
        Counted(exporter, losses)
    }};
}

impl Pipeline {
    #[inline]
    pub fn from_environment() -> Result<Self, Box<dyn Error>> {
        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
        let providers = providers(&runtime);
        match providers {
            Ok((traces, metrics)) => Ok(Self { traces, metrics, runtime: Some(runtime) }),
            Err(error) => {
                // Dropping the runtime would panic if the caller is asynchronous.
                runtime.shutdown_background();
                Err(error)
            }
        }
    }

    pub fn tracer(&self) -> SdkTracer {
        self.traces.tracer(names::SCOPE)
    }

    #[inline]
    pub fn make_global(&self) {
        global::set_tracer_provider(self.traces.clone());
        global::set_meter_provider(self.metrics.clone());
    }
}

#[inline]
fn providers(runtime: &Runtime) -> Result<(SdkTracerProvider, SdkMeterProvider), Box<dyn Error>> {
    let _within = runtime.enter();
    let mut traces = SdkTracerProvider::builder().with_resource(resource());
    if let Sample::Ratio(ratio) = local::settings().sample {
        traces =
            traces.with_sampler(Sampler::ParentBased(Box::new(Sampler::TraceIdRatioBased(ratio))));
    }
    let mut metrics =
        SdkMeterProvider::builder().with_resource(resource()).with_view(exponential_buckets);
    let mut endpoints = endpoints()?;
    if let Some(endpoint) = endpoints[Signal::Traces].take() {
        let mut batches = BatchConfigBuilder::default();
        if variable("OTEL_BSP_MAX_QUEUE_SIZE").is_none() {
            batches = batches.with_max_queue_size(QUEUED_SPANS);
        }
        let processor = BatchSpanProcessor::builder(exporter!(SpanExporter, endpoint, runtime));
        traces = traces.with_span_processor(processor.with_batch_config(batches.build()).build());
    }
    if let Some(endpoint) = endpoints[Signal::Metrics].take() {
        metrics = metrics.with_periodic_exporter(exporter!(MetricExporter, endpoint, runtime));
    }
    Ok((traces.build(), metrics.build()))
}

fn endpoints() -> Result<Endpoints, String> {
    let options = EndpointOptions {
        general: variable("RANKSPAN_ENDPOINT"),
        by_signal: PerSignal::from_fn(|signal| {
            variable(&format!("RANKSPAN_{}_ENDPOINT", signal.name().to_uppercase()))
        }),
        protocol: choice("RANKSPAN_PROTOCOL", str::parse),
    };
    let endpoints = PerSignal::try_from_fn(|signal| {
        if signal.is_stored() && signal.is_enabled() { options.resolve(signal) } else { Ok(None) }
    })?;
    if endpoints.values().all(Option::is_none)
        && Signal::STORED.iter().any(|signal| signal.is_enabled())
    {
        return Err("start it with `rankspan run`, or set OTEL_EXPORTER_OTLP_ENDPOINT".into());
    }
    Ok(endpoints)
}

fn resource() -> Resource {
    let run =
        Run::new(launcher::own_run_id().into(), Some(mirror::job_id()), launcher::allocation());
    let identity = RankIdentity {
        rank: launcher::rank(),
        world_size: launcher::world_size(),
        pid: Some(std::process::id()),
        program: launcher::program_name(),
        host: launcher::host_name(),
    };
    Resource::builder_empty().with_attributes(run.resource(&identity, mirror::key_value)).build()
}

fn exponential_buckets(instrument: &Instrument) -> Option<Stream> {
    if instrument.kind() != InstrumentKind::Histogram || instrument.scope().name() != names::SCOPE {
        return None;
    }
    let scale = if instrument.name() == names::OPERATION_SIZE.name {
        histogram::SIZE
    } else {
        histogram::DURATION
    };
    let aggregation = Aggregation::Base2ExponentialHistogram {
        max_size: histogram::DURATION_BUCKETS as u32,
        max_scale: scale.scale as i8,
        record_min_max: true,
    };
    Stream::builder().with_aggregation(aggregation).build().ok()
}

impl Drop for Pipeline {
    fn drop(&mut self) {
        let report = |signal: Signal, result: OTelSdkResult| {
            if let Err(error) = result {
                say(format_args!("the last {} were not exported: {error}", signal.items()));
            }
        };
        report(Signal::Traces, self.traces.shutdown());
        report(Signal::Metrics, self.metrics.shutdown());
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}

/// The SDK exports from plain threads, and the HTTP client needs a runtime.
#[derive(Debug)]
struct OnRuntime(reqwest::Client, Handle, Arc<Losses>);

#[async_trait::async_trait]
impl HttpClient for OnRuntime {
    #[inline]
    async fn send_bytes(&self, request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        let client = self.0.clone();
        let mut response = self.1.spawn(async move { client.send_bytes(request).await }).await??;
        let answer = match response.status() {
            status if status.is_success() => Answer::from_http(response.headers(), response.body()),
            status if status.is_redirection() => Err(status.to_string()),
            _ => return Ok(response),
        };
        match answer {
            Ok(answer) => {
                self.2.count_rejected(answer.partial_success.unwrap_or_default().rejected)
            }
            Err(problem) => {
                self.2.explain(problem, NOT_OTLP_ADVICE);
                // The SDK takes this status for a failure that is not worth another try.
                *response.status_mut() = reqwest::StatusCode::MISDIRECTED_REQUEST;
            }
        }
        Ok(response)
    }
}
