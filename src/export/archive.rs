//! The requests that one writer keeps for `report`. Unlike the spool, the archive may be thinned.
//!
//! Thinning merges two neighbouring segments into one of about half their size. It takes the pair
//! that stands for the fewest original segments, so the whole past ends up about equally dense.

use super::losses::ThinnedPeriod;
use super::receipts::{Digest, Receipts};
use super::segment::{self, FileNames, Segment};
use super::{Request, Signal, folder, thinning};
use anyhow::Result;
use std::ops::Range;

/// The newest data is thinned only when it takes more than half of the archive.
const RECENT_NS: u64 = 300_000_000_000;

#[derive(Default)]
pub struct Archive {
    /// Oldest first.
    pub segments: Vec<Segment>,
}

/// The result of one round of thinning.
pub struct Thinned {
    pub items: u64,
    pub period: Option<ThinnedPeriod>,
}

impl Archive {
    pub fn bytes(&self) -> u64 {
        self.segments.iter().map(|segment| segment.bytes).sum()
    }

    pub fn insert(&mut self, segment: Segment) {
        let index = self.segments.partition_point(|other| other.number < segment.number);
        self.segments.insert(index, segment);
    }

    /// Ends the newest segment, so that the next request begins another.
    pub fn rotate(&mut self) {
        self.segments.iter_mut().for_each(Segment::close);
    }

    fn segments_to_thin(&self) -> Range<usize> {
        let newest = self.segments.iter().map(|segment| segment.latest).max().unwrap_or(0);
        let (half, mut bytes) = (self.bytes() / 2, 0);
        let recent = self.segments.iter().rev().take_while(|segment| {
            bytes += segment.bytes;
            segment.latest.saturating_add(RECENT_NS) >= newest && bytes <= half
        });
        let old = &self.segments[..self.segments.len() - recent.count()];
        let pairs = old.windows(2).enumerate();
        match pairs.min_by_key(|(_, pair)| pair[0].merged + pair[1].merged) {
            Some((first, _)) => first..first + 2,
            None => 0..self.segments.len().min(2),
        }
    }

    /// `None` if nothing more can be removed. `on_progress` is called for each line that is read.
    pub fn thin(
        &mut self,
        signal: Signal,
        names: &FileNames,
        on_progress: &dyn Fn(),
    ) -> Result<Option<Thinned>> {
        let chosen = self.segments_to_thin();
        let inputs = &self.segments[chosen.clone()];
        let Some(first) = inputs.first() else { return Ok(None) };
        let mut filter = thinning::filter_for(signal, chosen.start == 0);
        for input in inputs {
            for_each_request(input, |_, request| {
                on_progress();
                filter.survey(&request);
                Ok(())
            })?;
        }
        let period = filter.decide();

        let mut output = Segment::create(names.with_suffix("thinning"), first.number)?;
        let (mut removed, mut receipts) = (0, Vec::new());
        let written = inputs.iter().try_for_each(|input| {
            let delivered = input.receipts.by_request()?;
            for_each_request(input, |digest, mut request| {
                on_progress();
                let before = request.items();
                filter.apply(&mut request);
                removed += before - request.items();
                if request.items() > 0 {
                    let json = request.encode().to_json();
                    output.append(&segment::compress(&json)?, request.items(), input.latest)?;
                    let receivers = delivered.get(&digest).into_iter().flatten();
                    receipts.extend(receivers.map(|receiver| (*receiver, Digest::of(&json))));
                }
                Ok(())
            })
        });
        let is_useful = removed > 0 || inputs.len() > 1;
        // The old receipts stay until the rename, so that a kill never leaves a request without its own.
        let replaced = written.and_then(|()| {
            if is_useful {
                Receipts::beside(&first.path).add_all(&receipts)?;
                output.rename(first.path.clone())?;
            }
            Ok(())
        });
        if replaced.is_err() || !is_useful {
            let _ = std::fs::remove_file(&output.path);
            return replaced.map(|()| None);
        }
        let _ = output.receipts.replace(&receipts);
        output.merged = inputs.iter().map(|input| input.merged).sum();
        self.segments.splice(chosen, [output]).skip(1).for_each(Segment::remove);
        Ok(Some(Thinned { items: removed, period }))
    }
}

fn for_each_request(
    segment: &Segment,
    mut each: impl FnMut(Digest, Request) -> Result<()>,
) -> Result<()> {
    let mut result = Ok(());
    folder::read_lines(&segment.path, |line| {
        if result.is_ok() {
            result = line.parse().and_then(|request| each(Digest::of(line.text), request));
        }
    })?;
    result
}
