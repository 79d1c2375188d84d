//! Calls, messages and marks, and how each is packed into a slot. [`super::layout`] has the drawing.

use super::layout::{PollRun, Slot};
use crate::model::Direction;

pub(super) const CALL: u8 = 1;
pub(super) const MESSAGE: u8 = 2;
pub(super) const TEXT: u8 = 3;
pub(super) const POLLS: u8 = 4;
/// Bytes in a text slot.
pub(super) const TEXT_BYTES: usize = 56;

const HAS_PEER: u64 = 1 << 8;
const HAS_TAG: u64 = 1 << 9;
const HAS_BYTES: u64 = 1 << 10;
const IS_REGION: u64 = 1 << 11;
const SENDS: u64 = 1 << 12;
const RECEIVES: u64 = 1 << 13;
const OVERTOOK: u64 = 1 << 14;
const UNLINKABLE: u64 = 1 << 15;

const REGION_BITS: u64 = (1 << 48) - 1;

/// A finished call.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Call {
    pub site: u16,
    pub start: u64,
    pub end: u64,
    pub peer: Option<u32>,
    pub tag: Option<i32>,
    pub bytes: Option<u64>,
    /// See [`crate::model::mpi::communicator_name`].
    pub communicator: u32,
    pub thread: u32,
    /// The region that the call ran in, or zero.
    pub parent: u64,
    pub role: Role,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Role {
    #[default]
    Plain,
    /// The call is a region, which other calls name as their parent by this id.
    Region(u64),
    /// The call moved one message, which its own peer, tag, bytes and communicator describe.
    Message(Order),
}

/// What the agent needs to match a receive with its send.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Order {
    pub direction: Direction,
    /// Counts the messages to this peer, or the completed receives from it, in the message's [`stream`].
    pub number: u32,
    /// A receive's place in posting order.
    pub posted: u32,
    /// A receive that was posted earlier, and could match the same message, was still pending.
    pub overtook: bool,
    /// False if the matching call cannot be known. The message then only takes up its number.
    pub is_linkable: bool,
}

/// How many separate counts a rank keeps of its messages for each peer.
pub const STREAMS: usize = 32;

/// Which of a peer's counts a message belongs to. A count for each tag would grow without bound, and
/// with a single one the messages of any thread could disturb the matching of all others.
#[inline(always)]
pub fn stream(communicator: u32, tag: Option<i32>) -> usize {
    let tag = tag.unwrap_or(0) as u32;
    // Consecutive tags get different streams, and so do most tags that step by a power of two.
    let high_bits = (tag / STREAMS as u32).wrapping_mul(0x9e37_79b9) >> 27;
    communicator.wrapping_add(tag).wrapping_add(high_bits) as usize % STREAMS
}

/// One of several messages that a call moved.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Message {
    pub peer: u32,
    pub tag: Option<i32>,
    pub bytes: Option<u64>,
    pub communicator: u32,
    pub order: Order,
}

/// The end of a step, which is the start of the next.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Mark {
    /// The number of the step that ends, from zero.
    pub step: u64,
    pub next_id: u64,
    pub end: u64,
    /// When this rank reached the call that ends the step.
    pub arrival: u64,
    pub records: Position,
    /// Ticks in the runtime since the thread began.
    pub runtime_ticks: u64,
    /// The collective that ended the step. A step that the program marked itself has none.
    pub site: Option<u16>,
    /// Whether `MPI_Pcontrol` has switched spans off.
    pub is_paused: bool,
    /// When a call last failed, or zero.
    pub failed_at: u64,
}

/// A position in the ring of records.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Position {
    pub slot: u64,
    /// How many records precede this position. The count wraps, so only differences mean anything.
    pub number: u32,
}

#[inline(always)]
fn flag(present: bool, flag: u64) -> u64 {
    if present { flag } else { 0 }
}

#[inline(always)]
fn pair(low: u32, high: u32) -> u64 {
    u64::from(low) | u64::from(high) << 32
}

#[inline(always)]
pub(super) fn store(slot: &Slot, words: [u64; 8]) {
    for (word, value) in slot.iter().zip(words) {
        word.set(value);
    }
}

#[inline]
pub(super) fn load(slot: &Slot) -> [u64; 8] {
    slot.each_ref().map(|word| word.get())
}

#[inline]
pub(super) fn pack_polls(count: u64) -> u64 {
    u64::from(POLLS) | count << 8
}

impl Order {
    #[inline(always)]
    fn pack(self) -> (u64, u64) {
        let direction = if self.direction == Direction::Transmit { SENDS } else { RECEIVES };
        (
            direction | flag(self.overtook, OVERTOOK) | flag(!self.is_linkable, UNLINKABLE),
            pair(self.number, self.posted),
        )
    }

    fn unpack(flags: u64, word: u64) -> Self {
        Self {
            direction: if flags & SENDS != 0 { Direction::Transmit } else { Direction::Receive },
            number: word as u32,
            posted: (word >> 32) as u32,
            overtook: flags & OVERTOOK != 0,
            is_linkable: flags & UNLINKABLE == 0,
        }
    }
}

impl Call {
    /// Whether the call has no peer, tag, payload or role, but only its time.
    #[inline(always)]
    pub fn is_bare(&self) -> bool {
        matches!(self, Self { peer: None, tag: None, bytes: None, role: Role::Plain, .. })
    }

    #[inline(always)]
    pub(super) fn store(&self, slot: &Slot, number: u32, more_slots: u64) {
        let (role_flags, role) = match self.role {
            Role::Plain => (0, 0),
            Role::Region(id) => (IS_REGION, id),
            Role::Message(order) => order.pack(),
        };
        let flags = role_flags
            | flag(self.peer.is_some(), HAS_PEER)
            | flag(self.tag.is_some(), HAS_TAG)
            | flag(self.bytes.is_some(), HAS_BYTES);
        let [head, start, end, bytes, address, nesting, role_word, origin] = slot;
        head.set(u64::from(CALL) | flags | u64::from(self.site) << 16 | u64::from(number) << 32);
        start.set(self.start);
        end.set(self.end);
        self.bytes.inspect(|count| bytes.set(*count));
        if self.peer.is_some() || self.tag.is_some() {
            address.set(pair(self.peer.unwrap_or(0), self.tag.unwrap_or(0) as u32));
        }
        nesting.set(self.parent & REGION_BITS | more_slots << 48);
        if role_flags != 0 {
            role_word.set(role);
        }
        origin.set(pair(self.thread, self.communicator));
    }

    /// The call, its number, and how many more slots belong to it.
    pub(super) fn unpack(words: [u64; 8]) -> (Self, u32, u64) {
        let [head, start, end, bytes, address, nesting, role, origin] = words;
        let call = Self {
            site: (head >> 16) as u16,
            start,
            end,
            peer: (head & HAS_PEER != 0).then_some(address as u32),
            tag: (head & HAS_TAG != 0).then_some((address >> 32) as i32),
            bytes: (head & HAS_BYTES != 0).then_some(bytes),
            communicator: (origin >> 32) as u32,
            thread: origin as u32,
            parent: nesting & REGION_BITS,
            role: match head {
                _ if head & IS_REGION != 0 => Role::Region(role),
                _ if head & (SENDS | RECEIVES) != 0 => Role::Message(Order::unpack(head, role)),
                _ => Role::Plain,
            },
        };
        (call, (head >> 32) as u32, nesting >> 48)
    }

    /// The message that the call itself describes.
    pub fn message(&self) -> Option<Message> {
        let Role::Message(order) = self.role else { return None };
        let Self { tag, bytes, communicator, .. } = *self;
        Some(Message { peer: self.peer?, tag, bytes, communicator, order })
    }
}

impl PollRun {
    #[inline(always)]
    pub fn key(call: &Call) -> u64 {
        (u64::from(call.site) + 1) | call.parent << 16
    }

    pub fn begin(&self, call: &Call) {
        self.count.set(0);
        self.start.set(call.start);
        self.end.set(call.end);
        self.origin.set(u64::from(call.thread) | u64::from(call.communicator) << 32);
        self.key.publish(Self::key(call));
    }

    /// The run as one call, from the start of its first poll to the end of its last.
    pub fn call(&self) -> Call {
        let (key, origin) = (self.key.acquire(), self.origin.get());
        Call {
            site: (key as u16).wrapping_sub(1),
            start: self.start.get(),
            end: self.end.get(),
            parent: key >> 16,
            thread: origin as u32,
            communicator: (origin >> 32) as u32,
            ..Call::default()
        }
    }
}

impl Message {
    pub fn stream(&self) -> usize {
        stream(self.communicator, self.tag)
    }

    #[inline]
    pub(super) fn pack(&self) -> [u64; 8] {
        let (order_flags, order) = self.order.pack();
        let flags = flag(self.tag.is_some(), HAS_TAG) | flag(self.bytes.is_some(), HAS_BYTES);
        let head = u64::from(MESSAGE) | order_flags | flags;
        let address = pair(self.peer, self.tag.unwrap_or(0) as u32);
        [head, self.bytes.unwrap_or(0), address, self.communicator.into(), order, 0, 0, 0]
    }

    pub(super) fn unpack([head, bytes, address, communicator, order, ..]: [u64; 8]) -> Self {
        Self {
            peer: address as u32,
            tag: (head & HAS_TAG != 0).then_some((address >> 32) as i32),
            bytes: (head & HAS_BYTES != 0).then_some(bytes),
            communicator: communicator as u32,
            order: Order::unpack(head, order),
        }
    }
}

impl Mark {
    /// The words that hold [`Mark::records`].
    pub(super) const SLOT_WORD: usize = 4;
    pub(super) const NUMBER_WORD: usize = 6;

    #[inline]
    pub(super) fn pack(&self) -> [u64; 8] {
        let ending =
            self.site.map_or(0, |site| u32::from(site) | 1 << 16) | u32::from(self.is_paused) << 17;
        let Position { slot, number } = self.records;
        [
            self.step,
            self.next_id,
            self.end,
            self.arrival,
            slot,
            self.runtime_ticks,
            pair(number, ending),
            self.failed_at,
        ]
    }

    pub(super) fn unpack(words: [u64; 8]) -> Self {
        let [step, next_id, end, arrival, slot, runtime_ticks, last, failed_at] = words;
        let records = Position { slot, number: last as u32 };
        let site = (last >> 48 & 1 != 0).then_some((last >> 32) as u16);
        let is_paused = last >> 49 & 1 != 0;
        Self { step, next_id, end, arrival, records, runtime_ticks, site, is_paused, failed_at }
    }
}
