//! What a span with three fields costs the thread that makes it: through the layer, under an agent,
//! and through `tracing-opentelemetry` with the SDK's batch processor.
//!
//! The SDK's exporter discards its batches, so it pays for no encoding. The agent keeps almost no
//! step, but the rank does not know that, and writes every span to its ring.

mod support;

use opentelemetry::trace::TracerProvider;
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::trace::{
    BatchConfigBuilder, BatchSpanProcessor, SdkTracerProvider, SpanData, SpanExporter,
};
use std::hint::black_box;
use std::time::Instant;
use support::{Spread, interleave};
use tracing::Dispatch;
use tracing_subscriber::{layer::Identity, prelude::*, registry};

const SPANS: usize = 100_000;

#[derive(Debug)]
struct Discard;

impl SpanExporter for Discard {
    async fn export(&self, _: Vec<SpanData>) -> OTelSdkResult {
        Ok(())
    }
}

fn nanoseconds_a_span(dispatch: &Dispatch) -> f64 {
    tracing::dispatcher::with_default(dispatch, || {
        let began = Instant::now();
        for iteration in 0..SPANS {
            let _span =
                tracing::info_span!("relax", iteration, cells = black_box(4096), grid = "fine")
                    .entered();
        }
        began.elapsed().as_nanos() as f64 / SPANS as f64
    })
}

fn main() -> std::io::Result<()> {
    if std::env::var_os("RANKSPAN_BUFFERS").is_none() {
        let out = tempfile::tempdir()?;
        let mut run = std::process::Command::new(env!("CARGO_BIN_EXE_rankspan"));
        run.args(["run", "--sample", "1e-9", "--out"])
            .arg(out.path())
            .arg("--")
            .arg(std::env::current_exe()?);
        assert!(run.status()?.success());
        return Ok(());
    }
    let queue = BatchConfigBuilder::default().with_max_queue_size(SPANS).build();
    let batches = BatchSpanProcessor::builder(Discard).with_batch_config(queue).build();
    let provider = SdkTracerProvider::builder().with_span_processor(batches).build();
    let sdk = Dispatch::new(
        registry().with(tracing_opentelemetry::layer().with_tracer(provider.tracer("bench"))),
    );
    let (empty, ours) = (
        Dispatch::new(registry().with(Identity::new())),
        Dispatch::new(registry().with(rankspan::layer())),
    );
    let mut through_sdk = || {
        let cost = nanoseconds_a_span(&sdk);
        provider.force_flush().expect("the exporter never fails");
        cost
    };
    let [empty, ours, sdk] = interleave(
        21,
        [&mut || nanoseconds_a_span(&empty), &mut || nanoseconds_a_span(&ours), &mut through_sdk],
    );
    println!("ns a span, empty layer            {:.0}", Spread::of(empty));
    println!("ns a span, rankspan               {:.0}", Spread::of(ours.clone()));
    println!("ns a span, tracing-opentelemetry  {:.0}", Spread::of(sdk.clone()));
    println!("rankspan / tracing-opentelemetry  {:.3}", Spread::of_ratios(&ours, &sdk));
    Ok(())
}
