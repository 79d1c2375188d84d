//! Appends finished calls, and the ends of steps, to the two rings.

use super::Writer;
use crate::buffer::layout::{self, Process};
use crate::buffer::record::{self, Call, Mark, Message, Position, Role};
use crate::buffer::{Site, fields::Fields};
use crate::model::hash;
use std::sync::atomic::Ordering;

/// What ends a step.
#[derive(Clone, Copy)]
pub enum StepEnd<'a> {
    /// The program marked the end of the step itself.
    Marked,
    /// A collective, with an id that every rank derives alike, and the time this rank reached it.
    Collective { site: Site<'a>, id: u64, arrival: u64 },
}

impl Writer<'_> {
    /// Appends a call that takes one slot and is no empty poll, if its site is traced.
    #[allow(dead_code, reason = "only the probe knows that in advance")]
    #[inline(always)]
    pub fn record(&self, site: Site<'_>, call: Call) {
        let head = self.activity().record_head.get();
        if head >= self.activity().slow_path_head.get() {
            std::hint::cold_path();
            self.record_alone(site, call);
        } else if site.is_traced() {
            self.commit(&call, head, 0);
        }
    }

    #[inline(never)]
    fn record_alone(&self, site: Site<'_>, call: Call) {
        self.record_with(site, &call, &[], &Fields::default());
    }

    /// Appends any call, with as many further messages and fields as the longest record holds.
    #[inline]
    pub fn record_with(&self, site: Site<'_>, call: &Call, messages: &[Message], fields: &Fields) {
        if site.is_poll() && call.is_bare() && messages.is_empty() && fields.is_empty() {
            return self.record_empty_poll(call);
        }
        let (ring, mut call, mut more) = (self.buffer.record_ring(), *call, 0);
        let mut earlier_polls = None;
        if ring.head.get() >= self.activity().slow_path_head.get() {
            earlier_polls = self.take_polls(&call);
            self.end_polls();
        }
        if !site.is_traced() {
            return;
        }
        let (head, room) = (ring.head.get(), (ring.max_record_slots - 1).min(u16::MAX.into()));
        let mut next_slot = || {
            (more < room).then(|| {
                more += 1;
                ring.slot(head.wrapping_add(more))
            })
        };
        if let Some((start, count)) = earlier_polls {
            call.start = start;
            next_slot().inspect(|slot| slot[0].set(record::pack_polls(count.wrapping_add(1))));
        }
        for text in fields.0.chunks(record::TEXT_BYTES) {
            let Some([first, rest @ ..]) = next_slot() else { break };
            first.set(u64::from(record::TEXT) | (text.len() as u64) << 8);
            layout::store_bytes(rest, text);
        }
        for message in messages {
            let Some(slot) = next_slot() else { break };
            record::store(slot, message.pack());
        }
        self.commit(&call, head, more);
    }

    #[inline(always)]
    pub(super) fn commit(&self, call: &Call, head: u64, more_slots: u64) {
        if matches!(call.role, Role::Region(_)) && head == self.activity().step_start.get() {
            self.extend_step(call.start, 1 + more_slots);
        }
        let (ring, records) = (self.buffer.record_ring(), &self.activity().records);
        let number = records.get();
        call.store(ring.slot(head), number as u32, more_slots);
        records.set(number.wrapping_add(1));
        ring.publish(head.wrapping_add(1 + more_slots));
    }

    /// A loop's body is often one region that holds the step's closing call, and so ends just after
    /// the step. Such a region belongs with the calls in it, so the step's end moves behind it.
    /// The agent leaves a mark alone until a record follows it, so this comes before the commit.
    #[inline(never)]
    fn extend_step(&self, region_start: u64, slots: u64) {
        let ring = self.buffer.mark_ring();
        let Some(slot) = ring.head.get().checked_sub(1).map(|last| ring.slot(last)) else { return };
        let (mark, here) = (Mark::unpack(record::load(slot)), self.position());
        if region_start < mark.end {
            let records = Position {
                slot: here.slot.wrapping_add(slots),
                number: here.number.wrapping_add(1),
            };
            let words = Mark { records, ..mark }.pack();
            slot[Mark::NUMBER_WORD].set(words[Mark::NUMBER_WORD]);
            slot[Mark::SLOT_WORD].publish(words[Mark::SLOT_WORD]);
            self.activity().step_start.set(records.slot);
        }
    }

    #[inline(always)]
    fn position(&self) -> Position {
        let activity = self.activity();
        Position { slot: activity.record_head.get(), number: activity.records.get() as u32 }
    }

    /// Ends the process's current step. Once the program marks its own, collectives end none.
    #[inline]
    pub fn end_step(&self, ending: StepEnd<'_>, end: u64) {
        let Process { steps, own_steps, failed_at, .. } = self.process;
        let (site, next_id, arrival) = match ending {
            StepEnd::Marked => {
                (None, hash::mix(0, own_steps.0.fetch_add(1, Ordering::Relaxed)), end)
            }
            StepEnd::Collective { .. } if own_steps.get() > 0 => return,
            StepEnd::Collective { site, id, arrival } => (Some(site.id), id, arrival),
        };
        let (activity, ring) = (self.activity(), self.buffer.mark_ring());
        // The slow path is needed only after polls, and by a writer that waits for room.
        if activity.slow_path_head.get() != u64::MAX {
            self.end_polls();
            self.wait_for_mark();
        }
        let mark = Mark {
            step: steps.0.fetch_add(1, Ordering::Relaxed),
            next_id,
            end,
            arrival,
            records: self.position(),
            runtime_ticks: activity.runtime_ticks(),
            site,
            is_paused: self.buffer.tables.settings.is_paused.get() != 0,
            failed_at: failed_at.get(),
        };
        let head = ring.head.get();
        record::store(ring.slot(head), mark.pack());
        ring.publish(head.wrapping_add(1));
        activity.step_start.set(mark.records.slot);
        self.seen_at(end);
    }
}
