//! Gathers what one call did, and writes it to the buffer.

use super::world::World;
use crate::buffer::record::{Call, Message, Order, Role};
use crate::buffer::writer::{StepEnd, Writer};
use crate::buffer::{Site, fields::Fields};
use crate::model::{Direction, attributes::Value, names};
use std::ops::Range;

#[derive(Clone, Copy)]
pub struct Report {
    writer: &'static Writer<'static>,
    site: Site<'static>,
    pub call: Call,
    /// Whether `call` describes a transfer already.
    is_taken: bool,
    /// The id of the next step, if the call ends this one.
    pub next_step: Option<u64>,
}

/// Payload to or from one rank, or a collective's.
#[derive(Clone, Copy)]
pub struct Transfer {
    pub direction: Direction,
    pub peer: Option<u32>,
    pub tag: Option<i32>,
    pub bytes: u64,
    pub communicator: u32,
    /// Set for a message that can be linked.
    pub order: Option<Order>,
}

impl Transfer {
    #[inline(always)]
    pub fn payload(direction: Direction, peer: Option<u32>, bytes: u64, communicator: u32) -> Self {
        Self { direction, peer, tag: None, bytes, communicator, order: None }
    }

    /// Makes it a message, with the next number for its peer. See [`Order`] for the rest.
    #[inline(always)]
    pub fn numbered(self, world: &World, tag: i32, posted: u32, overtook: bool) -> Self {
        let number = self.peer.and_then(|peer| world.next_number(peer, self.direction));
        let order =
            number.map(|number| Order { direction: self.direction, number, posted, overtook });
        Self { tag: Some(tag), order, ..self }
    }
}

impl Report {
    #[inline(always)]
    pub fn new(writer: &'static Writer<'static>, site: Site<'static>, time: Range<u64>) -> Self {
        let (thread, parent) = (writer.thread(), writer.current_region());
        let call = Call {
            site: site.id,
            start: time.start,
            end: time.end,
            thread,
            parent,
            ..Call::default()
        };
        Self { writer, site, call, is_taken: false, next_step: None }
    }

    /// A call's only transfer describes it. Of several, it keeps the sum of the bytes.
    #[inline(always)]
    pub fn add(&mut self, transfer: Transfer, messages: &mut Vec<Message>) {
        if std::mem::replace(&mut self.is_taken, true) {
            return self.add_further(transfer, messages);
        }
        let Transfer { direction, peer, tag, bytes, communicator, order } = transfer;
        self.writer.count_payload(self.site, direction, peer, bytes);
        let role = order.map_or(Role::Plain, Role::Message);
        self.call = Call { peer, tag, bytes: Some(bytes), communicator, role, ..self.call };
    }

    #[inline(always)]
    fn add_further(&mut self, transfer: Transfer, messages: &mut Vec<Message>) {
        messages.extend(self.call.message());
        self.add_beside(transfer, messages);
        let bytes = Some(self.call.bytes.unwrap_or(0).saturating_add(transfer.bytes));
        let communicator =
            if self.call.communicator == transfer.communicator { transfer.communicator } else { 0 };
        self.call =
            Call { peer: None, tag: None, bytes, communicator, role: Role::Plain, ..self.call };
    }

    /// The receiving half of a call that also sends. It describes the call only if nothing was sent.
    #[inline(always)]
    pub fn add_second_half(&mut self, transfer: Transfer, messages: &mut Vec<Message>) {
        if self.is_taken {
            self.add_beside(transfer, messages)
        } else {
            self.add(transfer, messages)
        }
    }

    #[inline(always)]
    fn add_beside(&mut self, transfer: Transfer, messages: &mut Vec<Message>) {
        let Transfer { direction, peer, tag, bytes, communicator, order } = transfer;
        self.writer.count_payload(self.site, direction, peer, bytes);
        if let (Some(peer), Some(order)) = (peer, order) {
            messages.push(Message { peer, tag, bytes: Some(bytes), communicator, order });
        }
    }

    /// The two commonest kinds of call get a copy of [`Report::submit`] in which no option is left to test.
    #[inline(always)]
    pub fn submit_success(self, own_ticks: u64, messages: &mut Vec<Message>) {
        match self.call {
            Call { peer: None, tag: None, bytes: None, role: Role::Plain, .. } => {
                self.submit(own_ticks, messages, None)
            }
            Call {
                peer: Some(_), tag: Some(_), bytes: Some(_), role: Role::Message(_), ..
            } => self.submit(own_ticks, messages, None),
            _ => self.submit(own_ticks, messages, None),
        }
    }

    #[inline(always)]
    pub fn submit(&self, own_ticks: u64, messages: &mut Vec<Message>, error: Option<&str>) {
        let Self { writer, site, ref call, .. } = *self;
        writer.count(site, Some(call.end.max(call.start) - call.start), own_ticks, call.bytes);
        if messages.is_empty() && error.is_none() {
            if site.is_traced() {
                writer.record(call);
            }
        } else {
            record_long(writer, site, *call, messages, error);
        }
        if let Some(id) = self.next_step {
            writer.end_step(StepEnd::Collective { site, id, arrival: call.start }, call.end);
        }
    }
}

#[inline(never)]
#[cold]
fn record_long(
    writer: &Writer<'_>,
    site: Site<'_>,
    call: Call,
    messages: &mut Vec<Message>,
    error: Option<&str>,
) {
    if site.is_traced() {
        let mut fields = Fields::default();
        error.into_iter().for_each(|name| fields.push(names::ERROR_TYPE, Value::Text(name)));
        writer.record_with(&call, messages, &fields);
    }
    messages.clear();
}
