//! Counts and reports what the SDK fails to export. The SDK itself drops a failed batch in silence.

use crate::export::Signal;
use crate::export::endpoint::Endpoint;
use crate::model::say;
use opentelemetry_sdk::metrics::data::ResourceMetrics;
use opentelemetry_sdk::metrics::{Temporality, exporter::PushMetricExporter};
use opentelemetry_sdk::trace::{SpanData, SpanExporter};
use opentelemetry_sdk::{Resource, error::OTelSdkResult};
use std::fmt::Display;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Once};
use std::time::Duration;

/// The losses of one signal.
#[derive(Debug)]
pub struct Losses {
    signal: Signal,
    endpoint: String,
    /// Spans, or exports of metrics.
    undelivered: AtomicU64,
    rejected: AtomicU64,
    first_problem: Once,
}

/// An exporter whose failures go to [`Losses`], and not to the SDK.
#[derive(Debug)]
pub struct Counted<E>(pub E, pub Arc<Losses>);

impl Losses {
    pub fn new(endpoint: &Endpoint) -> Arc<Self> {
        let (signal, endpoint, first_problem) =
            (endpoint.signal, endpoint.to_string(), Once::new());
        let (undelivered, rejected) = Default::default();
        Arc::new(Self { signal, endpoint, undelivered, rejected, first_problem })
    }

    /// Only the first problem is reported.
    pub fn explain(&self, problem: impl Display, advice: &str) {
        let (endpoint, signal) = (&self.endpoint, self.signal.name());
        self.first_problem.call_once(|| {
            say(format_args!("{endpoint} did not take the {signal} ({problem}). {advice}"));
        });
    }

    pub fn count_rejected(&self, items: u64) {
        self.rejected.fetch_add(items, Ordering::Relaxed);
    }

    fn count(&self, result: OTelSdkResult, amount: u64) {
        if let Err(error) = result {
            self.explain(error, "Check that it runs, and that the address and protocol are right.");
            self.undelivered.fetch_add(amount, Ordering::Relaxed);
        }
    }

    fn report(&self) {
        let (endpoint, items) = (&self.endpoint, self.signal.items());
        let unit = if self.signal == Signal::Traces { items } else { "exports of metrics" };
        if let count @ 1.. = self.undelivered.swap(0, Ordering::Relaxed) {
            say(format_args!(
                "{unit} not delivered to {endpoint}: {count}. `rankspan run` would keep them in a folder"
            ));
        }
        if let count @ 1.. = self.rejected.swap(0, Ordering::Relaxed) {
            say(format_args!("{items} rejected by {endpoint}: {count}"));
        }
    }
}

impl<E: SpanExporter> SpanExporter for Counted<E> {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        let spans = batch.len() as u64;
        self.1.count(self.0.export(batch).await, spans);
        Ok(())
    }

    fn shutdown_with_timeout(&self, timeout: Duration) -> OTelSdkResult {
        self.1.report();
        self.0.shutdown_with_timeout(timeout)
    }

    fn force_flush(&self) -> OTelSdkResult {
        self.0.force_flush()
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.0.set_resource(resource);
    }
}

impl<E: PushMetricExporter> PushMetricExporter for Counted<E> {
    async fn export(&self, metrics: &ResourceMetrics) -> OTelSdkResult {
        self.1.count(self.0.export(metrics).await, 1);
        Ok(())
    }

    fn shutdown_with_timeout(&self, timeout: Duration) -> OTelSdkResult {
        self.1.report();
        self.0.shutdown_with_timeout(timeout)
    }

    fn force_flush(&self) -> OTelSdkResult {
        self.0.force_flush()
    }

    fn temporality(&self) -> Temporality {
        self.0.temporality()
    }
}
