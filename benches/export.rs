//! Spans a second on one core, from their making to an OTLP receiver on another: through a rank and
//! its agent with `--sample all`, and through the SDK's tracer, batch processor and exporter.

mod support;

use opentelemetry::trace::{Span, TraceContextExt, Tracer, TracerProvider};
use opentelemetry::{Context, KeyValue};
use opentelemetry_http::{Bytes, HttpClient, HttpError, Request, Response};
use opentelemetry_otlp::{Protocol, SpanExporter, WithExportConfig, WithHttpConfig};
use opentelemetry_sdk::trace::{BatchConfigBuilder, BatchSpanProcessor, SdkTracerProvider};
use std::process::Command;
use std::time::Instant;
use support::commands::{Result, build_with_api, command, output};
use support::{Spread, interleave, sink::Sink};

const STEPS: usize = 10_000;
const CALLS_A_STEP: usize = 200;
/// The SDK is fastest with large requests. It is flushed after each, so that it drops nothing.
const STEPS_A_REQUEST: usize = 20;

#[derive(Debug)]
struct Blocking(ureq::Agent);

#[async_trait::async_trait]
impl HttpClient for Blocking {
    async fn send_bytes(
        &self,
        request: Request<Bytes>,
    ) -> std::result::Result<Response<Bytes>, HttpError> {
        self.0.post(request.uri()).send(&request.body()[..])?;
        Ok(Response::default())
    }
}

/// Spans with the attributes that the synthetic rank's get.
fn export_through_sdk(url: &str) -> Result<()> {
    let client = Blocking(ureq::Agent::config_builder().proxy(None).build().into());
    let exporter = SpanExporter::builder()
        .with_http()
        .with_protocol(Protocol::HttpBinary)
        .with_http_client(client);
    let size = STEPS_A_REQUEST * (CALLS_A_STEP + 1);
    let batches = BatchConfigBuilder::default()
        .with_max_queue_size(2 * size)
        .with_max_export_batch_size(size);
    let exporter = exporter.with_endpoint(format!("{url}/v1/traces")).build()?;
    let processor =
        BatchSpanProcessor::builder(exporter).with_batch_config(batches.build()).build();
    let provider = SdkTracerProvider::builder().with_span_processor(processor).build();
    let tracer = provider.tracer("bench");
    for step in 1..=STEPS {
        let parent = Context::new().with_span(tracer.start("step"));
        for call in 0..CALLS_A_STEP as i64 {
            let attributes = [
                KeyValue::new("hpc.runtime.name", "app"),
                KeyValue::new("hpc.category", "p2p"),
                KeyValue::new("hpc.peer.rank", call % 6),
                KeyValue::new("hpc.bytes", 64_i64 << (call % 8)),
                KeyValue::new(
                    "code.file.path",
                    concat!(env!("CARGO_MANIFEST_DIR"), "/benches/programs/rank.c"),
                ),
                KeyValue::new("code.line.number", 22),
            ];
            tracer
                .span_builder("send")
                .with_attributes(attributes)
                .start_with_context(&tracer, &parent)
                .end();
        }
        drop(parent);
        if step % STEPS_A_REQUEST == 0 {
            provider.force_flush()?;
        }
    }
    Ok(())
}

fn main() -> Result<()> {
    if let Some(url) = std::env::args().find(|word| word.starts_with("http://")) {
        return export_through_sdk(&url);
    }
    let (folder, sink) = (tempfile::tempdir()?, Sink::start());
    build_with_api(folder.path(), "rank");
    let millions_a_second = |command: &mut Command| {
        let began = Instant::now();
        output(command);
        let (seconds, spans) = (began.elapsed().as_secs_f64(), sink.take().spans);
        assert!(spans >= STEPS * CALLS_A_STEP, "only {spans} spans arrived");
        spans as f64 / seconds / 1e6
    };
    let options = format!("--sample all --when-full wait --endpoint {}", sink.url);
    let mut ours =
        command(folder.path(), &format!("taskset -c 0 rankspan run {options} -- ./rank {STEPS}"));
    ours.env("RANKSPAN_WORLD_SIZE", "1");
    let mut sdk = command(folder.path(), "taskset -c 0");
    sdk.arg(std::env::current_exe()?).arg(&sink.url);
    let [ours, sdk] =
        interleave(7, [&mut || millions_a_second(&mut ours), &mut || millions_a_second(&mut sdk)]);
    println!("million spans a second, rankspan  {}", Spread::of(ours.clone()));
    println!("million spans a second, the SDK   {}", Spread::of(sdk.clone()));
    println!("rankspan / the SDK                {}", Spread::of_ratios(&ours, &sdk));
    Ok(())
}
