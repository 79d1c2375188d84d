//! The exported symbols, and the way on to the functions that they stand in for.
//!
//! Every argument of every wrapped function fits a machine word. So one trampoline serves them all:
//! it stores the argument registers just below the caller's stack arguments, and hands that frame on.

use crate::model::mpi::{FUNCTIONS, Function};
use crate::mpi::{Interceptor, Target, interceptor};
use std::arch::naked_asm;
use std::ffi::CStr;
use std::num::NonZeroUsize;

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
    /// First, where the trampoline looks for it.
    interceptor: Interceptor,
    pub target: Target,
    /// It ends in a NUL.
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

/// The [`Symbol`] comes in a scratch register. The `.cfi` lines let debuggers and exceptions through.
#[unsafe(naked)]
extern "C" fn trampoline() {
    #[cfg(target_arch = "x86_64")]
    naked_asm!(
        ".cfi_startproc",
        "sub rsp, 56",
        ".cfi_adjust_cfa_offset 56",
        "mov [rsp + 8], rdi",
        "mov [rsp + 16], rsi",
        "mov [rsp + 24], rdx",
        "mov [rsp + 32], rcx",
        "mov [rsp + 40], r8",
        "mov [rsp + 48], r9",
        "lea rdi, [rsp + 8]",
        "mov rsi, r11",
        "call [r11]",
        "add rsp, 56",
        ".cfi_adjust_cfa_offset -56",
        "ret",
        ".cfi_endproc",
    );
    #[cfg(target_arch = "aarch64")]
    naked_asm!(
        ".cfi_startproc",
        "stp x0, x1, [sp, -80]!",
        ".cfi_def_cfa_offset 80",
        "stp x2, x3, [sp, 16]",
        "stp x4, x5, [sp, 32]",
        "stp x6, x7, [sp, 48]",
        "stp x29, x30, [sp, 64]",
        ".cfi_offset x29, -16",
        ".cfi_offset x30, -8",
        "add x29, sp, 64",
        "mov x0, sp",
        "mov x1, x9",
        "ldr x9, [x9]",
        "blr x9",
        "ldp x29, x30, [sp, 64]",
        "add sp, sp, 80",
        ".cfi_def_cfa_offset 0",
        ".cfi_restore x29",
        ".cfi_restore x30",
        "ret",
        ".cfi_endproc",
    );
}

macro_rules! entry_points {
    ($($number:literal, $name:ident, $function:literal, $binding:ident, $large:literal;)*) => {
        pub static SYMBOLS: [Symbol; [$($number),*].len()] = [$(Symbol {
            interceptor: interceptor(&FUNCTIONS[$function], Binding::$binding, $large),
            target: Target::unknown(),
            name: concat!(stringify!($name), "\0"),
            function: &FUNCTIONS[$function],
            binding: Binding::$binding,
            has_large_counts: $large,
            scalars: FUNCTIONS[$function].scalars(),
        }),*];

        $(
            #[unsafe(naked)]
            #[unsafe(no_mangle)]
            extern "C" fn $name() {
                #[cfg(target_arch = "x86_64")]
                naked_asm!(
                    "lea r11, [rip + {all} + {offset}]",
                    "jmp {on}",
                    all = sym SYMBOLS, offset = const $number * size_of::<Symbol>(), on = sym trampoline,
                );
                #[cfg(target_arch = "aarch64")]
                naked_asm!(
                    "adrp x9, {all} + {offset}",
                    "add x9, x9, :lo12:{all} + {offset}",
                    "b {on}",
                    all = sym SYMBOLS, offset = const $number * size_of::<Symbol>(), on = sym trampoline,
                );
            }
        )*
    };
}

include!(concat!(env!("OUT_DIR"), "/entry_points.rs"));
