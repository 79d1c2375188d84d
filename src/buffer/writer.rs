//! Writes a buffer. This is the hot path: no allocation, lock or system call after a site's first use.

use super::catalog::{self, Site, SiteDescription};
use super::fields::Fields;
use super::layout::{self, Buffer, Extremes, FRAMES, MAGIC, PEERS, Process, slot_at};
use super::record::{self, Call, Mark, Message, Position, Role};
use crate::model::{Direction, hash, histogram, settings::Settings};
use std::sync::atomic::{Ordering, fence};

/// How many places of the peer table are tried before a peer's bytes go to the overflow entry.
const PEER_PROBES: usize = 4;

/// One thread's handle on its buffer. It must not be used by two threads at once.
#[derive(Clone, Copy)]
pub struct Writer<'a> {
    pub buffer: Buffer<'a>,
    /// The part that the process's threads share, in its first buffer.
    pub process: &'a Process,
}

/// What a new buffer says about itself.
pub struct Origin<'a> {
    pub process: u64,
    pub lane: u64,
    /// `None` for replayed times.
    pub seconds_per_tick: Option<f64>,
    pub settings: &'a Settings,
}

/// What [`Writer::leave`] needs to know of an [`Writer::enter`].
#[derive(Clone, Copy, Default)]
pub struct Entered {
    pub start: u64,
    accounted: u64,
}

/// What ends a step.
#[derive(Clone, Copy)]
pub enum StepEnd<'a> {
    /// The program said so.
    Marked,
    /// A collective, with an id that every rank derives alike, and the time this rank reached it.
    Collective { site: Site<'a>, id: u64, arrival: u64 },
}

impl<'a> Writer<'a> {
    /// Fills in a new buffer. The agent takes it up once [`Writer::publish`] has been called.
    pub fn describe(self, origin: &Origin<'_>) {
        let header = &self.buffer.tables.header;
        header.process.set(origin.process);
        header.lane.set(origin.lane);
        header.seconds_per_tick.set(origin.seconds_per_tick.unwrap_or(1e-9).to_bits());
        header.replayed.set(origin.seconds_per_tick.is_none().into());
        self.apply(origin.settings);
    }

    /// Puts settings in force. Unlike the rest, this may be called by another thread.
    pub fn apply(self, settings: &Settings) {
        let stored = &self.buffer.tables.settings;
        layout::store_text(&stored.sample, &settings.sample.to_string());
        layout::store_text(&stored.level, settings.level.name());
        layout::store_text(&stored.mask, &settings.mask.to_string());
        layout::store_text(&stored.stats_mask, &settings.stats_mask.to_string());
        catalog::choose_again(self.buffer);
    }

    pub fn publish(self) {
        self.buffer.tables.header.magic.publish(MAGIC);
    }

    /// Hands the buffer to a thread.
    pub fn adopt(self, thread: u32) {
        let activity = &self.buffer.tables.activity;
        activity.thread.set(thread.into());
        activity.threads.add(1);
        activity.depth.set(0);
        activity.region.set(0);
    }

    /// The site with this key. It is described on its first use only.
    #[inline(always)]
    pub fn site(self, key: u64, describe: impl FnOnce() -> SiteDescription) -> Site<'a> {
        let tables = self.buffer.tables;
        match catalog::find_site(tables, key) {
            Some(site) => site,
            None => catalog::add_site(tables, key, &describe()),
        }
    }

    pub fn name_id(self, name: &str) -> u16 {
        catalog::name_id(self.buffer.tables, name)
    }

    #[inline(always)]
    pub fn thread(self) -> u32 {
        self.buffer.tables.activity.thread.get() as u32
    }

    /// The innermost open region, or zero.
    #[inline(always)]
    pub fn current_region(self) -> u64 {
        self.buffer.tables.activity.region.get()
    }

    /// An id that no other region of this process has had lately. It takes 48 bits.
    #[inline]
    pub fn new_region(self) -> u64 {
        let tables = self.buffer.tables;
        tables.activity.regions.add(1);
        (tables.header.lane.get() + 1) << 36 & 0xfff << 36
            | tables.activity.regions.get() & ((1 << 36) - 1)
    }

    /// Makes a call the current one. `region` is its id if others may nest in it, else zero.
    #[inline(always)]
    pub fn enter(self, site: Site<'_>, peer: Option<u32>, region: u64, start: u64) -> Entered {
        let activity = &self.buffer.tables.activity;
        let depth = activity.depth.get();
        if let Some(frame) = self.buffer.tables.frames.get(depth as usize) {
            frame.call.set(u64::from(site.id) | peer.map_or(0, |peer| u64::from(peer) + 1) << 32);
            frame.start.set(start);
            frame.region.set(region);
            frame.outer.set(activity.region.get());
            if region != 0 {
                activity.region.set(region);
            }
        }
        activity.depth.publish(depth.wrapping_add(1));
        Entered { start, accounted: activity.accounted.get() }
    }

    /// Has further calls nest in `parent`, and not in the region just entered, which gets no span.
    #[allow(dead_code, reason = "only the probe hides regions this way")]
    #[inline(always)]
    pub fn nest_in(self, parent: u64) {
        self.buffer.tables.activity.region.set(parent);
    }

    /// Ends what [`Writer::enter`] began. Returns its ticks, less those of the calls nested in it.
    #[inline(always)]
    pub fn leave(self, site: Site<'_>, region: u64, entered: Entered, end: u64) -> u64 {
        let activity = &self.buffer.tables.activity;
        let depth = activity.depth.get();
        if region != 0 && depth <= FRAMES as u64 {
            self.leave_region(region, depth as usize);
        } else {
            activity.depth.set(depth.wrapping_sub(1));
        }
        let nested = activity.accounted.get().wrapping_sub(entered.accounted);
        let own = (end.wrapping_sub(entered.start).wrapping_sub(nested) as i64).max(0) as u64;
        self.account(site, own);
        own
    }

    /// Regions need not end in order, so this one may be below others.
    #[inline]
    fn leave_region(self, region: u64, depth: usize) {
        let (activity, frames) =
            (&self.buffer.tables.activity, &self.buffer.tables.frames[..depth]);
        let Some(place) = frames.iter().rposition(|frame| frame.region.get() == region) else {
            return;
        };
        let outer = frames[place].outer.get();
        let or_outer = |id: u64| if id == region { outer } else { id };
        for (lower, upper) in frames[place..].iter().zip(&frames[place + 1..]) {
            lower.call.set(upper.call.get());
            lower.start.set(upper.start.get());
            lower.region.set(upper.region.get());
            lower.outer.set(or_outer(upper.outer.get()));
        }
        activity.region.set(or_outer(activity.region.get()));
        activity.depth.set(depth as u64 - 1);
    }

    /// Gives ticks of this thread to a site, so that the calls around it do not get them too.
    #[inline(always)]
    pub fn account(self, site: Site<'_>, own_ticks: u64) {
        let activity = &self.buffer.tables.activity;
        activity.accounted.add(own_ticks);
        if site.is_runtime() {
            activity.inside.add(own_ticks);
        }
    }

    /// Counts a completed call. `ticks` is its duration, which an instant does not have.
    #[inline(always)]
    pub fn count(self, site: Site<'_>, ticks: Option<u64>, own_ticks: u64, bytes: Option<u64>) {
        if !site.is_counted() {
            return;
        }
        site.entry.count.add(1);
        if let Some(ticks) = ticks {
            let per_tick = f64::from_bits(self.buffer.tables.header.seconds_per_tick.get());
            site.entry.own_ticks.add(own_ticks);
            site.entry.ticks.add(ticks);
            // As a signed number it converts in one instruction.
            let bucket = histogram::duration_bucket(ticks as i64 as f64 * per_tick);
            site.operation.durations[bucket].add(1);
            widen(&site.operation.ticks, ticks);
        }
        if let Some(bytes) = bytes {
            site.operation.byte_sum.add(bytes);
            site.operation.sizes[histogram::size_bucket(bytes)].add(1);
            widen(&site.operation.bytes, bytes);
        }
    }

    /// Counts payload, for its site and for its peer.
    #[inline(always)]
    pub fn count_payload(
        self,
        site: Site<'_>,
        direction: Direction,
        peer: Option<u32>,
        bytes: u64,
    ) {
        if !site.is_counted() {
            return;
        }
        site.entry.bytes[direction as usize].add(bytes);
        if let Some(peer) = peer {
            self.peer_entry(peer).bytes[direction as usize].add(bytes);
        }
    }

    #[inline(always)]
    fn peer_entry(self, peer: u32) -> &'a layout::Peer {
        let (peers, key) = (&self.buffer.tables.peers, u64::from(peer) + 1);
        for probe in 0..PEER_PROBES {
            let entry = &peers[(peer as usize + probe * 509) % PEERS];
            match entry.rank.get() {
                found if found == key => return entry,
                0 => {
                    entry.rank.set(key);
                    return entry;
                }
                _ => {}
            }
        }
        &peers[PEERS]
    }

    /// Stores a runtime's own totals. They are cumulative, so the largest count seen stands.
    pub fn count_totals(self, site: Site<'_>, count: u64, ticks: u64, bytes: u64) {
        if site.is_counted() && count > site.entry.count.get() {
            site.entry.count.set(count);
            site.entry.ticks.set(ticks);
            if let Some(direction) = site.direction() {
                site.entry.bytes[direction as usize].set(bytes);
            }
        }
    }

    /// Appends a call that takes one slot.
    #[allow(dead_code, reason = "only the probe knows that in advance")]
    #[inline(always)]
    pub fn record(self, call: &Call) {
        let head = self.buffer.tables.activity.record_head.get();
        self.commit(call, head, 0);
    }

    /// Appends a call that moved no messages, and seldom has fields.
    #[allow(dead_code, reason = "only the probe knows that in advance")]
    #[inline(always)]
    pub fn record_region(self, call: &Call, fields: &Fields) {
        if !fields.0.is_empty() {
            return self.record_with(call, &[], fields);
        }
        if matches!(call.role, Role::Region(_)) {
            self.extend_step(call, 1);
        }
        self.record(call);
    }

    /// Appends a call with further messages and fields, as many as the longest record holds.
    #[inline]
    pub fn record_with(self, call: &Call, messages: &[Message], fields: &Fields) {
        let (ring, head) = (self.buffer.records, self.buffer.tables.activity.record_head.get());
        let room = (self.buffer.longest_record() - 1).min(u16::MAX.into());
        let mut more = 0;
        for text in fields.0.chunks(record::TEXT_BYTES).take(room as usize) {
            more += 1;
            let [first, rest @ ..] = slot_at(ring, head.wrapping_add(more));
            first.set(u64::from(record::TEXT) | (text.len() as u64) << 8);
            layout::store_bytes(rest, text);
        }
        for message in messages.iter().take((room - more) as usize) {
            more += 1;
            record::store(slot_at(ring, head.wrapping_add(more)), message.pack());
        }
        if matches!(call.role, Role::Region(_)) {
            self.extend_step(call, 1 + more);
        }
        self.commit(call, head, more);
    }

    #[inline(always)]
    fn commit(self, call: &Call, head: u64, more_slots: u64) {
        let activity = &self.buffer.tables.activity;
        let number = activity.records.get();
        record::store(slot_at(self.buffer.records, head), call.pack(number as u32, more_slots));
        activity.records.set(number.wrapping_add(1));
        activity.record_head.publish(head.wrapping_add(1 + more_slots));
        // Keeps the next record's slots behind this head, as in a seqlock: a reader that saw one of
        // them and then passes its acquire fence sees the head too.
        fence(Ordering::Release);
    }

    /// A loop's body is often one region that holds the step's closing call, and so ends just after
    /// the step. Such a region belongs with the calls in it, so the step's end moves behind it.
    /// The agent leaves a mark alone until a record follows it, so this comes before the commit.
    #[inline]
    fn extend_step(self, region: &Call, slots: u64) {
        let activity = &self.buffer.tables.activity;
        let Some(last) = activity.mark_head.get().checked_sub(1) else { return };
        let slot = slot_at(self.buffer.marks, last);
        let here = self.position();
        if slot[Mark::SLOT_WORD].get() != here.slot {
            return;
        }
        let mark = Mark::unpack(record::load(slot));
        if region.start < mark.end {
            let records = Position {
                slot: here.slot.wrapping_add(slots),
                number: here.number.wrapping_add(1),
            };
            let words = Mark { records, ..mark }.pack();
            slot[Mark::NUMBER_WORD].set(words[Mark::NUMBER_WORD]);
            slot[Mark::SLOT_WORD].publish(words[Mark::SLOT_WORD]);
        }
    }

    #[inline]
    fn position(self) -> Position {
        let activity = &self.buffer.tables.activity;
        Position { slot: activity.record_head.get(), number: activity.records.get() as u32 }
    }

    /// Notes that the thread was still alive at this time.
    #[inline(always)]
    pub fn seen_at(self, ticks: u64) {
        self.buffer.tables.activity.latest.raise(ticks);
    }

    /// Ends the process's current step. Once the program marks its own, collectives end none.
    #[inline]
    pub fn end_step(self, ending: StepEnd<'_>, end: u64) {
        let Process { steps, own_steps, .. } = self.process;
        let (site, next_id, arrival) = match ending {
            StepEnd::Marked => {
                (None, hash::mix(0, own_steps.0.fetch_add(1, Ordering::Relaxed)), end)
            }
            StepEnd::Collective { .. } if own_steps.get() > 0 => return,
            StepEnd::Collective { site, id, arrival } => (Some(site.id), id, arrival),
        };
        let activity = &self.buffer.tables.activity;
        let mark = Mark {
            step: steps.0.fetch_add(1, Ordering::Relaxed),
            next_id,
            end,
            arrival,
            records: self.position(),
            inside: activity.inside.get(),
            site,
        };
        let head = activity.mark_head.get();
        record::store(slot_at(self.buffer.marks, head), mark.pack());
        activity.mark_head.publish(head.wrapping_add(1));
        // As in `commit`.
        fence(Ordering::Release);
        self.seen_at(end);
    }
}

#[inline(always)]
fn widen(extremes: &Extremes, value: u64) {
    extremes.least.raise(!value);
    extremes.most.raise(value);
}
