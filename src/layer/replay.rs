//! Replays events that state their own rank and time. Each rank and thread gets a buffer.
//!
//! A thread's events come in the order in which they ended. Besides the public fields, importers use:
//!
//! | Field | Meaning |
//! | --- | --- |
//! | `rankspan.thread` | The thread within the rank |
//! | `rankspan.arrival_ns` | The event ends a step, and the rank reached it at this time |
//! | `rankspan.note` | A span that is no completed operation, and is not counted |
//! | `rankspan.again` | It is counted this many times more |
//! | `rankspan.carrier` | Its bytes are another operation's too, and count for the peer only there |
//! | `rankspan.total`, `rankspan.total_ns` | The runtime's own count and time for `op` so far, with `bytes` |
//! | `rankspan.folded` | It is counted, but is no span: a turn of a wait loop |
//! | `rankspan.receives` | Whether its bytes came in, where its name does not tell |
//! | `rankspan.world` | Its communicator is the world |
//! | `rankspan.communicator` | The number of its communicator, if that need not be the world |
//! | `rankspan.summed` | Its bytes are the sum of its further messages, and are counted with those |
//! | `rankspan.posted` | It moved a message, to be linked. For a receive, this is its place in posting order |
//! | `rankspan.overtook` | A receive that was posted earlier, and could match the same message, was pending |
//! | `rankspan.further` | It is no call, but a further message of the thread's next one |
//!
//! An event with the target [`RANK_TARGET`] describes a rank: `rank`, `start_ns`, `end_ns`,
//! `program`, `host`, `pid` and `world_size`. It should come before the rank's other events. One with the
//! target [`super::REGION_TARGET`] is a region of the recorded program.

use super::Finished;
use super::values::{Numbers, Values};
use crate::buffer::record::{self, Call, Message, Order, Role};
use crate::buffer::selection::Selection;
use crate::buffer::writer::{Origin, StepEnd, Writer};
use crate::buffer::{Capacity, Mapping, clock, local};
use crate::model::settings::{Sample, Settings};
use crate::model::{Direction, attributes::Value, hash, launcher, say};
use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};

pub const RANK_TARGET: &str = "rankspan::rank";

/// The highest rank, and the most ranks and threads together. Each buffer touches about 100 KiB.
pub const HIGHEST_RANK: u32 = (1 << 24) - 1;
pub const MOST_BUFFERS: usize = 1 << 15;

/// The size of a buffer that is mapped only to see that some more memory is left.
const HEADROOM: Capacity = Capacity::with_rings(8, 1 << 18);

/// How many finished calls a thread remembers, to take their time off a call that turns out to enclose them.
const REMEMBERED_CALLS: usize = 256;

/// A reader in this process, which the writer waits for and so never overtakes.
pub trait Consumer: Send {
    fn attach(&mut self, mapping: Arc<Mapping>);
    /// Reads all records in the buffers of this process.
    fn drain(&mut self, process: u64);
}

pub struct ReplayBuffers {
    key: u64,
    settings: Settings,
    /// Without a consumer, buffers go where the node's agent finds them.
    consumer: Option<Box<dyn Consumer>>,
    /// The name of the running program, if this process writes buffers on behalf of its ranks.
    bridged: Option<String>,
    /// Indexed by rank. Ranks from [`MOST_BUFFERS`] up are packed, so that one stray rank number takes no
    /// memory.
    ranks: Vec<Vec<ThreadBuffer>>,
    high_ranks: BTreeMap<u32, usize>,
    buffers: usize,
    /// The number of events whose rank or thread is beyond the limits.
    pub refused: u64,
    /// The number of events that ended before they started.
    pub reversed: u64,
    /// The number of buffers that existed when another could not be mapped, and the error.
    pub mapping_failure: Option<(usize, std::io::Error)>,
}

struct ThreadBuffer {
    thread: Option<u32>,
    mapping: Arc<Mapping>,
    finished: Vec<Interval>,
    /// The next call's further messages, and all of their bytes with peer and direction.
    messages: Vec<Message>,
    payloads: Vec<(Direction, Option<u32>, u64)>,
    /// Only in a rank's first thread: how many messages the rank has moved, by peer and direction.
    message_counts: BTreeMap<(u32, usize), [u32; 2]>,
    /// The heads of the records and the marks when the consumer last drained them.
    drained: [u64; 2],
}

struct Interval {
    start: u64,
    end: u64,
    /// The part of the interval that has been attributed to calls.
    accounted: u64,
}

pub fn lock(buffers: &Mutex<ReplayBuffers>) -> MutexGuard<'_, ReplayBuffers> {
    buffers.lock().unwrap_or_else(PoisonError::into_inner)
}

impl ReplayBuffers {
    pub fn new(settings: Settings, consumer: Option<Box<dyn Consumer>>) -> Arc<Mutex<Self>> {
        let key = hash::text(&launcher::new_run_id());
        Arc::new(Mutex::new(Self {
            key,
            settings,
            consumer,
            bridged: None,
            ranks: Vec::new(),
            high_ranks: BTreeMap::new(),
            buffers: 0,
            refused: 0,
            reversed: 0,
            mapping_failure: None,
        }))
    }

    pub fn bridging(settings: Settings, program: String) -> Arc<Mutex<Self>> {
        let buffers = Self::new(settings, None);
        lock(&buffers).bridged = Some(program);
        buffers
    }

    pub fn of_this_process() -> Arc<Mutex<Self>> {
        static LANES: LazyLock<Arc<Mutex<ReplayBuffers>>> =
            LazyLock::new(|| ReplayBuffers::new(local::settings().clone(), None));
        LANES.clone()
    }

    #[inline(always)]
    pub(super) fn replay(&mut self, values: &Values, finish: impl FnOnce(&Finished<'_>)) {
        let Numbers { start_ns, end_ns, thread, .. } = values.numbers;
        if values.numbers.further {
            return self.add_message(values);
        }
        let start = start_ns.or(end_ns).unwrap_or_else(clock::unix_ns);
        let end = end_ns.unwrap_or(start).max(start);
        if end_ns.is_some_and(|stated| stated < start) {
            self.count_reversed();
        }
        let Some((rank, lane)) = self.find(values, start) else { return };
        let buffers = &mut self.ranks[rank];
        let ticks = start_ns.and(end_ns).map(|_| end - start);
        let own_ticks = ticks.map_or(0, |_| buffers[lane].own_ticks(start, end));
        let mut role = Role::Plain;
        if values.numbers.posted.is_some() && self.settings.sample != Sample::Off {
            let direction = values.direction(values.site(writer(buffers, lane)));
            role = buffers[0].order(values, direction).map_or(role, Role::Message);
        }
        let (writer, ThreadBuffer { messages, payloads, .. }) =
            (writer(buffers, lane), &buffers[lane]);
        let site = values.site(writer);
        if let Some(count) = values.numbers.total {
            let Numbers { total_ns, bytes, .. } = values.numbers;
            return writer.count_totals(site, count, total_ns.unwrap_or(0), bytes.unwrap_or(0));
        }
        writer.account(site, own_ticks);
        let call = Call { thread: thread.unwrap_or(0), role, ..values.call(site, start, end) };
        finish(&Finished { writer, site, call, ticks, own_ticks, messages });
        for &(direction, peer, bytes) in payloads {
            writer.count_payload(site, direction, peer, bytes);
        }
        if let Some(arrival) = values.numbers.arrival_ns {
            let id = hash::mix(1, writer.process.steps.get());
            writer.end_step(StepEnd::Collective { site, id, arrival }, end);
        }
        let lane = &mut buffers[lane];
        lane.messages.clear();
        lane.payloads.clear();
        if let Some(consumer) = &mut self.consumer {
            lane.make_room(consumer.as_mut());
        }
    }

    /// Counts an event that ends before it starts. A program is told at once, an import in its summary.
    #[cold]
    fn count_reversed(&mut self) {
        self.reversed += 1;
        if self.reversed == 1 && self.consumer.is_none() && self.bridged.is_none() {
            say("an event's end_ns is before its start_ns; such events are given no duration");
        }
    }

    pub fn is_empty(&self) -> bool {
        self.buffers == 0
    }

    fn add_message(&mut self, values: &Values) {
        let (Numbers { peer, tag, bytes, .. }, direction) =
            (values.numbers, values.stated_direction());
        let Some((rank, lane)) = self.find(values, 0) else { return };
        let (buffers, communicator) = (&mut self.ranks[rank], values.communicator());
        let order = peer.zip(buffers[0].order(values, direction));
        let ThreadBuffer { messages, payloads, .. } = &mut buffers[lane];
        messages.extend(order.map(|(peer, order)| Message {
            peer,
            tag,
            bytes,
            communicator,
            order,
        }));
        payloads.extend(direction.zip(bytes).map(|(direction, bytes)| (direction, peer, bytes)));
    }

    pub(super) fn describe_rank(&mut self, values: &Values) {
        let Numbers { start_ns, end_ns, .. } = values.numbers;
        let Some((rank, _)) = self.find(values, start_ns.unwrap_or_else(clock::unix_ns)) else {
            return;
        };
        let writer = writer(&self.ranks[rank], 0);
        describe(writer, values);
        if let Some(end) = end_ns {
            writer.process.ended.set(end);
        }
    }

    /// Ends a step on every replayed rank, after its latest event. False if there is no such rank.
    pub(super) fn end_steps(&mut self) -> bool {
        for buffers in self.ranks.iter().filter(|buffers| !buffers.is_empty()) {
            let latest =
                buffers.iter().map(|lane| lane.mapping.buffer().tables.activity.latest.get());
            writer(buffers, 0).end_step(StepEnd::Marked, latest.max().unwrap_or(0));
        }
        !self.is_empty()
    }

    #[inline(always)]
    fn find(&mut self, values: &Values, start: u64) -> Option<(usize, usize)> {
        let (rank, thread) =
            (values.numbers.rank.unwrap_or_else(launcher::rank), values.numbers.thread);
        let place =
            if (rank as usize) < MOST_BUFFERS { rank as usize } else { self.high_place(rank) };
        let buffers = self.ranks.get(place).map_or(&[][..], Vec::as_slice);
        let found = buffers.iter().position(|lane| lane.thread == thread || thread.is_none());
        let lane = found.or_else(|| self.add(rank, place, values, start));
        self.refused += u64::from(lane.is_none());
        Some((place, lane?))
    }

    #[cold]
    fn high_place(&mut self, rank: u32) -> usize {
        let next = MOST_BUFFERS + self.high_ranks.len();
        if self.buffers == MOST_BUFFERS || rank > HIGHEST_RANK {
            return self.high_ranks.get(&rank).copied().unwrap_or(next);
        }
        *self.high_ranks.entry(rank).or_insert(next)
    }

    #[cold]
    fn add(&mut self, rank: u32, place: usize, values: &Values, start: u64) -> Option<usize> {
        if rank > HIGHEST_RANK || self.buffers == MOST_BUFFERS || self.mapping_failure.is_some() {
            return None;
        }
        let (thread, process) = (values.numbers.thread, hash::mix(self.key, rank.into()));
        self.ranks.resize_with(self.ranks.len().max(place + 1), Vec::new);
        let buffers = &mut self.ranks[place];
        // The buffer that was made for the rank's description is reused for its first thread.
        if let Some(first) = buffers.first_mut().filter(|first| first.thread.is_none()) {
            first.thread = thread;
            return Some(0);
        }
        let lane = buffers.len();
        let mapping = Arc::new(match self.consumer {
            Some(_) => {
                let is_selective = self.settings.sample.is_selective();
                let capacity = if is_selective { Capacity::FURTHER } else { Capacity::SMALL };
                let failed = |error| self.mapping_failure = Some((self.buffers, error));
                map_with_headroom(capacity).map_err(failed).ok()?
            }
            None => local::new_mapping(process, lane as u64, Capacity::FURTHER)?,
        });
        buffers.push(ThreadBuffer {
            thread,
            mapping: mapping.clone(),
            finished: Vec::new(),
            messages: Vec::new(),
            payloads: Vec::new(),
            message_counts: BTreeMap::new(),
            drained: [0; 2],
        });
        self.buffers += 1;

        let writer = writer(buffers, lane);
        writer.describe(&Origin {
            process,
            thread_index: lane as u64,
            seconds_per_tick: None,
            selection: &Selection::of(&self.settings),
        });
        writer.adopt(thread.unwrap_or(0));
        if lane == 0 {
            if self.consumer.is_none() {
                local::describe_process(writer, rank);
            }
            if let Some(program) = &self.bridged {
                writer.process.bridge.set_known(Some(std::process::id()));
                writer.process.program.set(writer.name_id(program).into());
                writer.process.pid.set_known(None);
            }
            writer.process.rank.set(rank.into());
            writer.process.started.set(start);
            describe(writer, values);
        }
        writer.publish();
        if let Some(consumer) = &mut self.consumer {
            consumer.attach(mapping);
        }
        Some(lane)
    }
}

/// Fails while there is still memory for the heap, whose exhaustion would abort the process.
fn map_with_headroom(capacity: Capacity) -> std::io::Result<Mapping> {
    let _headroom = Mapping::create(None, HEADROOM)?;
    Mapping::create(None, capacity)
}

#[inline(always)]
fn writer(buffers: &[ThreadBuffer], lane: usize) -> Writer<'_> {
    Writer {
        buffer: buffers[lane].mapping.buffer(),
        process: &buffers[0].mapping.buffer().tables.process,
    }
}

fn describe(writer: Writer<'_>, values: &Values) {
    if values.metadata.target() != RANK_TARGET {
        return;
    }
    let process = writer.process;
    for field in values.fields.iter() {
        match field {
            ("program", Value::Text(name)) => process.program.set(writer.name_id(name).into()),
            ("host", Value::Text(name)) => process.host.set(writer.name_id(name).into()),
            ("pid", Value::Integer(pid)) => process.pid.set_known(pid.try_into().ok()),
            ("world_size", Value::Integer(size)) => {
                process.world_size.set_known(size.try_into().ok())
            }
            _ => {}
        }
    }
}

impl ThreadBuffer {
    /// Numbers the event's message, if it has one that can be linked.
    fn order(&mut self, values: &Values, direction: Option<Direction>) -> Option<Order> {
        let Numbers { peer, posted, overtook, .. } = values.numbers;
        let (posted, direction) = (posted?, direction?);
        let peer = peer.filter(|peer| *peer <= HIGHEST_RANK)?;
        let stream = record::stream(values.communicator(), values.numbers.tag);
        let count = &mut self.message_counts.entry((peer, stream)).or_default()[direction as usize];
        let number = std::mem::replace(count, count.wrapping_add(1));
        Some(Order { direction, number, posted, overtook, is_linkable: true })
    }

    /// The part of a call's time that no earlier call has taken.
    #[inline(always)]
    fn own_ticks(&mut self, start: u64, end: u64) -> u64 {
        let mut nested = 0;
        while let Some(inner) = self.finished.pop_if(|earlier| earlier.start >= start) {
            nested += inner.accounted;
        }
        let mut overlap = 0;
        if let Some(earlier) = self.finished.last_mut().filter(|earlier| earlier.end > start) {
            // The share is exact for a single call, and proportional for calls that were merged.
            let share = u128::from(earlier.accounted) * u128::from(earlier.end - start);
            overlap = (share / u128::from(earlier.end - earlier.start)) as u64;
            (earlier.end, earlier.accounted) = (start, earlier.accounted - overlap);
        }
        if self.finished.len() == REMEMBERED_CALLS {
            self.merge_oldest();
        }
        self.finished.push(Interval { start, end, accounted: end - start });
        (end - start).saturating_sub(nested + overlap)
    }

    /// Merges the older half of the intervals in pairs, which bounds their number.
    #[cold]
    fn merge_oldest(&mut self) {
        for place in 0..REMEMBERED_CALLS / 4 {
            let (first, second) = (&self.finished[2 * place], &self.finished[2 * place + 1]);
            let accounted = first.accounted.saturating_add(second.accounted);
            self.finished[place] = Interval { start: first.start, end: second.end, accounted };
        }
        self.finished.drain(REMEMBERED_CALLS / 4..REMEMBERED_CALLS / 2);
    }

    /// Has the consumer read the buffer before either ring can overwrite anything.
    #[inline(always)]
    fn make_room(&mut self, consumer: &mut dyn Consumer) {
        let buffer = self.mapping.buffer();
        let activity = &buffer.tables.activity;
        let heads = [activity.record_head.get(), activity.mark_head.get()];
        if heads[0] - self.drained[0] >= buffer.record_ring().max_record_slots
            || heads[1] - self.drained[1] >= buffer.marks.len() as u64 / 2
        {
            consumer.drain(buffer.tables.header.process.get());
            self.drained = heads;
        }
    }
}
