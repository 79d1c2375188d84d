//! The way out for a signal that the folder does not keep. What its endpoint does not take is counted,
//! unless the signal was only offered to it.

use super::EncodedRequest;
use super::client::RetryingClient;
use super::counts::{ItemCounts, Warnings};
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::time::Instant;

const QUEUED_REQUESTS: usize = 16;

pub struct DirectRoute {
    requests: SyncSender<EncodedRequest>,
    /// For each request that was accepted: its items, and how many of them were rejected.
    answers: Receiver<(u64, u64)>,
    sent: u64,
    is_optional: bool,
    counts: ItemCounts,
}

impl DirectRoute {
    pub fn start(mut client: RetryingClient, warnings: Warnings) -> std::io::Result<Self> {
        let ((requests, inbox), (outbox, answers)) =
            (mpsc::sync_channel(QUEUED_REQUESTS), mpsc::channel());
        let is_optional = client.endpoint().is_optional;
        std::thread::Builder::new().name("export".into()).spawn(move || {
            for request in inbox {
                let request: EncodedRequest = request;
                match client.deliver(&request) {
                    Ok(response) => {
                        response.warning.into_iter().for_each(|warning| warnings.note(warning));
                        let _ = outbox.send((request.items, response.rejected));
                    }
                    Err(_) if is_optional => {}
                    Err(error) => warnings.note(error.problem),
                }
            }
            client.stop();
        })?;
        Ok(Self { requests, answers, sent: 0, is_optional, counts: ItemCounts::default() })
    }

    pub fn send(&mut self, request: EncodedRequest) {
        self.answers
            .try_iter()
            .for_each(|(items, rejected)| self.counts.count_accepted(items, rejected));
        self.sent += request.items;
        let _ = self.requests.try_send(request);
    }

    pub fn finish(self, deadline: Instant) -> ItemCounts {
        let Self { requests, answers, sent, is_optional, mut counts } = self;
        drop(requests);
        while let Ok((items, rejected)) =
            answers.recv_timeout(deadline.saturating_duration_since(Instant::now()))
        {
            counts.count_accepted(items, rejected);
        }
        let undelivered = if is_optional { 0 } else { sent - counts.delivered - counts.rejected };
        ItemCounts { undelivered, ..counts }
    }
}
