//! What the probe knows of a function of OpenSHMEM or of gfortran's coarray library.
//!
//! `build/shmem.rs` and `build/coarrays.rs` list the functions. A position counts a function's integer and
//! pointer arguments, from zero.

use super::{Category, Runtime};

/// The operations that start either runtime.
pub const STARTS: [&str; 5] =
    ["shmem_init", "shmem_init_thread", "start_pes", "coarray init", STATIC_COARRAY];
/// gfortran registers static coarrays before `main`, and the first of them starts the library.
pub const STATIC_COARRAY: &str = "static coarray";
/// The operations that no rank leaves before all of its group have entered them.
pub const BARRIERS: [&str; 5] =
    ["shmem_barrier_all", "shmem_sync_all", "shmem_barrier", "shmem_sync", "sync all"];

/// It holds no pointer, so a table of them costs a process nothing until it is used.
#[derive(Clone, Copy, Debug)]
pub struct Function {
    pub runtime: Runtime,
    pub category: Category,
    pub role: Role,
    pub peer: Peer,
    pub payload: Payload,
    pub flow: Flow,
    /// How many positions it has at most.
    pub words: u8,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    Plain,
    /// It has found something if its result, as an `int`, is not zero.
    Test,
    /// It has found something if its result, as an `int`, is zero.
    TestLock,
    /// All ranks of the group call it. With `synchronizes`, none returns before all have entered it.
    Collective {
        group: Group,
        synchronizes: bool,
    },
    Init,
    Finalize,
    /// It finalizes, and does not return.
    Stop,
    EnterTeam,
    LeaveTeam,
    /// It makes a context in which ranks have the numbers of a team.
    NewTeamContext,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Group {
    /// All ranks, or with coarrays those of the current team.
    All,
    /// The position of OpenSHMEM's first rank, which the logarithm of the stride and the size follow.
    ActiveSet(u8),
    /// The position of an OpenSHMEM team.
    Team(u8),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Peer {
    None,
    Rank(u8),
    /// A rank within the context that is the first argument.
    InContext(u8),
    /// A rank within the function's group.
    InGroup(u8),
    /// An image's number, from 1. Zero is the calling image.
    Image(u8),
    /// Like `Image`, but zero stands for all images.
    ImageOrAll(u8),
    /// The image of a `sync images` that names just one.
    OnlyImage,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Payload {
    None,
    Bytes(u8),
    /// A `size_t` counts elements of this size.
    Elements {
        count: u8,
        size: u8,
    },
    /// An `int` counts them.
    IntElements {
        count: u8,
        size: u8,
    },
    /// That many elements for each rank of the group.
    ForEachRank {
        count: u8,
        size: u8,
    },
    /// The position of a gfortran array descriptor.
    Array(u8),
    /// That of an assignment to a coarray, whose right side may be a scalar for the whole left side.
    Assignment,
}

/// Which way the payload moves, seen from the calling rank.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Flow {
    Out,
    In,
    Both,
    /// Out of the peer, and into all others.
    FromPeer,
    /// Out of all, and into the peer. Without a peer, into all.
    ToPeer,
}

impl Function {
    pub const fn new(runtime: Runtime, category: Category, words: u8) -> Self {
        let (role, peer, payload, flow) = (Role::Plain, Peer::None, Payload::None, Flow::Out);
        Self { runtime, category, role, peer, payload, flow, words }
    }

    pub const fn with_role(self, role: Role) -> Self {
        Self { role, ..self }
    }

    pub const fn with_peer(self, peer: Peer) -> Self {
        Self { peer, ..self }
    }

    pub const fn moving(self, payload: Payload, flow: Flow) -> Self {
        Self { payload, flow, ..self }
    }
}
