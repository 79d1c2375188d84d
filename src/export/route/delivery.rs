//! The thread that sends one signal's pending requests to the endpoint. It never touches a file.

use super::{STALLED, Shared};
use crate::export::EncodedRequest;
use crate::export::client::{DeliveryError, RetryingClient};
use std::time::Duration;

pub fn run(shared: &Shared, mut client: RetryingClient) {
    // An earlier agent's backlog goes first, unless the folder hangs.
    shared.wait_until(|state| state.is_recovered || state.is_storage_blocked_for(STALLED));
    if let Some(baseline) = shared.lock().recovered_baseline.take() {
        client.set_baseline(baseline);
    }
    while let Some(request) = next_request(shared) {
        let result = match client.deliver(&request) {
            Ok(response) => Ok(response),
            Err(DeliveryError { problem, pause: None }) => Err(problem),
            Err(DeliveryError { problem, pause: Some(pause) }) => {
                if wait_to_retry(shared, problem, pause) {
                    continue;
                }
                break;
            }
        };
        if std::mem::take(&mut shared.lock().is_endpoint_down) {
            shared.warnings.note(format!("{} answers again", client.endpoint()));
        }
        let mut response = result.map_err(|problem| shared.warnings.note(problem)).ok();
        if let Some(warning) = response.as_mut().and_then(|response| response.warning.take()) {
            shared.warnings.note(warning);
        }
        let has_dropped = shared.update(|state| {
            let receiver = shared.receiver.filter(|_| response.is_some());
            if let Some(response) = response {
                state.queue.counts.count_accepted(request.items, response.rejected);
                state.unsaved_totals.extend(response.totals);
            }
            state.queue.end_sending(request.items, receiver)
        });
        if has_dropped {
            shared.warn_of_slow_folder();
        }
    }
    client.stop();
    shared.update(|state| {
        state.is_delivery_over = true;
        state.queue.retry_unstorable();
    });
}

/// `None` when the route is closed and nothing more can be sent.
fn next_request(shared: &Shared) -> Option<EncodedRequest> {
    shared.wait_for(|state| {
        let skips_spool = shared.pace.is_live() && state.is_storage_blocked_for(STALLED);
        let request = state.queue.begin_sending(skips_spool);
        let is_rest_unreachable = !state.queue.has_pending() || shared.is_folder_hung(state);
        (request.is_some() || (state.closed_at.is_some() && is_rest_unreachable)).then_some(request)
    })
}

/// Waits for the next try, which the job's end brings forward. False if the failed try was the last.
fn wait_to_retry(shared: &Shared, problem: String, pause: Duration) -> bool {
    if !shared.lock().is_endpoint_down {
        shared.warnings.note(problem);
    }
    let was_last = shared.update(|state| {
        state.is_endpoint_down = true;
        state.closed_at.is_some()
    });
    drop(
        shared.changed.wait_timeout_while(shared.lock(), pause, |state| state.closed_at.is_none()),
    );
    !was_last
}
