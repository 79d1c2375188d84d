//! Lets a program with AddressSanitizer start behind the probe, whatever `ASAN_OPTIONS` its script sets.

use std::ffi::c_char;

/// The sanitizer refuses to start behind any preloaded library. Ours replaces none of its functions.
#[unsafe(no_mangle)]
extern "C" fn __asan_default_options() -> *const c_char {
    c"verify_asan_link_order=0".as_ptr()
}
