//! Notices when a call does not return, because an error handler or a signal handler has left it by
//! `longjmp` or by an exception, or because the thread was cancelled.
//!
//! glibc keeps a list of clean-up handlers for each thread. Its `longjmp` runs those that lie in the
//! frames which it leaves.

use std::ffi::c_int;
use std::mem::MaybeUninit;

/// `struct _pthread_cleanup_buffer`
type CleanupBuffer = MaybeUninit<[usize; 4]>;

pub type Handler<T> = unsafe extern "C" fn(&T);

unsafe extern "C" {
    fn _pthread_cleanup_push(buffer: *mut CleanupBuffer, handler: usize, argument: usize);
    fn _pthread_cleanup_pop(buffer: *mut CleanupBuffer, runs_handler: c_int);
}

/// Runs the handler while an exception passes.
struct OnUnwind(*mut CleanupBuffer);

impl Drop for OnUnwind {
    fn drop(&mut self) {
        // SAFETY: the buffer is the thread's latest, and lies in the frame that is being left.
        unsafe { _pthread_cleanup_pop(self.0, 1) };
    }
}

/// Runs `call`. If that does not return, `handler` runs once or twice, before the frame is left.
///
/// # Safety
/// It must be sound to run `handler` then, and to leave the caller's frames without their destructors.
#[inline(always)]
pub unsafe fn on_escape<T, R>(handler: Handler<T>, argument: &T, call: impl FnOnce() -> R) -> R {
    let mut buffer = CleanupBuffer::uninit();
    let buffer = &raw mut buffer;
    // SAFETY: the buffer is taken off the list again on each way out of this frame.
    unsafe {
        _pthread_cleanup_push(buffer, handler as usize, std::ptr::from_ref(argument) as usize)
    };
    let on_unwind = OnUnwind(buffer);
    let result = call();
    std::mem::forget(on_unwind);
    // SAFETY: it is the thread's latest buffer, since `call` has returned.
    unsafe { _pthread_cleanup_pop(buffer, 0) };
    result
}
