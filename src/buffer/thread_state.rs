//! The state that a C program keeps in each thread, and that recording must leave as it was:
//! `errno`, and the floating-point flags, traps and rounding mode.

use super::stack;
use std::arch::asm;
use std::ffi::c_int;

unsafe extern "C" {
    safe fn __errno_location() -> *mut c_int;
}

/// The `errno` of the thread that made this value, which cannot be sent to another.
#[derive(Clone, Copy)]
pub struct Errno(*mut c_int);

impl Errno {
    #[inline]
    pub fn of_this_thread() -> Self {
        Self(__errno_location())
    }

    /// Runs `work`, and undoes what that did to `errno`.
    #[inline(always)]
    pub fn preserve<T>(self, work: impl FnOnce() -> T) -> T {
        // SAFETY: it is this thread's `errno`, which lasts as long as the thread.
        let before = unsafe { self.0.read() };
        let result = work();
        // SAFETY: as above.
        unsafe { self.0.write(before) };
        result
    }
}

/// Runs `work` with enough stack and in the default floating-point environment, and then restores the
/// program's environment and its `errno`. Every rare path that does more than count goes through here.
pub fn preserve<T>(work: impl FnOnce() -> T) -> T {
    /// Keeps the compiler from moving arithmetic across the changes of the environment.
    #[inline(never)]
    fn not_inlined<T>(work: impl FnOnce() -> T) -> T {
        std::hint::black_box(work())
    }
    let programs = exchange_float_environment(DEFAULT_FLOAT_ENVIRONMENT);
    let result = Errno::of_this_thread()
        .preserve(|| stack::with_enough_stack(|| not_inlined(std::hint::black_box(work))));
    exchange_float_environment(programs);
    result
}

/// No traps, no flags, and rounding to the nearest number.
#[cfg(target_arch = "x86_64")]
const DEFAULT_FLOAT_ENVIRONMENT: u32 = 0x1f80;
#[cfg(target_arch = "aarch64")]
const DEFAULT_FLOAT_ENVIRONMENT: [u64; 2] = [0, 0];

#[cfg(target_arch = "x86_64")]
fn exchange_float_environment(new: u32) -> u32 {
    let mut old = 0_u32;
    // SAFETY: both addresses are of local words. The register gets either the value that Rust
    // assumes, or the one that it had when the program called us.
    unsafe {
        asm!("stmxcsr [{}]", "ldmxcsr [{}]", in(reg) &raw mut old, in(reg) &raw const new, options(nostack));
    }
    old
}

#[cfg(target_arch = "aarch64")]
fn exchange_float_environment([control, status]: [u64; 2]) -> [u64; 2] {
    let mut old = [0; 2];
    // SAFETY: the registers get either the values that Rust assumes, or those that they had when the
    // program called us.
    unsafe {
        asm!("mrs {}, fpcr", "mrs {}, fpsr", out(reg) old[0], out(reg) old[1], options(nostack));
        asm!("msr fpcr, {}", "msr fpsr, {}", in(reg) control, in(reg) status, options(nostack));
    }
    old
}
