//! What every function that C calls directly has to mind: panics, `errno` and null strings.

use crate::model::say;
use std::ffi::{CStr, c_char, c_int};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Once;

unsafe extern "C" {
    safe fn __errno_location() -> *mut c_int;
}

/// Gives the default value if `work` panics.
#[inline(always)]
pub fn guarded<T: Default>(work: impl FnOnce() -> T) -> T {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| {
        static SAID: Once = Once::new();
        SAID.call_once(|| {
            say("an event could not be recorded, which is a bug; the program goes on")
        });
        T::default()
    })
}

/// For work that may make a system call: an event may stand between a failure and its `perror`.
#[inline]
pub fn keeping_errno<T>(work: impl FnOnce() -> T) -> T {
    let errno = __errno_location();
    // SAFETY: it is this thread's `errno`, which lasts as long as the thread.
    let before = unsafe { errno.read() };
    let result = work();
    // SAFETY: as above.
    unsafe { errno.write(before) };
    result
}

/// A C string's bytes. Null gives none.
///
/// # Safety
/// `start` is null, or a string that ends in a NUL and lasts for `'a`.
#[inline(always)]
pub unsafe fn bytes<'a>(start: *const c_char) -> &'a [u8] {
    // SAFETY: the caller's promise.
    if start.is_null() { &[] } else { unsafe { CStr::from_ptr(start) }.to_bytes() }
}

/// `None` for no bytes.
pub fn text(bytes: &[u8]) -> Option<String> {
    (!bytes.is_empty()).then(|| String::from_utf8_lossy(bytes).into_owned())
}
