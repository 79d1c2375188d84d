//! Reads a buffer while its thread writes it. Nothing in a buffer is trusted: a rank with a stray
//! pointer can put anything there, and that must yield nonsense at worst, never a panic or a hang.

use super::fields::Fields;
use super::layout::{self, Buffer, Extremes, Word, site_flags};
use super::record::{self, Call, Mark, Message, Position};
use crate::model::{Category, Level, Module, Operation, Place, Runtime, attributes::Value, names};
use std::ops::Range;

/// A call with all that its further slots hold.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Record {
    pub call: Call,
    pub number: u32,
    pub messages: Vec<Message>,
    pub fields: Fields,
}

/// Where reading stops.
#[derive(Clone, Copy)]
pub enum Until {
    Position(Position),
    /// Before the first call that ends after these ticks.
    Ticks(u64),
}

/// What one [`Buffer::read`] did.
#[derive(Default)]
pub struct Progress {
    /// Records that were overwritten before they could be read.
    pub lost: u64,
    /// Whether reading got to the requested end.
    pub reached_end: bool,
}

/// A site's counters.
#[derive(Clone, Copy, Default)]
pub struct SiteCounts {
    pub count: u64,
    pub own_ticks: u64,
    pub ticks: u64,
    pub bytes: [u64; 2],
    /// Whether these counts are the runtime's own totals for the whole operation.
    pub totals: bool,
}

pub struct Distribution {
    pub buckets: Vec<u64>,
    pub min: u64,
    pub max: u64,
}

/// Reading the tables.
impl Buffer<'_> {
    pub fn seconds_per_tick(&self) -> f64 {
        let stored = f64::from_bits(self.tables.header.seconds_per_tick.get());
        if (1e-12..1e-3).contains(&stored) { stored } else { 1e-9 }
    }

    pub fn name(&self, id: u16) -> Option<String> {
        self.name_words(id).map(layout::load_text)
    }

    fn name_words(&self, id: u16) -> Option<&[Word]> {
        let written = self.tables.activity.name_words.acquire().min(layout::NAME_WORDS as u64);
        let words = self.tables.names.get(usize::from(id) + 1..written as usize)?;
        (id != 0).then_some(words)
    }

    pub fn site_count(&self) -> u16 {
        self.tables.activity.sites.acquire().min(layout::SITES as u64) as u16
    }

    /// The number of a site's operation, its place and its level.
    pub fn site(&self, id: u16) -> Option<(u16, Place, Level)> {
        let entry = self.tables.sites[..self.site_count().into()].get(usize::from(id))?;
        let (description, position) = (entry.description.get(), &entry.position);
        let place = match self.name_words((description >> 16) as u16) {
            None => Place::Unknown,
            Some(name) if (description >> 32) as u32 & site_flags::CODE != 0 => {
                let module = Module::from_bytes(&layout::load_raw_text(name));
                Place::Code { module, address: position.get() }
            }
            Some(name) => {
                Place::Source { file: layout::load_text(name), line: position.get_known() }
            }
        };
        Some((description as u16, place, site_flags::level((description >> 32) as u32)))
    }

    pub fn operation(&self, id: u16) -> Option<Operation> {
        let description = self.tables.operations.get(usize::from(id))?.description.get();
        Some(Operation {
            name: self.name(description as u16)?,
            class: self.name((description >> 16) as u16),
            runtime: Runtime::numbered((description >> 32) as u8)?,
            category: Category::numbered((description >> 40) as u8)?,
        })
    }

    pub fn site_counts(&self, id: u16) -> SiteCounts {
        let entry = &self.tables.sites[usize::from(id) % layout::SITES];
        // These are read in the reverse of the writer's order, so that a race never makes the site's
        // own time too small.
        let (nested, ticks) = (entry.nested_ticks.get(), entry.ticks.get());
        SiteCounts {
            count: entry.count.get(),
            own_ticks: (ticks.wrapping_sub(nested) as i64).max(0) as u64,
            ticks,
            bytes: entry.bytes.each_ref().map(Word::get),
            totals: (entry.description.get() >> 32) as u32 & site_flags::TOTALS != 0,
        }
    }

    /// An operation's durations, with the extremes in ticks.
    pub fn durations(&self, operation: u16) -> Option<Distribution> {
        let entry = self.tables.operations.get(usize::from(operation))?;
        distribution(&entry.durations, &entry.ticks)
    }

    /// An operation's sizes, and their sum.
    pub fn sizes(&self, operation: u16) -> Option<(Distribution, u64)> {
        let entry = self.tables.operations.get(usize::from(operation))?;
        Some((distribution(&entry.sizes, &entry.bytes)?, entry.byte_sum.get()))
    }

    /// Bytes by peer and direction. The entry without a rank sums the peers that did not fit into the
    /// table.
    pub fn peers(&self) -> impl Iterator<Item = (Option<u32>, [u64; 2])> {
        let entries = self.tables.peers.iter();
        let counts =
            entries.map(|peer| (peer.rank.get_known(), peer.bytes.each_ref().map(Word::get)));
        counts.filter(|(_, bytes)| *bytes != [0, 0])
    }
}

fn distribution(buckets: &[Word], extremes: &Extremes) -> Option<Distribution> {
    let min = !extremes.min.get();
    (min != u64::MAX).then(|| Distribution {
        // Corrupted counts must not overflow when summed, or Prometheus refuses the other ranks' points
        // too.
        buckets: buckets.iter().map(|count| count.get().min(1 << 48)).collect(),
        min,
        max: extremes.max.get().max(min),
    })
}

/// Reading the rings.
impl Buffer<'_> {
    /// Appends up to `most` marks from `next` on, and moves `next` past them and any that were lost.
    pub fn read_marks(&self, next: &mut u64, most: u64, marks: &mut Vec<Mark>) {
        let ring = self.mark_ring();
        let readable = ring.readable();
        let first = (*next).clamp(readable.start, readable.end);
        *next = readable.end.min(first.saturating_add(most));
        let before = marks.len();
        marks.extend((first..*next).map(|at| Mark::unpack(record::load(ring.slot(at)))));
        let overwritten = ring.first_intact().saturating_sub(first).min(*next - first);
        marks.drain(before..before + overwritten as usize);
    }

    /// `None` if the mark at this position has been overwritten, or is yet to be written.
    pub fn mark_at(&self, position: u64) -> Option<Mark> {
        let ring = self.mark_ring();
        let words =
            ring.readable().contains(&position).then(|| record::load(ring.slot(position)))?;
        (position >= ring.first_intact()).then(|| Mark::unpack(words))
    }

    /// The number of the step that was under way at this time, or of the oldest that still has its mark.
    pub fn step_at(&self, ticks: u64) -> u64 {
        let ring = self.mark_ring();
        let (mark, readable) = (|at| Mark::unpack(record::load(ring.slot(at))), ring.readable());
        // The time is recent, so the search goes back from the newest mark in growing strides.
        let (mut first_later, mut stride) = (readable.end, 1);
        while first_later > readable.start && stride > 0 {
            let earlier = first_later.saturating_sub(stride).max(readable.start);
            (first_later, stride) = if mark(earlier).end > ticks {
                (earlier, stride * 2)
            } else {
                (first_later, stride / 2)
            };
        }
        match first_later.checked_sub(1) {
            Some(last) if first_later == readable.end => mark(last).step.saturating_add(1),
            _ => mark(first_later).step,
        }
    }

    pub fn end_of_records(&self) -> Position {
        let activity = &self.tables.activity;
        Position { slot: activity.record_head.acquire(), number: activity.records.get() as u32 }
    }

    /// Appends up to `most` records from `cursor` on, and moves `cursor` past them.
    pub fn read(
        &self,
        cursor: &mut Position,
        until: Until,
        most: usize,
        out: &mut Vec<Record>,
    ) -> Progress {
        let Range { start: oldest, end: head } = self.record_ring().readable();
        let (end, latest) = match until {
            Until::Position(position) => (position.slot.min(head), u64::MAX),
            Until::Ticks(ticks) => (head, ticks),
        };
        let (first, before) = (cursor.slot.max(oldest), out.len());
        let mut starts = Vec::new();
        let (mut slot, mut reached_end) = (first, true);
        while slot < end {
            if starts.len() == most {
                reached_end = false;
                break;
            }
            let Some((record, slots)) = self.record_at(slot) else {
                slot += 1;
                continue;
            };
            if record.call.end > latest {
                break;
            }
            starts.push(slot);
            out.push(record);
            slot = slot.saturating_add(slots);
        }
        let oldest = self.record_ring().first_intact();
        out.drain(before..before + starts.partition_point(|&start| start < oldest));

        // Losses show as a gap in the records' numbers, once there is a good number to compare with.
        let gap =
            |number: u32| u64::from((number.wrapping_sub(cursor.number) as i32).max(0) as u32);
        let (lost, next) = match (&out[before..], until) {
            (read @ [first, ..], _) => {
                let number = read[read.len() - 1].number.wrapping_add(1);
                (gap(first.number), Position { slot, number })
            }
            ([], Until::Position(position)) if reached_end && position.slot > cursor.slot => {
                (gap(position.number), position)
            }
            ([], _) => (0, *cursor),
        };
        *cursor = next;
        Progress { lost, reached_end }
    }

    fn record_at(&self, slot: u64) -> Option<(Record, u64)> {
        let ring = self.record_ring();
        let words = record::load(ring.slot(slot));
        if words[0] as u8 != record::CALL {
            return None;
        }
        let (call, number, more) = Call::unpack(words);
        let more = more.min(ring.max_record_slots - 1);
        let mut record = Record { call, number, ..Record::default() };
        let mut polls = None;
        for further in (1..=more).map(|offset| ring.slot(slot.wrapping_add(offset))) {
            let [first, rest @ ..] = further;
            match first.get().to_le_bytes() {
                [record::MESSAGE, ..] => {
                    record.messages.push(Message::unpack(record::load(further)))
                }
                [record::TEXT, length, ..] => {
                    record.fields.0.extend(layout::load_bytes(rest, length.into()))
                }
                [record::POLLS, ..] => polls = Some(first.get() >> 8),
                _ => {}
            }
        }
        if let Some(count) = polls {
            record.fields.push(names::POLL_COUNT, Value::count(count));
        }
        Some((record, 1 + more))
    }

    /// Moves `cursor` as [`Buffer::read`] would, in a time that does not grow with the records passed.
    pub fn skip(&self, cursor: &mut Position, until: Until) {
        let target = match until {
            Until::Position(position) => Some(position),
            Until::Ticks(ticks) => self.position_after(cursor.slot, ticks),
        };
        *cursor = target.filter(|target| target.slot > cursor.slot).unwrap_or(*cursor);
    }

    /// Where the first record begins that lies in these slots and has not been overwritten.
    pub fn first_record_in(&self, slots: Range<u64>) -> Option<Position> {
        let ring = self.record_ring();
        let (slot, (_, number, _)) =
            self.first_call_in(slots.start.max(ring.readable().start)..slots.end)?;
        (slot >= ring.first_intact()).then_some(Position { slot, number })
    }

    /// The slot of the first call in these slots, and the unpacked call. Records are short, which
    /// bounds the search.
    fn first_call_in(&self, slots: Range<u64>) -> Option<(u64, (Call, u32, u64))> {
        let ring = self.record_ring();
        slots.take(ring.max_record_slots as usize).find_map(|slot| {
            let words = record::load(ring.slot(slot));
            (words[0] as u8 == record::CALL).then(|| (slot, Call::unpack(words)))
        })
    }

    /// Calls are recorded as they end, so the ring is sorted by their ends.
    fn position_after(&self, from: u64, ticks: u64) -> Option<Position> {
        let ring = self.record_ring();
        let Range { start: oldest, end: head } = ring.readable();
        let (mut low, mut high) = (from.max(oldest), head);
        let mut found = None;
        while low < high {
            let middle = low.midpoint(high);
            match self.first_call_in(middle..high) {
                Some((slot, (call, number, more))) if call.end <= ticks => {
                    low = slot.saturating_add(1 + more).min(head);
                    found = Some((slot, Position { slot: low, number: number.wrapping_add(1) }));
                }
                _ => high = middle,
            }
        }
        let oldest = ring.first_intact();
        found.filter(|(slot, _)| *slot >= oldest).map(|(_, position)| position)
    }
}
