//! The three binary interfaces of MPI, and how they are told apart.

use super::Handle;
use crate::loader::Scope;
use std::ffi::CStr;

#[derive(Clone, Copy, PartialEq)]
pub enum Family {
    /// Also Intel MPI, Cray MPICH and MVAPICH. Handles are 32-bit integers.
    Mpich,
    OpenMpi,
    /// MPI 5's own.
    Standard,
}

pub struct Abi {
    pub family: Family,
    pub world: Handle,
    pub only_self: Handle,
    pub no_communicator: Handle,
    pub no_operation: Handle,
    pub no_request: Handle,
    pub byte: Handle,
    pub any_source: i32,
    pub any_tag: i32,
    pub no_process: i32,
    pub root: i32,
    pub in_place: usize,
    pub ignored_status: usize,
    pub status_bytes: usize,
    /// Where a status has its source, which its tag and its error follow.
    pub source_offset: usize,
    /// The values of `MPI_CART` and `MPI_GRAPH`.
    pub topologies: [i32; 2],
    /// The first error classes, from 1 up.
    pub errors: &'static str,
}

pub const UNDEFINED: i32 = -32766;

const MPICH: Abi = Abi {
    family: Family::Mpich,
    world: 0x4400_0000,
    only_self: 0x4400_0001,
    no_communicator: 0x0400_0000,
    no_operation: 0x5800_000e,
    no_request: 0x2c00_0000,
    byte: 0x4c00_010d,
    any_source: -2,
    any_tag: -1,
    no_process: -1,
    root: -3,
    in_place: usize::MAX,
    ignored_status: 1,
    status_bytes: 20,
    source_offset: 8,
    topologies: [2, 1],
    errors: crate::model::mpi::MPICH_ERRORS,
};

const STANDARD: Abi = Abi {
    family: Family::Standard,
    world: 0x101,
    only_self: 0x102,
    no_communicator: 0x100,
    no_operation: 0x3d,
    no_request: 0x180,
    byte: 0x247,
    any_source: -1,
    any_tag: -2,
    no_process: -3,
    root: -4,
    in_place: 1,
    ignored_status: 0,
    status_bytes: 32,
    source_offset: 0,
    topologies: [211, 212],
    errors: "BUFFER COUNT TYPE TAG COMM RANK REQUEST ROOT GROUP OP TOPOLOGY DIMS ARG UNKNOWN TRUNCATE OTHER INTERN PENDING IN_STATUS",
};

/// Open MPI's handles are addresses of variables. The program may have copy relocations of them, which
/// then count.
fn open_mpi(scope: Scope) -> Option<Abi> {
    let address = |name: &CStr| Some(Scope::GLOBAL.find(name).or(scope.find(name))?.get());
    Some(Abi {
        family: Family::OpenMpi,
        world: address(c"ompi_mpi_comm_world")?,
        only_self: address(c"ompi_mpi_comm_self")?,
        no_communicator: address(c"ompi_mpi_comm_null")?,
        no_operation: address(c"ompi_mpi_op_no_op")?,
        no_request: address(c"ompi_request_null")?,
        byte: address(c"ompi_mpi_byte")?,
        any_tag: -1,
        no_process: -2,
        status_bytes: 24,
        topologies: [1, 2],
        errors: "BUFFER COUNT TYPE TAG COMM RANK REQUEST ROOT GROUP OP TOPOLOGY DIMS ARG UNKNOWN TRUNCATE OTHER INTERN IN_STATUS PENDING",
        ..STANDARD
    })
}

impl Abi {
    /// Detects the interface by its symbols. The version string cannot tell, since one maker ships two
    /// interfaces.
    pub fn of(scope: Scope, has_standard_version: bool) -> Option<Self> {
        if has_standard_version {
            return Some(STANDARD);
        }
        // `MPI_DUP_FN` stands for this function, so every library with MPICH's interface has it.
        open_mpi(scope).or_else(|| scope.find(c"MPIR_Dup_fn").map(|_| MPICH))
    }
}
