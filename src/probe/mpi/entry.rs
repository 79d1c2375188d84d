//! The exported MPI symbols.

use super::interceptor;
use super::symbol::{Binding, Symbol, Target};
use crate::frame::trampoline;
use crate::model::mpi::FUNCTIONS;
use std::arch::naked_asm;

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
                    "mov r10, [r11]",
                    "jmp {on}",
                    all = sym SYMBOLS, offset = const $number * size_of::<Symbol>(), on = sym trampoline,
                );
                #[cfg(target_arch = "aarch64")]
                naked_asm!(
                    "adrp x9, {all} + {offset}",
                    "add x9, x9, :lo12:{all} + {offset}",
                    "ldr x10, [x9]",
                    "b {on}",
                    all = sym SYMBOLS, offset = const $number * size_of::<Symbol>(), on = sym trampoline,
                );
            }
        )*
    };
}

include!(concat!(env!("OUT_DIR"), "/entry_points.rs"));
