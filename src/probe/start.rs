//! What the probe does when it is preloaded into a process, before `main`.

use crate::foreign::{bytes, guarded};
use crate::model::launcher;
use crate::{kokkos, loader, openmp};
use std::ffi::{c_char, c_int};

#[used]
#[unsafe(link_section = ".init_array")]
static AT_START: unsafe extern "C" fn(c_int, *const *const c_char) = at_start;

/// Shells and launchers come here too, and get away after a look at the names of their libraries.
unsafe extern "C" fn at_start(count: c_int, arguments: *const *const c_char) {
    let has_any = |parts: &[&[u8]]| parts.iter().any(|part| loader::has_library_named(part));
    let has_openmp = has_any(&[b"/libgomp", b"/libomp", b"/libiomp"]);
    if !has_openmp && !has_any(&[b"c++.so", b"kokkoscore"]) {
        return;
    }
    guarded(|| {
        // A probe that is not preloaded may be loaded late, beside other threads.
        let is_preloaded =
            std::env::var("LD_PRELOAD").is_ok_and(|list| list.contains("/librankspan.so"));
        if !is_preloaded || !launcher::wants_tracing() {
            return;
        }
        // SAFETY: glibc passes those of `main`, and the program has started no thread yet.
        unsafe {
            kokkos::offer_tool((0..count as usize).map(|place| bytes(*arguments.add(place))))
        };
        if has_openmp {
            openmp::begin_own_rank();
        }
    });
}
