//! A tool for OpenMP's tools interface, OMPT.
//!
//! Only the thread that starts a parallel region writes to a buffer. It counts and times each region
//! ([`regions`]), and the threads of some regions add up how long they were busy ([`team`]).

mod regions;
mod team;

use crate::buffer::local;
use crate::foreign::guarded;
use crate::loader::Scope;
use crate::model::{launcher, variable};
use std::cell::Cell;
use std::ffi::{c_char, c_int, c_uint};
use std::sync::LazyLock;

/// `ompt_data_t`: a word that the runtime keeps for the tool, with each region and each task.
type Data = Cell<u64>;

/// `ompt_start_tool_result_t`
#[repr(C)]
struct Tool {
    initialize: extern "C" fn(LookUp, c_int, *const Data) -> c_int,
    finalize: extern "C" fn(*const Data),
    data: std::sync::atomic::AtomicU64,
}

type LookUp = extern "C" fn(*const c_char) -> Option<extern "C" fn(c_int, usize) -> c_int>;

/// Makes a program with OpenMP and without MPI a rank, if the user has named it to `rankspan run`.
///
/// Any other is left out. It may well be a helper in a job script, whose time would be added to rank 0's.
pub fn begin_own_rank() {
    if launcher::is_command_of_run() && !crate::mpi::is_linked() {
        crate::regions::first_writer();
    }
}

/// Whether this process is a rank, or will be one.
#[inline(always)]
fn is_rank() -> bool {
    static WILL_BE: LazyLock<bool> =
        LazyLock::new(|| launcher::is_command_of_run() || crate::mpi::is_linked());
    local::is_recording() || *WILL_BE
}

/// The runtime calls the first function of this name that it finds, and takes only one tool. So any other
/// that it would have taken comes before this one.
#[unsafe(no_mangle)]
extern "C" fn ompt_start_tool(version: c_uint, runtime: *const c_char) -> *const Tool {
    static TOOL: Tool = Tool { initialize, finalize, data: std::sync::atomic::AtomicU64::new(0) };
    extern "C" fn finalize(_: *const Data) {}
    type Start = extern "C" fn(c_uint, *const c_char) -> *const Tool;
    // SAFETY: it is the next definition of this very function.
    let next = Scope::NEXT
        .find(c"ompt_start_tool")
        .map(|it| unsafe { std::mem::transmute::<_, Start>(it) });
    let theirs = next.map_or(std::ptr::null(), |next| next(version, runtime));
    let is_free = || {
        // LLVM's runtime loads a tool of its own for ThreadSanitizer.
        variable("OMP_TOOL_LIBRARIES").is_none()
            && Scope::GLOBAL.find(c"__tsan_init").is_none()
            && (launcher::wants_tracing() || local::is_recording())
    };
    if theirs.is_null() && guarded(is_free) { &TOOL } else { theirs }
}

extern "C" fn initialize(look_up: LookUp, _device: c_int, _: *const Data) -> c_int {
    /// `ompt_set_always`
    const ALWAYS: c_int = 5;
    let Some(set_callback) = look_up(c"ompt_set_callback".as_ptr()) else { return 0 };
    // Each with its number in `ompt_callbacks_t`.
    let callbacks = [
        (1, regions::thread_begin as *const ()),
        (3, regions::parallel_begin as *const ()),
        (4, regions::parallel_end as *const ()),
        (6, team::task_schedule as *const ()),
        (7, team::implicit_task as *const ()),
        (16, team::sync_region_wait as *const ()),
    ];
    callbacks
        .into_iter()
        .all(|(event, callback)| set_callback(event, callback as usize) == ALWAYS)
        .into()
}
