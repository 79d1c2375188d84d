//! The ranks of a log, and what each record means for the thread that wrote it.

use super::classes::Classes;
use super::message;
use super::record::{Record, RecordSource, Routine};
use super::routines::Routines;
use super::thread::{Process, Thread};
use crate::import::event::RankDescription;
use crate::import::parser::ReadPosition;
use crate::import::{Diagnostics, mpi, some_ranks};
use anyhow::{Result, bail};
use rustc_hash::FxHashMap;

pub struct Job {
    /// When the ranks' clocks were zero, in nanoseconds since 1970. Their first step aligns them.
    pub origin: u64,
    /// `None` unless spans are verbose, since only free-text records need the names of classes.
    pub classes: Option<Classes>,
    pub is_beside_probe: bool,
    routines: Routines,
    ranks: Vec<Rank>,
    places: FxHashMap<u32, usize>,
    threads: FxHashMap<(usize, u32), usize>,
}

struct Rank {
    process: Process,
    threads: Vec<Thread>,
    pid: u32,
    /// The first input that had a record of this rank.
    input: String,
    has_more_inputs: bool,
    has_finalised: bool,
}

/// Identifies a thread within the job.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct ThreadKey {
    rank: usize,
    thread: usize,
}

impl Job {
    pub fn new(origin: u64, wants_prose: bool) -> Self {
        Self {
            origin,
            classes: wants_prose.then(Classes::default),
            is_beside_probe: false,
            routines: Routines::default(),
            ranks: Vec::new(),
            places: FxHashMap::default(),
            threads: FxHashMap::default(),
        }
    }

    pub fn thread_key(
        &mut self,
        number: u32,
        author: RecordSource,
        input: &str,
    ) -> Result<ThreadKey> {
        let place = *self.places.entry(number).or_insert_with(|| {
            let pid = Some(author.pid);
            RankDescription { start_ns: self.origin, pid, ..Default::default() }.emit(number);
            self.ranks.push(Rank {
                process: Process {
                    rank: number,
                    origin: self.origin,
                    is_beside_probe: self.is_beside_probe,
                    ..Process::default()
                },
                threads: Vec::new(),
                pid: author.pid,
                input: input.into(),
                has_more_inputs: false,
                has_finalised: false,
            });
            self.ranks.len() - 1
        });
        let rank = &mut self.ranks[place];
        if rank.pid != author.pid {
            bail!(
                "rank {number} is process {} in {} and process {} in {input}; these are two runs, so import each on its own",
                rank.pid,
                rank.input,
                author.pid
            );
        }
        let thread = *self.threads.entry((place, author.thread)).or_insert_with(|| {
            rank.threads.push(Thread::new(author.thread));
            rank.threads.len() - 1
        });
        rank.has_more_inputs |= rank.input != input;
        rank.process.has_threads = rank.threads.len() > 1;
        Ok(ThreadKey { rank: place, thread })
    }

    /// Whether the rank's records are spread over several inputs, which must then be read in step.
    #[inline]
    pub fn is_spread(&self, thread_key: ThreadKey) -> bool {
        self.ranks[thread_key.rank].has_more_inputs
    }

    pub fn reached(&self, thread_key: ThreadKey, ns: u64) -> ReadPosition {
        match self.ranks[thread_key.rank].process.first_step_end {
            Some(end) if ns >= end => ReadPosition { steps: 1, ns: ns - end },
            _ => ReadPosition { steps: 0, ns },
        }
    }

    #[inline]
    pub fn take(&mut self, thread_key: ThreadKey, record: &Record<'_>) {
        let Rank { process, threads, has_finalised, .. } = &mut self.ranks[thread_key.rank];
        let thread = &mut threads[thread_key.thread];
        thread.advance(process.origin.saturating_add(record.ns));
        if let Some(classes) = &mut self.classes {
            classes.learn(record);
        }
        match record.routine() {
            Some(Routine::Entering(name)) => {
                if let Some(routine) = self.routines.get(name, record.file) {
                    return thread.enter(routine, process);
                }
            }
            Some(Routine::Leaving(name)) => {
                *has_finalised |=
                    name == b"internal_Finalize" || name == b"MPID_STATE_MPI_FINALIZE";
                if thread.leave(name, process) {
                    return;
                }
                if let Some(routine) = self.routines.get(name, record.file) {
                    process.unpaired += 1;
                    if matches!(&*routine.name, "MPI_Init" | "MPI_Init_thread") {
                        thread.leave_initialisation(routine, process);
                    }
                    return;
                }
            }
            None => {
                let message = message::parse(record.message);
                if message.is_some_and(|message| thread.take_message(message, process)) {
                    return;
                }
            }
        }
        if let Some(classes) = &self.classes {
            thread.emit_free_text(record, classes.name(record.class), process);
        }
    }

    pub fn finish(&mut self, diagnostics: &mut Diagnostics) {
        let (mut interrupted, mut unplaced, mut unpaired) = (Vec::new(), 0, 0);
        for Rank { process, threads, has_finalised, .. } in &mut self.ranks {
            let end = threads.iter().map(|thread| thread.latest).fold(process.origin, u64::max);
            // After `MPI_Finalize` an open routine is one whose end MPICH does not log.
            for thread in threads.iter_mut().filter(|_| !*has_finalised) {
                interrupted.extend(thread.finish(end, process).then_some(process.rank));
            }
            RankDescription { start_ns: process.origin, end_ns: Some(end), ..Default::default() }
                .emit(process.rank);
            unplaced += process.unplaced_collectives;
            unpaired += process.unpaired;
        }
        diagnostics.notes.extend((unpaired > 0).then(|| {
            format!("dropped {unpaired} routines whose Entering or Leaving is not in the log")
        }));
        diagnostics.notes.extend(some_ranks(interrupted).map(|ranks| {
            format!("the log ends inside a call on {ranks}: killed, aborted or still running")
        }));
        diagnostics.notes.extend(mpi::unplaced_collectives(unplaced));
    }
}
