//! Statuses. They hold a receive's real source, tag and size, so we get one even if the program does not.

use super::abi::Family;
use super::arguments::{Arguments, read};

#[derive(Clone, Copy)]
pub struct Status {
    pub source: i32,
    pub tag: i32,
    /// Set only when a call that completes several requests fails.
    pub error: i32,
    /// `None` if the request was cancelled.
    pub bytes: Option<u64>,
}

/// Gives the call, whose last argument is its statuses, room for `count` if the program gave none.
#[inline(always)]
pub fn provide(arguments: Arguments, room: &mut Vec<u64>, count: usize) {
    if arguments.ignores_status(arguments.last()) {
        let words = count * arguments.library.abi.status_bytes.div_ceil(8);
        if room.len() < words {
            room.resize(words, 0);
        }
        arguments.frame.replace(arguments.last().into(), room.as_mut_ptr() as usize);
    }
}

/// One of the statuses that [`provide`] has made sure of. Fortran's have the same layout as C's.
#[inline(always)]
pub fn at(arguments: Arguments, index: usize) -> Status {
    let abi = &arguments.library.abi;
    let address = arguments.address(arguments.last()) + index * abi.status_bytes;
    let [source, tag, error] = read(address + abi.source_offset, 0);
    let bytes = match abi.family {
        Family::Mpich => {
            let [low, high]: [u32; 2] = read(address, 0);
            (high & 1 == 0).then_some(u64::from(high >> 1) << 32 | u64::from(low))
        }
        Family::OpenMpi => (read::<i32>(address, 3) == 0).then(|| read(address, 2)),
        // The standard keeps these two private.
        Family::Standard => arguments.library.status_bytes(address),
    };
    Status { source, tag, error, bytes }
}
