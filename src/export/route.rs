//! One signal's two threads. One puts requests into the outbox, and the other delivers them from it,
//! so that an endpoint that hangs holds up neither the folder nor the agent.

use super::client::{DeliveryError, RetryingClient};
use super::counts::{ItemCounts, Warnings};
use super::outbox::Outbox;
use super::{EncodedRequest, MetricsTarget, Pace};
use crate::model::say;
use std::sync::mpsc::{self, SyncSender};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::{Builder, JoinHandle};
use std::time::{Duration, Instant};

/// How long a live job's request may wait for room in memory, before it goes to the folder.
const RETRY_PERIOD: Duration = Duration::from_millis(500);
/// How long a job that has ended waits for an endpoint that has not answered yet, and for one that has.
const FIRST_ANSWER: Duration = Duration::from_millis(750);
const FURTHER_ANSWER: Duration = Duration::from_secs(2);

pub struct Route {
    queue: SyncSender<(EncodedRequest, MetricsTarget)>,
    intake: JoinHandle<()>,
    delivery: Option<JoinHandle<()>>,
    shared: Arc<Shared>,
    pace: Pace,
}

/// It takes no more requests, and may still be delivering.
pub struct ClosedRoute {
    has_panicked: bool,
    delivery: Option<JoinHandle<()>>,
    shared: Arc<Shared>,
    pace: Pace,
}

struct Shared {
    state: Mutex<State>,
    changed: Condvar,
    warnings: Warnings,
}

struct State {
    outbox: Outbox,
    /// The last try has failed in a way that may pass.
    is_down: bool,
    /// No more requests will come.
    is_closed: bool,
}

impl Route {
    pub fn start(
        mut outbox: Outbox,
        client: Option<RetryingClient>,
        pace: Pace,
        full_copy: bool,
        warnings: Warnings,
    ) -> std::io::Result<Self> {
        outbox.inherit();
        let state = Mutex::new(State { outbox, is_down: false, is_closed: false });
        let shared = Arc::new(Shared { state, changed: Condvar::new(), warnings });
        let (queue, requests) = mpsc::sync_channel::<(EncodedRequest, MetricsTarget)>(1);
        let (own, has_endpoint) = (shared.clone(), client.is_some());
        let intake = Builder::new().name("store".into()).spawn(move || {
            for (request, target) in requests {
                if has_endpoint && target != MetricsTarget::Folder {
                    own.put(request, full_copy && target == MetricsTarget::Both, pace);
                } else {
                    own.lock().outbox.keep(&request, has_endpoint);
                }
            }
        })?;
        let own = shared.clone();
        let deliver =
            |client| Builder::new().name("export".into()).spawn(move || own.deliver(client));
        Ok(Self { queue, intake, delivery: client.map(deliver).transpose()?, shared, pace })
    }

    pub fn has_endpoint(&self) -> bool {
        self.delivery.is_some()
    }

    pub fn send(&self, request: EncodedRequest, target: MetricsTarget) {
        // Fails only if the thread has panicked, which `finish` reports.
        let _ = self.queue.send((request, target));
    }

    /// Waits until no more will be stored. Delivery goes on.
    pub fn close(self) -> ClosedRoute {
        drop(self.queue);
        let has_panicked = self.intake.join().is_err();
        self.shared.lock().is_closed = true;
        self.shared.changed.notify_all();
        ClosedRoute { has_panicked, delivery: self.delivery, shared: self.shared, pace: self.pace }
    }
}

impl ClosedRoute {
    /// Waits while the endpoint keeps answering, and then moves what is left to the folder. Gives the
    /// counts that holds if we are killed now, unless the folder cannot take the rest.
    pub fn store_rest(&self, mut since: Instant) -> Option<ItemCounts> {
        loop {
            let delivered = self.shared.lock().outbox.tally_if_closed().delivered;
            let patience = if delivered == 0 { FIRST_ANSWER } else { FURTHER_ANSWER };
            let is_unchanged =
                |state: &mut State| state.outbox.tally_if_closed().delivered == delivered;
            let mut state =
                self.shared.wait_while(patience.saturating_sub(since.elapsed()), |state| {
                    !state.outbox.is_empty() && !state.is_down && is_unchanged(state)
                });
            if state.outbox.is_empty() || is_unchanged(&mut state) {
                state.outbox.spill();
                return state.outbox.is_stored().then(|| state.outbox.tally_if_closed());
            }
            since = Instant::now();
        }
    }

    /// Waits for the last try.
    pub fn finish(self) -> ItemCounts {
        // A scheduler may kill us before the last try has ended.
        let is_busy = |state: &mut State| !state.outbox.is_empty();
        if self.pace == Pace::Live {
            self.shared.wait_while(RETRY_PERIOD, is_busy).outbox.spill();
        }
        if self.delivery.map_or(Ok(()), JoinHandle::join).is_err() || self.has_panicked {
            say("the export stopped early; this is a bug in rankspan");
        }
        self.shared.lock().outbox.close()
    }
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn wait_while(
        &self,
        longest: Duration,
        condition: impl FnMut(&mut State) -> bool,
    ) -> MutexGuard<'_, State> {
        let waited = self.changed.wait_timeout_while(self.lock(), longest, condition);
        waited.unwrap_or_else(PoisonError::into_inner).0
    }

    fn put(&self, request: EncodedRequest, wants_copy: bool, pace: Pace) {
        let patience = if pace == Pace::Live { RETRY_PERIOD } else { Duration::MAX };
        let mut state = self.wait_while(patience, |State { outbox, is_down, .. }| {
            outbox.is_full() && !*is_down && !(pace == Pace::Live && outbox.is_behind())
        });
        state.outbox.push(request, wants_copy);
        if state.is_down {
            state.outbox.spill();
        }
        self.changed.notify_all();
    }

    fn deliver(&self, mut client: RetryingClient) {
        let is_idle = |state: &mut State| state.outbox.is_empty() && !state.is_closed;
        loop {
            let mut state = self.wait_while(Duration::MAX, is_idle);
            let (request, is_closed) = (state.outbox.first(), state.is_closed);
            drop(state);
            let Some(request) = request else { if is_closed { break } else { continue } };
            match client.deliver(&request) {
                Ok(receipt) => self.settle(&client, |outbox| outbox.taken(receipt)),
                Err(DeliveryError { problem, pause: None }) => {
                    self.settle(&client, |outbox| outbox.refused(problem));
                }
                Err(DeliveryError { problem, pause: Some(pause) }) => {
                    let is_worth_another_try = self.sit_out(problem, pause);
                    if !is_worth_another_try {
                        break;
                    }
                }
            }
        }
        client.stop();
    }

    fn settle(&self, client: &RetryingClient, outcome: impl FnOnce(&mut Outbox)) {
        let mut state = self.lock();
        if std::mem::take(&mut state.is_down) {
            self.warnings.note(format!("{} answers again", client.endpoint()));
        }
        outcome(&mut state.outbox);
        self.changed.notify_all();
    }

    /// Waits for the next try, which the job's end brings forward. False if that was the last one.
    fn sit_out(&self, problem: String, pause: Duration) -> bool {
        let mut state = self.lock();
        if !std::mem::replace(&mut state.is_down, true) {
            self.warnings.note(problem);
        }
        state.outbox.spill();
        self.changed.notify_all();
        let was_last = state.is_closed;
        drop(state);
        drop(self.wait_while(pause, |state| !state.is_closed));
        !was_last
    }
}
