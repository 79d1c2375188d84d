//! Delivers what an output folder holds.

use super::endpoint::Endpoint;
use super::{Destination, Exporter, Outcome, Pace, Signal, folder};
use anyhow::Result;
use std::{ops::Range, path::Path};

pub struct Sent {
    pub outcome: Outcome,
    /// How many spans or points stayed behind, for each signal that has some and no endpoint.
    pub without_endpoint: Vec<(u64, Signal)>,
    pub bad_lines: u64,
    pub first_bad_line: Option<anyhow::Error>,
    pub is_complete: bool,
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

/// Moves every time by `shift` nanoseconds. The folder stays as it is.
pub fn send(path: &Path, endpoints: [Option<Endpoint>; 2], shift: i64) -> Result<Sent> {
    let (files, has_endpoint) = (folder::files(path)?, endpoints.each_ref().map(Option::is_some));
    let mut exporter =
        Exporter::start(Destination { endpoints, ..Destination::default() }, "", Pace::Wait)?;
    let (mut left, mut bad_lines, mut first_bad_line) = ([0; 2], 0, None);
    let mut note_bad = |error| {
        bad_lines += 1;
        first_bad_line.get_or_insert(error);
    };
    for file in files {
        let read = folder::read(&file, |request| match request {
            Ok(mut request) if has_endpoint[request.signal() as usize] => {
                request.for_each_time(|time| *time = time.saturating_add_signed(shift));
                if request.items() > 0 {
                    exporter.request(request);
                }
            }
            Ok(request) => left[request.signal() as usize] += request.items(),
            Err(error) => note_bad(error),
        });
        read.unwrap_or_else(&mut note_bad);
    }
    let outcome = exporter.finish();
    let without_endpoint: Vec<_> = left
        .into_iter()
        .zip(Signal::BOTH)
        .filter(|(items, signal)| *items > 0 && signal.is_enabled())
        .collect();
    let is_complete = outcome.is_complete() && without_endpoint.is_empty() && bad_lines == 0;
    Ok(Sent { outcome, without_endpoint, bad_lines, first_bad_line, is_complete })
}
