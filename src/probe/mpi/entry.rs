//! The exported symbols, and the way on to the functions that they stand in for.
//!
//! Every argument of every wrapped function fits a machine word. So one trampoline serves them all:
//! it stores the argument registers just below the caller's stack arguments, and hands that frame on.

use super::interceptor;
use super::symbol::{Binding, Symbol, Target};
use crate::model::mpi::FUNCTIONS;
use std::arch::naked_asm;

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
