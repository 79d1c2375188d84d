//! An exported MPI symbol, and the arguments of one call of it.

use crate::model::mpi::Function;
use std::ffi::CStr;
use std::num::NonZeroUsize;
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
    /// This field comes first, where the trampoline looks for it.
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

/// How many arguments come in registers, and how many words lie between those and the others.
const REGISTERS: usize = if cfg!(target_arch = "x86_64") { 6 } else { 8 };
const LINKAGE: usize = if cfg!(target_arch = "x86_64") { 1 } else { 2 };

/// One call's arguments. Only the trampoline makes one, and it lasts as long as the call.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Frame(*mut usize);

impl Symbol {
    pub fn is_init(&self) -> bool {
        matches!(self.function.name, "MPI_Init" | "MPI_Init_thread")
    }

    pub fn c_name(&self) -> &'static CStr {
        CStr::from_bytes_until_nul(self.name.as_bytes()).unwrap_or_default()
    }
}

impl Frame {
    #[inline(always)]
    fn slot(self, position: usize) -> *mut usize {
        self.0.wrapping_add(if position < REGISTERS { position } else { position + LINKAGE })
    }

    #[inline(always)]
    pub fn word(self, position: usize) -> usize {
        // SAFETY: the frame is on this thread's stack. Past the last argument come the callers'
        // frames, and above any of those at least the few words that `forward` may ask for.
        unsafe { self.slot(position).read_volatile() }
    }

    /// # Safety
    /// `position` is one of the function's arguments, and `word` is a valid value for it.
    #[inline(always)]
    pub unsafe fn replace(self, position: usize, word: usize) {
        // SAFETY: both calling conventions give a function its own arguments to overwrite.
        unsafe { self.slot(position).write(word) }
    }

    #[inline(always)]
    pub fn return_address(self) -> usize {
        // SAFETY: the trampoline has put it there.
        unsafe { self.0.add(REGISTERS + LINKAGE - 1).read() }
    }

    /// Calls `target` with at least the first `words` arguments. A C++ exception may pass through.
    #[inline(always)]
    pub fn forward(self, target: NonZeroUsize, words: usize) -> usize {
        macro_rules! call {
            ($($position:literal)*) => {{
                type Target = extern "C-unwind" fn($(call!(@word $position)),*) -> usize;
                // SAFETY: `target` is the next definition of the symbol that was called, so these
                // are its own arguments. In both calling conventions, surplus ones are harmless.
                let target = unsafe { std::mem::transmute::<NonZeroUsize, Target>(target) };
                target($(self.word($position)),*)
            }};
            (@word $position:literal) => { usize };
        }
        match words {
            ..=6 => call!(0 1 2 3 4 5),
            7..=8 => call!(0 1 2 3 4 5 6 7),
            _ => call!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15),
        }
    }
}
