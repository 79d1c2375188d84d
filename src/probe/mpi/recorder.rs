//! Gathers what one call did, and writes it to the buffer.

use super::{sites::Caller, world::World};
use crate::buffer::record::{self, Call, Message, Order, Role};
use crate::buffer::writer::{StepEnd, Writer};
use crate::buffer::{Site, fields::Fields};
use crate::model::{Direction, attributes::Value, names};
use std::ops::Range;

#[derive(Clone, Copy)]
pub struct CallRecorder<'a> {
    caller: &'a Caller,
    own_ticks: u64,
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
    /// The message's number, if it can be linked.
    pub order: Option<Order>,
}

impl Transfer {
    #[inline(always)]
    pub fn payload(direction: Direction, peer: Option<u32>, bytes: u64, communicator: u32) -> Self {
        Self { direction, peer, tag: None, bytes, communicator, order: None }
    }

    /// Makes the transfer a message, with the next number for its peer. See [`Order`] for the rest.
    #[inline(always)]
    pub fn numbered(self, world: &World, tag: i32, posted: u32, overtook: bool) -> Self {
        let (direction, stream) = (self.direction, record::stream(self.communicator, Some(tag)));
        let number = self.peer.and_then(|peer| world.next_number(peer, stream, direction));
        let is_linkable = !world.is_numbering_invalid();
        let order = number.map(|number| Order { direction, number, posted, overtook, is_linkable });
        Self { tag: Some(tag), order, ..self }
    }
}

impl<'a> CallRecorder<'a> {
    #[inline(always)]
    pub fn new(caller: &'a Caller, time: Range<u64>, own_ticks: u64) -> Self {
        let call = Call { start: time.start, end: time.end, ..Call::default() };
        Self { caller, own_ticks, call, is_taken: false, next_step: None }
    }

    #[inline(always)]
    pub fn writer(&self) -> &'static Writer<'static> {
        self.caller.writer
    }

    #[inline(always)]
    fn site(&self) -> Site<'static> {
        self.caller.site.refreshed()
    }

    /// Adds a transfer. A call with one transfer takes its peer, tag and bytes, and a call with several
    /// has the sum of the bytes.
    #[inline(always)]
    pub fn add(&mut self, transfer: Transfer, messages: &mut Vec<Message>) {
        if std::mem::replace(&mut self.is_taken, true) {
            return self.add_further(transfer, messages);
        }
        let Transfer { direction, peer, tag, bytes, communicator, order } = transfer;
        self.writer().count_payload(self.site(), direction, peer, bytes);
        let role = order.map_or(Role::Plain, Role::Message);
        self.call = Call { peer, tag, bytes: Some(bytes), communicator, role, ..self.call };
    }

    #[inline(always)]
    fn add_further(&mut self, transfer: Transfer, messages: &mut Vec<Message>) {
        messages.extend(self.call.message());
        self.add_message(transfer, messages);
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
            self.add_message(transfer, messages)
        } else {
            self.add(transfer, messages)
        }
    }

    #[inline(always)]
    fn add_message(&mut self, transfer: Transfer, messages: &mut Vec<Message>) {
        let Transfer { direction, peer, tag, bytes, communicator, order } = transfer;
        self.writer().count_payload(self.site(), direction, peer, bytes);
        if let (Some(peer), Some(order)) = (peer, order) {
            messages.push(Message { peer, tag, bytes: Some(bytes), communicator, order });
        }
    }

    /// A message that the call has taken without delivering it. It keeps its place among the numbers,
    /// so that later messages are still matched.
    #[cold]
    pub fn add_unlinkable(&mut self, transfer: Transfer, messages: &mut Vec<Message>) {
        let Transfer { peer, tag, communicator, order, .. } = transfer;
        if let (Some(peer), Some(order)) = (peer, order) {
            let order = Order { is_linkable: false, ..order };
            messages.push(Message { peer, tag, bytes: None, communicator, order });
            self.is_taken = true;
        }
    }

    /// The commonest kinds of call get a copy of [`CallRecorder::submit`] in which no option is left to test.
    #[inline(always)]
    pub fn submit_success(self, messages: &mut Vec<Message>) {
        match self.call {
            _ if self.call.is_bare() && !self.is_taken => self.submit(),
            _ if !messages.is_empty() => {
                std::hint::cold_path();
                self.submit_any(messages, None)
            }
            Call {
                peer: Some(_), tag: Some(_), bytes: Some(_), role: Role::Message(_), ..
            } => self.submit(),
            _ => self.submit(),
        }
    }

    #[inline(always)]
    fn submit(&self) {
        let (writer, (site, call)) = (self.writer(), self.count());
        if call.is_bare() && site.is_poll() {
            return writer.record_empty_poll(&call);
        }
        writer.record(site, call);
        self.end_step(site);
    }

    #[inline(never)]
    pub fn submit_any(self, messages: &mut Vec<Message>, error: Option<&str>) {
        let (mut fields, (site, call)) = (Fields::default(), self.count());
        if let Some(name) = error {
            fields.push(names::ERROR_TYPE, Value::Text(name));
            self.writer().failed_at(call.end);
        }
        self.writer().record_with(site, &call, messages, &fields);
        messages.clear();
        self.end_step(site);
    }

    /// Counts the call, and returns it as it is to be recorded.
    #[inline(always)]
    fn count(&self) -> (Site<'static>, Call) {
        let (writer, site, Call { start, end, bytes, .. }) =
            (self.writer(), self.site(), self.call);
        writer.count(site, Some(end.saturating_sub(start)), self.own_ticks, bytes);
        let (thread, parent) = (writer.thread(), writer.current_region());
        (site, Call { site: site.id, thread, parent, ..self.call })
    }

    #[inline(always)]
    fn end_step(&self, site: Site<'_>) {
        if let Some(id) = self.next_step {
            let ending = StepEnd::Collective { site, id, arrival: self.call.start };
            self.writer().end_step(ending, self.call.end);
        }
    }
}
