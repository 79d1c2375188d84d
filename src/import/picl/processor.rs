//! Pairs one processor's entries and exits, and emits them.
//!
//! Traces are sorted after the run, so records with one time stamp are not in the program's order.

use super::events::{self, Data, Kind};
use super::receives::Receives;
use super::record::Record;
use crate::import::mpi::StepRole;
use crate::import::parser::ReadPosition;
use crate::model::names;
use std::rc::Rc;

/// Open entries beyond this many have lost their exits. It also bounds the events that are sorted
/// within one instant.
const MOST_OPEN: usize = 1024;
/// The communicator of all processors.
const WORLD: i64 = -1;

#[derive(Default)]
pub struct Processor {
    pub rank: u32,
    /// The processor's latest time, in nanoseconds since 1970.
    pub latest: u64,
    step_end: u64,
    steps: u64,
    open: Vec<Event>,
    /// The events that ended at `latest`. They are held until all events of that instant can be sorted.
    ended: Vec<Event>,
    receives: Receives,
    /// See [`StepRole::SplitsWorld`].
    is_world_split: bool,
    has_closed: bool,
    pub unpaired: u64,
    pub unplaced_collectives: u64,
}

struct Event {
    kind: Rc<Kind>,
    start: u64,
    is_mark: bool,
    entry: [Option<i64>; 3],
    exit: [Option<i64>; 3],
    text: Option<Box<str>>,
}

/// What an event's data fields say.
#[derive(Default)]
struct Facts {
    bytes: Option<i64>,
    tag: Option<i64>,
    peer: Option<i64>,
    receives: bool,
    /// The event's index in posting order, if it moved a message.
    posted: Option<u32>,
    communicator: Option<i64>,
}

impl Event {
    #[inline]
    fn new(kind: Rc<Kind>, record: &Record<'_>, start: u64) -> Self {
        let text = (kind.data == Data::Text).then(|| {
            let text = record.text();
            text.split_once(' ').map_or(&*text, |(_, words)| words).into()
        });
        Self { kind, start, is_mark: false, entry: record.numbers(), exit: [None; 3], text }
    }

    /// The sort key for events that end together: inner ones first, and calls in the order of their
    /// starts.
    fn sort_key(&self) -> (u8, u64) {
        match self.kind.number {
            _ if self.kind.data == Data::State => (0, !self.start),
            events::TRACING => (3, 0),
            0.. => (2, !self.start),
            _ => (1, self.start),
        }
    }
}

impl Processor {
    pub fn new(rank: u32) -> Self {
        Self { rank, ..Self::default() }
    }

    pub fn reached(&self) -> ReadPosition {
        ReadPosition { steps: self.steps, ns: self.latest.saturating_sub(self.step_end) }
    }

    #[inline]
    pub fn advance(&mut self, ns: u64) {
        if !self.ended.is_empty() && (ns != self.latest || self.ended.len() >= MOST_OPEN) {
            self.emit_ended();
        }
        self.latest = ns;
    }

    #[inline]
    pub fn enter(&mut self, kind: Rc<Kind>, record: &Record<'_>) {
        if self.open.len() == MOST_OPEN {
            // The first open event is the rank's lifetime, and stays.
            self.unpaired += self.open.drain(1..MOST_OPEN / 2).len() as u64;
        }
        self.open.push(Event::new(kind, record, self.latest));
    }

    /// Closes the newest entry. But sorting puts an entry before the previous call's exit of the same
    /// instant, so an older one goes first then.
    #[inline]
    pub fn exit(&mut self, record: &Record<'_>) {
        let is_same = |event: &Event| event.kind.number == record.event;
        let Some(mut place) = self.open.iter().rposition(is_same) else {
            return self.unpaired += 1;
        };
        if self.open[place].start == self.latest {
            let older = |event: &Event| is_same(event) && event.start != self.latest;
            let of_instant = || self.open.iter().position(is_same);
            place = self.open.iter().rposition(older).or_else(of_instant).unwrap_or(place);
        }
        let event = self.open.remove(place);
        self.ended.push(Event { exit: record.numbers(), ..event });
    }

    pub fn mark(&mut self, kind: Rc<Kind>, record: &Record<'_>) {
        self.ended.push(Event { is_mark: true, ..Event::new(kind, record, self.latest) });
    }

    /// Emits a record that belongs to no call.
    pub fn note(&self, name: &str, class: &str, text: &str) {
        tracing::info!(
            target: "picl",
            op = name,
            class,
            rank = self.rank,
            start_ns = self.latest,
            rankspan.note = true,
            picl.data = text
        );
    }

    #[inline]
    pub fn emit_ended(&mut self) {
        let mut ended = std::mem::take(&mut self.ended);
        if ended.len() > 1 {
            ended.sort_by_key(Event::sort_key);
        }
        ended.iter().for_each(|event| self.emit(event));
        ended.clear();
        self.ended = ended;
    }

    #[inline]
    fn facts(&mut self, Event { kind, entry, exit, .. }: &Event) -> Facts {
        let message = |[bytes, tag, peer]: [Option<i64>; 3], receives, posted| Facts {
            bytes,
            tag,
            peer,
            receives,
            posted,
            communicator: None,
        };
        let (none, [first, second, third]) = (Facts::default(), *entry);
        // The root of another communicator may be a rank in that one.
        let root = second.filter(|_| third == Some(WORLD));
        match kind.data {
            Data::Send => message(*entry, false, Some(0)),
            Data::Receive => message(*exit, true, Some(self.receives.post())),
            Data::EndReceive => {
                let posted = self.receives.end(first).unwrap_or_else(|| self.receives.post());
                message(*exit, true, Some(posted))
            }
            Data::Probe => Facts { tag: exit[1], peer: exit[2], ..none },
            Data::BeginReceive => {
                self.receives.begin(exit[0], [first, second]);
                Facts { tag: first, peer: second, ..none }
            }
            Data::CancelReceive => {
                self.receives.end(first);
                none
            }
            Data::Barrier => Facts { communicator: first, ..none },
            Data::Broadcast => {
                let receives = first.is_some_and(|length| length < 0);
                Facts {
                    bytes: exit[0].or(first),
                    peer: root,
                    receives,
                    communicator: third,
                    ..none
                }
            }
            Data::Reduce => Facts { bytes: first, peer: root, communicator: third, ..none },
            Data::AllReduce => Facts { bytes: first, communicator: second, ..none },
            Data::Unknown | Data::Text | Data::State => none,
        }
    }

    #[inline]
    fn emit(&mut self, event: &Event) {
        let Facts { bytes, tag, peer, receives, posted, communicator } = self.facts(event);
        let (kind, end) = (&*event.kind, self.latest);
        macro_rules! emit {
            ($($more:tt)+) => {
                tracing::info!(
                    target: "picl",
                    op = kind.name.as_str(),
                    class = kind.class.as_str(),
                    rank = self.rank,
                    $($more)+
                )
            };
        }
        // A negative number stands for none, or for any.
        let bytes = bytes.and_then(|bytes| u64::try_from(bytes).ok());
        let tag = tag.and_then(|tag| i32::try_from(tag).ok()).filter(|tag| *tag >= 0);
        let peer = peer.and_then(|peer| u32::try_from(peer).ok());
        let (start_ns, end_ns) = (event.start, (!event.is_mark).then_some(end));
        if let Some(posted) = posted {
            let got = [event.exit[1], event.exit[2]];
            return match receives && self.receives.is_overtaken(posted, got) {
                true => emit!(
                    start_ns,
                    end_ns,
                    peer,
                    tag,
                    bytes,
                    rankspan.posted = posted,
                    rankspan.overtook = true
                ),
                false => emit!(start_ns, end_ns, peer, tag, bytes, rankspan.posted = posted),
            };
        }
        self.has_closed |= matches!(kind.number, events::TRACING | events::CLOSE);
        if kind.number == events::TRACING {
            // As a span this event would cover all steps and leave the rank no compute time, so it
            // becomes an instant.
            return emit!(start_ns = end);
        }
        let ends_step = !event.is_mark && self.ends_step(kind, bytes, communicator);
        match kind.data {
            Data::Unknown if !ends_step => emit!(start_ns, end_ns),
            Data::Probe | Data::BeginReceive => emit!(start_ns, end_ns, peer, tag),
            _ => emit!(
                start_ns,
                end_ns,
                peer,
                bytes,
                rankspan.receives = receives,
                // The root is not where a collective's bytes go.
                rankspan.carrier = true,
                rankspan.world = communicator == Some(WORLD),
                rankspan.arrival_ns = ends_step.then_some(start_ns),
                picl.data = event.text.as_deref()
            ),
        }
    }

    #[inline]
    fn ends_step(&mut self, kind: &Kind, bytes: Option<u64>, communicator: Option<i64>) -> bool {
        self.is_world_split |= kind.step == StepRole::SplitsWorld;
        if kind.step != StepRole::Ends || bytes == Some(0) {
            return false;
        }
        self.unplaced_collectives += u64::from(communicator.is_none() && self.is_world_split);
        let is_on_world = communicator.map_or(!self.is_world_split, |number| number == WORLD);
        if is_on_world {
            (self.steps, self.step_end) = (self.steps + 1, self.latest);
        }
        is_on_world
    }

    /// Emits the events that are still open. True if the trace ends inside an event.
    pub fn finish(&mut self) -> bool {
        self.emit_ended();
        // A program that ends normally may still leave its own events open.
        if self.has_closed {
            self.unpaired += self.open.len() as u64;
            return false;
        }
        for event in self.open.iter().rev().filter(|event| event.kind.number != events::TRACING) {
            tracing::info!(
                target: "picl",
                op = event.kind.name.as_str(),
                class = event.kind.class.as_str(),
                rank = self.rank,
                start_ns = event.start,
                end_ns = self.latest,
                rankspan.note = true,
                error.type = names::UNFINISHED
            );
        }
        !self.open.is_empty()
    }
}
