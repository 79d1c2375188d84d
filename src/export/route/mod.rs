//! One signal's way out of the process: a queue, a thread for the endpoint and a thread for the
//! folder. Either thread may block for ever without holding up the other or the agent.

mod delivery;
mod storage;

use super::baseline::{Baseline, Totals};
use super::client::RetryingClient;
use super::counts::{ItemCounts, Warnings};
use super::limits::LimitOptions;
use super::queue::{LOSSLESS_EXTRA_BYTES, Queue, Write};
use super::receipts::ReceiverId;
use super::segment::FileNames;
use super::store::Store;
use super::{EncodedRequest, MetricsTarget, Pace, Signal};
use crate::model::say;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::{Builder, JoinHandle};
use std::time::{Duration, Instant};

/// Conditions that depend on the time are checked this often, and less often while there is nothing to do.
const POLL: Duration = Duration::from_millis(250);
const IDLE_POLL: Duration = Duration::from_secs(5);
/// Delivery stops waiting for the spool when one file operation has taken this long.
const STALLED: Duration = Duration::from_secs(2);
/// How long a job that has ended waits for an endpoint that has not answered yet, and for one that has.
const FIRST_ANSWER: Duration = Duration::from_millis(750);
const FURTHER_ANSWER: Duration = Duration::from_secs(2);
/// After the job's end, what the endpoint has not taken within this time is spooled, because a
/// scheduler may kill the agent before the last try has ended.
const SPOOL_AFTER_END: Duration = Duration::from_millis(500);

pub struct RouteOptions {
    pub signal: Signal,
    pub names: FileNames,
    pub limits: LimitOptions,
    pub pace: Pace,
    pub full_copy: bool,
}

pub struct Route {
    shared: Arc<Shared>,
    storage: JoinHandle<()>,
    delivery: Option<JoinHandle<()>>,
    full_copy: bool,
}

struct Shared {
    state: Mutex<State>,
    changed: Condvar,
    pace: Pace,
    /// `None` without an endpoint.
    receiver: Option<ReceiverId>,
    warnings: Warnings,
    /// What to tell the user when the folder does not keep up.
    slow_folder_warning: String,
}

#[derive(Default)]
struct State {
    queue: Queue,
    /// The last try to deliver has failed in a way that may pass.
    is_endpoint_down: bool,
    has_job_ended: bool,
    /// When the last request was queued.
    closed_at: Option<Instant>,
    /// The storage thread has looked for the files of an earlier agent.
    is_recovered: bool,
    /// The delivery thread has ended, or there is none.
    is_delivery_over: bool,
    is_storage_over: bool,
    /// When the storage thread last made progress. `None` while it is idle.
    storage_busy_since: Option<Instant>,
    /// The items of the archive's request that is being written, and whether it has a receipt.
    writing: Option<(u64, bool)>,
    /// The totals of an earlier agent's deltas, on their way to the delivery thread.
    recovered_baseline: Option<Baseline>,
    /// The totals of delivered deltas, on their way to the storage thread.
    unsaved_totals: Totals,
}

impl State {
    fn is_storage_blocked_for(&self, duration: Duration) -> bool {
        self.storage_busy_since.is_some_and(|since| since.elapsed() >= duration)
    }

    fn is_idle(&self) -> bool {
        self.is_recovered
            && !self.has_job_ended
            && self.closed_at.is_none()
            && !self.queue.has_pending()
    }

    fn final_counts(&self) -> ItemCounts {
        let mut counts = self.queue.final_counts();
        match self.writing {
            Some((items, true)) => counts.uncopied += items,
            Some((items, false)) => counts.lost += items,
            None => {}
        }
        counts
    }
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Changes the state, and wakes the other threads.
    fn update<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let result = change(&mut self.lock());
        self.changed.notify_all();
        result
    }

    fn wait_for<T>(&self, mut ready: impl FnMut(&mut State) -> Option<T>) -> T {
        let mut state = self.lock();
        loop {
            if let Some(result) = ready(&mut state) {
                return result;
            }
            let pause = if state.is_idle() { IDLE_POLL } else { POLL };
            let waited = self.changed.wait_timeout(state, pause);
            state = waited.unwrap_or_else(PoisonError::into_inner).0;
        }
    }

    fn wait_until(&self, mut is_ready: impl FnMut(&mut State) -> bool) {
        self.wait_for(|state| is_ready(state).then_some(()));
    }

    fn is_folder_hung(&self, state: &State) -> bool {
        self.pace.folder_timeout().is_some_and(|timeout| state.is_storage_blocked_for(timeout))
    }

    fn warn_of_slow_folder(&self) {
        self.warnings.note(self.slow_folder_warning.clone());
    }
}

impl Route {
    pub fn start(
        options: RouteOptions,
        client: Option<RetryingClient>,
        warnings: Warnings,
    ) -> std::io::Result<Self> {
        let RouteOptions { signal, names, limits, pace, full_copy } = options;
        let mut state = State {
            is_delivery_over: client.is_none(),
            storage_busy_since: Some(Instant::now()),
            ..State::default()
        };
        if pace == Pace::Lossless {
            state.queue.extra_bytes = LOSSLESS_EXTRA_BYTES;
        }
        let shared = Arc::new(Shared {
            state: Mutex::new(state),
            changed: Condvar::new(),
            pace,
            receiver: client.as_ref().map(|client| ReceiverId::new(client.endpoint(), 0)),
            warnings: warnings.clone(),
            slow_folder_warning: format!(
                "writing to {} hangs or does not keep up, so some data is dropped and counted; \
                 name a folder on another file system in --out, or lower --sample",
                names.folder.display()
            ),
        });
        let own = shared.clone();
        let on_progress = Box::new(move || own.lock().storage_busy_since = Some(Instant::now()));
        let store = Store::new(names, signal, limits, warnings, on_progress);
        let wants_deltas = client.as_ref().is_some_and(|client| client.endpoint().wants_deltas);
        let own = shared.clone();
        let storage = Builder::new().name("store".into());
        let storage = storage.spawn(move || storage::run(&own, store, wants_deltas))?;
        let own = shared.clone();
        let deliver = |client| {
            Builder::new().name("export".into()).spawn(move || delivery::run(&own, client))
        };
        Ok(Self { storage, delivery: client.map(deliver).transpose()?, shared, full_copy })
    }

    pub fn has_endpoint(&self) -> bool {
        self.delivery.is_some()
    }

    /// Whether a thread has panicked, so that waiting for it would never end.
    fn is_broken(&self, state: &State) -> bool {
        let delivery_has_ended = self.delivery.as_ref().is_some_and(JoinHandle::is_finished);
        (self.storage.is_finished() && !state.is_storage_over)
            || (delivery_has_ended && !state.is_delivery_over)
    }

    /// Whether the queue is long, and waiting would make it shorter.
    fn is_worth_waiting(&self, state: &State) -> bool {
        state.queue.is_backed_up(state.is_endpoint_down)
            && !self.shared.is_folder_hung(state)
            && !self.is_broken(state)
    }

    pub fn is_backed_up(&self) -> bool {
        let state = self.shared.lock();
        !state.has_job_ended && self.is_worth_waiting(&state)
    }

    /// Waits for room, but never while a live job runs.
    pub fn send(&self, request: EncodedRequest, target: MetricsTarget) {
        let shared = &self.shared;
        shared.wait_until(|state| {
            (shared.pace.is_live() && !state.has_job_ended) || !self.is_worth_waiting(state)
        });
        let has_dropped = shared.update(|state| {
            if self.has_endpoint() && target != MetricsTarget::Folder {
                let wants_copy = self.full_copy && target == MetricsTarget::Both;
                return state.queue.push_pending(request, wants_copy, Instant::now());
            }
            let receipt = self.has_endpoint().then_some(ReceiverId::ANY);
            state.queue.push_write(Write { request, receipt })
        });
        if has_dropped {
            shared.warn_of_slow_folder();
        }
    }

    pub fn note_job_end(&self) {
        self.shared.update(|state| {
            if !std::mem::replace(&mut state.has_job_ended, true) {
                state.queue.retry_unstorable();
            }
        });
    }

    /// No more requests will come. Delivery and storage go on.
    pub fn close(&self) {
        self.shared.update(|state| state.closed_at = Some(Instant::now()));
    }

    /// Waits while the endpoint keeps answering, and then spools what is left. Gives the counts that
    /// hold if the process is killed now, unless the folder cannot take the rest.
    pub fn store_rest(&self, mut since: Instant) -> Option<ItemCounts> {
        let mut delivered = self.shared.lock().queue.counts.delivered;
        self.shared.wait_until(|state| {
            if state.queue.counts.delivered != delivered {
                (delivered, since) = (state.queue.counts.delivered, Instant::now());
            }
            let timeout = if delivered == 0 { FIRST_ANSWER } else { FURTHER_ANSWER };
            !state.queue.has_pending() || state.is_endpoint_down || since.elapsed() > timeout
        });
        self.shared.update(|state| state.queue.spool_all());
        self.shared.wait_for(|state| {
            // With nothing pending both threads are about to end, and `finish` waits for that.
            let is_waiting = state.queue.has_pending() && !self.is_broken(state);
            if !is_waiting || state.queue.has_unstorable() || self.shared.is_folder_hung(state) {
                return Some(None);
            }
            let is_stored = state.queue.is_stored() && state.storage_busy_since.is_none();
            is_stored.then(|| Some(state.final_counts()))
        })
    }

    /// Waits for the last try to deliver, and for the folder unless it hangs.
    pub fn finish(self) -> ItemCounts {
        let (counts, is_broken, is_stored) = self.shared.wait_for(|state| {
            let is_broken = self.is_broken(state);
            let is_done = state.is_storage_over || self.shared.is_folder_hung(state);
            (is_broken || (state.is_delivery_over && is_done))
                .then(|| (state.final_counts(), is_broken, state.is_storage_over))
        });
        if is_broken {
            say("the export stopped early; this is a bug in rankspan");
        } else if !is_stored && counts.lost + counts.uncopied > 0 {
            self.shared.warn_of_slow_folder();
        }
        counts
    }
}
