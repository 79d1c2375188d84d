//! The specification of a buffer, version 1.
//!
//! Each thread of a rank has one buffer: a file in shared memory, or plain memory for an import.
//! Only that thread writes it, and only the agent reads it. The worst that the agent can do to a
//! rank is to miss its records; the worst that a rank can do to the agent is to give it nonsense.
//!
//! ```text
//! ┌─────────────┐
//! │ Header      │ what this is, and whose                            written once
//! │ Process     │ rank, lifetime, step count                         used in a process's buffer 0
//! │ Settings    │ sample, masks and level in force
//! ├─────────────┤
//! │ Activity    │ heads of the two rings, time accounted             ┐
//! │ Frames      │ the open calls, outermost first                    │ written on every call
//! │ Peers       │ bytes by other rank                                │
//! │ Sites       │ count, time and bytes by call site ──┐             │
//! │ Operations  │ histograms by name ◄─────────────────┘             ┘
//! │ Names       │ interned text
//! │ Indexes     │ key to entry, for the three tables above           the writer's own
//! ├─────────────┤
//! │ Marks       │ ring of step ends: the step index                  overwrites its oldest
//! │ Records     │ ring of finished calls                             overwrites its oldest
//! └─────────────┘
//! ```
//!
//! Everything is a 64-bit word in the machine's byte order, and all zeros is an empty buffer. The
//! writer keeps no state anywhere else, so the probe and a program's own copy of the layer can take
//! turns at one buffer. Any change to what a word means needs a new [`VERSION`].
//!
//! # Publishing
//!
//! A table entry or a ring slot is written first, and then published by a release store of the
//! count that covers it, which the reader loads with acquire. A ring's writer never waits. So after
//! copying, the reader loads the head again, and discards what the writer may have reached meanwhile.
//!
//! # Changing a mask
//!
//! This is the one exception to a single writer. Any thread of the process may store a new mask in
//! the settings, and then rewrite the `TRACED` and `COUNTED` flags of the published sites.
//!
//! # Slots
//!
//! Both rings hold [`Slot`]s of eight words. A record is a *call* slot, followed by any *message*
//! and *text* slots. Each begins with its kind, so a reader that was overrun finds the next record.
//!
//! ```text
//! word  call                      message           text          mark
//!  0    kind 8, flags 8,          kind 8,           kind 8,       number of the step
//!       site 16, number 32        flags 8           length 8
//!  1    start                     bytes             ┐             id of the next step
//!  2    end                       peer 32, tag 32   │             end
//!  3    bytes                     communicator      │ 56 bytes    arrival
//!  4    peer 32, tag 32           order             │ of the      head of the records
//!  5    parent 48, more slots 16                    │ fields      time in the runtime
//!  6    region, or order                            │             records 32, site 16, kind 8
//!  7    thread 32, communicator 32                  ┘
//! ```
//!
//! Parts of a word are listed from its lowest bit up. *Order* is a message's number among those to
//! or from its peer (32), then a receive's place in posting order (32). Times are ticks.

use crate::model::{histogram, mask};
use std::sync::atomic::{AtomicU64, Ordering};

pub const MAGIC: u64 = u64::from_le_bytes(*b"rankspan");
pub const VERSION: u64 = 1;

/// Calls nested deeper than this are timed and counted, but not seen while they are open.
pub const FRAMES: usize = 64;
pub const PEERS: usize = 2048;
pub const OPERATIONS: usize = 1024;
pub const SITES: usize = 8192;
/// 256 KiB. A name's id is its place here, so ids fit in 16 bits.
pub const NAME_WORDS: usize = 32 * 1024;
/// Longer names and paths are cut.
pub const LONGEST_NAME: usize = 1024;

/// A word with one writer. Atomic only so that another process may read it at any time.
#[repr(transparent)]
pub struct Word(pub AtomicU64);

pub type Slot = [Word; 8];

#[repr(C, align(64))]
pub struct Header {
    /// Stored last: a buffer without it is still being set up.
    pub magic: Word,
    pub version: Word,
    /// Sizes of the rings, in slots. Both are powers of two.
    pub mark_slots: Word,
    pub record_slots: Word,
    /// The same in all buffers of one process, and in no others.
    pub process: Word,
    /// This buffer's number within its process.
    pub lane: Word,
    /// The bits of an `f64`.
    pub seconds_per_tick: Word,
    /// 1 where ticks are replayed nanoseconds since 1970, 0 where they are this node's clock.
    pub replayed: Word,
}

/// Numbers that may be unknown are stored plus one.
#[repr(C, align(64))]
pub struct Process {
    pub rank: Word,
    /// 1 while MPI has yet to confirm the rank.
    pub provisional: Word,
    pub world_size: Word,
    /// Tells the worlds of one run apart.
    pub launch: Word,
    pub pid: Word,
    /// Ids of names.
    pub program: Word,
    pub host: Word,
    pub started: Word,
    /// Zero unless the process reached a normal exit.
    pub ended: Word,
    /// Steps ended so far, and how many of them the program marked itself. Any thread may add.
    pub steps: Word,
    pub own_steps: Word,
    /// The process that writes the buffer on the rank's behalf, from a runtime's own trace.
    pub bridge: Word,
    /// 1 if its world has ranks on other nodes.
    pub spread: Word,
}

/// Each setting as text: a length, then the bytes.
#[repr(C, align(64))]
pub struct Settings {
    pub sample: [Word; 64],
    pub level: [Word; 8],
    pub mask: [Word; 1 + mask::LONGEST / 8],
    pub stats_mask: [Word; 1 + mask::LONGEST / 8],
}

#[repr(C, align(64))]
pub struct Activity {
    /// Slots ever written to the records, and the number of records among them.
    pub record_head: Word,
    pub records: Word,
    /// Open calls.
    pub depth: Word,
    /// Ticks given to some call so far. What this gains during a call was nested in it.
    pub accounted: Word,
    /// The part of those ticks that belongs to the runtime and not to the user's regions.
    pub inside: Word,
    /// The region that new calls are nested in, or zero.
    pub region: Word,
    /// The thread that has the buffer now. It passes to another when its thread ends.
    pub thread: Word,
    /// The latest time recorded.
    pub latest: Word,
    /// Marks ever written. On a cache line of its own, which the agent's polling takes away.
    pub mark_head: Word,
    pub regions: Word,
    pub sites: Word,
    pub operations: Word,
    pub name_words: Word,
    /// Threads that have had the buffer.
    pub threads: Word,
}

#[repr(C)]
pub struct Frame {
    /// Site 16, unused 16, peer plus one 32.
    pub call: Word,
    pub start: Word,
    /// The region that this call is, or zero.
    pub region: Word,
    /// The region that was current before it.
    pub outer: Word,
}

#[repr(C, align(32))]
pub struct Peer {
    /// The rank plus one. The last entry has none, and sums the peers that found no place.
    pub rank: Word,
    /// By direction.
    pub bytes: [Word; 2],
}

#[repr(C, align(64))]
pub struct SiteEntry {
    pub key: Word,
    /// Operation 16, name of the file or module 16, [`site_flags`] 32.
    pub description: Word,
    /// The line plus one, or the address in the module.
    pub position: Word,
    pub count: Word,
    /// Without nested calls, and with them.
    pub own_ticks: Word,
    pub ticks: Word,
    /// By direction.
    pub bytes: [Word; 2],
}

pub mod site_flags {
    pub const TRACED: u32 = 1;
    pub const COUNTED: u32 = 1 << 1;
    /// Its time is time in the runtime.
    pub const RUNTIME: u32 = 1 << 2;
    pub const TRANSMITS: u32 = 1 << 3;
    pub const RECEIVES: u32 = 1 << 4;
    /// Its position is an address.
    pub const CODE: u32 = 1 << 5;
    /// It holds the runtime's own totals for the operation, in place of single calls.
    pub const TOTALS: u32 = 1 << 6;
    /// Its calls are spans, but no completed operations.
    pub const NOTE: u32 = 1 << 7;
    /// Where the two bits of its level begin.
    pub const LEVEL_SHIFT: u32 = 8;
}

#[repr(C, align(64))]
pub struct OperationEntry {
    pub key: Word,
    /// Name 16, class 16, runtime 8, category 8.
    pub description: Word,
    pub ticks: Extremes,
    pub bytes: Extremes,
    pub byte_sum: Word,
    pub sizes: [Word; histogram::SIZE_BUCKETS],
    pub durations: [Word; histogram::DURATION_BUCKETS],
}

#[repr(C)]
pub struct Extremes {
    /// Inverted, so that zero means none yet.
    pub least: Word,
    pub most: Word,
}

/// An open-addressed table of entry numbers plus one, four to a word.
pub type Index<const WORDS: usize> = [Word; WORDS];

/// All that precedes the rings.
#[repr(C, align(64))]
pub struct Tables {
    pub header: Header,
    pub process: Process,
    pub settings: Settings,
    pub activity: Activity,
    pub frames: [Frame; FRAMES],
    pub peers: [Peer; PEERS + 1],
    pub sites: [SiteEntry; SITES],
    pub operations: [OperationEntry; OPERATIONS],
    /// Each name is its key, its length and its bytes. Word 0 is unused: id 0 means no name.
    pub names: [Word; NAME_WORDS],
    pub site_index: Index<{ SITES / 2 }>,
    pub operation_index: Index<{ OPERATIONS / 2 }>,
    pub name_index: Index<{ NAME_WORDS / 8 }>,
}

const _: () = assert!(size_of::<SiteEntry>() == 64 && size_of::<OperationEntry>() == 2048);
const _: () = assert!(size_of::<Tables>() == 3_023_808, "a new layout needs a new version");

/// A whole buffer.
#[derive(Clone, Copy)]
pub struct Buffer<'a> {
    pub tables: &'a Tables,
    pub marks: &'a [Slot],
    pub records: &'a [Slot],
}

impl Buffer<'_> {
    /// No record takes more slots, which bounds how far past the head the writer can be.
    #[inline]
    pub fn longest_record(&self) -> u64 {
        self.records.len() as u64 / 4
    }
}

/// The slot of a ring that holds a position.
#[inline]
pub fn slot_at(ring: &[Slot], position: u64) -> &Slot {
    &ring[position as usize & (ring.len() - 1)]
}

impl Word {
    #[inline]
    pub fn get(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }

    #[inline]
    pub fn set(&self, value: u64) {
        self.0.store(value, Ordering::Relaxed);
    }

    /// A plain load and store: with one writer, a locked addition would only cost time.
    #[inline]
    pub fn add(&self, amount: u64) {
        self.set(self.get().wrapping_add(amount));
    }

    #[inline]
    pub fn raise(&self, value: u64) {
        if value > self.get() {
            self.set(value);
        }
    }

    /// Makes all earlier writes visible to whoever sees this value through [`Word::acquire`].
    #[inline]
    pub fn publish(&self, value: u64) {
        self.0.store(value, Ordering::Release);
    }

    #[inline]
    pub fn acquire(&self) -> u64 {
        self.0.load(Ordering::Acquire)
    }

    pub fn get_known(&self) -> Option<u32> {
        u32::try_from(self.get().checked_sub(1)?).ok()
    }

    pub fn set_known(&self, number: Option<u32>) {
        self.set(number.map_or(0, |number| u64::from(number) + 1));
    }
}

/// Stores bytes in words, padded with zeros.
#[inline]
pub fn store_bytes(words: &[Word], bytes: &[u8]) {
    let (whole, rest) = bytes.as_chunks();
    words.iter().zip(whole).for_each(|(word, chunk)| word.set(u64::from_le_bytes(*chunk)));
    if let Some(word) = words.get(whole.len()).filter(|_| !rest.is_empty()) {
        word.set(rest.iter().rev().fold(0, |padded, &byte| padded << 8 | u64::from(byte)));
    }
}

pub fn load_bytes(words: &[Word], length: usize) -> impl Iterator<Item = u8> {
    words.iter().flat_map(|word| word.get().to_le_bytes()).take(length)
}

/// Stores a length and then the text.
pub fn store_text(words: &[Word], text: &str) {
    if let [length, rest @ ..] = words {
        store_bytes(rest, text.as_bytes());
        length.set(text.len() as u64);
    }
}

pub fn load_text(words: &[Word]) -> String {
    let [length, rest @ ..] = words else { return String::new() };
    let bytes: Vec<u8> = load_bytes(rest, LONGEST_NAME.min(length.get() as usize)).collect();
    String::from_utf8_lossy(&bytes).into_owned()
}
