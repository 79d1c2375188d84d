//! One signal's requests that wait for their endpoint, oldest first.
//!
//! ```text
//! client ◄── backlog ◄── fresh ◄── new requests
//!             in the      in memory,
//!             folder      a few
//! ```
//!
//! When the endpoint fails or falls behind, *all* fresh requests move to the backlog, even the one
//! that is on its way. So the file is in order too, which Prometheus needs when `send` delivers it.

use super::EncodedRequest;
use super::client::Receipt;
use super::counts::{ItemCounts, Warnings};
use super::receipts::ReceiverId;
use super::store::{Line, Removed, Store};
use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

/// Requests that may wait in memory, where one takes under a MiB.
const MOST_FRESH: usize = 3;

pub struct Outbox {
    store: Option<Store>,
    /// `None` without an endpoint.
    receiver: Option<ReceiverId>,
    has_job_ended: Arc<AtomicBool>,
    warnings: Warnings,
    backlog: VecDeque<Line>,
    fresh: VecDeque<Fresh>,
    /// The file has lines that must stay, even when the backlog has been delivered.
    is_file_needed: bool,
    counts: ItemCounts,
}

struct Fresh {
    request: EncodedRequest,
    /// Where it has been copied to already.
    line: Option<Line>,
    wants_copy: bool,
}

impl Outbox {
    pub fn new(
        store: Option<Store>,
        receiver: Option<ReceiverId>,
        has_job_ended: Arc<AtomicBool>,
        warnings: Warnings,
    ) -> Self {
        let (backlog, fresh, counts) = Default::default();
        Self {
            store,
            receiver,
            has_job_ended,
            warnings,
            backlog,
            fresh,
            is_file_needed: false,
            counts,
        }
    }

    /// Takes over the backlog of an agent that was killed.
    pub fn inherit(&mut self) {
        let (Some(store), Some(receiver)) = (&mut self.store, self.receiver) else { return };
        let inherited = store.inherit(receiver);
        self.is_file_needed = !matches!(inherited, Ok(None));
        match inherited {
            Ok(lines) => self.backlog.extend(lines.into_iter().flatten()),
            Err(error) => self.warnings.note(format!("{error:#}")),
        }
        self.counts.stored += self.backlog.iter().map(|line| line.items).sum::<u64>();
    }

    pub fn is_empty(&self) -> bool {
        self.backlog.is_empty() && self.fresh.is_empty()
    }

    /// Whether all that waits is in the folder.
    pub fn is_stored(&self) -> bool {
        self.fresh.is_empty()
    }

    /// With the backlog as undelivered.
    pub fn tally_if_closed(&self) -> ItemCounts {
        let waiting: u64 = self.backlog.iter().map(|line| line.items).sum();
        ItemCounts { undelivered: self.counts.undelivered + waiting, ..self.counts.clone() }
    }

    pub fn is_behind(&self) -> bool {
        !self.backlog.is_empty()
    }

    pub fn is_full(&self) -> bool {
        self.backlog.len() + self.fresh.len() >= MOST_FRESH
    }

    /// Writes a request that is for the folder alone. `is_withheld` keeps `send` from sending it.
    pub fn keep(&mut self, request: &EncodedRequest, is_withheld: bool) {
        self.give_space_back();
        self.is_file_needed = true;
        match self.write(request) {
            Some(line) if is_withheld => self.sign(ReceiverId::ANY, line),
            Some(_) => {}
            None if is_withheld => self.counts.uncopied += request.items,
            None => self.counts.lost += request.items,
        }
    }

    pub fn push(&mut self, request: EncodedRequest, wants_copy: bool) {
        self.give_space_back();
        self.is_file_needed |= wants_copy;
        let line = if wants_copy { self.write(&request) } else { None };
        self.fresh.push_back(Fresh { request, line, wants_copy });
        if self.fresh.len() > MOST_FRESH {
            self.spill();
        }
        // The folder has failed too. The first may be on its way, and the last has the newest totals.
        if self.fresh.len() > MOST_FRESH
            && let Some(dropped) = self.fresh.remove(1)
        {
            self.give_up(&dropped);
        }
    }

    /// Moves the fresh requests to the backlog, as far as the folder takes them.
    pub fn spill(&mut self) {
        while let Some(first) = self.fresh.front() {
            let (request, line) = (first.request.clone(), first.line);
            let Some(line) = line.or_else(|| self.write(&request)) else { return };
            self.fresh.pop_front();
            self.backlog.push_back(line);
        }
    }

    /// The oldest request. It stays here until it is [`taken`](Self::taken) or [`refused`](Self::refused).
    pub fn first(&mut self) -> Option<EncodedRequest> {
        while let (Some(&line), Some(store)) = (self.backlog.front(), &mut self.store) {
            match store.read(line) {
                Ok(request) => return Some(request),
                Err(error) => self.refused(format!("{error:#}")),
            }
        }
        self.fresh.front().map(|first| first.request.clone())
    }

    pub fn taken(&mut self, receipt: Receipt) {
        let (items, line) = if let Some(line) = self.backlog.pop_front() {
            (line.items, Some(line))
        } else if let Some(Fresh { request, line, wants_copy }) = self.fresh.pop_front() {
            self.counts.uncopied += if wants_copy && line.is_none() { request.items } else { 0 };
            (request.items, line)
        } else {
            return;
        };
        self.counts.count_taken(items, receipt, &self.warnings);
        if let (Some(line), Some(receiver)) = (line, self.receiver) {
            self.sign(receiver, line);
        }
        if let Some(store) = &mut self.store
            && self.backlog.is_empty()
            && !self.is_file_needed
        {
            store.clear();
            self.counts.stored = 0;
        }
    }

    /// It must not be tried again as it is, but stays in the folder for when the cause is mended.
    pub fn refused(&mut self, problem: String) {
        self.warnings.note(problem);
        self.is_file_needed = true;
        if let Some(line) = self.backlog.pop_front() {
            self.counts.undelivered += line.items;
        } else if let Some(first) = self.fresh.pop_front() {
            self.give_up(&first);
        }
    }

    /// Leaves in the folder what still waits.
    pub fn close(&mut self) -> ItemCounts {
        self.counts.undelivered += self.backlog.drain(..).map(|line| line.items).sum::<u64>();
        while let Some(first) = self.fresh.pop_front() {
            self.give_up(&first);
        }
        if let (Some(store), Some(receiver)) = (&self.store, self.receiver) {
            store.remove_unneeded_baseline(receiver);
        }
        self.counts.clone()
    }

    /// Lets the job have the file's space when little else is left, and counts what that costs.
    fn give_space_back(&mut self) {
        // The first line of the backlog may be on its way, so that one has to stay.
        let earliest = self.backlog.front().map_or(0, |line| line.start + 1);
        let store = self.store.as_mut().filter(|_| !self.has_job_ended.load(Ordering::Relaxed));
        let Some(removed) = store.and_then(|store| store.shrink_if_needed(earliest)) else {
            return;
        };
        let Removed { from, settled, mut unsettled, problem } = removed;
        self.warnings.note(problem);
        self.counts.stored -= settled + unsettled;
        for fresh in &mut self.fresh {
            unsettled -= fresh.line.take_if(|line| line.start >= from).map_or(0, |line| line.items);
        }
        let waiting = self.backlog.iter().filter(|line| line.start >= from);
        self.counts.undelivered += waiting.map(|line| line.items).sum::<u64>();
        self.backlog.retain(|line| line.start < from);
        self.counts.uncopied += settled;
        self.counts.lost += unsettled;
    }

    fn give_up(&mut self, fresh: &Fresh) {
        self.counts.undelivered += fresh.request.items;
        match fresh.line.or_else(|| self.write(&fresh.request)) {
            Some(_) => self.is_file_needed = true,
            None => self.counts.lost += fresh.request.items,
        }
    }

    fn write(&mut self, request: &EncodedRequest) -> Option<Line> {
        let written =
            self.store.as_mut()?.append(request, self.has_job_ended.load(Ordering::Relaxed));
        let line = written.inspect_err(|error| self.warnings.note(format!("{error:#}"))).ok()?;
        self.counts.stored += line.items;
        Some(line)
    }

    fn sign(&mut self, receiver: ReceiverId, line: Line) {
        if let Some(Err(error)) = self.store.as_mut().map(|store| store.sign(receiver, line)) {
            self.warnings.note(format!("{error:#}"));
        }
    }
}
