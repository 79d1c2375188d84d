//! The requests that wait in the folder for an endpoint. Unlike the archive, the spool is never
//! thinned: a request leaves it by being delivered or refused, or is counted as undelivered.

use super::EncodedRequest;
use super::folder;
use super::receipts::{Digest, ReceiverId};
use super::segment::Segment;
use anyhow::{Context, Result};
use std::collections::VecDeque;

#[derive(Default)]
pub struct Spool {
    /// Oldest first.
    pub segments: VecDeque<SpoolSegment>,
}

pub struct SpoolSegment {
    pub segment: Segment,
    /// The number of its requests that the endpoint has neither taken nor refused.
    pub waiting: u64,
    /// The segment moves to the archive when nothing in it waits any more. Others are removed.
    pub is_kept: bool,
}

/// Where a request is in the spool.
#[derive(Clone, Copy)]
pub struct SpoolEntry {
    pub segment: u64,
    pub offset: u64,
    pub digest: Digest,
    pub items: u64,
}

impl Spool {
    pub fn bytes(&self) -> u64 {
        self.segments.iter().map(|spooled| spooled.segment.bytes).sum()
    }

    fn position(&self, entry: SpoolEntry) -> Option<usize> {
        self.segments.iter().position(|spooled| spooled.segment.number == entry.segment)
    }

    pub fn read(&self, entry: SpoolEntry) -> Result<EncodedRequest> {
        let index = self.position(entry).context("a request has left the spool")?;
        let segment = &self.segments[index].segment;
        let line = segment.read_line(entry.offset).map_err(Into::into);
        let request = line.and_then(|line| folder::parse(&line));
        Ok(request
            .with_context(|| format!("cannot read {} back", segment.path.display()))?
            .encode())
    }

    /// Notes that `receiver` has taken the request, or with `None` that the request was refused.
    pub fn settle(
        &mut self,
        entry: SpoolEntry,
        receiver: Option<ReceiverId>,
    ) -> std::io::Result<()> {
        let Some(index) = self.position(entry) else { return Ok(()) };
        let spooled = &mut self.segments[index];
        spooled.waiting -= 1;
        spooled.is_kept |= receiver.is_none();
        receiver.map_or(Ok(()), |receiver| spooled.segment.receipts.add(receiver, entry.digest))
    }

    pub fn take_settled(&mut self) -> Option<SpoolSegment> {
        self.segments.remove(self.segments.iter().position(|spooled| spooled.waiting == 0)?)
    }
}
