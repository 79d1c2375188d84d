//! Shares the probe's buffers and masks with the other copies of the writer in this process.

use crate::buffer::local::{self, ThreadRank};
use crate::buffer::masks::{self, Which};
use crate::buffer::shared_writer::{RawWriter, SharedWriterApi};
use std::panic::catch_unwind;

/// The number in the name is the layout's version.
#[unsafe(export_name = "rankspan_buffer_v1")]
static API: SharedWriterApi = SharedWriterApi { thread_writer, set_mask };

/// A program that has MPI may record something before it learns its rank.
pub fn await_mpi() {
    if crate::mpi::is_linked() {
        local::await_rank();
    }
}

extern "C" fn thread_writer(thread_rank: Option<&ThreadRank>) -> RawWriter {
    let writer = || {
        await_mpi();
        // On another node than that of `run`, the folder that it has named may need an agent first.
        if local::agent_folder().is_some() && !crate::prepare() {
            return None;
        }
        thread_rank.map_or_else(local::writer, |own| local::assign_thread_rank(*own).copied())
    };
    RawWriter::of(catch_unwind(writer).unwrap_or(None))
}

unsafe extern "C" fn set_mask(which: Which, start: *const u8, length: usize) {
    // SAFETY: the caller passes the parts of a slice.
    let text = unsafe { std::slice::from_raw_parts(start, length) };
    // The caller has checked the mask already.
    let _ = catch_unwind(|| masks::set(which, &String::from_utf8_lossy(text)));
}
