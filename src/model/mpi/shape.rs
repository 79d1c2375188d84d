//! What an MPI function's arguments mean. Numbers are positions in the C argument list, from zero.

use crate::model::{Category, Direction};

#[allow(dead_code, reason = "the probe and `build.rs` read the rest")]
pub struct Function {
    /// The function's C name, without `_c`.
    pub name: &'static str,
    pub category: Category,
    /// How many arguments the function takes in C.
    pub arguments: u8,
    pub shape: Shape,
    pub mode: Mode,
    /// Whether the function has a large-count form, whose name ends in `_c`.
    pub has_large_form: bool,
}

/// Unless it is blocking, a function's last argument receives a request.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    Blocking,
    Immediate,
    Persistent,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Shape {
    /// Only the call's time is recorded.
    Plain,
    Init,
    Finalize,
    /// `MPI_Pcontrol`, whose level switches spans off and on. In Fortran it has no error code.
    Control,
    SessionInit,
    SessionFinalize,
    /// Buffer, count, type, peer, tag, communicator.
    Send,
    Receive,
    /// The arguments of a send or a receive, with the number of partitions after the buffer.
    Partitioned(Direction),
    /// The first arguments are a send's. From `source` on come source, tag and communicator.
    SendReceive {
        source: u8,
    },
    /// Source, tag, communicator, then a flag if it polls, and a message if it matches one.
    Probe {
        polls: bool,
        matches: bool,
    },
    /// Buffer, count, type, message.
    MatchedReceive,
    Complete {
        which: Which,
        polls: bool,
    },
    Start {
        many: bool,
    },
    FreeRequest,
    Cancel,
    Collective {
        pattern: Pattern,
        communicator: u8,
    },
    /// Buffer, count, type and target come first.
    OneSided {
        direction: Direction,
        window: u8,
    },
    /// An atomic operation that sends and fetches. Without a count it moves one element, and without an
    /// operation it compares.
    Fetch {
        count: Option<u8>,
        datatype: u8,
        target: u8,
        operation: Option<u8>,
        window: u8,
    },
    /// A synchronisation of the window that is the last argument.
    Window {
        target: Option<u8>,
    },
    /// The new handle is the last argument.
    NewWindow {
        communicator: u8,
    },
    FreeWindow,
    NewCommunicator {
        parent: Option<u8>,
    },
    /// The parent is the first argument, and the copy is the last before any request.
    Duplicate,
    /// The type follows the count.
    FileAccess {
        direction: Direction,
        count: u8,
        has_status: bool,
    },
}

/// Which of its requests a wait or a test completes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Which {
    One,
    Any,
    Some,
    All,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Pattern {
    Barrier,
    Broadcast,
    Reduce,
    AllReduce,
    Scan,
    ExclusiveScan,
    ReduceScatter(Counts),
    Gather(Counts),
    Scatter(Counts),
    AllGather(Counts),
    AllToAll(Counts),
    NeighborAllGather(Counts),
    NeighborAllToAll(Counts),
}

/// One count for all ranks, a count for each (`v`), or a count and a type for each (`w`).
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Counts {
    Same,
    Each,
    EachTyped,
}

impl Function {
    /// A bit for each argument that holds one integer or handle for the probe to read.
    #[allow(dead_code, reason = "only the probe reads arguments")]
    pub const fn scalars(&self) -> u16 {
        const fn span(first: u8, last: u8) -> u16 {
            (2 << last) - (1 << first)
        }
        const fn one(position: Option<u8>) -> u16 {
            if let Some(position) = position { 1 << position } else { 0 }
        }
        match self.shape {
            Shape::Control | Shape::Duplicate | Shape::Start { many: true } => 1,
            Shape::Complete { which: Which::Any | Which::Some | Which::All, .. } => 1,
            Shape::Send | Shape::Receive => span(1, 5),
            Shape::Partitioned(_) => span(1, 6),
            Shape::SendReceive { source } => span(1, 4) | span(source, source + 2),
            Shape::Probe { .. } => span(0, 2),
            Shape::OneSided { window, .. } => span(1, 3) | 1 << window,
            Shape::Fetch { count, datatype, target, operation, window } => {
                one(count) | 1 << datatype | 1 << target | one(operation) | 1 << window
            }
            Shape::Window { target } => one(target) | 1 << (self.arguments - 1),
            Shape::NewWindow { communicator } => 1 << communicator,
            Shape::NewCommunicator { parent } => one(parent),
            Shape::FileAccess { count, .. } => span(count, count + 1),
            Shape::Collective { pattern, communicator: last } => {
                use {Counts::*, Pattern::*};
                match pattern {
                    Barrier | AllToAll(EachTyped) | NeighborAllToAll(EachTyped) => 1 << last,
                    Broadcast => span(1, last),
                    Reduce | AllReduce | Scan | ExclusiveScan | ReduceScatter(Same) => {
                        span(2, last)
                    }
                    ReduceScatter(_) => span(3, last),
                    Gather(Same) | Scatter(Same) | AllGather(Same) | AllToAll(Same) => {
                        span(1, 2) | span(4, last)
                    }
                    NeighborAllGather(Same) | NeighborAllToAll(Same) => span(1, 2) | span(4, last),
                    Gather(_) | AllGather(_) | NeighborAllGather(_) => span(1, 2) | span(6, last),
                    Scatter(_) => 1 << 3 | span(5, last),
                    AllToAll(Each) | NeighborAllToAll(Each) => 1 << 3 | span(7, last),
                }
            }
            _ => 0,
        }
    }

    /// Whether the function waits until all ranks of a communicator have called it.
    pub fn synchronizes_ranks(&self) -> bool {
        use Pattern::{NeighborAllGather, NeighborAllToAll};
        self.mode == Mode::Blocking
            && match self.shape {
                Shape::Collective { pattern, .. } => {
                    !matches!(pattern, NeighborAllGather(_) | NeighborAllToAll(_))
                }
                Shape::NewCommunicator { parent } => {
                    parent.is_some() && self.name != "MPI_Comm_create_group"
                }
                Shape::Duplicate | Shape::NewWindow { .. } | Shape::Finalize => true,
                _ => false,
            }
    }

    /// Whether a call ends a step, provided that it has a payload and its communicator is as large as
    /// the world.
    ///
    /// `MPI_Alltoallv` never does. It may be empty on one rank and not on another, and all must agree.
    #[inline(always)]
    pub fn may_end_step(&self) -> bool {
        use Pattern::{AllGather, AllReduce, AllToAll, Barrier};
        self.mode == Mode::Blocking
            && matches!(
                self.shape,
                Shape::Collective {
                    pattern: Barrier | AllReduce | AllGather(_) | AllToAll(Counts::Same),
                    ..
                }
            )
    }
}
