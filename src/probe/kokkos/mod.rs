//! A tool for Kokkos, which records its kernels and regions under their labels.

mod selection;

pub use selection::offer_tool;

use crate::buffer::SiteDescription;
use crate::foreign::{bytes, guarded, text};
use crate::loader::Scope;
use crate::model::{Category, Level, Operation, Place, Runtime, hash};
use crate::regions::{ThreadSite, UNNAMED, first_writer, with_regions};
use std::cell::Cell;
use std::ffi::{CString, c_char, c_void};
use std::sync::atomic::{AtomicBool, Ordering};

/// Set once Kokkos has loaded the probe as its tool.
static IS_THE_TOOL: AtomicBool = AtomicBool::new(false);

thread_local! {
    static OPEN_KERNELS: Cell<u32> = const { Cell::new(0) };
}

/// An end closes the innermost open operation of its kind.
#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Kernel = 1,
    Region,
    Copy,
    Fence,
}

/// The name of a memory space.
#[derive(Clone, Copy)]
#[repr(C)]
struct Space([c_char; 64]);

/// Whether the calling thread is in a kernel, whose time includes that of the runtime beneath it.
#[inline(always)]
pub fn is_in_kernel() -> bool {
    IS_THE_TOOL.load(Ordering::Relaxed) && OPEN_KERNELS.get() > 0
}

fn begin(kind: Kind, label: &[u8]) {
    OPEN_KERNELS.set(OPEN_KERNELS.get() + u32::from(kind == Kind::Kernel));
    let thread_site =
        ThreadSite::find(hash::mix(hash::bytes(label), Runtime::Kokkos as u64), || {
            let name = text(label).unwrap_or_else(|| UNNAMED.into());
            let operation =
                Operation { name, runtime: Runtime::Kokkos, category: Category::User, class: None };
            SiteDescription::new(operation, Place::Unknown, Level::Terse)
        });
    let thread_site = thread_site.filter(ThreadSite::is_wanted);
    with_regions(|regions| regions.begin(Some(kind as u64), thread_site, |_, _| ()));
}

fn end(kind: Kind) {
    OPEN_KERNELS.set(OPEN_KERNELS.get().saturating_sub(u32::from(kind == Kind::Kernel)));
    with_regions(|regions| regions.end(kind as u64, true, |_| ()));
}

#[unsafe(no_mangle)]
extern "C" fn kokkosp_init_library() {
    IS_THE_TOOL.store(true, Ordering::Relaxed);
    // The rank's time begins here, and not at its first kernel.
    guarded(first_writer);
}

/// Defines callbacks. Where the program has another tool, that tool's calls of its own functions with these
/// names reach the preloaded probe, and are passed on.
macro_rules! callbacks {
    ($([$($name:ident)+] $parameters:tt => $body:expr;)*) => {
        $($(callbacks!(@one $name $parameters $body);)+)*
    };
    (@one $name:ident ($($parameter:ident: $kind:ty),*) $body:expr) => {
        #[unsafe(no_mangle)]
        unsafe extern "C-unwind" fn $name($($parameter: $kind),*) {
            if IS_THE_TOOL.load(Ordering::Relaxed) {
                return guarded(|| $body);
            }
            if let Some(next) = CString::new(stringify!($name)).ok().and_then(|name| Scope::NEXT.find(&name)) {
                type Callback = unsafe extern "C-unwind" fn($($kind),*);
                // SAFETY: it is the next definition of this very function.
                unsafe { std::mem::transmute::<std::num::NonZeroUsize, Callback>(next)($($parameter),*) }
            }
        }
    };
}

callbacks! {
    [kokkosp_begin_parallel_for kokkosp_begin_parallel_reduce kokkosp_begin_parallel_scan]
        (label: *const c_char, device: u32, id: *mut u64) =>
        // SAFETY: Kokkos passes a string.
        begin(Kind::Kernel, unsafe { bytes(label) });
    [kokkosp_end_parallel_for kokkosp_end_parallel_reduce kokkosp_end_parallel_scan]
        (id: u64) => end(Kind::Kernel);
    [kokkosp_push_profile_region] (label: *const c_char) =>
        // SAFETY: Kokkos passes a string.
        begin(Kind::Region, unsafe { bytes(label) });
    [kokkosp_pop_profile_region] () => end(Kind::Region);
    [kokkosp_begin_deep_copy] (
        to: Space, to_label: *const c_char, to_data: *const c_void,
        from: Space, from_label: *const c_char, from_data: *const c_void, size: u64
    ) => begin(Kind::Copy, b"Kokkos::deep_copy");
    [kokkosp_end_deep_copy] () => end(Kind::Copy);
    [kokkosp_begin_fence] (label: *const c_char, device: u32, id: *mut u64) => begin(Kind::Fence, b"Kokkos::fence");
    [kokkosp_end_fence] (id: u64) => end(Kind::Fence);
    // Unless a tool declines, Kokkos waits for the device around each kernel, which slows a job on GPUs.
    [kokkosp_request_tool_settings] (count: u32, wants_fences: *mut bool) =>
        // SAFETY: that is the first of the settings that Kokkos passes.
        unsafe { wants_fences.write(false) };
}
