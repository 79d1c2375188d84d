//! The arguments of a wrapped call, and the way on to the function that it stands in for.
//!
//! Arguments are passed on as machine words, so one trampoline serves all wrapped functions.

use std::arch::naked_asm;
use std::num::NonZeroUsize;

/// A whole floating-point register, which holds a `float`, a `double`, or AArch64's `long double`.
#[cfg(target_arch = "x86_64")]
pub type FloatRegister = std::arch::x86_64::__m128;
#[cfg(target_arch = "aarch64")]
pub type FloatRegister = std::arch::aarch64::uint64x2_t;

/// How many arguments come in registers, and how many words lie between those and the others.
const REGISTERS: usize = if cfg!(target_arch = "x86_64") { 6 } else { 8 };
const LINKAGE: usize = if cfg!(target_arch = "x86_64") { 1 } else { 2 };

/// One call's arguments. Only the trampoline makes one, and it lasts as long as the call.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Frame(*mut usize);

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
            9..=16 => call!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15),
            _ => call!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19),
        }
    }

    /// Like [`Frame::forward`], for a function that takes or gives one floating-point number, and has
    /// at most four other arguments.
    ///
    /// On x86-64 a `long double` argument is the first two words on the stack. Such a result stays in an
    /// x87 register, which the probe never uses.
    #[inline(always)]
    pub fn forward_with_float(self, target: NonZeroUsize, float: FloatRegister) -> FloatRegister {
        type W = usize;
        #[allow(improper_ctypes_definitions, reason = "only the register matters")]
        type Target = extern "C-unwind" fn(W, W, W, W, W, W, W, W, FloatRegister) -> FloatRegister;
        // SAFETY: as in `forward`.
        let target = unsafe { std::mem::transmute::<NonZeroUsize, Target>(target) };
        let [a, b, c, d, e, f, g, h] = std::array::from_fn(|position| self.word(position));
        target(a, b, c, d, e, f, g, h, float)
    }
}

/// Stores the argument registers just below the caller's stack arguments, and calls an interceptor with
/// that frame. An entry point passes the interceptor in `r10` or `x10`, and its second argument in `r11` or
/// `x9`. Floating-point registers stay as they are. The `.cfi` lines let debuggers and exceptions through.
#[unsafe(naked)]
pub extern "C" fn trampoline() {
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
        "call r10",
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
        "blr x10",
        "ldp x29, x30, [sp, 64]",
        "add sp, sp, 80",
        ".cfi_def_cfa_offset 0",
        ".cfi_restore x29",
        ".cfi_restore x30",
        "ret",
        ".cfi_endproc",
    );
}
