//! Delivers what an output folder holds, and has not been delivered there before.

use super::baseline::{self, Baseline};
use super::client::{Deadline, DeliveryError, RetryingClient};
use super::counts::Warnings;
use super::endpoint::Endpoints;
use super::receipts::{Digest, Receipts, ReceiverId};
use super::segment::FileNames;
use super::{Destination, Outcome, PerSignal, Request, Signal, folder};
use anyhow::Result;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{
    io::Write,
    ops::Range,
    path::{Path, PathBuf},
};

/// The file with the time shift of a `send --start now` that is not finished, so that the rest gets the same.
const SHIFT_FILE: &str = "shift-1.sent";

#[derive(Default)]
pub struct Sent {
    pub outcome: Outcome,
    /// The number of requests that were skipped because they have a receipt.
    pub settled: u64,
    /// The spans or points that stayed behind for want of an endpoint.
    pub without_endpoint: PerSignal<u64>,
    pub bad_lines: u64,
    pub first_bad_line: Option<anyhow::Error>,
    pub was_interrupted: bool,
}

struct Sender<'a> {
    clients: PerSignal<Option<RetryingClient>>,
    /// After a failure that may pass nothing more is sent, since that would break the order.
    is_down: PerSignal<bool>,
    /// The delta baseline of the writer whose files are being sent, and its path.
    baseline: (Baseline, PathBuf),
    shift: i64,
    interrupt: &'a AtomicBool,
    warnings: Warnings,
    sent: Sent,
}

/// From the earliest time in the folder to the latest.
pub fn period(path: &Path) -> Result<Range<u64>> {
    let (mut earliest, mut latest) = (u64::MAX, 0);
    for file in folder::files(path)? {
        // `send` reports a damaged file, and delivers the lines before the damage.
        let _ = folder::read(&file, |request| {
            if let Ok(mut request) = request {
                request.for_each_time(|time| {
                    (earliest, latest) = (earliest.min(*time), latest.max(*time))
                });
            }
        });
    }
    Ok(earliest.min(latest)..latest)
}

/// The shift of an earlier `send` that has delivered a part of the folder.
pub fn unfinished_shift(path: &Path) -> Option<i64> {
    std::fs::read_to_string(path.join(SHIFT_FILE)).ok()?.lines().last()?.parse().ok()
}

/// Moves every time by `shift` nanoseconds. Once `interrupt` is set, no further request is begun.
pub fn send(path: &Path, endpoints: Endpoints, shift: i64, interrupt: &AtomicBool) -> Result<Sent> {
    let files = folder::files(path)?;
    let clients = PerSignal::try_from_fn(|signal| {
        let endpoint = endpoints[signal].clone();
        endpoint.map(|endpoint| RetryingClient::new(endpoint, Deadline::default())).transpose()
    })?;
    let (is_down, baseline, warnings, sent) = Default::default();
    let mut sender = Sender { clients, is_down, baseline, shift, interrupt, warnings, sent };
    if shift != 0 {
        // In a folder that cannot be written, the receipts fail too, and that is said.
        let _ = folder::append_to(&path.join(SHIFT_FILE))
            .and_then(|mut file| writeln!(file, "{shift}"));
    }
    for file in files.iter().take_while(|_| !interrupt.load(Ordering::Relaxed)) {
        if let Err(error) = sender.send_file(file) {
            sender.sent.note_bad(error);
        }
    }
    let Sender { mut clients, is_down, mut sent, .. } = sender;
    Signal::all().filter_map(|signal| clients[signal].take()).for_each(RetryingClient::stop);
    sent.was_interrupted = interrupt.load(Ordering::Relaxed);
    sent.outcome.destination = Destination { endpoints, ..Destination::default() };
    let has_begun = sent.settled > 0 || sent.outcome.counts.values().any(|of| of.delivered > 0);
    if shift != 0 && !(has_begun && (sent.was_interrupted || is_down.values().any(|is| *is))) {
        let _ = std::fs::remove_file(path.join(SHIFT_FILE));
    }
    Ok(sent)
}

impl Sent {
    pub fn is_complete(&self) -> bool {
        let is_rest_left =
            self.without_endpoint.values().any(|items| *items > 0) || self.was_interrupted;
        self.outcome.is_complete() && self.bad_lines == 0 && !is_rest_left
    }

    fn note_bad(&mut self, error: anyhow::Error) {
        self.bad_lines += 1;
        self.first_bad_line.get_or_insert(error);
    }
}

impl Sender<'_> {
    fn receiver(&self, signal: Signal) -> ReceiverId {
        let client = self.clients[signal].as_ref();
        client.map_or(ReceiverId::ANY, |client| ReceiverId::new(client.endpoint(), self.shift))
    }

    fn send_file(&mut self, path: &Path) -> Result<()> {
        let mut receipts = Receipts::beside(path);
        let settled = PerSignal::try_from_fn(|signal| receipts.settled(self.receiver(signal)))?;
        let baseline_path =
            baseline::path(&FileNames::of_file(path), self.receiver(Signal::Metrics));
        if let Some(client) = &mut self.clients[Signal::Metrics]
            && client.endpoint().wants_deltas
            && baseline_path != self.baseline.1
        {
            self.baseline = (Baseline::load(baseline_path.clone())?, baseline_path);
            client.set_baseline(self.baseline.0.in_memory());
        }
        folder::read_lines(path, |line| {
            if self.interrupt.load(Ordering::Relaxed) {
                return;
            }
            let digest = Digest::of(line.text);
            if settled.values().any(|of_signal| of_signal.contains(&digest)) {
                return self.sent.settled += 1;
            }
            match line.parse().map(|request| self.send_request(request)) {
                Ok(Some(receiver)) => {
                    if let Err(error) = receipts.add(receiver, digest) {
                        self.warnings.note(format!(
                            "cannot note in the folder what has been delivered ({error}), \
                             so another `send` would deliver it again"
                        ));
                    }
                }
                Ok(None) => {}
                Err(error) => self.sent.note_bad(error),
            }
        })
    }

    /// Gives the receiver, if it took the request.
    fn send_request(&mut self, mut request: Request) -> Option<ReceiverId> {
        let (signal, items) = (request.signal(), request.items());
        if items == 0 || !signal.is_enabled() {
            return None;
        }
        let Some(client) = &mut self.clients[signal] else {
            self.sent.without_endpoint[signal] += items;
            return None;
        };
        request.for_each_time(|time| *time = time.saturating_add_signed(self.shift));
        let (counts, is_down) = (&mut self.sent.outcome.counts[signal], &mut self.is_down[signal]);
        match (!*is_down).then(|| client.deliver(&request.encode())) {
            Some(Ok(response)) => {
                counts.count_accepted(items, response.rejected);
                response.warning.into_iter().for_each(|warning| self.warnings.note(warning));
                if !response.totals.is_empty()
                    && let Err(error) = self.baseline.0.update(response.totals)
                {
                    self.warnings.note(baseline::explain(&error).to_string());
                }
                return Some(self.receiver(signal));
            }
            Some(Err(DeliveryError { problem, pause })) => {
                *is_down = pause.is_some();
                self.warnings.note(problem);
            }
            None => {}
        }
        counts.undelivered += items;
        None
    }
}
