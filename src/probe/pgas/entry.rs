//! The exported symbols of OpenSHMEM and of the coarray library, and the functions behind them.

use super::{intercept, intercept_with_float};
use crate::buffer::thread_state;
use crate::frame::trampoline;
use crate::loader::Scope;
use crate::model::pgas::{Flow, Function, Group, Payload, Peer, Role};
use crate::model::{Category, Operation, Runtime};
use std::arch::naked_asm;
use std::ffi::CStr;
use std::num::NonZeroUsize;
use std::sync::atomic::{AtomicUsize, Ordering};

/// A place in the tables below. Only an entry point makes one.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Symbol(usize);

macro_rules! entry_points {
    ($($number:literal, $name:ident, $interceptor:ident, $names:literal, $function:expr;)*) => {
        const COUNT: usize = [$($number),*].len();
        /// Each function, with the place in `NAMES` of its symbol's name, which its operation's follows.
        static FUNCTIONS: [(Function, u32); COUNT] = [$(($function, $names)),*];

        $(
            #[unsafe(naked)]
            #[unsafe(no_mangle)]
            extern "C" fn $name() {
                #[cfg(target_arch = "x86_64")]
                naked_asm!(
                    "mov r11d, {number}",
                    "lea r10, [rip + {interceptor}]",
                    "jmp {on}",
                    number = const $number, interceptor = sym $interceptor, on = sym trampoline,
                );
                #[cfg(target_arch = "aarch64")]
                naked_asm!(
                    "mov x9, {number}",
                    "adrp x10, {interceptor}",
                    "add x10, x10, :lo12:{interceptor}",
                    "b {on}",
                    number = const $number, interceptor = sym $interceptor, on = sym trampoline,
                );
            }
        )*
    };
}

include!(concat!(env!("OUT_DIR"), "/pgas_entry_points.rs"));

/// Each symbol's next definition, once it has been called.
static TARGETS: [AtomicUsize; COUNT] = [const { AtomicUsize::new(0) }; COUNT];

impl Symbol {
    #[inline(always)]
    pub fn number(self) -> usize {
        self.0
    }

    #[inline(always)]
    pub fn function(self) -> &'static Function {
        &FUNCTIONS[self.0].0
    }

    fn names(self) -> &'static str {
        &NAMES[FUNCTIONS[self.0].1 as usize..]
    }

    pub fn name(self) -> &'static CStr {
        CStr::from_bytes_until_nul(self.names().as_bytes()).unwrap_or_default()
    }

    pub fn operation(self) -> Operation {
        let Function { runtime, category, .. } = *self.function();
        let name = self.names().split('\0').nth(1).unwrap_or_default().into();
        Operation { name, runtime, category, class: None }
    }

    /// `None` if no library has the function.
    #[inline(always)]
    pub fn target(self) -> Option<NonZeroUsize> {
        NonZeroUsize::new(TARGETS[self.0].load(Ordering::Relaxed)).or_else(|| self.resolve())
    }

    #[cold]
    fn resolve(self) -> Option<NonZeroUsize> {
        let search = || {
            crate::weak::unbind_missing();
            Scope::NEXT.or_any_with(self.name())?.find(self.name())
        };
        let target = thread_state::preserve(|| std::panic::catch_unwind(search).ok())??;
        TARGETS[self.0].store(target.get(), Ordering::Relaxed);
        Some(target)
    }
}
