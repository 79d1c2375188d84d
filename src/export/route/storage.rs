//! The thread that does all of one signal's file I/O, always without the queue's lock.

use super::{SPOOL_AFTER_END, Shared, State};
use crate::export::EncodedRequest;
use crate::export::baseline::{self, Baseline, Totals};
use crate::export::queue::Write;
use crate::export::receipts::ReceiverId;
use crate::export::spool::SpoolEntry;
use crate::export::store::Store;
use std::time::Instant;

enum Task {
    SaveTotals(Totals),
    Settle(Vec<(SpoolEntry, Option<ReceiverId>)>),
    Archive(Write),
    Load(SpoolEntry),
    Spool { request: EncodedRequest, wants_copy: bool },
    Close,
}

pub fn run(shared: &Shared, mut store: Store, wants_deltas: bool) {
    let warn = |error: anyhow::Error| shared.warnings.note(format!("{error:#}"));
    let receiver = shared.receiver.filter(|_| wants_deltas);
    let baseline_path = receiver.map(|receiver| baseline::path(&store.names, receiver));
    let baseline = baseline_path.clone().and_then(|path| Baseline::load(path).map_err(warn).ok());
    let (mut baseline, backlog) = (baseline.unwrap_or_default(), store.recover(shared.receiver));
    shared.update(|state| {
        backlog.into_iter().for_each(|entry| state.queue.push_recovered(entry, Instant::now()));
        state.recovered_baseline = Some(baseline.in_memory());
        state.queue.counts.stored = store.items();
        (state.is_recovered, state.storage_busy_since) = (true, None);
    });
    let mut recorded_losses = 0;
    loop {
        let task = shared.wait_for(|state| {
            let task = next_task(shared, state)?;
            (store.has_job_ended, state.storage_busy_since) =
                (state.has_job_ended, Some(Instant::now()));
            Some(task)
        });
        let is_last = matches!(task, Task::Close);
        match task {
            Task::SaveTotals(totals) => {
                baseline.update(totals).unwrap_or_else(|error| warn(baseline::explain(&error)));
            }
            Task::Settle(entries) => {
                entries.into_iter().for_each(|(entry, receiver)| store.settle(entry, receiver));
            }
            Task::Archive(write) => {
                let result = store.archive(&write.request, write.receipt).map_err(warn);
                let mut state = shared.lock();
                state.writing = None;
                result.unwrap_or_else(|()| state.queue.count_unwritten(&write));
            }
            Task::Load(entry) => {
                let request = store.read(entry).map_err(warn).ok();
                shared.lock().queue.loaded(request);
            }
            Task::Spool { request, wants_copy } => {
                let entry = store.spool(&request, wants_copy).map_err(warn).ok();
                shared.lock().queue.end_spooling(entry, request.items, wants_copy);
            }
            Task::Close => {}
        }
        let (changes, stored) = (store.take_changes(), store.items());
        let losses = shared.update(|State { queue, .. }| {
            changes.evicted.iter().for_each(|segment| queue.evict(*segment));
            queue.counts.stored = stored;
            queue.counts.thinned += changes.thinned;
            queue.counts.lost += changes.removed;
            let counts = if is_last { queue.final_counts() } else { queue.counts.clone() };
            counts.lost + counts.uncopied
        });
        store.record_losses(losses - std::mem::replace(&mut recorded_losses, losses));
        if is_last {
            break;
        }
        shared.update(|state| state.storage_busy_since = None);
    }
    store.close(baseline_path);
    shared.update(|state| (state.is_storage_over, state.storage_busy_since) = (true, None));
}

fn next_task(shared: &Shared, state: &mut State) -> Option<Task> {
    let queue = &mut state.queue;
    let is_overdue = state.closed_at.is_some_and(|time| time.elapsed() >= SPOOL_AFTER_END)
        || queue.is_endpoint_behind(Instant::now());
    if state.is_endpoint_down || state.is_delivery_over || (shared.pace.is_live() && is_overdue) {
        queue.spool_all();
    }
    if !state.unsaved_totals.is_empty() {
        Some(Task::SaveTotals(std::mem::take(&mut state.unsaved_totals)))
    } else if !queue.settled.is_empty() {
        Some(Task::Settle(std::mem::take(&mut queue.settled)))
    } else if let Some(write) = queue.next_write() {
        state.writing = Some((write.request.items, write.receipt.is_some()));
        Some(Task::Archive(write))
    } else if let Some((request, wants_copy)) = queue.begin_spooling() {
        Some(Task::Spool { request, wants_copy })
    } else if state.is_delivery_over {
        state.closed_at.map(|_| Task::Close)
    } else {
        queue.next_to_load().map(Task::Load)
    }
}
