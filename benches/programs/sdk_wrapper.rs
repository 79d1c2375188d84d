//! Two MPI functions, wrapped as one would with `tracing-opentelemetry` and the SDK's batch processor.
//! It has no call sites and no metrics, and its exporter discards the spans.

use opentelemetry::trace::TracerProvider;
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::trace::{SdkTracerProvider, SpanData, SpanExporter};
use std::sync::Once;
use tracing_subscriber::prelude::*;

#[derive(Debug)]
struct Discard;

impl SpanExporter for Discard {
    async fn export(&self, _: Vec<SpanData>) -> OTelSdkResult {
        Ok(())
    }
}

fn start() {
    static STARTED: Once = Once::new();
    STARTED.call_once(|| {
        let provider = SdkTracerProvider::builder().with_batch_exporter(Discard).build();
        let layer = tracing_opentelemetry::layer().with_tracer(provider.tracer("mpi"));
        tracing_subscriber::registry().with(layer).init();
    });
}

// They are only passed what the program has passed.
unsafe extern "C" {
    safe fn PMPI_Send(
        buffer: usize,
        count: i32,
        datatype: usize,
        peer: i32,
        tag: i32,
        communicator: usize,
    ) -> i32;
    safe fn PMPI_Test(request: usize, done: usize, status: usize) -> i32;
}

#[unsafe(no_mangle)]
extern "C" fn MPI_Send(
    buffer: usize,
    count: i32,
    datatype: usize,
    peer: i32,
    tag: i32,
    communicator: usize,
) -> i32 {
    start();
    tracing::info_span!("MPI_Send", peer, tag, count)
        .in_scope(|| PMPI_Send(buffer, count, datatype, peer, tag, communicator))
}

#[unsafe(no_mangle)]
extern "C" fn MPI_Test(request: usize, done: usize, status: usize) -> i32 {
    start();
    tracing::info_span!("MPI_Test").in_scope(|| PMPI_Test(request, done, status))
}
