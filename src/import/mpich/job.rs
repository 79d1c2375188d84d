//! The ranks of a log, and what each record means for the thread that wrote it.

use super::classes::Classes;
use super::message;
use super::record::{Author, Record, Routine};
use super::routines::Routines;
use super::thread::{Process, Thread};
use crate::import::event::RankDescription;
use crate::import::format::Reached;
use crate::import::{Remarks, mpi, some_ranks};
use anyhow::{Result, bail};
use rustc_hash::FxHashMap;

pub struct Job {
    /// When the ranks' clocks were zero, in nanoseconds since 1970. Their first step aligns them.
    pub origin: u64,
    /// Only prose needs the names of classes, and only verbose spans show prose.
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
    /// The input that it was first seen in, and whether there are others.
    input: String,
    has_more_inputs: bool,
    has_finalised: bool,
}

/// A thread's place in the job.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Seat {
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

    pub fn seat(&mut self, number: u32, author: Author, input: &str) -> Result<Seat> {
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
        Ok(Seat { rank: place, thread })
    }

    /// Whether the rank's records are spread over several inputs, which must then be read in step.
    #[inline]
    pub fn is_spread(&self, seat: Seat) -> bool {
        self.ranks[seat.rank].has_more_inputs
    }

    pub fn reached(&self, seat: Seat, ns: u64) -> Reached {
        match self.ranks[seat.rank].process.first_step_end {
            Some(end) if ns >= end => Reached { steps: 1, ns: ns - end },
            _ => Reached { steps: 0, ns },
        }
    }

    #[inline]
    pub fn take(&mut self, seat: Seat, record: &Record<'_>) {
        let Rank { process, threads, has_finalised, .. } = &mut self.ranks[seat.rank];
        let thread = &mut threads[seat.thread];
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
            thread.emit_prose(record, classes.name(record.class), process);
        }
    }

    pub fn finish(&mut self, remarks: &mut Remarks) {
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
        remarks.notes.extend((unpaired > 0).then(|| {
            format!("dropped {unpaired} routines whose Entering or Leaving is not in the log")
        }));
        remarks.notes.extend(some_ranks(interrupted).map(|ranks| {
            format!("the log ends inside a call on {ranks}: killed, aborted or still running")
        }));
        remarks.notes.extend(mpi::unplaced_collectives(unplaced));
    }
}
