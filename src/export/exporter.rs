//! Takes spans and metrics, and sees each request to its endpoint, to the folder, or to both.

use super::batch::Batch;
use super::courier::{Courier, Deadline};
use super::endpoint::Endpoint;
use super::folder::Appender;
use super::wire::{Resource, metrics::Metric, trace::Span};
use super::{Request, Signal};
use crate::model::say;
use std::path::PathBuf;
use std::sync::mpsc::{self, SyncSender, TrySendError};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

/// Requests that may wait for each signal's worker. One takes a few MiB of memory.
const QUEUE: usize = 2;
/// How long a live job's requests may wait for a slow endpoint before they go to the folder.
const QUEUE_PATIENCE: Duration = Duration::from_millis(500);
/// How long delivery may go on after a live job has ended.
const LAST_CALL: Duration = Duration::from_secs(7);
/// Different problems that are said for each signal.
const MOST_PROBLEMS: usize = 3;

#[derive(Clone, Default)]
pub struct Destination {
    /// By signal.
    pub endpoints: [Option<Endpoint>; 2],
    /// Takes a signal that has no endpoint, and whatever could not be delivered.
    pub folder: Option<PathBuf>,
    /// The folder also gets what was delivered.
    pub full_copy: bool,
}

/// What to do when the endpoint is slower than the source.
#[derive(Clone, Copy, PartialEq)]
pub enum Pace {
    /// The source is a file, and can wait.
    Wait,
    /// The source is a running job.
    Live,
}

/// Whom some metrics are for.
#[derive(Clone, Copy, PartialEq)]
pub enum Audience {
    Both,
    /// They are written even where no full copy was asked for.
    Folder,
    /// The folder gets them only if they cannot be delivered.
    Endpoint,
}

impl Audience {
    const ALL: [Self; 3] = [Self::Both, Self::Folder, Self::Endpoint];
}

/// Where one signal's spans or points went.
#[derive(Clone, Default)]
pub struct Tally {
    pub delivered: u64,
    /// The endpoint took the request but not these. OTLP forbids sending them again.
    pub rejected: u64,
    pub undelivered: u64,
    pub stored: u64,
    /// Neither delivered nor stored.
    pub lost: u64,
    problems: Vec<String>,
}

pub struct Outcome {
    pub destination: Destination,
    /// By signal.
    pub tallies: [Tally; 2],
}

pub struct Exporter {
    destination: Destination,
    pace: Pace,
    deadline: Deadline,
    /// By signal. A signal that is switched off has none.
    routes: [Option<Route>; 2],
    spans: Batch<Span>,
    /// By audience.
    metrics: [Batch<Metric>; 3],
}

struct Route {
    queue: SyncSender<(Request, Audience)>,
    worker: JoinHandle<()>,
    store: Arc<Mutex<Store>>,
    has_endpoint: bool,
    /// The last request found the queue full.
    congested: bool,
}

struct Store {
    file: Option<Appender>,
    full_copy: bool,
    tally: Tally,
}

impl Outcome {
    pub fn is_complete(&self) -> bool {
        self.tallies.iter().all(|tally| tally.problems.is_empty())
    }
}

impl Exporter {
    /// `writer` goes into the names of the folder's files.
    pub fn start(destination: Destination, writer: &str, pace: Pace) -> anyhow::Result<Self> {
        let (deadline, mut routes) = (Deadline::default(), [None, None]);
        for signal in Signal::BOTH.into_iter().filter(|signal| signal.is_enabled()) {
            let endpoint = destination.endpoints[signal as usize].clone();
            let courier =
                endpoint.map(|endpoint| Courier::new(endpoint, deadline.clone())).transpose()?;
            let file =
                destination.folder.as_ref().map(|folder| Appender::new(folder, signal, writer));
            if courier.is_some() || file.is_some() {
                let store =
                    Store { file, full_copy: destination.full_copy, tally: Tally::default() };
                routes[signal as usize] = Some(Route::start(courier, store)?);
            }
        }
        Ok(Self {
            destination,
            pace,
            deadline,
            routes,
            spans: Batch::default(),
            metrics: Default::default(),
        })
    }

    pub fn span(&mut self, resource: &Arc<Resource>, span: Span) {
        if let Some(request) = self.spans.push(resource, [span]) {
            self.request(request);
        }
    }

    /// Whether the signal leaves the node by another way than the folder.
    #[allow(dead_code, reason = "for sums by node")]
    pub fn has_endpoint(&self, signal: Signal) -> bool {
        self.routes[signal as usize].as_ref().is_some_and(|route| route.has_endpoint)
    }

    /// All of a rank's metrics for one moment. Prometheus needs them in one request.
    pub fn metrics(&mut self, resource: &Arc<Resource>, metrics: Vec<Metric>, audience: Audience) {
        if let Some(request) = self.metrics[audience as usize].push(resource, metrics) {
            self.route(request, audience);
        }
    }

    /// Sends what has been gathered of a signal, without waiting for a full request.
    pub fn flush(&mut self, signal: Signal) {
        match signal {
            Signal::Traces => {
                self.spans.take().into_iter().for_each(|request| self.request(request))
            }
            Signal::Metrics => {
                for audience in Audience::ALL {
                    if let Some(request) = self.metrics[audience as usize].take() {
                        self.route(request, audience);
                    }
                }
            }
        }
    }

    pub fn request(&mut self, request: Request) {
        self.route(request, Audience::Both);
    }

    fn route(&mut self, request: Request, audience: Audience) {
        match &mut self.routes[request.signal() as usize] {
            Some(route) if audience == Audience::Folder => lock(&route.store).keep(&request, false),
            Some(route) if self.pace == Pace::Live && route.has_endpoint => {
                route.offer((request, audience))
            }
            // Fails only if the worker has panicked, which has been printed.
            Some(route) => drop(route.queue.send((request, audience))),
            None => {}
        }
    }

    /// The job has ended: from now on a slow endpoint gets only a few more seconds.
    pub fn hurry(&self) {
        if self.pace == Pace::Live {
            let _ = self.deadline.set(Instant::now() + LAST_CALL);
        }
    }

    pub fn finish(mut self) -> Outcome {
        self.hurry();
        Signal::BOTH.into_iter().for_each(|signal| self.flush(signal));
        let tallies = self.routes.map(|route| route.map(Route::finish).unwrap_or_default());
        Outcome { destination: self.destination, tallies }
    }
}

impl Route {
    fn start(mut courier: Option<Courier>, store: Store) -> std::io::Result<Self> {
        let (queue, requests) = mpsc::sync_channel(QUEUE);
        let (store, has_endpoint) = (Arc::new(Mutex::new(store)), courier.is_some());
        let shared = store.clone();
        let worker = std::thread::Builder::new().name("export".into()).spawn(move || {
            for (request, audience) in requests {
                match &mut courier {
                    Some(courier) => deliver(courier, &request, audience, &shared),
                    None => lock(&shared).keep(&request, false),
                }
            }
            if let Some(courier) = courier {
                courier.stop();
            }
        })?;
        Ok(Self { queue, worker, store, has_endpoint, congested: false })
    }

    fn offer(&mut self, mut request: (Request, Audience)) {
        let until = Instant::now() + if self.congested { Duration::ZERO } else { QUEUE_PATIENCE };
        self.congested = loop {
            match self.queue.try_send(request) {
                Ok(()) => break false,
                Err(TrySendError::Full(back)) if Instant::now() < until => request = back,
                Err(TrySendError::Full((back, _)) | TrySendError::Disconnected((back, _))) => {
                    let problem =
                        format!("the endpoint does not keep up with the {}", back.signal().name());
                    lock(&self.store).give_up(&back, problem);
                    break true;
                }
            }
            std::thread::sleep(Duration::from_millis(1));
        };
    }

    fn finish(self) -> Tally {
        drop(self.queue);
        let crashed = self.worker.join().is_err();
        let mut store = lock(&self.store);
        if crashed {
            store.tally.note("the export stopped early; this is a bug in rankspan".into());
        }
        store.tally.clone()
    }
}

fn deliver(courier: &mut Courier, request: &Request, audience: Audience, store: &Mutex<Store>) {
    let result = courier.deliver(request);
    let mut store = lock(store);
    match result {
        Ok(accepted) => {
            let rejected = accepted.rejected.min(request.items());
            store.tally.delivered += request.items() - rejected;
            store.tally.rejected += rejected;
            if rejected > 0 {
                let (items, why) = (request.signal().items(), courier.quote(&accepted.message));
                store.tally.note(format!("the endpoint rejected some {items} ({why})"));
            }
            if store.full_copy && audience == Audience::Both {
                store.keep(request, true);
            }
        }
        Err(problem) => store.give_up(request, problem),
    }
}

impl Store {
    fn give_up(&mut self, request: &Request, problem: String) {
        self.tally.undelivered += request.items();
        self.tally.note(problem);
        self.keep(request, false);
    }

    fn keep(&mut self, request: &Request, was_delivered: bool) {
        match self.file.as_mut().map(|file| file.append(request)) {
            Some(Ok(())) => self.tally.stored += request.items(),
            Some(Err(error)) => {
                self.tally.lost += if was_delivered { 0 } else { request.items() };
                self.tally.note(format!("{error:#}"));
            }
            None => {}
        }
    }
}

impl Tally {
    fn note(&mut self, problem: String) {
        if self.problems.len() < MOST_PROBLEMS && !self.problems.contains(&problem) {
            say(problem.trim_end());
            self.problems.push(problem);
        }
    }
}

fn lock(store: &Mutex<Store>) -> MutexGuard<'_, Store> {
    store.lock().unwrap_or_else(PoisonError::into_inner)
}
