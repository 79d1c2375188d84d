//! UPC's events: their numbers in two compilers, and their arguments.

use Argument::*;

#[derive(Clone, Copy, PartialEq)]
pub enum Argument {
    /// A local pointer, or anything else that says nothing outside the process.
    Skip,
    /// The address of a pointer-to-shared whose thread is the peer.
    Peer,
    /// The same for the source of a copy, after its destination.
    Source,
    /// A factor of the size.
    Size,
    /// A reduction's element type, whose size is a factor too.
    ElementType,
    /// A string that names the operation. It comes first.
    Name,
    /// Two `int`s: whether the barrier has a value, and the value.
    BarrierValue,
    /// These become attributes: an `int`, an `int` that is a truth value, and a whole word.
    Int(&'static str),
    Truth(&'static str),
    Word(&'static str),
}

pub struct Event {
    /// The name of the event's tag, by which the table of categories knows it.
    pub class: &'static str,
    /// GNU's number, and Berkeley's. Zero stands for none.
    pub tags: [u32; 2],
    pub arguments: &'static [Argument],
    /// The argument that the event's end passes after `arguments`.
    pub result: Option<Argument>,
    pub barrier_phase: BarrierPhase,
}

/// An event's part in a barrier.
#[derive(Clone, Copy, PartialEq)]
pub enum BarrierPhase {
    None,
    Notify,
    Wait,
    Barrier,
}

const fn event(class: &'static str, tags: [u32; 2], arguments: &'static [Argument]) -> Event {
    Event { class, tags, arguments, result: None, barrier_phase: BarrierPhase::None }
}

const fn barrier(class: &'static str, tags: [u32; 2], barrier_phase: BarrierPhase) -> Event {
    Event { barrier_phase, ..event(class, tags, &[BarrierValue]) }
}

impl Event {
    const fn with_result(self, result: Argument) -> Self {
        Self { result: Some(result), ..self }
    }

    /// `upc_memget` for `GASP_UPC_MEMGET`, and `malloc` for `GASP_C_MALLOC`.
    pub fn name(&self) -> String {
        self.class.trim_start_matches("GASP_C_").trim_start_matches("GASP_").to_ascii_lowercase()
    }
}

const RELAXED: Argument = Truth("upc.relaxed");
const HANDLE: Argument = Word("upc.handle");
const FLAGS: Argument = Int("upc.flags");
const STATUS: &[Argument] = &[Int("upc.exit.status")];
const GET: &[Argument] = &[RELAXED, Skip, Peer, Size];
const PUT: &[Argument] = &[RELAXED, Peer, Skip, Size];
const FROM_PEER: &[Argument] = &[Skip, Peer, Size];
const TO_PEER: &[Argument] = &[Peer, Skip, Size];
const COPY: &[Argument] = &[Peer, Source, Size];
const OPERATOR: Argument = Int("upc.reduce.operator");

pub static EVENTS: &[Event] = &[
    event("GASP_C_FUNC", [1, 1023], &[Name]),
    event("GASP_C_MALLOC", [2, 1020], &[Size]),
    event("GASP_C_REALLOC", [3, 1021], &[Skip, Size]),
    event("GASP_C_FREE", [4, 1022], &[]),
    event("GASP_UPC_COLLECTIVE_EXIT", [5, 1210], STATUS),
    event("GASP_UPC_NONCOLLECTIVE_EXIT", [6, 1211], STATUS),
    barrier("GASP_UPC_NOTIFY", [7, 1100], BarrierPhase::Notify),
    barrier("GASP_UPC_WAIT", [8, 1101], BarrierPhase::Wait),
    barrier("GASP_UPC_BARRIER", [9, 0], BarrierPhase::Barrier),
    event("GASP_UPC_FENCE", [10, 0], &[]),
    event("GASP_UPC_FORALL", [11, 0], &[]),
    event("GASP_UPC_GLOBAL_ALLOC", [12, 1001], &[Size, Size]),
    event("GASP_UPC_ALL_ALLOC", [13, 1002], &[Size, Size]),
    event("GASP_UPC_ALLOC", [14, 1000], &[Size]),
    event("GASP_UPC_FREE", [15, 1003], &[]),
    event("GASP_UPC_GLOBAL_LOCK_ALLOC", [16, 1010], &[]),
    event("GASP_UPC_ALL_LOCK_ALLOC", [17, 1011], &[]),
    event("GASP_UPC_LOCK_FREE", [18, 1012], &[]),
    event("GASP_UPC_LOCK", [19, 1014], &[Peer]),
    event("GASP_UPC_LOCK_ATTEMPT", [20, 1013], &[Peer]).with_result(Truth("upc.lock.acquired")),
    event("GASP_UPC_UNLOCK", [21, 1015], &[Peer]),
    event("GASP_UPC_MEMCPY", [22, 1032], COPY),
    event("GASP_UPC_MEMGET", [23, 1030], FROM_PEER),
    event("GASP_UPC_MEMPUT", [24, 1031], TO_PEER),
    event("GASP_UPC_MEMSET", [25, 1033], TO_PEER),
    event("GASP_UPC_GET", [26, 1111], GET),
    event("GASP_UPC_PUT", [27, 1110], PUT),
    event("GASP_UPC_NB_GET_INIT", [28, 1120], GET).with_result(HANDLE),
    event("GASP_UPC_NB_GET_DATA", [29, 0], &[HANDLE]),
    event("GASP_UPC_NB_PUT_INIT", [30, 1121], PUT).with_result(HANDLE),
    event("GASP_UPC_NB_PUT_DATA", [31, 0], &[HANDLE]),
    event("GASP_UPC_NB_SYNC", [32, 1122], &[HANDLE]),
    event("GASP_UPC_CACHE_MISS", [33, 0], &[Size, Word("upc.cache.lines")]),
    event("GASP_UPC_CACHE_HIT", [34, 0], &[Size]),
    event("GASP_UPC_CACHE_INVALIDATE", [35, 0], &[Word("upc.cache.lines")]),
    event("GASP_UPC_ALL_BROADCAST", [36, 1300], &[Skip, Peer, Size, FLAGS]),
    event("GASP_UPC_ALL_SCATTER", [37, 1310], &[Skip, Peer, Size, FLAGS]),
    event("GASP_UPC_ALL_GATHER", [38, 1320], &[Peer, Skip, Size, FLAGS]),
    event("GASP_UPC_ALL_GATHER_ALL", [39, 1330], &[Skip, Skip, Size, FLAGS]),
    event("GASP_UPC_ALL_EXCHANGE", [40, 1340], &[Skip, Skip, Size, FLAGS]),
    event("GASP_UPC_ALL_PERMUTE", [41, 1350], &[Skip, Skip, Skip, Size, FLAGS]),
    event(
        "GASP_UPC_ALL_REDUCE",
        [42, 1400],
        &[Peer, Skip, OPERATOR, Size, Skip, Skip, FLAGS, ElementType],
    ),
    event(
        "GASP_UPC_ALL_PREFIX_REDUCE",
        [43, 1410],
        &[Skip, Skip, OPERATOR, Size, Skip, Skip, FLAGS, ElementType],
    ),
    event("GASP_BUPC_NB_TRYSYNC", [0, 1130], &[HANDLE]).with_result(Truth("upc.done")),
    event("GASP_BUPC_NB_MEMGET_INIT", [0, 1131], FROM_PEER).with_result(HANDLE),
    event("GASP_BUPC_NB_MEMPUT_INIT", [0, 1132], TO_PEER).with_result(HANDLE),
    event("GASP_BUPC_NB_MEMCPY_INIT", [0, 1133], COPY).with_result(HANDLE),
    // Older versions pass fewer arguments after these.
    event("GASP_BUPC_STATIC_SHARED", [0, 1140], &[Size, Size]),
];
