//! An archive that is being read: its ranks take turns, always the one that is furthest behind.

use super::definitions::Definitions;
use super::files::{self, ArchiveFile};
use super::location::Location;
use super::rank::{Omissions, Rank};
use super::reader::Reader;
use super::records::LEFT_OUT;
use crate::import::parser::ReadPosition;
use crate::import::{Diagnostics, some_ranks};
use anyhow::{Error, Result, anyhow, bail};
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::path::Path;

/// The number of events in all locations' batches together, and the size range of one batch.
const BATCHED_EVENTS: u64 = 1 << 16;
const BATCH_RANGE: (u64, u64) = (256, 4096);

pub struct ArchiveImport {
    reader: Reader,
    definitions: Definitions,
    ranks: Vec<Rank>,
    queue: BinaryHeap<Reverse<(ReadPosition, usize)>>,
    omissions: Omissions,
    has_local_definitions: bool,
    /// The rank of each location that could not be opened, and the reason.
    unread: Vec<(u32, String)>,
}

impl ArchiveImport {
    pub fn open(anchor: &Path, now: u64) -> Result<Self> {
        let global =
            ArchiveFile::inspect_whole(anchor.with_extension("def")).map_err(Error::msg)?;
        let mut reader = Reader::start(anchor)?;
        let all = reader
            .definitions(global.bytes)
            .map_err(|error| anyhow!(files::unreadable(&global.path, &error)))?;
        let definitions = Definitions::resolve(all, now)
            .map_err(|reason| anyhow!(files::damaged(&global.path, reason)))?;

        let ids = || definitions.processes.iter().flat_map(|process| &process.locations);
        let has_local_definitions = ids().any(|id| files::of_location(anchor, *id, "def").exists());
        let batch =
            (BATCHED_EVENTS / ids().count().max(1) as u64).clamp(BATCH_RANGE.0, BATCH_RANGE.1);
        let (mut ranks, mut unread) = (Vec::new(), Vec::new());
        for (rank, process) in (0..).zip(&definitions.processes) {
            let mut locations = Vec::new();
            for (thread, id) in (0..).zip(&process.locations) {
                if reader.has_crashed {
                    break;
                }
                match Location::open(&mut reader, anchor, *id, has_local_definitions, batch) {
                    Ok(location) => locations.push((thread, location)),
                    Err(reason) => unread.push((rank, reason)),
                }
            }
            ranks.push(Rank::new(rank, locations, &mut reader));
        }
        if let Some((_, reason)) =
            unread.first().filter(|_| ranks.iter().all(|it| it.threads.is_empty()))
        {
            bail!("{reason}");
        }
        let queue = (0..ranks.len()).map(|rank| Reverse((ReadPosition::default(), rank))).collect();
        let omissions = Omissions::default();
        Ok(Self { reader, definitions, ranks, queue, omissions, has_local_definitions, unread })
    }

    fn locations(&self) -> impl Iterator<Item = (u32, &Location)> {
        let ranks = (0..).zip(&self.ranks);
        ranks.flat_map(|(number, rank)| rank.threads.iter().map(move |it| (number, &it.location)))
    }

    pub fn bytes(&self) -> u64 {
        self.locations().map(|(_, location)| location.file.bytes).sum()
    }

    /// Takes as many turns as there are ranks. Gives about how much has been read, from 0 to 1, unless
    /// the archive has ended.
    pub fn read_round(&mut self) -> Option<f64> {
        let mut latest = 0;
        for _ in 0..self.ranks.len() {
            let Reverse((_, number)) = self.queue.pop()?;
            let rank = &mut self.ranks[number];
            let reached = rank.take_turn(&mut self.reader, &self.definitions, &mut self.omissions);
            self.queue.extend(reached.map(|reached| Reverse((reached, number))));
            latest = rank.latest;
        }
        Some(self.definitions.clock.share_before(latest))
    }

    pub fn finish(mut self, diagnostics: &mut Diagnostics) {
        let ranks = (0..).zip(&mut self.ranks);
        let unfinished =
            ranks.filter_map(|(it, rank)| rank.finish(&self.definitions).then_some(it));
        let unfinished = some_ranks(unfinished.collect());
        self.report_files(diagnostics);
        diagnostics
            .notes
            .extend(unfinished.map(|ranks| format!("the events of {ranks} end inside a region")));
        self.report_omissions(diagnostics);
        if !self.definitions.clock.has_date {
            let note =
                "the archive has no date, so it starts at the time of import; --start moves it";
            diagnostics.notes.push(note.into());
        }
    }

    fn report_files(&self, diagnostics: &mut Diagnostics) {
        let damaged = self.locations().filter_map(|(rank, it)| Some((rank, it.error.clone()?)));
        let cut = self.locations().filter(|(_, it)| it.file.is_cut && it.error.is_none());
        let cut = cut.map(|(rank, it)| (rank, files::cut_short(&it.file.path)));
        let kinds = [
            ("events of {ranks} were not imported", self.unread.clone(), true),
            ("the later events of {ranks} were not imported", damaged.collect(), true),
            ("the later events of {ranks} are lost", cut.collect(), false),
        ];
        for (consequence, files, fails) in kinds {
            let ranks = some_ranks(files.iter().map(|(rank, _)| *rank).collect());
            if let (Some(ranks), Some((_, reason))) = (ranks, files.first()) {
                diagnostics
                    .notes
                    .push(format!("{}: {reason}", consequence.replace("{ranks}", &ranks)));
                diagnostics.failed |= fails;
            }
        }
        if self.reader.has_crashed {
            let note =
                "the import ended there for all ranks; move that file away to import the others";
            diagnostics.notes.push(note.into());
        }
        if !self.has_local_definitions {
            let note = "the archive's folder has no NUMBER.def files; if the tracer wrote some, names and times are wrong without them";
            diagnostics.notes.push(note.into());
        }
    }

    fn report_omissions(&self, diagnostics: &mut Diagnostics) {
        let Omissions { left_out, undefined, unpaired, outside_calls, empty_send_receives } =
            self.omissions;
        let unknown = self.locations().map(|(_, location)| location.unknown_events).sum();
        let kinds = LEFT_OUT
            .iter()
            .map(|(name, _)| *name)
            .zip(left_out)
            .chain([("unknown kinds", unknown)]);
        let kinds =
            kinds.filter(|(_, count)| *count > 0).map(|(name, count)| format!("{count} of {name}"));
        let kinds = Vec::from_iter(kinds).join(", ");
        diagnostics
            .notes
            .extend((!kinds.is_empty()).then(|| format!("events that are not imported: {kinds}")));
        let counts = [
            (
                "non-blocking receives whose end the tracer did not record, and which have no size or link",
                self.ranks.iter().map(|rank| rank.receives.without_end()).sum(),
            ),
            ("calls of MPI_Sendrecv whose messages the tracer did not record", empty_send_receives),
            (
                "messages and collectives that were left out because they are in no MPI call",
                outside_calls,
            ),
            (
                "events that were left out because their region or communicator is not defined",
                undefined,
            ),
            (
                "starts and ends of regions that were left out because the other is missing",
                unpaired,
            ),
            (
                "locations that were left out because they belong to no rank",
                self.definitions.locations_without_rank,
            ),
        ];
        counts.into_iter().for_each(|(what, count)| diagnostics.count(what, count));
    }
}
