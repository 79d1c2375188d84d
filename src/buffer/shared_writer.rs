//! Lets the layer in a Rust program, and the static library, write the buffers of the probe that
//! was loaded into the same process.
//!
//! The two are compiled apart, perhaps by different compilers. They share only addresses, and the
//! layout, whose version is in the name of the probe's symbol.

use super::layout::{Process, Tables};

use super::writer::Writer;
use super::{Capacity, Mapping, system};

/// A rank that a runtime gives to one of its threads.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct ThreadRank {
    pub rank: u32,
    pub world_size: u32,
}

/// One of the two masks.
#[derive(Clone, Copy)]
#[repr(u8)]
pub enum Which {
    Spans,
    Statistics,
}

/// What the probe exports as `rankspan_buffer_v1`.
#[repr(C)]
pub struct SharedWriterApi {
    /// Returns the calling thread's writer. Given a rank, it assigns that to the thread first.
    pub thread_writer: extern "C" fn(Option<&ThreadRank>) -> RawWriter,
    /// Takes the start and the length of a mask's text.
    pub set_mask: unsafe extern "C" fn(Which, *const u8, usize),
}

/// A [`Writer`] as plain words. Null pointers stand for no writer.
#[repr(C)]
pub struct RawWriter {
    tables: *const Tables,
    process: *const Process,
    marks: usize,
    records: usize,
}

impl RawWriter {
    #[allow(dead_code, reason = "only the probe shares its writers")]
    pub fn of(writer: Option<Writer<'static>>) -> Self {
        let Some(Writer { buffer, process }) = writer else {
            return Self {
                tables: std::ptr::null(),
                process: std::ptr::null(),
                marks: 0,
                records: 0,
            };
        };
        Self {
            tables: buffer.tables,
            process,
            marks: buffer.marks.len(),
            records: buffer.records.len(),
        }
    }
}

/// The probe's interface, if a probe is loaded and this code is not a part of it.
pub(super) fn probe_api() -> Option<&'static SharedWriterApi> {
    if crate::IS_PROBE {
        return None;
    }
    // SAFETY: the probe defines the symbol with this type, and is never unloaded.
    Some(unsafe { system::global_symbol(c"rankspan_buffer_v1")?.cast().as_ref() })
}

/// The probe's answer to a request for this thread's writer, if there is a probe to ask.
pub fn writer_from_probe(thread_rank: Option<ThreadRank>) -> Option<Option<Writer<'static>>> {
    let RawWriter { tables, process, marks, records } =
        (probe_api()?.thread_writer)(thread_rank.as_ref());
    // SAFETY: the pointers are those of a whole buffer of this layout, which the probe never unmaps.
    let writer = || unsafe {
        Writer {
            buffer: Mapping::view(tables.cast(), Capacity::with_rings(marks, records)),
            process: &*process,
        }
    };
    Some((!tables.is_null()).then(writer))
}
