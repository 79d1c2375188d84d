//! The exported symbols, and the way on to the functions that they stand in for.
//!
//! Every argument of every wrapped function fits a machine word. So one trampoline serves them all:
//! it stores the argument registers just below the caller's stack arguments, and hands that frame on.

use crate::model::mpi::{FUNCTIONS, Function};
use std::arch::naked_asm;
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

pub struct Symbol {
    /// It ends in a NUL.
    pub name: &'static str,
    pub function: &'static Function,
    pub binding: Binding,
    pub has_large_counts: bool,
}

/// How many arguments come in registers, and how many words lie between those and the others.
const REGISTERS: usize = if cfg!(target_arch = "x86_64") { 6 } else { 8 };
const LINKAGE: usize = if cfg!(target_arch = "x86_64") { 1 } else { 2 };

/// One call's arguments. Only the trampoline makes one, and it lasts as long as the call.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Frame(*mut usize);

impl Frame {
    #[inline(always)]
    fn slot(self, place: usize) -> *mut usize {
        self.0.wrapping_add(if place < REGISTERS { place } else { place + LINKAGE })
    }

    #[inline(always)]
    pub fn word(self, place: usize) -> usize {
        // SAFETY: the frame is on this thread's stack. Past the last argument come the callers'
        // frames, and above any of those at least the few words that `forward` may ask for.
        unsafe { self.slot(place).read_volatile() }
    }

    /// `place` must be one of the function's arguments.
    #[inline(always)]
    pub fn replace(self, place: usize, word: usize) {
        // SAFETY: both calling conventions give a function its own arguments to overwrite.
        unsafe { self.slot(place).write(word) }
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
            ($($place:literal)*) => {{
                type Target = extern "C-unwind" fn($(call!(@word $place)),*) -> usize;
                // SAFETY: `target` is the next definition of the symbol that was called, so these
                // are its own arguments. In both calling conventions, surplus ones are harmless.
                let target = unsafe { std::mem::transmute::<NonZeroUsize, Target>(target) };
                target($(self.word($place)),*)
            }};
            (@word $place:literal) => { usize };
        }
        match words {
            ..=6 => call!(0 1 2 3 4 5),
            7..=8 => call!(0 1 2 3 4 5 6 7),
            _ => call!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15),
        }
    }
}

/// The symbol's number comes in a scratch register. The `.cfi` lines let debuggers and exceptions through.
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
        "mov esi, r11d",
        "call {intercept}",
        "add rsp, 56",
        ".cfi_adjust_cfa_offset -56",
        "ret",
        ".cfi_endproc",
        intercept = sym crate::mpi::intercept,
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
        "mov w1, w9",
        "bl {intercept}",
        "ldp x29, x30, [sp, 64]",
        "add sp, sp, 80",
        ".cfi_def_cfa_offset 0",
        ".cfi_restore x29",
        ".cfi_restore x30",
        "ret",
        ".cfi_endproc",
        intercept = sym crate::mpi::intercept,
    );
}

macro_rules! entry_points {
    ($($number:literal, $name:ident, $function:literal, $binding:ident, $large:literal;)*) => {
        pub const SYMBOL_COUNT: usize = [$($number),*].len();

        pub static SYMBOLS: [Symbol; SYMBOL_COUNT] = [$(Symbol {
            name: concat!(stringify!($name), "\0"),
            function: &FUNCTIONS[$function],
            binding: Binding::$binding,
            has_large_counts: $large,
        }),*];

        $(
            #[unsafe(naked)]
            #[unsafe(no_mangle)]
            extern "C" fn $name() {
                #[cfg(target_arch = "x86_64")]
                naked_asm!(concat!("mov r11d, ", $number), "jmp {}", sym trampoline);
                #[cfg(target_arch = "aarch64")]
                naked_asm!(concat!("mov w9, ", $number), "b {}", sym trampoline);
            }
        )*
    };
}

include!(concat!(env!("OUT_DIR"), "/entry_points.rs"));
