//! The records of an archive that an import uses, as the reader process sends them.

use serde::{Deserialize, Serialize};

/// A global definition. Its numbers refer to other definitions, which may come later.
#[derive(Serialize, Deserialize)]
pub enum Definition {
    Clock { ticks_per_second: u64, first_tick: u64, length: u64, date_ns: u64 },
    Text { id: u32, text: String },
    SystemNode { id: u32, name: u32, class: u32 },
    LocationGroup { id: u32, kind: u8, node: u32, creator: u32 },
    Location { id: u64, group: u32 },
    Region { id: u32, name: u32, paradigm: u8, file: u32, line: u32 },
    Group { id: u32, kind: u8, paradigm: u8, flags: u32, members: Vec<u64> },
    Communicator { id: u32, group: u32, other_group: Option<u32> },
}

/// One end of a message. `peer` is a rank in the communicator.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Message {
    pub peer: u32,
    pub communicator: u32,
    pub tag: u32,
    pub bytes: u64,
}

/// `root` is a rank in the communicator.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Collective {
    pub communicator: u32,
    pub root: u32,
    pub sent: u64,
    pub received: u64,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Event {
    Enter {
        region: u32,
    },
    Leave {
        region: u32,
    },
    Send(Message),
    PostReceive {
        request: u64,
    },
    /// A blocking receive has no request.
    Receive {
        message: Message,
        request: Option<u64>,
    },
    Cancel {
        request: u64,
    },
    Collective(Collective),
    ProgramBegin {
        name: u32,
    },
    /// The event says nothing that the calls around it do not, but shows that its thread was alive.
    Redundant,
    /// The event is not imported. The number is its index in [`LEFT_OUT`].
    LeftOut(u8),
}

/// Some consecutive events of one location, each with its time in ticks.
#[derive(Default, Serialize, Deserialize)]
pub struct Batch {
    pub events: Vec<(u64, Event)>,
    /// How many further events were of a kind that is in no table here.
    pub unknown: u64,
    pub is_last: bool,
    pub error: Option<ReadError>,
}

/// Why a file could not be read to its end. The texts are mostly the library's.
#[derive(Serialize, Deserialize)]
pub enum ReadError {
    Damage(String),
    TooManyOpenFiles,
    /// Any other error of the operating system.
    System(String),
}

/// The kinds of events that become [`Event::Redundant`], by the library's names.
pub const REDUNDANT: &str = "MpiIsendComplete MpiRequestTest MpiCollectiveBegin ThreadBegin \
    ThreadEnd ProgramEnd CommCreate CommDestroy";

/// The kinds of events that are not imported: the user's term, and the library's names.
pub const LEFT_OUT: [(&str, &str); 9] = [
    (
        "threads, tasks and locks",
        "OmpFork OmpJoin OmpAcquireLock OmpReleaseLock OmpTaskCreate OmpTaskSwitch OmpTaskComplete \
         ThreadFork ThreadJoin ThreadTeamBegin ThreadTeamEnd ThreadAcquireLock ThreadReleaseLock \
         ThreadTaskCreate ThreadTaskSwitch ThreadTaskComplete ThreadCreate ThreadWait",
    ),
    (
        "one-sided transfers",
        "RmaWinCreate RmaWinDestroy RmaCollectiveBegin RmaCollectiveEnd RmaGroupSync \
         RmaRequestLock RmaAcquireLock RmaTryLock RmaReleaseLock RmaSync RmaWaitChange RmaPut \
         RmaGet RmaAtomic RmaOpCompleteBlocking RmaOpCompleteNonBlocking RmaOpTest \
         RmaOpCompleteRemote",
    ),
    (
        "file accesses",
        "IoCreateHandle IoDestroyHandle IoDuplicateHandle IoSeek IoChangeStatusFlags IoDeleteFile \
         IoOperationBegin IoOperationTest IoOperationIssued IoOperationComplete \
         IoOperationCancelled IoAcquireLock IoReleaseLock IoTryLock",
    ),
    ("non-blocking collectives", "NonBlockingCollectiveRequest NonBlockingCollectiveComplete"),
    ("counters", "Metric"),
    ("parameters", "ParameterString ParameterInt ParameterUnsignedInt"),
    ("stack samples", "CallingContextSample"),
    ("the tracer's buffer flushes", "BufferFlush"),
    ("pauses in the recording", "MeasurementOnOff"),
];
