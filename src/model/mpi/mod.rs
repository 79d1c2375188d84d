//! The MPI functions that take time or move data. The probe's wrappers are generated from this table.

mod shape;

pub use shape::{Counts, Function, Mode, Pattern, Shape, Which};

use super::Category;
use super::Direction::{Receive as Receives, Transmit};
use Counts::{Each, EachTyped, Same};
use Shape::*;

const GET_ACCUMULATE: Shape =
    Fetch { count: Some(4), datatype: 5, target: 6, operation: Some(10), window: 11 };
const FETCH_AND_OP: Shape =
    Fetch { count: None, datatype: 2, target: 3, operation: Some(5), window: 6 };
const COMPARE_AND_SWAP: Shape =
    Fetch { count: None, datatype: 3, target: 4, operation: None, window: 6 };

/// Whether a function has a large-count form.
enum Forms {
    Small,
    Large,
}

const fn function(
    name: &'static str,
    category: Category,
    arguments: u8,
    mode: Mode,
    forms: Forms,
    shape: Shape,
) -> Function {
    Function {
        name,
        category,
        arguments,
        shape,
        mode,
        has_large_form: matches!(forms, Forms::Large),
    }
}

/// A collective's line stands for its blocking, immediate and persistent forms.
macro_rules! functions {
    (
        $($name:literal, $category:ident, $arguments:literal, $mode:ident, $forms:ident, $shape:expr;)*
        collectives:
        $($blocking:literal, $immediate:literal, $kind:ident, $count:literal, $sizes:ident, $pattern:ident $(($counts:ident))?;)*
    ) => {
        &[
            $(function($name, Category::$category, $arguments, Mode::$mode, Forms::$forms, $shape),)*
            $(
                function($blocking, Category::$kind, $count, Mode::Blocking, Forms::$sizes,
                    Collective { pattern: Pattern::$pattern $(($counts))?, communicator: $count - 1 }),
                function($immediate, Category::$kind, $count + 1, Mode::Immediate, Forms::$sizes,
                    Collective { pattern: Pattern::$pattern $(($counts))?, communicator: $count - 1 }),
                function(concat!($blocking, "_init"), Category::$kind, $count + 2, Mode::Persistent, Forms::$sizes,
                    Collective { pattern: Pattern::$pattern $(($counts))?, communicator: $count - 1 }),
            )*
        ]
    };
}

pub const fn named(name: &str) -> Option<&'static Function> {
    let mut rest = FUNCTIONS;
    while let [function, others @ ..] = rest {
        if function.name.eq_ignore_ascii_case(name) {
            return Some(function);
        }
        rest = others;
    }
    None
}

pub const FUNCTIONS: &[Function] = functions! {
    // Start and end
    "MPI_Init", Lifecycle, 2, Blocking, Small, Init;
    "MPI_Init_thread", Lifecycle, 4, Blocking, Small, Init;
    "MPI_Finalize", Lifecycle, 0, Blocking, Small, Finalize;
    "MPI_Abort", Error, 2, Blocking, Small, Plain;
    "MPI_Pcontrol", Lifecycle, 1, Blocking, Small, Control;
    "MPI_Session_init", Lifecycle, 3, Blocking, Small, SessionInit;
    "MPI_Session_finalize", Lifecycle, 1, Blocking, Small, SessionFinalize;

    // Point to point
    "MPI_Send", P2p, 6, Blocking, Large, Send;
    "MPI_Isend", P2p, 7, Immediate, Large, Send;
    "MPI_Send_init", P2p, 7, Persistent, Large, Send;
    "MPI_Bsend", P2p, 6, Blocking, Large, Send;
    "MPI_Ibsend", P2p, 7, Immediate, Large, Send;
    "MPI_Bsend_init", P2p, 7, Persistent, Large, Send;
    "MPI_Ssend", P2p, 6, Blocking, Large, Send;
    "MPI_Issend", P2p, 7, Immediate, Large, Send;
    "MPI_Ssend_init", P2p, 7, Persistent, Large, Send;
    "MPI_Rsend", P2p, 6, Blocking, Large, Send;
    "MPI_Irsend", P2p, 7, Immediate, Large, Send;
    "MPI_Rsend_init", P2p, 7, Persistent, Large, Send;
    "MPI_Recv", P2p, 7, Blocking, Large, Receive;
    "MPI_Irecv", P2p, 7, Immediate, Large, Receive;
    "MPI_Recv_init", P2p, 7, Persistent, Large, Receive;
    "MPI_Sendrecv", P2p, 12, Blocking, Large, SendReceive { source: 8 };
    "MPI_Isendrecv", P2p, 12, Immediate, Large, SendReceive { source: 8 };
    "MPI_Sendrecv_replace", P2p, 9, Blocking, Large, SendReceive { source: 5 };
    "MPI_Isendrecv_replace", P2p, 9, Immediate, Large, SendReceive { source: 5 };
    "MPI_Probe", P2p, 4, Blocking, Small, Probe { polls: false, matches: false };
    "MPI_Iprobe", P2p, 5, Blocking, Small, Probe { polls: true, matches: false };
    "MPI_Mprobe", P2p, 5, Blocking, Small, Probe { polls: false, matches: true };
    "MPI_Improbe", P2p, 6, Blocking, Small, Probe { polls: true, matches: true };
    "MPI_Mrecv", P2p, 5, Blocking, Large, MatchedReceive;
    "MPI_Imrecv", P2p, 5, Immediate, Large, MatchedReceive;
    "MPI_Psend_init", P2p, 9, Persistent, Small, Partitioned(Transmit);
    "MPI_Precv_init", P2p, 9, Persistent, Small, Partitioned(Receives);
    "MPI_Pready", P2p, 2, Blocking, Small, Plain;
    "MPI_Pready_range", P2p, 3, Blocking, Small, Plain;
    "MPI_Pready_list", P2p, 3, Blocking, Small, Plain;
    "MPI_Parrived", Sync, 3, Blocking, Small, Plain;
    "MPI_Buffer_detach", P2p, 2, Blocking, Large, Plain;
    "MPI_Buffer_flush", P2p, 0, Blocking, Small, Plain;
    "MPI_Buffer_iflush", P2p, 1, Immediate, Small, Plain;
    "MPI_Comm_detach_buffer", P2p, 3, Blocking, Large, Plain;
    "MPI_Comm_flush_buffer", P2p, 1, Blocking, Small, Plain;
    "MPI_Comm_iflush_buffer", P2p, 2, Immediate, Small, Plain;
    "MPI_Session_detach_buffer", P2p, 3, Blocking, Large, Plain;
    "MPI_Session_flush_buffer", P2p, 1, Blocking, Small, Plain;
    "MPI_Session_iflush_buffer", P2p, 2, Immediate, Small, Plain;

    // Requests
    "MPI_Wait", Sync, 2, Blocking, Small, Complete { which: Which::One, polls: false };
    "MPI_Waitany", Sync, 4, Blocking, Small, Complete { which: Which::Any, polls: false };
    "MPI_Waitsome", Sync, 5, Blocking, Small, Complete { which: Which::Some, polls: false };
    "MPI_Waitall", Sync, 3, Blocking, Small, Complete { which: Which::All, polls: false };
    "MPI_Test", Sync, 3, Blocking, Small, Complete { which: Which::One, polls: true };
    "MPI_Testany", Sync, 5, Blocking, Small, Complete { which: Which::Any, polls: true };
    "MPI_Testsome", Sync, 5, Blocking, Small, Complete { which: Which::Some, polls: true };
    "MPI_Testall", Sync, 4, Blocking, Small, Complete { which: Which::All, polls: true };
    "MPI_Request_get_status", Sync, 3, Blocking, Small, Plain;
    "MPI_Request_get_status_any", Sync, 5, Blocking, Small, Plain;
    "MPI_Request_get_status_some", Sync, 5, Blocking, Small, Plain;
    "MPI_Request_get_status_all", Sync, 4, Blocking, Small, Plain;
    "MPI_Start", P2p, 1, Blocking, Small, Start { many: false };
    "MPI_Startall", P2p, 2, Blocking, Small, Start { many: true };
    "MPI_Request_free", Sync, 1, Blocking, Small, FreeRequest;
    "MPI_Cancel", Sync, 1, Blocking, Small, Cancel;

    // One-sided
    "MPI_Put", Put, 8, Blocking, Large, OneSided { direction: Transmit, window: 7 };
    "MPI_Rput", Put, 9, Immediate, Large, OneSided { direction: Transmit, window: 7 };
    "MPI_Get", Get, 8, Blocking, Large, OneSided { direction: Receives, window: 7 };
    "MPI_Rget", Get, 9, Immediate, Large, OneSided { direction: Receives, window: 7 };
    "MPI_Accumulate", Atomic, 9, Blocking, Large, OneSided { direction: Transmit, window: 8 };
    "MPI_Raccumulate", Atomic, 10, Immediate, Large, OneSided { direction: Transmit, window: 8 };
    "MPI_Get_accumulate", Atomic, 12, Blocking, Large, GET_ACCUMULATE;
    "MPI_Rget_accumulate", Atomic, 13, Immediate, Large, GET_ACCUMULATE;
    "MPI_Fetch_and_op", Atomic, 7, Blocking, Small, FETCH_AND_OP;
    "MPI_Compare_and_swap", Atomic, 7, Blocking, Small, COMPARE_AND_SWAP;
    "MPI_Win_fence", Sync, 2, Blocking, Small, Window { target: None };
    "MPI_Win_start", Sync, 3, Blocking, Small, Window { target: None };
    "MPI_Win_complete", Sync, 1, Blocking, Small, Window { target: None };
    "MPI_Win_post", Sync, 3, Blocking, Small, Window { target: None };
    "MPI_Win_wait", Sync, 1, Blocking, Small, Window { target: None };
    "MPI_Win_lock", Lock, 4, Blocking, Small, Window { target: Some(1) };
    "MPI_Win_unlock", Lock, 2, Blocking, Small, Window { target: Some(0) };
    "MPI_Win_lock_all", Lock, 2, Blocking, Small, Window { target: None };
    "MPI_Win_unlock_all", Lock, 1, Blocking, Small, Window { target: None };
    "MPI_Win_flush", Sync, 2, Blocking, Small, Window { target: Some(0) };
    "MPI_Win_flush_local", Sync, 2, Blocking, Small, Window { target: Some(0) };
    "MPI_Win_flush_all", Sync, 1, Blocking, Small, Window { target: None };
    "MPI_Win_flush_local_all", Sync, 1, Blocking, Small, Window { target: None };
    "MPI_Win_sync", Sync, 1, Blocking, Small, Window { target: None };
    "MPI_Win_test", Sync, 2, Blocking, Small, Plain;
    "MPI_Win_create", Memory, 6, Blocking, Large, NewWindow { communicator: 4 };
    "MPI_Win_allocate", Memory, 6, Blocking, Large, NewWindow { communicator: 3 };
    "MPI_Win_allocate_shared", Memory, 6, Blocking, Large, NewWindow { communicator: 3 };
    "MPI_Win_create_dynamic", Memory, 3, Blocking, Small, NewWindow { communicator: 1 };
    "MPI_Win_free", Memory, 1, Blocking, Small, FreeWindow;
    "MPI_Win_attach", Memory, 3, Blocking, Small, Plain;
    "MPI_Win_detach", Memory, 2, Blocking, Small, Plain;
    "MPI_Win_set_info", Memory, 2, Blocking, Small, Plain;

    // Communicators
    "MPI_Comm_dup", Comm, 2, Blocking, Small, Duplicate;
    "MPI_Comm_dup_with_info", Comm, 3, Blocking, Small, Duplicate;
    "MPI_Comm_idup", Comm, 3, Immediate, Small, Duplicate;
    "MPI_Comm_idup_with_info", Comm, 4, Immediate, Small, Duplicate;
    "MPI_Comm_create", Comm, 3, Blocking, Small, NewCommunicator { parent: Some(0) };
    "MPI_Comm_create_group", Comm, 4, Blocking, Small, NewCommunicator { parent: Some(0) };
    "MPI_Comm_split", Comm, 4, Blocking, Small, NewCommunicator { parent: Some(0) };
    "MPI_Comm_split_type", Comm, 5, Blocking, Small, NewCommunicator { parent: Some(0) };
    "MPI_Intercomm_merge", Comm, 3, Blocking, Small, NewCommunicator { parent: Some(0) };
    "MPI_Cart_create", Comm, 6, Blocking, Small, NewCommunicator { parent: Some(0) };
    "MPI_Cart_sub", Comm, 3, Blocking, Small, NewCommunicator { parent: Some(0) };
    "MPI_Graph_create", Comm, 6, Blocking, Small, NewCommunicator { parent: Some(0) };
    "MPI_Dist_graph_create", Comm, 9, Blocking, Small, NewCommunicator { parent: Some(0) };
    "MPI_Dist_graph_create_adjacent", Comm, 10, Blocking, Small, NewCommunicator { parent: Some(0) };
    "MPI_Intercomm_create", Comm, 6, Blocking, Small, NewCommunicator { parent: None };
    "MPI_Comm_create_from_group", Comm, 5, Blocking, Small, NewCommunicator { parent: None };
    "MPI_Intercomm_create_from_groups", Comm, 8, Blocking, Small, NewCommunicator { parent: None };
    "MPI_Comm_accept", Comm, 5, Blocking, Small, NewCommunicator { parent: None };
    "MPI_Comm_connect", Comm, 5, Blocking, Small, NewCommunicator { parent: None };
    "MPI_Comm_join", Comm, 2, Blocking, Small, NewCommunicator { parent: None };
    "MPI_Comm_spawn", Comm, 8, Blocking, Small, Plain;
    "MPI_Comm_spawn_multiple", Comm, 9, Blocking, Small, Plain;
    "MPI_Comm_free", Comm, 1, Blocking, Small, Plain;
    "MPI_Comm_disconnect", Comm, 1, Blocking, Small, Plain;
    "MPI_Comm_set_info", Comm, 2, Blocking, Small, Plain;
    "MPI_Publish_name", Comm, 3, Blocking, Small, Plain;
    "MPI_Unpublish_name", Comm, 3, Blocking, Small, Plain;
    "MPI_Lookup_name", Comm, 3, Blocking, Small, Plain;
    "MPIX_Comm_shrink", Comm, 2, Blocking, Small, NewCommunicator { parent: None };
    "MPIX_Comm_agree", Comm, 2, Blocking, Small, Plain;
    "MPIX_Comm_iagree", Comm, 3, Immediate, Small, Plain;

    // Files
    "MPI_File_open", Io, 5, Blocking, Small, Plain;
    "MPI_File_close", Io, 1, Blocking, Small, Plain;
    "MPI_File_delete", Io, 2, Blocking, Small, Plain;
    "MPI_File_sync", Io, 1, Blocking, Small, Plain;
    "MPI_File_set_size", Io, 2, Blocking, Small, Plain;
    "MPI_File_get_size", Io, 2, Blocking, Small, Plain;
    "MPI_File_set_info", Io, 2, Blocking, Small, Plain;
    "MPI_File_set_atomicity", Io, 2, Blocking, Small, Plain;
    "MPI_File_get_position_shared", Io, 2, Blocking, Small, Plain;
    "MPI_File_preallocate", Io, 2, Blocking, Small, Plain;
    "MPI_File_set_view", Io, 6, Blocking, Small, Plain;
    "MPI_File_seek", Io, 3, Blocking, Small, Plain;
    "MPI_File_seek_shared", Io, 3, Blocking, Small, Plain;
    "MPI_File_read", Io, 5, Blocking, Large, FileAccess { direction: Receives, count: 2, has_status: true };
    "MPI_File_iread", Io, 5, Immediate, Large, FileAccess { direction: Receives, count: 2, has_status: false };
    "MPI_File_read_all", Io, 5, Blocking, Large, FileAccess { direction: Receives, count: 2, has_status: true };
    "MPI_File_iread_all", Io, 5, Immediate, Large, FileAccess { direction: Receives, count: 2, has_status: false };
    "MPI_File_read_all_begin", Io, 4, Blocking, Large, FileAccess { direction: Receives, count: 2, has_status: false };
    "MPI_File_read_all_end", Io, 3, Blocking, Small, Plain;
    "MPI_File_read_at", Io, 6, Blocking, Large, FileAccess { direction: Receives, count: 3, has_status: true };
    "MPI_File_iread_at", Io, 6, Immediate, Large, FileAccess { direction: Receives, count: 3, has_status: false };
    "MPI_File_read_at_all", Io, 6, Blocking, Large, FileAccess { direction: Receives, count: 3, has_status: true };
    "MPI_File_iread_at_all", Io, 6, Immediate, Large, FileAccess { direction: Receives, count: 3, has_status: false };
    "MPI_File_read_at_all_begin", Io, 5, Blocking, Large, FileAccess { direction: Receives, count: 3, has_status: false };
    "MPI_File_read_at_all_end", Io, 3, Blocking, Small, Plain;
    "MPI_File_read_shared", Io, 5, Blocking, Large, FileAccess { direction: Receives, count: 2, has_status: true };
    "MPI_File_iread_shared", Io, 5, Immediate, Large, FileAccess { direction: Receives, count: 2, has_status: false };
    "MPI_File_read_ordered", Io, 5, Blocking, Large, FileAccess { direction: Receives, count: 2, has_status: true };
    "MPI_File_read_ordered_begin", Io, 4, Blocking, Large, FileAccess { direction: Receives, count: 2, has_status: false };
    "MPI_File_read_ordered_end", Io, 3, Blocking, Small, Plain;
    "MPI_File_write", Io, 5, Blocking, Large, FileAccess { direction: Transmit, count: 2, has_status: true };
    "MPI_File_iwrite", Io, 5, Immediate, Large, FileAccess { direction: Transmit, count: 2, has_status: false };
    "MPI_File_write_all", Io, 5, Blocking, Large, FileAccess { direction: Transmit, count: 2, has_status: true };
    "MPI_File_iwrite_all", Io, 5, Immediate, Large, FileAccess { direction: Transmit, count: 2, has_status: false };
    "MPI_File_write_all_begin", Io, 4, Blocking, Large, FileAccess { direction: Transmit, count: 2, has_status: false };
    "MPI_File_write_all_end", Io, 3, Blocking, Small, Plain;
    "MPI_File_write_at", Io, 6, Blocking, Large, FileAccess { direction: Transmit, count: 3, has_status: true };
    "MPI_File_iwrite_at", Io, 6, Immediate, Large, FileAccess { direction: Transmit, count: 3, has_status: false };
    "MPI_File_write_at_all", Io, 6, Blocking, Large, FileAccess { direction: Transmit, count: 3, has_status: true };
    "MPI_File_iwrite_at_all", Io, 6, Immediate, Large, FileAccess { direction: Transmit, count: 3, has_status: false };
    "MPI_File_write_at_all_begin", Io, 5, Blocking, Large, FileAccess { direction: Transmit, count: 3, has_status: false };
    "MPI_File_write_at_all_end", Io, 3, Blocking, Small, Plain;
    "MPI_File_write_shared", Io, 5, Blocking, Large, FileAccess { direction: Transmit, count: 2, has_status: true };
    "MPI_File_iwrite_shared", Io, 5, Immediate, Large, FileAccess { direction: Transmit, count: 2, has_status: false };
    "MPI_File_write_ordered", Io, 5, Blocking, Large, FileAccess { direction: Transmit, count: 2, has_status: true };
    "MPI_File_write_ordered_begin", Io, 4, Blocking, Large, FileAccess { direction: Transmit, count: 2, has_status: false };
    "MPI_File_write_ordered_end", Io, 3, Blocking, Small, Plain;

    // Local work
    "MPI_Pack", Datatype, 7, Blocking, Large, Plain;
    "MPI_Unpack", Datatype, 7, Blocking, Large, Plain;
    "MPI_Pack_external", Datatype, 7, Blocking, Large, Plain;
    "MPI_Unpack_external", Datatype, 7, Blocking, Large, Plain;
    "MPI_Type_commit", Datatype, 1, Blocking, Small, Plain;
    "MPI_Reduce_local", Datatype, 5, Blocking, Large, Plain;
    "MPI_Alloc_mem", Memory, 3, Blocking, Small, Plain;
    "MPI_Free_mem", Memory, 1, Blocking, Small, Plain;

    collectives:
    "MPI_Barrier", "MPI_Ibarrier", Barrier, 1, Small, Barrier;
    "MPI_Bcast", "MPI_Ibcast", Collective, 5, Large, Broadcast;
    "MPI_Reduce", "MPI_Ireduce", Collective, 7, Large, Reduce;
    "MPI_Allreduce", "MPI_Iallreduce", Collective, 6, Large, AllReduce;
    "MPI_Scan", "MPI_Iscan", Collective, 6, Large, Scan;
    "MPI_Exscan", "MPI_Iexscan", Collective, 6, Large, ExclusiveScan;
    "MPI_Reduce_scatter_block", "MPI_Ireduce_scatter_block", Collective, 6, Large, ReduceScatter(Same);
    "MPI_Reduce_scatter", "MPI_Ireduce_scatter", Collective, 6, Large, ReduceScatter(Each);
    "MPI_Gather", "MPI_Igather", Collective, 8, Large, Gather(Same);
    "MPI_Gatherv", "MPI_Igatherv", Collective, 9, Large, Gather(Each);
    "MPI_Scatter", "MPI_Iscatter", Collective, 8, Large, Scatter(Same);
    "MPI_Scatterv", "MPI_Iscatterv", Collective, 9, Large, Scatter(Each);
    "MPI_Allgather", "MPI_Iallgather", Collective, 7, Large, AllGather(Same);
    "MPI_Allgatherv", "MPI_Iallgatherv", Collective, 8, Large, AllGather(Each);
    "MPI_Alltoall", "MPI_Ialltoall", Collective, 7, Large, AllToAll(Same);
    "MPI_Alltoallv", "MPI_Ialltoallv", Collective, 9, Large, AllToAll(Each);
    "MPI_Alltoallw", "MPI_Ialltoallw", Collective, 9, Large, AllToAll(EachTyped);
    "MPI_Neighbor_allgather", "MPI_Ineighbor_allgather", Collective, 7, Large, NeighborAllGather(Same);
    "MPI_Neighbor_allgatherv", "MPI_Ineighbor_allgatherv", Collective, 8, Large, NeighborAllGather(Each);
    "MPI_Neighbor_alltoall", "MPI_Ineighbor_alltoall", Collective, 7, Large, NeighborAllToAll(Same);
    "MPI_Neighbor_alltoallv", "MPI_Ineighbor_alltoallv", Collective, 9, Large, NeighborAllToAll(Each);
    "MPI_Neighbor_alltoallw", "MPI_Ineighbor_alltoallw", Collective, 9, Large, NeighborAllToAll(EachTyped);
};

/// Finds a function by its C name in any letter case, with or without `_c`.
pub fn function_named(name: &str) -> Option<&'static Function> {
    let name = name.strip_suffix("_c").unwrap_or(name);
    FUNCTIONS.iter().find(|function| function.name.eq_ignore_ascii_case(name))
}

/// MPICH's error classes, from 1 on, without their prefix `MPI_ERR_`.
pub const MPICH_ERRORS: &str = "BUFFER COUNT TYPE TAG COMM RANK ROOT GROUP OP TOPOLOGY DIMS ARG UNKNOWN TRUNCATE OTHER INTERN IN_STATUS PENDING REQUEST";

/// The numbers that stand for communicators in a buffer. Zero is none, and all others are hashes.
pub const WORLD: u32 = 1;
pub const SELF: u32 = 2;
/// All ranks, in OpenSHMEM and with coarrays.
pub const SHMEM_WORLD: u32 = 3;
pub const INITIAL_TEAM: u32 = 4;
pub const WORLDS: [u32; 3] = [WORLD, SHMEM_WORLD, INITIAL_TEAM];

/// The number of a communicator that has no fixed one.
#[allow(dead_code, reason = "only the probe needs it")]
pub fn communicator_number(hash: u64) -> u32 {
    (hash as u32).max(INITIAL_TEAM + 1)
}

/// A name that is the same on all of the communicator's ranks, which one that a program sets need not be.
pub fn communicator_name(id: u32) -> Option<std::borrow::Cow<'static, str>> {
    match id {
        0 => None,
        WORLD => Some("MPI_COMM_WORLD".into()),
        SELF => Some("MPI_COMM_SELF".into()),
        SHMEM_WORLD => Some("SHMEM_TEAM_WORLD".into()),
        INITIAL_TEAM => Some("initial team".into()),
        _ => Some(format!("comm-{id:08x}").into()),
    }
}
