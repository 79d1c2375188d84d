//! Guards for the functions that C calls directly: against panics, and against null strings.

use crate::model::say;
use std::ffi::{CStr, c_char};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Once;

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

/// A C string's bytes. A null pointer gives an empty slice.
///
/// # Safety
/// `start` is null, or a string that ends in a NUL and lasts for `'a`.
#[inline(always)]
pub unsafe fn bytes<'a>(start: *const c_char) -> &'a [u8] {
    // SAFETY: the caller's promise.
    if start.is_null() { &[] } else { unsafe { CStr::from_ptr(start) }.to_bytes() }
}

/// The bytes as text, or `None` if there are none.
pub fn text(bytes: &[u8]) -> Option<String> {
    (!bytes.is_empty()).then(|| String::from_utf8_lossy(bytes).into_owned())
}
