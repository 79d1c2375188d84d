//! Names the probe to Kokkos as its tool, unless the user has named another.
//!
//! Kokkos aborts if its two variables, or a variable and an option, name different tools. A job script may
//! set them after `rankspan run` has started, so each process decides for itself.

use crate::loader::{self, Scope};
use std::env;
use std::ffi::{CStr, OsString};
use std::os::unix::ffi::OsStringExt;

/// Kokkos reads the first from release 3.7 on, and then warns of the second.
const VARIABLE: &str = "KOKKOS_TOOLS_LIBS";
const OLDER_VARIABLE: &str = "KOKKOS_PROFILE_LIBRARY";
/// `Kokkos::initialize(InitializationSettings const&)`, which came with release 3.7.
const NEWER_FUNCTION: &CStr = c"_ZN6Kokkos10initializeERKNS_22InitializationSettingsE";

/// # Safety
/// No other thread uses the environment.
pub unsafe fn offer_tool<'a>(mut arguments: impl Iterator<Item = &'a [u8]>) -> Option<()> {
    let is_shared = loader::has_library_named(b"kokkoscore");
    // Kokkos may be linked into any C++ program.
    let may_have_kokkos = is_shared || loader::has_library_named(b"c++.so");
    let probe = may_have_kokkos.then(|| loader::object_at(VARIABLE.as_ptr() as usize))??;
    let probe = OsString::from_vec(probe.name.into_bytes());
    let is_others = |name| env::var_os(name).is_some_and(|tool| tool != probe);
    let has_other_tool = is_others(VARIABLE)
        || is_others(OLDER_VARIABLE)
        || arguments.any(|word| word.starts_with(b"--kokkos-tools-lib"));
    let is_older = is_shared && Scope::GLOBAL.find(NEWER_FUNCTION).is_none();
    for (name, is_read) in [(VARIABLE, !is_older), (OLDER_VARIABLE, is_older)] {
        // SAFETY: the caller's promise.
        unsafe {
            match has_other_tool {
                false if is_read => env::set_var(name, &probe),
                true if !is_others(name) => env::remove_var(name),
                _ => {}
            }
        }
    }
    Some(())
}
