//! Runs rare, deep work on a spare stack when the calling thread has little of its own left.
//!
//! A thread's first allocation alone can take 4 KiB of stack, and a thread may have 16 in all. So this
//! module allocates nothing, and makes its system calls past any hook in the C library.

use std::arch::naked_asm;
use std::cell::Cell;
use std::ffi::{c_long, c_void};
use std::io::Read;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

const AMPLE_BYTES: usize = 64 << 10;
const SPARE_BYTES: usize = 256 << 10;

unsafe extern "C" {
    fn syscall(number: c_long, ...) -> c_long;
}

thread_local! {
    /// `None` until the thread's stack has been measured.
    static IS_AMPLE: Cell<Option<bool>> = const { Cell::new(None) };
}

#[inline]
pub fn with_enough_stack<T>(work: impl FnOnce() -> T) -> T {
    let Some(mut spare) = spare_if_needed() else { return work() };
    let (mut work, mut result) = (Some(work), None);
    spare.run(&mut || result = work.take().map(|work| catch_unwind(AssertUnwindSafe(work))));
    result.expect("bug: the work did not run").unwrap_or_else(|panic| resume_unwind(panic))
}

#[inline(never)]
fn spare_if_needed() -> Option<SpareStack> {
    if IS_AMPLE.get() == Some(true) {
        return None;
    }
    let mut spare = SpareStack::new()?;
    let is_ample = IS_AMPLE.get().unwrap_or_else(|| {
        // The main thread's stack grows on demand.
        super::system::thread_id() == std::process::id()
            || bytes_left(spare.bytes()).is_none_or(|left| left >= AMPLE_BYTES)
    });
    IS_AMPLE.set(Some(is_ample));
    (!is_ample).then_some(spare)
}

/// From the stack pointer down to the start of its mapping. `pthread_getattr_np` would allocate.
fn bytes_left(room: &mut [u8]) -> Option<usize> {
    let mut maps = std::fs::File::open("/proc/self/maps").ok()?;
    let pointer = &raw const maps as usize;
    // Each line begins with the start of a mapping, and they ascend.
    let (mut below, mut number) = (0, Some(0_usize));
    while let count @ 1.. = maps.read(room).ok()? {
        for byte in &room[..count] {
            match (number, char::from(*byte).to_digit(16)) {
                (Some(so_far), Some(digit)) => number = Some(so_far << 4 | digit as usize),
                (Some(start), None) if start > pointer => return Some(pointer - below),
                (Some(start), None) => (below, number) = (start, None),
                (None, _) => number = (*byte == b'\n').then_some(0),
            }
        }
    }
    None
}

struct SpareStack(*mut u8);

impl SpareStack {
    fn new() -> Option<Self> {
        const MMAP: c_long = if cfg!(target_arch = "x86_64") { 9 } else { 222 };
        let [anywhere, read_write, private_anonymous, no_file]: [c_long; 4] = [0, 3, 0x22, -1];
        // SAFETY: with a null address the kernel picks a range that nothing else uses.
        let start = unsafe {
            syscall(MMAP, anywhere, SPARE_BYTES, read_write, private_anonymous, no_file, 0_usize)
        };
        (start != -1).then(|| Self(start as *mut u8))
    }

    fn bytes(&mut self) -> &mut [u8] {
        // SAFETY: the mapping is ours, and that long.
        unsafe { std::slice::from_raw_parts_mut(self.0, SPARE_BYTES) }
    }

    /// `work` must not panic, which would abort the process.
    fn run(&mut self, mut work: &mut dyn FnMut()) {
        extern "C" fn enter(work: *mut c_void) {
            // SAFETY: it is the address that `run` passes below.
            unsafe { (*work.cast::<&mut dyn FnMut()>())() };
        }
        let before = IS_AMPLE.replace(Some(true));
        // SAFETY: the mapping is ours and unused, and its end is aligned as a stack's must be.
        unsafe { call_on((&raw mut work).cast(), enter, self.0.add(SPARE_BYTES)) };
        IS_AMPLE.set(before);
    }
}

impl Drop for SpareStack {
    fn drop(&mut self) {
        const MUNMAP: c_long = if cfg!(target_arch = "x86_64") { 11 } else { 215 };
        // SAFETY: the mapping is ours, and nothing runs on it any more.
        unsafe { syscall(MUNMAP, self.0, SPARE_BYTES) };
    }
}

/// Calls `function` with the stack pointer at `top`. The `.cfi` lines let debuggers through.
#[unsafe(naked)]
unsafe extern "C" fn call_on(
    argument: *mut c_void,
    function: extern "C" fn(*mut c_void),
    top: *mut u8,
) {
    #[cfg(target_arch = "x86_64")]
    naked_asm!(
        ".cfi_startproc",
        "push rbp",
        ".cfi_def_cfa_offset 16",
        ".cfi_offset rbp, -16",
        "mov rbp, rsp",
        ".cfi_def_cfa_register rbp",
        "mov rsp, rdx",
        "call rsi",
        "leave",
        ".cfi_def_cfa rsp, 8",
        "ret",
        ".cfi_endproc",
    );
    #[cfg(target_arch = "aarch64")]
    naked_asm!(
        ".cfi_startproc",
        "stp x29, x30, [sp, -16]!",
        "mov x29, sp",
        ".cfi_def_cfa x29, 16",
        ".cfi_offset x29, -16",
        ".cfi_offset x30, -8",
        "mov sp, x2",
        "blr x1",
        "mov sp, x29",
        "ldp x29, x30, [sp], 16",
        ".cfi_def_cfa sp, 0",
        "ret",
        ".cfi_endproc",
    );
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn work_that_is_deeper_than_the_threads_stack_runs_and_may_panic() {
        #[inline(never)]
        fn deep() -> usize {
            std::hint::black_box(&[1_u8; 100 << 10].clone()).len()
        }
        let small = std::thread::Builder::new().stack_size(32 << 10);
        let work = || {
            (
                with_enough_stack(deep),
                catch_unwind(|| with_enough_stack(|| resume_unwind(Box::new(())))).is_err(),
            )
        };
        assert_eq!(small.spawn(work).unwrap().join().unwrap(), (100 << 10, true));
    }
}
