//! Lets the layer in a Rust program write the buffers of the probe that was preloaded into it.
//!
//! The two are compiled apart, perhaps by different compilers. They share only addresses, and the
//! layout, whose version is in the name of the probe's function.

use super::layout::{Process, Tables};
use super::writer::Writer;
use super::{Capacity, Mapping, system};

/// A writer as plain words. Null stands for none.
#[repr(C)]
pub struct Loan {
    tables: *const Tables,
    process: *const Process,
    marks: usize,
    records: usize,
}

impl Loan {
    #[allow(dead_code, reason = "only the probe lends")]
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

/// The probe's answer to a request for this thread's writer, if there is a probe to ask.
pub fn borrow() -> Option<Option<Writer<'static>>> {
    let lender = system::global_symbol(c"rankspan_buffer_v1").filter(|_| !crate::IS_PROBE)?;
    // SAFETY: the probe defines the symbol with this signature.
    let lender = unsafe {
        std::mem::transmute::<*mut std::ffi::c_void, extern "C" fn() -> Loan>(lender.as_ptr())
    };
    let Loan { tables, process, marks, records } = lender();
    // SAFETY: a loan is of a whole buffer of this layout, which the probe never unmaps.
    let writer = || unsafe {
        Writer {
            buffer: Mapping::view(tables.cast(), Capacity { marks, records }),
            process: &*process,
        }
    };
    Some((!tables.is_null()).then(writer))
}
