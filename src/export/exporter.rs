//! Takes spans and metrics, and sees each request to its endpoint, to the folder, or to both.

use super::batch::Batch;
use super::client::{Deadline, RetryingClient};
use super::counts::{ItemCounts, Warnings};
use super::endpoint::Endpoints;
use super::limits::LimitOptions;
use super::outbox::Outbox;
use super::protobuf::{Span, SpanHead};
use super::receipts::ReceiverId;
use super::route::{ClosedRoute, Route};
use super::store::Store;
use super::textfile::Textfile;
use super::wire::{Resource, metrics::Metric};
use super::{EncodedRequest, PerSignal, Signal, request};
use prost::Message;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

/// How long delivery may go on after a live job has ended.
const LAST_CALL: Duration = Duration::from_secs(6);

#[derive(Clone, Default)]
pub struct Destination {
    /// By signal.
    pub endpoints: Endpoints,
    /// Takes a signal that has no endpoint, and whatever could not be delivered.
    pub folder: Option<PathBuf>,
    /// The folder also gets what was delivered.
    pub full_copy: bool,
    /// The most bytes that this exporter puts into the folder.
    pub limit: Option<u64>,
    /// The folder of node_exporter's textfile collector, which gets what an endpoint would.
    pub textfile: Option<PathBuf>,
}

/// What to do when the endpoint is slower than the source.
#[derive(Clone, Copy, PartialEq)]
pub enum Pace {
    /// The source is a file, and can wait.
    Wait,
    /// The source is a file that a running job writes. It can wait, but the job needs the disk too.
    Follow,
    /// The source is a running job.
    Live,
}

/// Whom some metrics are for.
#[derive(Clone, Copy, PartialEq)]
pub enum MetricsTarget {
    Both,
    /// They are written even where no full copy was asked for.
    Folder,
    /// The folder gets them only if they cannot be delivered.
    Endpoint,
}

impl MetricsTarget {
    const ALL: [Self; 3] = [Self::Both, Self::Folder, Self::Endpoint];
}

#[derive(Default)]
pub struct Outcome {
    pub destination: Destination,
    /// By signal.
    pub counts: PerSignal<ItemCounts>,
}

pub struct Exporter {
    destination: Destination,
    pace: Pace,
    deadline: Deadline,
    has_job_ended: Arc<AtomicBool>,
    /// By signal. A signal that is switched off has none.
    routes: [Option<Route>; 2],
    spans: Batch,
    /// By target.
    metrics: [Batch; 3],
    textfile: Option<Textfile>,
}

impl Outcome {
    pub fn is_complete(&self) -> bool {
        self.counts.values().all(ItemCounts::is_complete)
    }
}

impl Exporter {
    /// `writer` goes into the names of the folder's files.
    pub fn start(destination: Destination, writer: &str, pace: Pace) -> anyhow::Result<Self> {
        let (deadline, warnings, mut routes) =
            (Deadline::default(), Warnings::default(), [None, None]);
        let Destination { endpoints, folder, full_copy, limit, textfile } = &destination;
        let limits = LimitOptions { bytes: *limit, is_beside_job: pace != Pace::Wait };
        let has_job_ended = Arc::<AtomicBool>::default();
        for signal in Signal::all().filter(|signal| signal.is_enabled()) {
            let endpoint = endpoints[signal].clone();
            let receiver = endpoint.as_ref().map(|endpoint| ReceiverId::new(endpoint, 0));
            let mut client = endpoint
                .map(|endpoint| RetryingClient::new(endpoint, deadline.clone()))
                .transpose()?;
            let store = folder.as_ref().map(|folder| Store::new(folder, signal, writer, limits));
            if let (Some(client), Some(store), Some(receiver)) = (&mut client, &store, receiver)
                && let Err(error) = client.use_baseline(store.baseline_path(receiver))
            {
                warnings.note(format!("{error:#}"));
            }
            if client.is_some() || store.is_some() {
                let outbox = Outbox::new(store, receiver, has_job_ended.clone(), warnings.clone());
                routes[signal as usize] =
                    Some(Route::start(outbox, client, pace, *full_copy, warnings.clone())?);
            }
        }
        let textfile = textfile.as_ref().filter(|_| Signal::Metrics.is_enabled());
        let textfile = textfile.map(|folder| Textfile::new(folder, writer, warnings));
        let (spans, metrics) =
            (Batch::new(Signal::Traces), MetricsTarget::ALL.map(|_| Batch::new(Signal::Metrics)));
        Ok(Self { destination, pace, deadline, has_job_ended, routes, spans, metrics, textfile })
    }

    #[inline]
    pub fn span(
        &mut self,
        resource: &Arc<Resource>,
        head: &SpanHead<'_>,
        rest: impl FnOnce(&mut Span<'_>),
    ) {
        self.spans.push(resource, 1, |out| rest(&mut Span::begin(out, head)));
        if let Some(request) = self.spans.take_if_full() {
            self.send(request, MetricsTarget::Both);
        }
    }

    /// Whether the signal leaves the node by another way than the folder.
    pub fn has_endpoint(&self, signal: Signal) -> bool {
        self.is_sent(signal) || (signal == Signal::Metrics && self.textfile.is_some())
    }

    fn is_sent(&self, signal: Signal) -> bool {
        self.routes[signal as usize].as_ref().is_some_and(Route::has_endpoint)
    }

    /// All of a rank's metrics for one moment. Prometheus needs them in one request.
    pub fn metrics(
        &mut self,
        resource: &Arc<Resource>,
        metrics: Vec<Metric>,
        target: MetricsTarget,
    ) {
        if let Some(textfile) = self.textfile.as_mut().filter(|_| target != MetricsTarget::Folder) {
            textfile.add(&metrics);
        }
        if target == MetricsTarget::Endpoint && !self.is_sent(Signal::Metrics) {
            return;
        }
        let batch = &mut self.metrics[target as usize];
        for metric in metrics {
            batch.push(resource, request::points(&metric) as u64, |out| _ = metric.encode(out.0));
        }
        if let Some(request) = batch.take_if_full() {
            self.send(request, target);
        }
    }

    /// Sends what has been gathered of a signal, without waiting for a full request.
    pub fn flush(&mut self, signal: Signal) {
        if signal == Signal::Traces {
            return self
                .spans
                .take()
                .into_iter()
                .for_each(|request| self.send(request, MetricsTarget::Both));
        }
        for target in MetricsTarget::ALL {
            if let Some(request) = self.metrics[target as usize].take() {
                self.send(request, target);
            }
        }
        self.textfile.iter_mut().for_each(Textfile::flush);
    }

    fn send(&self, request: EncodedRequest, target: MetricsTarget) {
        if let Some(route) = &self.routes[request.signal as usize] {
            route.send(request, target);
        }
    }

    /// The job has ended: from now on a slow endpoint gets only a few more seconds.
    pub fn hurry(&self) {
        self.has_job_ended.store(true, Ordering::Relaxed);
        if self.pace == Pace::Live {
            let _ = self.deadline.set(Instant::now() + LAST_CALL);
        }
    }

    fn close(mut self) -> (Destination, [Option<ClosedRoute>; 2]) {
        self.hurry();
        Signal::all().for_each(|signal| self.flush(signal));
        // Both are closed before either is waited for, so that their last tries run side by side.
        (self.destination, self.routes.map(|route| route.map(Route::close)))
    }

    pub fn finish(self) -> Outcome {
        let (destination, routes) = self.close();
        let mut routes = routes;
        let counts = PerSignal::from_fn(|signal| {
            routes[signal as usize].take().map(ClosedRoute::finish).unwrap_or_default()
        });
        Outcome { destination, counts }
    }

    /// Returns once an endpoint stops answering and the folder has the rest. The function that it
    /// gives waits for the last tries, which may still deliver what the outcome calls undelivered.
    pub fn finish_early(self) -> (Outcome, impl FnOnce()) {
        let ((destination, mut routes), since) = (self.close(), Instant::now());
        let counts = PerSignal::from_fn(|signal| {
            let route = &mut routes[signal as usize];
            let stored = route.as_ref().and_then(|route| route.store_rest(since));
            stored.or_else(|| route.take().map(ClosedRoute::finish)).unwrap_or_default()
        });
        let finish = || routes.into_iter().flatten().for_each(|route| _ = route.finish());
        (Outcome { destination, counts }, finish)
    }
}
