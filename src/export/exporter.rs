//! Takes spans and metrics, batches them into requests, and hands each to its signal's route.

use super::batch::Batch;
use super::client::{Deadline, RetryingClient};
use super::counts::{ItemCounts, Warnings};
use super::direct::DirectRoute;
use super::limits::LimitOptions;
use super::protobuf::{Span, SpanHead};
use super::route::{Route, RouteOptions};
use super::segment::FileNames;
use super::snapshot::{self, SnapshotSchedule};
use super::stacks_file::{Encode, StacksFile};
use super::textfile::Textfile;
use super::wire::{Resource, logs::LogRecord, metrics::Metric};
use super::{Destination, EncodedRequest, MetricsTarget, Pace, PerSignal, Signal, request};
use crate::model::variable;
use prost::Message;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

/// How long delivery may go on after a live job has ended.
const DELIVERY_AFTER_END: Duration = Duration::from_secs(6);
/// How long the end of a job waits for the last stack samples to be sent and saved.
const STACKS_AFTER_END: Duration = Duration::from_secs(2);

/// The same for the findings. Every launch pays this while a general endpoint is down.
const LOGS_AFTER_END: Duration = Duration::from_millis(500);

#[derive(Default)]
pub struct Outcome {
    pub destination: Destination,
    pub counts: PerSignal<ItemCounts>,
}

pub struct Exporter {
    destination: Destination,
    pace: Pace,
    deadline: Deadline,
    has_job_ended: AtomicBool,
    /// `None` for a signal that is switched off.
    routes: PerSignal<Option<Route>>,
    spans: Batch,
    /// By target.
    metrics: [Batch; MetricsTarget::ALL.len()],
    /// `None` if every snapshot of the metrics is sent or stored.
    schedule: Option<SnapshotSchedule>,
    textfile: Option<Textfile>,
    /// For the signals that the folder does not keep.
    direct_routes: PerSignal<Option<DirectRoute>>,
    /// `None` unless the folder is one for `report`.
    stacks_file: Option<StacksFile>,
}

impl Outcome {
    pub fn is_complete(&self) -> bool {
        // The findings are in the summary and in `report` as well.
        self.counts.iter().all(|(signal, counts)| signal == Signal::Logs || counts.is_complete())
    }
}

impl Exporter {
    /// `writer` goes into the names of the folder's files. This does no I/O on the caller's thread.
    pub fn start(destination: Destination, writer: &str, pace: Pace) -> anyhow::Result<Self> {
        let (deadline, warnings) = (Deadline::default(), Warnings::default());
        let Destination { endpoints, folder, full_copy, limit, textfile } = &destination;
        let limits = LimitOptions { bytes: *limit, is_beside_job: pace != Pace::Wait };
        let routes = PerSignal::try_from_fn(|signal| {
            let Some(folder) =
                folder.as_ref().filter(|_| signal.is_stored() && signal.is_enabled())
            else {
                return anyhow::Ok(None);
            };
            let endpoint = endpoints[signal].clone();
            let client =
                endpoint.map(|it| RetryingClient::new(it, deadline.clone())).transpose()?;
            let names = FileNames::new(folder, signal, writer);
            let options = RouteOptions { signal, names, limits, pace, full_copy: *full_copy };
            Ok(Some(Route::start(options, client, warnings.clone())?))
        })?;
        let direct_routes = PerSignal::try_from_fn(|signal| {
            let has_any = signal == Signal::Logs || (signal == Signal::Profiles && pace.is_live());
            let Some(endpoint) =
                endpoints[signal].clone().filter(|_| has_any && signal.is_enabled())
            else {
                return anyhow::Ok(None);
            };
            let client = RetryingClient::new(endpoint, deadline.clone())?;
            Ok(Some(DirectRoute::start(client, warnings.clone())?))
        })?;
        let is_for_report =
            routes.values().flatten().any(|route| *full_copy || !route.has_endpoint());
        let stacks_file = folder.as_ref().filter(|_| pace.is_live() && is_for_report);
        let stacks_file = stacks_file
            .map(|it| StacksFile::start(it, writer, limits, warnings.clone()))
            .transpose()?;
        let textfile = textfile.as_ref().filter(|_| Signal::Metrics.is_enabled());
        let textfile =
            textfile.map(|folder| Textfile::start(folder, writer, warnings)).transpose()?;
        let is_scheduled = pace != Pace::Wait
            && endpoints[Signal::Metrics].is_none()
            && variable("OTEL_METRIC_EXPORT_INTERVAL").is_none();
        Ok(Self {
            destination,
            pace,
            deadline,
            has_job_ended: AtomicBool::new(false),
            routes,
            spans: Batch::new(Signal::Traces),
            metrics: MetricsTarget::ALL.map(|_| Batch::new(Signal::Metrics)),
            schedule: is_scheduled.then(SnapshotSchedule::default),
            textfile,
            direct_routes,
            stacks_file,
        })
    }

    #[inline]
    pub fn span(
        &mut self,
        resource: &Arc<Resource>,
        head: &SpanHead<'_>,
        rest: impl FnOnce(&mut Span<'_>),
    ) {
        self.spans.push(resource, 1, head.time.end, |out| rest(&mut Span::begin(out, head)));
        if let Some(request) = self.spans.take_if_full() {
            self.send(request, MetricsTarget::Both);
        }
    }

    /// Whether the signal leaves the node by another way than the folder.
    pub fn has_endpoint(&self, signal: Signal) -> bool {
        self.is_sent(signal) || (signal == Signal::Metrics && self.textfile.is_some())
    }

    fn is_sent(&self, signal: Signal) -> bool {
        self.routes[signal].as_ref().is_some_and(Route::has_endpoint)
            || self.direct_routes[signal].is_some()
    }

    pub fn profiles(&mut self, request: EncodedRequest) {
        if let Some(route) = &mut self.direct_routes[Signal::Profiles] {
            route.send(request);
        }
    }

    pub fn logs(&mut self, resource: &Arc<Resource>, records: &[LogRecord]) {
        let Some(route) = &mut self.direct_routes[Signal::Logs] else { return };
        let mut batch = Batch::new(Signal::Logs);
        for record in records {
            batch.push(resource, 1, record.time_unix_nano, |out| _ = record.encode(out.0));
        }
        batch.take().into_iter().for_each(|request| route.send(request));
    }

    /// `prepare` is called only if the folder is to have stack samples.
    pub fn save_stacks(&self, prepare: impl FnOnce() -> Encode) {
        self.stacks_file.as_ref().inspect(|file| file.replace(prepare()));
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
        if let Some(schedule) = self.schedule.as_mut().filter(|_| target == MetricsTarget::Both) {
            schedule.observe(resource, &metrics);
        }
        let time = snapshot::time(metrics.iter());
        let batch = &mut self.metrics[target as usize];
        for metric in metrics {
            batch.push(resource, request::points(&metric) as u64, time, |out| {
                _ = metric.encode(out.0)
            });
        }
        if let Some(request) = batch.take_if_full() {
            self.send(request, target);
        }
    }

    /// Sends what has been gathered of a signal, without waiting for a full request. For metrics,
    /// this ends a snapshot.
    pub fn flush(&mut self, signal: Signal) {
        match signal {
            Signal::Traces => {
                if let Some(request) = self.spans.take() {
                    self.send(request, MetricsTarget::Both);
                }
            }
            Signal::Metrics => self.flush_metrics(),
            Signal::Profiles | Signal::Logs => {}
        }
    }

    fn flush_metrics(&mut self) {
        for target in MetricsTarget::ALL {
            if let Some(request) = self.metrics[target as usize].take() {
                self.send(request, target);
            }
        }
        if let (Some(schedule), Some(route)) = (&mut self.schedule, &self.routes[Signal::Metrics]) {
            let due = schedule.end_snapshot(self.has_job_ended.load(Ordering::Relaxed));
            due.into_iter().for_each(|request| route.send(request, MetricsTarget::Both));
        }
        self.textfile.iter_mut().for_each(Textfile::flush);
    }

    fn send(&mut self, request: EncodedRequest, target: MetricsTarget) {
        let Some(route) = &self.routes[request.signal] else { return };
        match (&mut self.schedule, request.signal, target) {
            (Some(schedule), Signal::Metrics, MetricsTarget::Both) => schedule.add(request),
            _ => route.send(request, target),
        }
    }

    /// The job has ended: from now on a slow endpoint gets only a few more seconds.
    pub fn hurry(&self) {
        self.has_job_ended.store(true, Ordering::Relaxed);
        self.routes.values().flatten().for_each(Route::note_job_end);
        if self.pace.is_live() {
            let _ = self.deadline.set(Instant::now() + DELIVERY_AFTER_END);
        }
    }

    /// Whether the agent should leave the ranks' records where they are for now, so that the ranks wait.
    pub fn wants_pause(&self) -> bool {
        self.pace == Pace::Lossless
            && self.routes[Signal::Traces].as_ref().is_some_and(Route::is_backed_up)
    }

    /// The counts that it gives are those of the signals without a route.
    fn close(mut self) -> (Outcome, PerSignal<Option<Route>>) {
        self.hurry();
        Signal::all().for_each(|signal| self.flush(signal));
        // All routes are closed before any is waited for, so that their last tries run side by side.
        self.routes.values().flatten().for_each(Route::close);
        self.textfile.into_iter().for_each(Textfile::finish);
        let (mut outcome, now) =
            (Outcome { destination: self.destination, ..Outcome::default() }, Instant::now());
        self.stacks_file.into_iter().for_each(|file| file.finish(now + STACKS_AFTER_END));
        for (signal, wait) in [(Signal::Profiles, STACKS_AFTER_END), (Signal::Logs, LOGS_AFTER_END)]
        {
            let route = self.direct_routes[signal].take();
            outcome.counts[signal] =
                route.map(|route| route.finish(now + wait)).unwrap_or_default();
        }
        (outcome, self.routes)
    }

    pub fn finish(self) -> Outcome {
        let (Outcome { destination, counts }, mut routes) = self.close();
        let counts = PerSignal::from_fn(|signal| {
            routes[signal].take().map_or(counts[signal].clone(), Route::finish)
        });
        Outcome { destination, counts }
    }

    /// Returns once an endpoint stops answering and the folder has the rest. The function that it
    /// gives waits for the last tries, which may still deliver what the outcome calls undelivered.
    pub fn finish_early(self) -> (Outcome, impl FnOnce()) {
        let (since, (Outcome { destination, counts }, mut routes)) = (Instant::now(), self.close());
        let counts = PerSignal::from_fn(|signal| {
            let stored = routes[signal].as_ref().and_then(|route| route.store_rest(since));
            stored
                .or_else(|| routes[signal].take().map(Route::finish))
                .unwrap_or(counts[signal].clone())
        });
        let finish = move || {
            Signal::all().filter_map(|signal| routes[signal].take()).for_each(|it| _ = it.finish());
        };
        (Outcome { destination, counts }, finish)
    }
}
