//! Merges the events of one rank's threads by time, and pairs them into calls.

use super::call::{Call, Collective, StepEnd, Transfer};
use super::definitions::Definitions;
use super::location::Location;
use super::reader::Reader;
use super::receives::Receives;
use super::records::{self, Event, LEFT_OUT, Message};
use crate::import::event::RankDescription;
use crate::import::parser::ReadPosition;
use std::cmp::Reverse;
use std::collections::BinaryHeap;

const EVENTS_A_TURN: usize = 512;
/// More open regions than this have lost their ends.
const MOST_OPEN: usize = 1 << 14;
const MOST_TRANSFERS_A_CALL: usize = 1 << 16;
/// A region that ends within a tenth of a step's length after the step still belongs to it.
const HELD_PART_OF_STEP: u64 = 10;

/// What was not imported as it should be, over all ranks.
#[derive(Default)]
pub struct Omissions {
    pub left_out: [u64; LEFT_OUT.len()],
    pub undefined: u64,
    pub unpaired: u64,
    pub outside_calls: u64,
    pub empty_send_receives: u64,
}

pub struct Thread {
    number: u32,
    pub location: Location,
    open: Vec<Call>,
}

pub struct Rank {
    number: u32,
    pub threads: Vec<Thread>,
    /// The time of each thread's next event, and the thread's index.
    queue: BinaryHeap<Reverse<(u64, usize)>>,
    /// `None` before the first event.
    description: Option<RankDescription>,
    pub receives: Receives,
    /// The time of the latest event, in nanoseconds since 1970.
    pub latest: u64,
    steps: u64,
    step_end: u64,
    /// A loop's body is often a region that ends just after the step's collective, and that belongs in
    /// the same trace. So a step's end is held back until the thread enters a region, or until this time.
    held_step_end: Option<(StepEnd, u64)>,
}

impl Rank {
    /// `locations` has the number of each thread.
    pub fn new(number: u32, locations: Vec<(u32, Location)>, reader: &mut Reader) -> Self {
        let thread = |(number, location)| Thread { number, location, open: Vec::new() };
        let mut threads = Vec::from_iter(locations.into_iter().map(thread));
        let first_events = threads.iter_mut().enumerate().filter_map(|(index, thread)| {
            Some(Reverse((thread.location.next_time(reader)?, index)))
        });
        Self {
            number,
            queue: first_events.collect(),
            threads,
            description: None,
            receives: Receives::default(),
            latest: 0,
            steps: 0,
            step_end: 0,
            held_step_end: None,
        }
    }

    /// Emits the calls of the next few events. `None` when the rank has no more.
    pub fn take_turn(
        &mut self,
        reader: &mut Reader,
        definitions: &Definitions,
        omissions: &mut Omissions,
    ) -> Option<ReadPosition> {
        for _ in 0..EVENTS_A_TURN {
            let Reverse((_, index)) = self.queue.pop()?;
            let (ticks, event) = self.threads[index].location.take()?;
            self.latest = definitions.clock.at(ticks);
            if self.description.is_none() {
                self.describe(event, definitions);
            }
            let (now, thread) = (self.latest, self.threads[index].number);
            let is_enter = matches!(event, Event::Enter { .. });
            if self
                .held_step_end
                .as_ref()
                .is_some_and(|(end, until)| now > *until || (is_enter && end.thread == thread))
            {
                self.emit_step_end(definitions);
            }
            self.handle(index, event, definitions, omissions);
            let next = self.threads[index].location.next_time(reader);
            self.queue.extend(next.map(|ticks| Reverse((ticks, index))));
        }
        Some(ReadPosition { steps: self.steps, ns: self.latest.saturating_sub(self.step_end) })
    }

    fn describe(&mut self, first: Event, Definitions { processes, texts, .. }: &Definitions) {
        let process = &processes[self.number as usize];
        let path = if let Event::ProgramBegin { name } = first { texts.get(&name) } else { None };
        let program = path.or(process.program.as_ref()).and_then(|path| path.rsplit('/').next());
        let description = self.description.insert(RankDescription {
            start_ns: self.latest,
            program: program.map(Into::into),
            host: process.host.clone(),
            world_size: processes.len().try_into().ok(),
            main_thread: Some(0),
            ..Default::default()
        });
        description.emit(self.number);
        self.step_end = self.latest;
    }

    fn emit_step_end(&mut self, known: &Definitions) {
        if let Some((end, _)) = self.held_step_end.take()
            && let Some(Some(region)) = known.regions.get(&end.region)
        {
            end.emit(region, self.number);
        }
    }

    #[inline]
    fn handle(
        &mut self,
        index: usize,
        event: Event,
        known: &Definitions,
        omissions: &mut Omissions,
    ) {
        let open = &mut self.threads[index].open;
        match event {
            Event::Enter { region } => match known.regions.get(&region) {
                Some(Some(_)) if open.len() == MOST_OPEN => omissions.unpaired += 1,
                Some(Some(it)) => open.push(Call::new(region, it, self.latest)),
                Some(None) => {}
                None => omissions.undefined += 1,
            },
            Event::Leave { region } => self.leave(index, region, known, omissions),
            Event::Send(message) => self.add_transfer(index, message, None, known, omissions),
            Event::Receive { message, request } => {
                let posted = self.receives.end(request);
                self.add_transfer(index, message, Some(posted), known, omissions);
            }
            Event::PostReceive { request } => self.receives.begin(request),
            Event::Cancel { request } => drop(self.receives.cancel(request)),
            Event::Collective(collective) => {
                self.add_collective(index, collective, known, omissions)
            }
            Event::ProgramBegin { .. } | Event::Redundant => {}
            Event::LeftOut(kind) => omissions
                .left_out
                .get_mut(usize::from(kind))
                .into_iter()
                .for_each(|count| *count += 1),
        }
    }

    fn innermost_mpi_call(&mut self, index: usize) -> Option<&mut Call> {
        self.threads[index].open.iter_mut().rfind(|call| call.is_mpi)
    }

    /// A receive has `posted`, its place in posting order.
    fn add_transfer(
        &mut self,
        index: usize,
        Message { peer, communicator, tag, bytes }: Message,
        posted: Option<u64>,
        known: &Definitions,
        omissions: &mut Omissions,
    ) {
        let Some(communicator) = known.communicators.get(&communicator) else {
            return omissions.undefined += 1;
        };
        // To and from `MPI_PROC_NULL` nothing moves.
        let is_rank = |peer: &u32| (*peer as usize) < known.processes.len();
        let Some(peer) = communicator.world_rank(peer, self.number).filter(is_rank) else { return };
        let (communicator, tag) = (communicator.number, tag.try_into().ok());
        match self.innermost_mpi_call(index).filter(|it| it.transfers.len() < MOST_TRANSFERS_A_CALL)
        {
            Some(call) => call.transfers.push(Transfer { peer, communicator, tag, bytes, posted }),
            None => omissions.outside_calls += 1,
        }
    }

    fn add_collective(
        &mut self,
        index: usize,
        records::Collective { communicator, root, sent, received }: records::Collective,
        known: &Definitions,
        omissions: &mut Omissions,
    ) {
        let (own, world_size) = (self.number, known.processes.len());
        let Some(communicator) = known.communicators.get(&communicator) else {
            return omissions.undefined += 1;
        };
        let Some(call) = self.innermost_mpi_call(index) else {
            return omissions.outside_calls += 1;
        };
        let size = |bytes: u64| Some(bytes).filter(|bytes| (1..=i64::MAX as u64).contains(bytes));
        call.collective = Some(Collective {
            communicator: communicator.number,
            has_all_ranks: communicator.has_all_of(world_size),
            root: communicator.world_rank(root, own).filter(|root| (*root as usize) < world_size),
            sent: size(sent),
            received: size(received),
        });
    }

    #[inline]
    fn leave(&mut self, index: usize, id: u32, known: &Definitions, omissions: &mut Omissions) {
        let Thread { number: thread, open, .. } = &mut self.threads[index];
        let region = match known.regions.get(&id) {
            Some(Some(region)) => region,
            Some(None) => return,
            None => return omissions.undefined += 1,
        };
        let Some(place) = open.iter().rposition(|call| call.region == id) else {
            return omissions.unpaired += 1;
        };
        let call = open.remove(place);
        omissions.empty_send_receives += u64::from(
            known.may_lack_messages && region.is_send_receive && call.transfers.is_empty(),
        );
        let is_uncertain =
            |posted| known.may_lack_messages || self.receives.is_any_open_before(posted);
        call.emit(region, (self.number, *thread), self.latest, is_uncertain);
        if call.ends_step(region) {
            let (thread, end_ns) = (*thread, self.latest);
            let until =
                end_ns.saturating_add(end_ns.saturating_sub(self.step_end) / HELD_PART_OF_STEP);
            self.emit_step_end(known);
            self.held_step_end =
                Some((StepEnd { region: id, thread, arrival_ns: call.start_ns, end_ns }, until));
            (self.steps, self.step_end) = (self.steps + 1, self.latest);
        }
    }

    /// Emits the calls that are still open, and the rank's end. True if there were such calls.
    pub fn finish(&mut self, known: &Definitions) -> bool {
        self.emit_step_end(known);
        for Thread { number, open, .. } in &self.threads {
            for call in open.iter().rev() {
                if let Some(Some(region)) = known.regions.get(&call.region) {
                    call.emit_unfinished(region, (self.number, *number), self.latest);
                }
            }
        }
        if let Some(description) = self.description.take() {
            RankDescription { end_ns: Some(self.latest), ..description }.emit(self.number);
        }
        self.threads.iter().any(|thread| !thread.open.is_empty())
    }
}
