//! The specification of a buffer, version 1.
//!
//! Each thread of a rank has one buffer: a file in shared memory, or plain memory for an import.
//! That thread writes it, and the agent reads it. The worst that the agent can do to a rank is to
//! miss its records; the worst that a rank can do to the agent is to give it nonsense.
//!
//! ```text
//! ┌─────────────┐
//! │ Header      │ what this is, and whose                            written once
//! │ Process     │ rank, lifetime, steps, communicators               used in a process's buffer 0
//! │ Settings    │ masks and level in force                           any thread, and the agent
//! │ Checkpoint  │ how far the agent has read                         the agent alone
//! ├─────────────┤
//! │ Activity    │ heads of the two rings, the open MPI call          ┐
//! │ Awaited     │ whom that call waits for                           │
//! │ Polls       │ polls that found nothing, folded by call site      │
//! │ Frames      │ the other open calls, outermost first              │ written on every call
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
//! count that covers it, which the reader loads with acquire. [`super::ring`] has the rest.
//!
//! # Changing a mask
//!
//! Any thread of the process, and the agent, may store a new mask in the settings, and then rewrite
//! the flags of the published sites. See [`super::selection`].
//!
//! # Slots
//!
//! Both rings hold [`Slot`]s of eight words. A record is a *call* slot, followed by any *message*,
//! *text* and *polls* slots. Each begins with its kind, so a reader that was overrun finds the next
//! record. A polls slot is that and a count (56). A word that the flags call absent holds anything.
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
//!  6    region, or order                            │             records 32, site 16, flags 8
//!  7    thread 32, communicator 32                  ┘             the latest failure
//! ```
//!
//! Parts of a word are listed from its lowest bit up. *Order* is a message's number among those to
//! or from its peer in its stream (32), then a receive's place in posting order (32). Times are ticks.

use super::ring::Ring;
pub use super::word::{
    MAX_NAME_BYTES, Slot, Word, load_bytes, load_raw_text, load_text, store_bytes, store_text,
};
use crate::model::{histogram, mask};

pub const MAGIC: u64 = u64::from_le_bytes(*b"rankspan");
pub const VERSION: u64 = 1;

/// Calls nested deeper than this are timed and counted, but not seen while they are open.
pub const FRAMES: usize = 64;
/// The sites of a polling loop. One with more is not folded.
pub const POLL_RUNS: usize = 8;
/// A call that waits for more ranks is taken to wait for any.
pub const AWAITED: usize = 30;
/// Of further communicators, the agent does not know who belongs to them.
pub const COMMUNICATORS: usize = 121;
pub const PEERS: usize = 2048;
pub const OPERATIONS: usize = 1024;
pub const SITES: usize = 8192;
/// 256 KiB. A name's id is its place here, so ids fit in 16 bits.
pub const NAME_WORDS: usize = 32 * 1024;

#[repr(C, align(64))]
pub struct Header {
    /// Stored last: a buffer without it is still being set up.
    pub magic: Word,
    pub version: Word,
    /// Sizes of the rings, in slots. Both are powers of two.
    pub mark_slots: Word,
    pub record_slots: Word,
    /// A key that all buffers of one process share, and no others have.
    pub process: Word,
    /// The index of this buffer among its process's, from zero.
    pub thread_index: Word,
    /// The bits of an `f64`.
    pub seconds_per_tick: Word,
    /// 1 where ticks are replayed nanoseconds since 1970, 0 where they are this node's clock.
    pub replayed: Word,
}

/// What all threads of a process share. Numbers that may be unknown are stored plus one.
#[repr(C, align(64))]
pub struct Process {
    pub rank: Word,
    /// 1 while MPI has yet to confirm the rank.
    pub provisional: Word,
    pub world_size: Word,
    /// Tells the worlds of one run apart.
    pub launch: Word,
    pub pid: Word,
    /// The ids of the program's and the host's names.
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
    /// 1 if the rank's world has ranks on other nodes.
    pub spans_nodes: Word,
    /// When a call last failed, on any thread.
    pub failed_at: Word,
    /// See [`super::masks::generation`].
    pub generation: Word,
    /// How far MPI, OpenSHMEM or the coarray library has come. It is one of [`runtime_state`].
    pub runtime_state: Word,
    /// For each of the rank's communicators: its name 32, and the collectives made on it 32.
    pub communicators: [Word; COMMUNICATORS],
    /// The return of `MPI_Init`, and the entry of `MPI_Finalize`.
    pub work_start: WorkBoundary,
    pub work_end: WorkBoundary,
    /// How many processes the launcher has started, if MPI takes each for a world of its own.
    pub launched_alone: Word,
}

#[repr(C)]
pub struct WorkBoundary {
    /// Zero until it has passed. It is stored last.
    pub time: Word,
    /// The index of the buffer that has the call, and that buffer's ticks in the runtime at `time`.
    pub thread_index: Word,
    pub runtime_ticks: Word,
}

pub mod runtime_state {
    pub const INITIALIZED: u64 = 1;
    pub const FINALIZED: u64 = 2;
}

/// A length, then the bytes.
pub type MaskText = [Word; 1 + mask::LONGEST / 8];

#[repr(C, align(64))]
pub struct Settings {
    pub is_paused: Word,
    /// 1 for `--when-full wait`.
    pub waits: Word,
    pub detail: StoredDetail,
    pub previous: StoredDetail,
    pub stats_mask: MaskText,
}

#[repr(C)]
pub struct StoredDetail {
    pub is_off: Word,
    pub level: Word,
    pub mask: MaskText,
}

/// How far the agent has read. A writer that waits for room uses it, and so does an agent that replaces
/// a killed one.
#[repr(C, align(64))]
pub struct Checkpoint {
    /// When the agent last read this buffer, on the monotonic clock.
    pub heartbeat: Word,
    /// The positions before which the agent needs nothing of the two rings.
    pub free_records: Word,
    pub free_marks: Word,
    /// The position of the first record that the agent has neither read nor skipped.
    pub slot: Word,
    pub number: Word,
    /// The ticks at which an agent last saw the process alive, or zero. This and `step` are used in the
    /// first buffer only.
    pub seen: Word,
    /// The number, part and id of the step that is being read, and its start.
    pub step: [Word; 4],
}

/// The writer's running state. An MPI call touches only the first cache line of this structure.
#[repr(C, align(64))]
pub struct Activity {
    /// Slots ever written to the records, and the number of records among them.
    pub record_head: Word,
    pub records: Word,
    /// From this value of `record_head` on, the writer takes the slow path: it moves polls into the
    /// ring, or waits for room.
    pub slow_path_head: Word,
    /// Ticks attributed to any call so far. Its growth during a call is the time of the calls nested in
    /// that one.
    pub accounted: Word,
    /// The region that new calls are nested in, or zero.
    pub region: Word,
    /// The id of the thread that owns the buffer. A buffer is reused after its thread ends.
    pub thread: Word,
    /// The latest MPI call, as in a [`Frame`]. Its start is zero once it has ended.
    pub leaf_call: Word,
    pub leaf_start: Word,
    /// Open calls that have, or would have, a frame.
    pub depth: Word,
    /// The part of `accounted` that belongs to the user's regions and not to the runtime.
    pub outside: Word,
    /// The last id given to a region.
    pub regions: Word,
    /// The latest time recorded.
    pub latest: Word,
    /// Marks ever written, and the head of the records in the last one.
    pub mark_head: Word,
    pub step_start: Word,
    pub sites: Word,
    pub operations: Word,
    pub name_words: Word,
    /// Threads that have had the buffer.
    pub threads: Word,
    /// How often the usable parts of the tables were halved, to fit into the node's shared memory.
    pub table_halvings: Word,
}

/// Whom the current call waits for. Each kind of call sets its own fields, and leaves the others as
/// they were.
#[repr(C, align(64))]
pub struct Awaited {
    /// The name of the communicator 32, for a call that all of its ranks make. A send or a receive has
    /// it too, and then its tag plus one 32.
    pub communicator: Word,
    /// For a wait or a test: how many peers its requests have. A count above [`AWAITED`] means that
    /// they are unknown.
    pub count: Word,
    pub peers: [Word; AWAITED],
}

/// Consecutive polls from one site that found nothing. The runs in use come first in their table.
#[repr(C)]
pub struct PollRun {
    /// The site plus one 16, and the region that it is in 48.
    pub key: Word,
    pub count: Word,
    pub start: Word,
    pub end: Word,
    /// Thread 32, communicator 32.
    pub origin: Word,
}

#[repr(C)]
pub struct Frame {
    /// Site 16, unused 16, peer plus one 32.
    pub call: Word,
    pub start: Word,
    /// The region that this call is, or zero.
    pub region: Word,
    /// The region that was current before this call.
    pub outer: Word,
}

#[repr(C, align(32))]
pub struct Peer {
    /// The rank plus one. The last entry has none, and sums the peers that found no place.
    pub rank: Word,
    /// Indexed by direction.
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
    /// The site's total time, and the part of that spent in nested calls.
    pub ticks: Word,
    pub nested_ticks: Word,
    /// Indexed by direction.
    pub bytes: [Word; 2],
}

pub mod site_flags {
    use crate::model::Level;

    pub const TRACED: u32 = 1;
    pub const COUNTED: u32 = 1 << 1;
    /// The site's time counts as time in the runtime.
    pub const RUNTIME: u32 = 1 << 2;
    pub const TRANSMITS: u32 = 1 << 3;
    pub const RECEIVES: u32 = 1 << 4;
    /// The site's position is an address, and not a line.
    pub const CODE: u32 = 1 << 5;
    /// The site holds the runtime's own totals for the operation, in place of single calls.
    pub const TOTALS: u32 = 1 << 6;
    /// The site's calls become spans, but are not counted as operations.
    pub const NOTE: u32 = 1 << 7;
    /// Where the two bits of the site's level begin.
    pub const LEVEL_SHIFT: u32 = 8;
    /// The site is traced unless the rank has paused.
    pub const ADMITTED: u32 = 1 << 10;
    /// The site's calls are merged into one record while they find nothing.
    pub const POLL: u32 = 1 << 11;

    pub fn level(flags: u32) -> Level {
        Level::numbered((flags >> LEVEL_SHIFT) as u8 & 3).unwrap_or(Level::Terse)
    }
}

#[repr(C, align(64))]
pub struct OperationEntry {
    pub key: Word,
    /// Name 16, class 16, runtime 8, category 8.
    pub description: Word,
    pub ticks: Extremes,
    pub bytes: Extremes,
    pub byte_sum: Word,
    /// A copy of the header's value, so that a call need not touch the header.
    pub seconds_per_tick: Word,
    pub sizes: [Word; histogram::SIZE_BUCKETS],
    pub durations: [Word; histogram::DURATION_BUCKETS],
}

#[repr(C)]
pub struct Extremes {
    /// Inverted, so that zero means none yet.
    pub min: Word,
    pub max: Word,
}

/// An open-addressed table of entry numbers plus one, four to a word.
pub type Index<const WORDS: usize> = [Word; WORDS];

/// All that precedes the rings.
#[repr(C, align(64))]
pub struct Tables {
    pub header: Header,
    pub process: Process,
    pub settings: Settings,
    pub checkpoint: Checkpoint,
    pub activity: Activity,
    pub awaited: Awaited,
    pub polls: [PollRun; POLL_RUNS],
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
const _: () = assert!(size_of::<Tables>() == 3_026_112, "a new layout needs a new version");

/// A whole buffer.
#[derive(Clone, Copy)]
pub struct Buffer<'a> {
    pub tables: &'a Tables,
    pub marks: &'a [Slot],
    pub records: &'a [Slot],
}

impl<'a> Buffer<'a> {
    /// The ring of finished calls. No record takes more than a quarter of it.
    #[inline(always)]
    pub fn record_ring(&self) -> Ring<'a> {
        let (head, max_record_slots) =
            (&self.tables.activity.record_head, self.records.len() as u64 / 4);
        Ring { head, slots: self.records, max_record_slots }
    }

    #[inline(always)]
    pub fn mark_ring(&self) -> Ring<'a> {
        Ring { head: &self.tables.activity.mark_head, slots: self.marks, max_record_slots: 1 }
    }
}

impl Activity {
    /// Ticks in the runtime's finished calls.
    #[inline(always)]
    pub fn runtime_ticks(&self) -> u64 {
        let outside = self.outside.get();
        self.accounted.get().saturating_sub(outside)
    }
}
