//! One writer's files of one signal: its archive and its spool, which share one budget.
//!
//! A request is in one of the two, never in both, so every reader can take all files as they are.
//! Every function here may block, and runs on the signal's storage thread.

use super::archive::Archive;
use super::counts::Warnings;
use super::limits::{LimitOptions, Limits};
use super::losses::LossRecord;
use super::receipts::{Digest, ReceiverId};
use super::segment::{self, FileNames, Segment};
use super::spool::{Spool, SpoolEntry, SpoolSegment};
use super::{EncodedRequest, Signal, folder};
use crate::model::say;
use anyhow::{Result, anyhow, bail};
use std::{fs, io};

/// Thinning reads two segments at a time, and other writes wait for it meanwhile.
const LARGEST_SEGMENT: u64 = 4 << 20;
const SEGMENTS_IN_A_BUDGET: u64 = 16;

pub struct Store {
    signal: Signal,
    pub names: FileNames,
    limits: Limits,
    archive: Archive,
    spool: Spool,
    next_number: u64,
    record: LossRecord,
    saved_record: LossRecord,
    pub has_job_ended: bool,
    changes: Changes,
    warnings: Warnings,
    /// Called during long work, so that it is not taken for a hang.
    on_progress: Box<dyn Fn() + Send>,
}

/// What making room has cost since the last [`Store::take_changes`].
#[derive(Default)]
pub struct Changes {
    pub thinned: u64,
    /// Items in segments that were removed to leave the space to the job.
    pub removed: u64,
    /// The numbers of segments that left the spool while requests in them were waiting.
    pub evicted: Vec<u64>,
}

impl Store {
    /// Does no I/O.
    pub fn new(
        names: FileNames,
        signal: Signal,
        limits: LimitOptions,
        warnings: Warnings,
        on_progress: Box<dyn Fn() + Send>,
    ) -> Self {
        Self {
            signal,
            limits: Limits::new(limits, &names.folder, signal),
            names,
            archive: Archive::default(),
            spool: Spool::default(),
            next_number: 1,
            record: LossRecord::default(),
            saved_record: LossRecord::default(),
            has_job_ended: false,
            changes: Changes::default(),
            warnings,
            on_progress,
        }
    }

    /// Takes over the files of an earlier agent of this run, and gives what `receiver` has yet to get.
    pub fn recover(&mut self, receiver: Option<ReceiverId>) -> Vec<SpoolEntry> {
        let (existing, mut waiting) = (self.names.existing(), Vec::new());
        let newest_archived = existing.iter().rfind(|(_, is_spool)| !is_spool).copied();
        for (number, is_spool) in existing {
            self.next_number = number + 1;
            let may_be_torn = is_spool || newest_archived == Some((number, false));
            match self.recover_segment(number, is_spool, may_be_torn, receiver) {
                Ok(entries) => waiting.extend(entries),
                Err(error) => self.warnings.note(format!("{error:#}")),
            }
        }
        if self.next_number > 1 {
            let _ = fs::remove_file(self.names.with_suffix("thinning"));
            self.record = LossRecord::load(&self.names).unwrap_or_default();
            self.saved_record = self.record.clone();
        }
        waiting
    }

    fn recover_segment(
        &mut self,
        number: u64,
        is_spool: bool,
        may_be_torn: bool,
        receiver: Option<ReceiverId>,
    ) -> Result<Vec<SpoolEntry>> {
        let mut segment = Segment::existing(self.names.segment(number, is_spool), number)?;
        let settled = receiver.filter(|_| is_spool).map(|it| segment.receipts.settled(it));
        let (settled, mut entries) = (settled.transpose()?, Vec::new());
        let note_waiting = |offset, line: &[u8]| {
            (self.on_progress)();
            let digest = Digest::of(line);
            if settled.as_ref().is_some_and(|settled| !settled.contains(&digest))
                && let Ok(request) = folder::parse(line)
            {
                entries.push(SpoolEntry {
                    segment: number,
                    offset,
                    digest,
                    items: request.items(),
                });
            }
        };
        if may_be_torn && segment.recover(note_waiting).map_err(|error| self.explain(&error))? {
            say(format_args!(
                "the last line of {} was cut short when its writer died, and has been removed",
                segment.path.display()
            ));
        }
        segment.items = entries.iter().map(|entry| entry.items).sum();
        if is_spool {
            let waiting = entries.len() as u64;
            self.spool.segments.push_back(SpoolSegment { segment, waiting, is_kept: true });
        } else {
            self.archive.insert(segment);
        }
        Ok(entries)
    }

    /// The spans or points that this writer has in the folder.
    pub fn items(&self) -> u64 {
        let spooled = self.spool.segments.iter().map(|spooled| &spooled.segment);
        self.archive.segments.iter().chain(spooled).map(|segment| segment.items).sum()
    }

    fn bytes(&self) -> u64 {
        self.archive.bytes() + self.spool.bytes()
    }

    pub fn take_changes(&mut self) -> Changes {
        std::mem::take(&mut self.changes)
    }

    /// `send` will not send the request to the receiver that `receipt` names.
    pub fn archive(&mut self, request: &EncodedRequest, receipt: Option<ReceiverId>) -> Result<()> {
        let (member, digest, segment_bytes) = self.prepare(request)?;
        if !self.archive.segments.last().is_some_and(|last| last.has_room(segment_bytes)) {
            let segment = self.create_segment(false)?;
            self.archive.insert(segment);
        }
        self.record.is_unfinished = true;
        let segment = self.archive.segments.last_mut().expect("bug: a segment was just opened");
        let appended = segment.append(&member, request.items, request.latest);
        if let (Ok(_), Some(receiver)) = (&appended, receipt)
            && let Err(error) = segment.receipts.add(receiver, digest)
        {
            self.warnings.note(self.explain(&error).to_string());
        }
        appended.map(drop).map_err(|error| self.write_failed(&error))
    }

    /// With `is_kept` the request goes on to the archive once it has been delivered.
    pub fn spool(&mut self, request: &EncodedRequest, is_kept: bool) -> Result<SpoolEntry> {
        let (member, digest, segment_bytes) = self.prepare(request)?;
        if !self.spool.segments.back().is_some_and(|last| last.segment.has_room(segment_bytes)) {
            let segment = self.create_segment(true)?;
            self.spool.segments.iter_mut().for_each(|spooled| spooled.segment.close());
            self.spool.segments.push_back(SpoolSegment { segment, waiting: 0, is_kept: false });
        }
        let last = self.spool.segments.back_mut().expect("bug: a segment was just opened");
        match last.segment.append(&member, request.items, request.latest) {
            Ok(offset) => {
                last.waiting += 1;
                last.is_kept |= is_kept;
                Ok(SpoolEntry {
                    segment: last.segment.number,
                    offset,
                    digest,
                    items: request.items,
                })
            }
            Err(error) => Err(self.write_failed(&error)),
        }
    }

    pub fn read(&self, entry: SpoolEntry) -> Result<EncodedRequest> {
        self.spool.read(entry)
    }

    /// Notes that `receiver` has taken a spooled request, or with `None` that it was refused.
    pub fn settle(&mut self, entry: SpoolEntry, receiver: Option<ReceiverId>) {
        if let Err(error) = self.spool.settle(entry, receiver) {
            self.warnings.note(self.explain(&error).to_string());
        }
        while let Some(SpoolSegment { segment, is_kept, .. }) = self.spool.take_settled() {
            if is_kept {
                self.move_to_archive(segment);
            } else {
                segment.remove();
                self.remove_folder_if_empty();
            }
        }
    }

    /// Adds items that never reached the folder to the record of losses, and saves it if it has changed.
    pub fn record_losses(&mut self, lost: u64) {
        self.record.lost += lost;
        if self.record != self.saved_record
            && self.bytes() > 0
            && self.record.save(&self.names).is_ok()
        {
            self.saved_record = self.record.clone();
        }
    }

    /// `baseline` is removed if no request is left that `send` would need it for.
    pub fn close(&mut self, baseline: Option<std::path::PathBuf>) {
        self.record.is_unfinished = false;
        self.record_losses(0);
        if self.bytes() == 0 && baseline.is_some_and(|path| fs::remove_file(path).is_ok()) {
            self.remove_folder_if_empty();
        }
    }

    fn remove_folder_if_empty(&self) {
        let _ = fs::remove_dir(&self.names.folder);
    }

    fn move_to_archive(&mut self, mut segment: Segment) {
        // Under its old name the segment is as good to every reader.
        let _ = segment.rename(self.names.segment(segment.number, false));
        self.archive.insert(segment);
    }

    fn create_segment(&mut self, is_spool: bool) -> Result<Segment> {
        let created =
            Segment::create(self.names.segment(self.next_number, is_spool), self.next_number);
        let segment = created.map_err(|error| self.write_failed(&error))?;
        self.archive.rotate();
        self.next_number += 1;
        Ok(segment)
    }

    /// Makes room for a request. Gives its gzip member, its digest, and the size at which a segment is full.
    fn prepare(&mut self, request: &EncodedRequest) -> Result<(Vec<u8>, Digest, u64)> {
        let json = request.to_json();
        let member = segment::compress(&json)?;
        let more = member.len() as u64;
        self.limits.measure(self.bytes(), more).map_err(|error| self.explain(&error))?;
        if !self.has_job_ended
            && let Some(target) = self.limits.size_to_shrink_to(self.bytes())
        {
            self.give_space_back(target);
        }
        let budget = self.limits.budget(self.bytes(), more, self.has_job_ended);
        while self.bytes() + more > budget.bytes {
            self.warnings.note(budget.warning.clone());
            if more > budget.bytes || !self.make_room(budget.bytes)? {
                bail!(budget.warning);
            }
        }
        Ok((member, Digest::of(&json), LARGEST_SEGMENT.min(budget.bytes / SEGMENTS_IN_A_BUDGET)))
    }

    /// The spool may fill three quarters of the budget. Beyond that its oldest requests stop waiting
    /// for the endpoint, and move to the archive. False if no more room can be made.
    fn make_room(&mut self, budget: u64) -> Result<bool> {
        if self.spool.bytes() > 0 && self.archive.bytes() <= budget / 4 {
            return Ok(self.evict_oldest_spooled());
        }
        let thinned = self.archive.thin(self.signal, &self.names, &self.on_progress);
        let thinned = thinned.map_err(|error| match error.downcast::<io::Error>() {
            Ok(error) => self.write_failed(&error),
            Err(error) => error,
        })?;
        let Some(thinned) = thinned else { return Ok(self.evict_oldest_spooled()) };
        self.changes.thinned += thinned.items;
        thinned.period.into_iter().for_each(|it| self.record.add_thinned(thinned.items, it));
        Ok(true)
    }

    fn evict_oldest_spooled(&mut self) -> bool {
        let Some(SpoolSegment { segment, .. }) = self.spool.segments.pop_front() else {
            return false;
        };
        self.changes.evicted.push(segment.number);
        self.move_to_archive(segment);
        true
    }

    /// Removes the oldest segments. Thinning would need space, and take time that the job may not have.
    fn give_space_back(&mut self, target: u64) {
        while self.bytes() > target
            && (!self.archive.segments.is_empty() || self.evict_oldest_spooled())
        {
            let oldest = self.archive.segments.remove(0);
            self.changes.removed += oldest.items;
            oldest.remove();
        }
        self.warnings.note(format!(
            "the space for {} is nearly used up, so most of what the folder held has been removed to \
             leave it to the job; name a folder with more room in --out",
            self.names.folder.display()
        ));
    }

    fn write_failed(&mut self, error: &io::Error) -> anyhow::Error {
        if matches!(error.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded) {
            self.limits.note_full(self.bytes());
        }
        self.explain(error)
    }

    fn explain(&self, error: &io::Error) -> anyhow::Error {
        anyhow!(folder::explain_write(&self.names.folder, error))
    }
}
