//! The events of one location, fetched from the reader process in batches.

use super::files::{self, ArchiveFile};
use super::reader::Reader;
use super::records::{Batch, Event, ReadError};
use std::path::Path;

pub struct Location {
    id: u64,
    pub file: ArchiveFile,
    batch: std::vec::IntoIter<(u64, Event)>,
    batch_size: u64,
    /// The number of events so far, and the time of the latest.
    fetched: u64,
    latest: u64,
    has_ended: bool,
    pub unknown_events: u64,
    /// Why the file could not be read to its end, unless it is cut short.
    pub error: Option<String>,
}

impl Location {
    /// An error says why none of the location's events can be used. Local definitions are optional in
    /// OTF2, but where a tracer writes them, the events' numbers mean something else without them.
    pub fn open(
        reader: &mut Reader,
        anchor: &Path,
        id: u64,
        has_definitions: bool,
        batch_size: u64,
    ) -> Result<Self, String> {
        let file = ArchiveFile::inspect(files::of_location(anchor, id, "evt"))?;
        if has_definitions {
            let local = ArchiveFile::inspect_whole(files::of_location(anchor, id, "def"))?;
            let read = reader.read_local_definitions(id, local.bytes);
            read.map_err(|reason| files::unreadable(&local.path, &reason))?;
        }
        Ok(Self {
            id,
            file,
            batch: Default::default(),
            batch_size,
            fetched: 0,
            latest: 0,
            has_ended: false,
            unknown_events: 0,
            error: None,
        })
    }

    /// The time of the next event, in ticks.
    #[inline]
    pub fn next_time(&mut self, reader: &mut Reader) -> Option<u64> {
        while self.batch.len() == 0 && !self.has_ended && !reader.has_crashed {
            self.fetch(reader);
        }
        self.batch.as_slice().first().map(|(time, _)| *time)
    }

    /// The event whose time [`Location::next_time`] gave.
    #[inline]
    pub fn take(&mut self) -> Option<(u64, Event)> {
        self.batch.next()
    }

    fn fetch(&mut self, reader: &mut Reader) {
        let mut batch = reader
            .events(self.id, self.batch_size)
            .unwrap_or_else(|reason| Batch { error: Some(reason), ..Default::default() });
        // A writer refuses a time that goes back. So that is damage, or what the library's buffer held
        // before it read the end of a cut file.
        let goes_back = |(time, _): &(u64, _)| std::mem::replace(&mut self.latest, *time) > *time;
        if let Some(place) = batch.events.iter().position(goes_back) {
            batch.events.truncate(place);
            batch.error = Some(ReadError::Damage("its times go backwards".into()));
        }
        self.fetched += self.batch_size;
        if !batch.is_last && self.fetched > self.file.bytes {
            batch.error.get_or_insert(ReadError::Damage("it has more events than bytes".into()));
        }
        self.has_ended = batch.is_last || batch.error.is_some();
        if batch.error.is_some() || (self.has_ended && self.file.is_cut) {
            // The last event may be only a part of one.
            batch.events.pop();
        } else {
            self.unknown_events += batch.unknown;
        }
        let is_cut = self.file.is_cut && !reader.has_crashed;
        let reason = batch.error.filter(|error| !(is_cut && matches!(error, ReadError::Damage(_))));
        self.error = reason.map(|reason| files::unreadable(&self.file.path, &reason));
        self.batch = batch.events.into_iter();
    }
}
