//! Pairs one thread's `Entering` and `Leaving` records, and emits the routines and transfers.

use super::call::{Call, LoggedTransfer};
use super::message::{self, Envelope, Message, Transfer};
use super::record::Record;
use super::routines::{Kind, Routine};
use crate::import::mpi::StepRole;
use crate::model::names;
use std::rc::Rc;

/// Real stacks are a few dozen frames deep. A deeper one holds routines whose exit is never logged.
const DEEPEST: usize = 256;
/// Records are stamped in microseconds.
const STAMP_NS: u64 = 1_000;

/// What the threads of one rank share.
#[derive(Default)]
pub struct Process {
    pub rank: u32,
    /// When the process's clock was zero, in nanoseconds since 1970.
    pub origin: u64,
    pub has_threads: bool,
    /// The probe records this process's MPI calls and payload, so the log must not count them again.
    pub is_beside_probe: bool,
    /// See [`StepRole::SplitsWorld`].
    pub is_world_split: bool,
    pub unplaced_collectives: u64,
    /// The number of routines since `MPI_Init` that have only an entry or only an exit.
    pub unpaired: u64,
    /// When the process left the first collective that ended a step, by its own clock.
    pub first_step_end: Option<u64>,
}

#[derive(Default)]
pub struct Thread {
    pub id: u32,
    /// The thread's latest time, in nanoseconds since 1970.
    pub latest: u64,
    stack: Vec<Frame>,
    /// The index of the outermost public call in the stack.
    call_depth: Option<usize>,
    call: Call,
    transfers: u32,
}

struct Frame {
    routine: Rc<Routine>,
    start: u64,
    /// The routine is an iteration of a wait loop, or part of one.
    is_folded: bool,
    polls: u64,
}

impl Thread {
    pub fn new(id: u32) -> Self {
        Self { id, ..Self::default() }
    }

    /// Records within one microsecond keep their order.
    #[inline]
    pub fn advance(&mut self, ns: u64) {
        let is_tie = ns <= self.latest && self.latest - ns < 2 * STAMP_NS;
        self.latest = if is_tie { self.latest.saturating_add(1) } else { ns };
    }

    #[inline]
    pub fn enter(&mut self, routine: Rc<Routine>, process: &mut Process) {
        if self.stack.len() == DEEPEST {
            process.unpaired += self.stack.drain(..DEEPEST / 2).len() as u64;
            self.call_depth = self.call_depth.and_then(|depth| depth.checked_sub(DEEPEST / 2));
        }
        let mut is_folded = self.stack.last().is_some_and(|outer| outer.is_folded);
        match routine.kind {
            Kind::NeverLeft => return,
            Kind::Public if self.call_depth.is_none() => {
                self.call_depth = Some(self.stack.len());
                self.call.reset();
            }
            Kind::Poll => {
                self.stack.last_mut().into_iter().for_each(|outer| outer.polls += 1);
                is_folded = true;
            }
            Kind::SilentArrival => self.call.missed_arrival = true,
            Kind::Public | Kind::Inner => {}
        }
        self.stack.push(Frame { routine, start: self.latest, is_folded, polls: 0 });
    }

    /// Ends the topmost routine of this name, and drops the frames above it. False if there is no such
    /// routine.
    #[inline]
    pub fn leave(&mut self, logged: &[u8], process: &mut Process) -> bool {
        let Some(depth) = self.stack.iter().rposition(|frame| *frame.routine.logged == *logged)
        else {
            return false;
        };
        if self.call_depth.take_if(|call| *call > depth).is_some() {
            self.call.held.iter().for_each(|seen| self.emit_transfer(seen, false, process));
        }
        process.unpaired += (self.stack.len() - depth - 1) as u64;
        self.stack.truncate(depth + 1);
        self.pop(process, false);
        true
    }

    /// From MPICH 4.0 on, the log starts inside `MPI_Init`.
    pub fn leave_initialisation(&mut self, routine: Rc<Routine>, process: &mut Process) {
        process.unpaired = 0;
        self.stack.clear();
        self.call_depth = None;
        self.stack.push(Frame { routine, start: process.origin, is_folded: false, polls: 0 });
        self.pop(process, false);
    }

    /// Emits the routines that the process died in. True if there were any.
    pub fn finish(&mut self, death: u64, process: &mut Process) -> bool {
        self.latest = self.latest.max(death);
        let was_inside = !self.stack.is_empty();
        while !self.stack.is_empty() {
            self.pop(process, true);
        }
        was_inside
    }

    #[inline]
    fn pop(&mut self, process: &mut Process, is_unfinished: bool) {
        let Some(Frame { routine, start, is_folded, polls }) = self.stack.pop() else { return };
        macro_rules! emit {
            ($level:ident $(, $($more:tt)+)?) => {
                tracing::event!(
                    target: "mpich",
                    tracing::Level::$level,
                    op = routine.name.as_str(),
                    class = "ROUTINE",
                    category = routine.category.name(),
                    rank = process.rank,
                    rankspan.thread = self.id,
                    start_ns = start,
                    end_ns = self.latest
                    $(, $($more)+)?
                )
            };
        }
        let (polls, note) = ((polls > 0).then_some(polls), is_unfinished.then_some(true));
        let unfinished = note.map(|_| names::UNFINISHED);
        let is_outermost = self.call_depth.take_if(|depth| *depth == self.stack.len()).is_some();
        let ends_step = is_outermost && !is_unfinished && self.ends_step(&routine, process);
        let arrival_ns = ends_step.then_some(start);
        // A public call that the probe does not record may have been made by the probe itself.
        if routine.kind == Kind::Public && process.is_beside_probe {
            return emit!(
                INFO,
                rankspan.folded = true,
                rankspan.note = true,
                rankspan.arrival_ns = arrival_ns
            );
        }
        if !is_outermost {
            return match routine.kind {
                Kind::Public => emit!(INFO, rankspan.note = note, error.type = unfinished),
                _ if is_folded => emit!(DEBUG, rankspan.folded = true, rankspan.note = note),
                _ if polls.is_none() && !is_unfinished => emit!(DEBUG),
                _ => {
                    emit!(DEBUG, mpich.polls = polls, rankspan.note = note, error.type = unfinished)
                }
            };
        }
        let call = &self.call;
        let arguments = call.send.or(call.receive);
        let is_plain = call.held.is_empty() && call.error.is_none() && arguments.is_none();
        if is_plain && polls.is_none() && !is_unfinished {
            return emit!(INFO, rankspan.arrival_ns = arrival_ns);
        }
        let own = self.emit_held_transfers(&routine, is_unfinished, process);
        let envelope = own.map(|seen| seen.transfer.envelope).or(arguments);
        let error = call.error.map(message::error_type);
        emit!(
            INFO,
            peer = envelope.and_then(Envelope::peer).or(arguments.and_then(Envelope::peer)),
            tag = envelope.and_then(|envelope| envelope.tag),
            bytes = own.map(|seen| seen.transfer.bytes),
            rankspan.receives = own.map(|seen| seen.transfer.is_arrival),
            rankspan.posted = own.filter(|seen| seen.can_link).map(|seen| seen.number),
            rankspan.world = envelope.map(|envelope| envelope.context == 0),
            rankspan.arrival_ns = arrival_ns,
            rankspan.note = note,
            mpich.polls = polls,
            error.type = error.as_deref().or(unfinished)
        );
    }

    #[inline]
    fn ends_step(&self, routine: &Routine, process: &mut Process) -> bool {
        process.is_world_split |= routine.step == StepRole::SplitsWorld;
        if routine.step != StepRole::Ends || self.call.error.is_some() {
            return false;
        }
        if process.is_world_split && self.call.is_on_world != Some(true) {
            process.unplaced_collectives += 1;
            return false;
        }
        process.first_step_end.get_or_insert(self.latest.saturating_sub(process.origin));
        true
    }

    /// Emits the transfers that the public call held, and gives the one that describes the call.
    fn emit_held_transfers(
        &self,
        routine: &Routine,
        is_unfinished: bool,
        process: &Process,
    ) -> Option<LoggedTransfer> {
        let own = if is_unfinished { [None; 2] } else { self.call.own(process.has_threads) };
        for seen in &self.call.held {
            let is_own = own.iter().flatten().any(|own| own.number == seen.number);
            self.emit_transfer(seen, is_own, process);
        }
        let [send, arrival] = own;
        // A call that both sends and receives is described by its send, as under the probe.
        let Some(LoggedTransfer { transfer, number, can_link, .. }) =
            arrival.filter(|_| routine.sends)
        else {
            return send.or(arrival);
        };
        tracing::info!(
            target: "mpich",
            rank = process.rank,
            rankspan.thread = self.id,
            peer = transfer.envelope.peer(),
            tag = transfer.envelope.tag,
            bytes = transfer.bytes,
            rankspan.receives = true,
            rankspan.posted = can_link.then_some(number),
            rankspan.world = transfer.envelope.context == 0,
            rankspan.further = true
        );
        send
    }

    /// False if the message is not understood, and is to be emitted as free text.
    #[inline]
    pub fn take_message(&mut self, message: Message, process: &Process) -> bool {
        match message {
            Message::Transfer(transfer) => {
                self.take_transfer(transfer, process);
                return true;
            }
            Message::Arguments(envelope) => {
                if let Some(frame) = self.stack.last() {
                    self.call.take_arguments(&frame.routine, envelope);
                }
            }
            Message::Error(class) => self.call.error = Some(class),
        }
        false
    }

    fn take_transfer(&mut self, mut transfer: Transfer, process: &Process) {
        let envelope = &mut transfer.envelope;
        // Nemesis gives the sender's own rank there, and logs no arrival.
        if transfer.name == "Rndv" && envelope.rank == Some(process.rank) {
            envelope.rank = None;
        }
        // Empty sends may lack their line, and which of two threads sent first is not logged.
        let can_link = envelope.context == 0
            && envelope.rank.is_some()
            && transfer.bytes > 0
            && !process.has_threads;
        let seen = LoggedTransfer { transfer, ns: self.latest, number: self.transfers, can_link };
        self.transfers = self.transfers.wrapping_add(1);
        let public = self.call_depth.and_then(|depth| self.stack.get(depth));
        public.inspect(|frame| self.call.take_context(&frame.routine, transfer));
        if process.is_beside_probe
            || !public.is_some_and(|frame| self.call.hold(&frame.routine, seen))
        {
            self.emit_transfer(&seen, false, process);
        }
    }

    /// Where the public call has the bytes and the link, the transfer is only a note.
    fn emit_transfer(&self, seen: &LoggedTransfer, is_calls_own: bool, process: &Process) {
        let Transfer { name, is_arrival, envelope, bytes } = seen.transfer;
        tracing::debug!(
            target: "mpich",
            op = name,
            class = "CH3_MSG",
            rank = process.rank,
            rankspan.thread = self.id,
            start_ns = seen.ns,
            peer = envelope.peer(),
            tag = envelope.tag.filter(|_| !envelope.is_collective()),
            bytes,
            rankspan.receives = is_arrival,
            rankspan.posted = (seen.can_link && !is_calls_own).then_some(seen.number),
            rankspan.world = envelope.context <= 1,
            rankspan.carrier = process.is_beside_probe,
            rankspan.note = is_calls_own
        );
    }

    /// Emits any other record as free text, under its class's name or else its number.
    pub fn emit_free_text(&self, record: &Record<'_>, class: Option<&str>, process: &Process) {
        let class = class.map_or_else(|| record.class.to_string(), Into::into);
        let file = record.file.strip_prefix(b"./").unwrap_or(record.file);
        tracing::trace!(
            target: "mpich",
            class,
            rank = process.rank,
            rankspan.thread = self.id,
            start_ns = self.latest,
            rankspan.note = true,
            mpich.message = &*String::from_utf8_lossy(record.message),
            mpich.source = %format_args!("{}:{}", String::from_utf8_lossy(file), record.line)
        );
    }
}
