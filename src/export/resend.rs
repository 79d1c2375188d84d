//! Delivers what an output folder holds, and has not been delivered there before.

use super::courier::{Courier, Deadline, Setback};
use super::endpoint::Endpoint;
use super::receipts::{Addressee, Digest, Receipts};
use super::tally::Problems;
use super::{Destination, Outcome, Request, Signal, folder};
use anyhow::Result;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{io::Write, ops::Range, path::Path};

/// Has the shift of a `send --start now` that is not finished, so that the rest gets the same.
const SHIFT_FILE: &str = "shift-1.sent";

#[derive(Default)]
pub struct Sent {
    pub outcome: Outcome,
    /// Requests that were left out, by their receipts.
    pub settled: u64,
    /// By signal: the spans or points that stayed behind for want of an endpoint.
    pub without_endpoint: [u64; 2],
    pub bad_lines: u64,
    pub first_bad_line: Option<anyhow::Error>,
    pub was_interrupted: bool,
}

struct Sender<'a> {
    /// By signal.
    couriers: [Option<Courier>; 2],
    /// By signal. After a failure that may pass nothing more is sent, since that would break the order.
    is_down: [bool; 2],
    shift: i64,
    interrupt: &'a AtomicBool,
    problems: Problems,
    sent: Sent,
}

/// From the earliest time in the folder to the latest.
pub fn period(path: &Path) -> Result<Range<u64>> {
    let (mut earliest, mut latest) = (u64::MAX, 0);
    for file in folder::files(path)? {
        folder::read(&file, |request| {
            if let Ok(mut request) = request {
                request.for_each_time(|time| {
                    (earliest, latest) = (earliest.min(*time), latest.max(*time))
                });
            }
        })?;
    }
    Ok(earliest.min(latest)..latest)
}

/// The shift of an earlier `send` that has delivered a part of the folder.
pub fn unfinished_shift(path: &Path) -> Option<i64> {
    std::fs::read_to_string(path.join(SHIFT_FILE)).ok()?.lines().last()?.parse().ok()
}

/// Moves every time by `shift` nanoseconds. Once `interrupt` is set, no further request is begun.
pub fn send(
    path: &Path,
    endpoints: [Option<Endpoint>; 2],
    shift: i64,
    interrupt: &AtomicBool,
) -> Result<Sent> {
    let files = folder::files(path)?;
    let [traces, metrics] = endpoints.clone().map(|endpoint| {
        endpoint.map(|endpoint| Courier::new(endpoint, Deadline::default())).transpose()
    });
    let (couriers, (problems, sent)) = ([traces?, metrics?], Default::default());
    let mut sender = Sender { couriers, is_down: [false; 2], shift, interrupt, problems, sent };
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
    let Sender { couriers, is_down, mut sent, .. } = sender;
    couriers.into_iter().flatten().for_each(Courier::stop);
    sent.was_interrupted = interrupt.load(Ordering::Relaxed);
    sent.outcome.destination = Destination { endpoints, ..Destination::default() };
    let has_begun = sent.settled > 0 || sent.outcome.tallies.iter().any(|of| of.delivered > 0);
    if shift != 0 && !(has_begun && (sent.was_interrupted || is_down.contains(&true))) {
        let _ = std::fs::remove_file(path.join(SHIFT_FILE));
    }
    Ok(sent)
}

impl Sent {
    pub fn is_complete(&self) -> bool {
        let is_rest_left = self.without_endpoint != [0; 2] || self.was_interrupted;
        self.outcome.is_complete() && self.bad_lines == 0 && !is_rest_left
    }

    fn note_bad(&mut self, error: anyhow::Error) {
        self.bad_lines += 1;
        self.first_bad_line.get_or_insert(error);
    }
}

impl Sender<'_> {
    fn addressee(&self, signal: Signal) -> Addressee {
        let courier = self.couriers[signal as usize].as_ref();
        courier.map_or(Addressee::ANY, |courier| Addressee::new(courier.endpoint(), self.shift))
    }

    fn send_file(&mut self, path: &Path) -> Result<()> {
        let mut receipts = Receipts::beside(path);
        let [traces, metrics] = Signal::BOTH.map(|signal| receipts.settled(self.addressee(signal)));
        let settled = [traces?, metrics?];
        let baseline = receipts.baseline_path(self.addressee(Signal::Metrics));
        if let Some(courier) = &mut self.couriers[Signal::Metrics as usize] {
            courier.use_baseline(baseline)?;
        }
        folder::read_lines(path, |line| {
            if self.interrupt.load(Ordering::Relaxed) {
                return;
            }
            let digest = Digest::of(line.text);
            if settled.iter().any(|of_signal| of_signal.contains(&digest)) {
                return self.sent.settled += 1;
            }
            match line.parse().map(|request| self.send_request(request)) {
                Ok(Some(addressee)) => {
                    if let Err(error) = receipts.add(addressee, digest) {
                        self.problems.note(format!(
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

    /// Says who has taken it.
    fn send_request(&mut self, mut request: Request) -> Option<Addressee> {
        let (signal, items) = (request.signal(), request.items());
        if items == 0 || !signal.is_enabled() {
            return None;
        }
        let Some(courier) = &mut self.couriers[signal as usize] else {
            self.sent.without_endpoint[signal as usize] += items;
            return None;
        };
        request.for_each_time(|time| *time = time.saturating_add_signed(self.shift));
        let (tally, is_down) =
            (&mut self.sent.outcome.tallies[signal as usize], &mut self.is_down[signal as usize]);
        match (!*is_down).then(|| courier.deliver(&request.to_parcel())) {
            Some(Ok(receipt)) => {
                tally.count_taken(items, receipt, &self.problems);
                return Some(self.addressee(signal));
            }
            Some(Err(Setback { problem, pause })) => {
                *is_down = pause.is_some();
                self.problems.note(problem);
            }
            None => {}
        }
        tally.undelivered += items;
        None
    }
}
