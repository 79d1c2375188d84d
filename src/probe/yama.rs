//! Lets the agent read this rank's stack on a system where Yama allows that only to a process's ancestors.

use crate::buffer::local;
use std::ffi::{c_int, c_ulong};
use std::fs;
use std::os::unix::fs::MetadataExt;

const PR_SET_PTRACER: c_int = 0x5961_6d61;

unsafe extern "C" {
    fn prctl(option: c_int, ...) -> c_int;
}

/// Call it only before the runtime has started. A process has one such setting, and an MPI that needs a wider
/// one for its own transfers must have the last word.
pub fn allow_agent() -> Option<()> {
    let agents = fs::read_to_string(local::agent_folder()?.join(local::AGENTS_FILE)).ok()?;
    let (pid, namespace) = agents.lines().next_back()?.split_once(' ')?;
    // In another PID namespace the same number names another process.
    let is_known_here = namespace.parse() == Ok(fs::metadata("/proc/self/ns/pid").ok()?.ino());
    let pid: c_ulong = pid.parse().ok().filter(|_| is_known_here)?;
    // SAFETY: the option takes one plain number. Without Yama it fails, and changes nothing.
    unsafe { prctl(PR_SET_PTRACER, pid, 0, 0, 0) };
    Some(())
}
