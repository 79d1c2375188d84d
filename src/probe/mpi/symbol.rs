//! An exported MPI symbol.

use crate::frame::Frame;
use crate::model::mpi::Function;
use std::ffi::CStr;
use std::sync::atomic::AtomicUsize;

/// What a symbol's trampoline calls.
pub type Interceptor = extern "C-unwind" fn(Frame, &'static Symbol) -> usize;

/// A symbol's next definition, and the same again if calls of it are traced.
pub struct Target {
    pub next: AtomicUsize,
    pub traced: AtomicUsize,
}

impl Target {
    pub const fn unknown() -> Self {
        Self { next: AtomicUsize::new(0), traced: AtomicUsize::new(0) }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Binding {
    C,
    /// `mpif.h` and `use mpi`. Every argument comes by reference, and handles are integers.
    Fortran,
    Fortran2008,
    /// Buffers come as array descriptors, which begin with the address.
    Fortran2008Descriptors,
}

#[repr(C)]
pub struct Symbol {
    /// This field comes first, where the entry point looks for it.
    pub interceptor: Interceptor,
    pub target: Target,
    /// The symbol's name, which ends in a NUL.
    pub name: &'static str,
    pub function: &'static Function,
    pub binding: Binding,
    pub has_large_counts: bool,
    /// See [`Function::scalars`].
    pub scalars: u16,
}

impl Symbol {
    pub fn is_init(&self) -> bool {
        matches!(self.function.name, "MPI_Init" | "MPI_Init_thread")
    }

    pub fn c_name(&self) -> &'static CStr {
        CStr::from_bytes_until_nul(self.name.as_bytes()).unwrap_or_default()
    }
}
