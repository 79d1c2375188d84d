//! Says what keeps stacks from being sampled, and which setting that is.

use super::perf::{PerfEvent, SMALLEST_RING};
use std::io;

fn setting(name: &str) -> Option<i32> {
    std::fs::read_to_string(format!("/proc/sys/{}", name.replace('.', "/")))
        .ok()?
        .trim()
        .parse()
        .ok()
}

/// Why `perf_event_open`, or the mapping of its ring, has failed.
pub fn explain_perf(error: &io::Error) -> String {
    let cause = match setting("kernel.perf_event_paranoid") {
        Some(level @ 3..) => {
            format!("kernel.perf_event_paranoid is {level}; an administrator can set it to 2")
        }
        None => "this kernel has no perf events".into(),
        Some(_) => format!(
            "perf_event_open failed ({error}) although kernel.perf_event_paranoid allows it; a container's \
             seccomp profile may forbid it, or `ulimit -l` may be too low"
        ),
    };
    format!("the functions of ranks that compute are not sampled, because {cause}")
}

/// Why a rank's memory cannot be read.
pub fn explain_memory() -> String {
    let cause = match setting("kernel.yama.ptrace_scope") {
        Some(level @ 1..) => {
            format!("kernel.yama.ptrace_scope is {level}; an administrator can set it to 0")
        }
        _ => "the agent may not read their memory".into(),
    };
    format!("the functions of ranks that sleep or run Python are not sampled, because {cause}")
}

/// What would be missing from the stacks of a job on this node.
pub fn obstacles() -> Vec<String> {
    let perf = PerfEvent::on_cpu_clock(std::process::id(), 1.0, SMALLEST_RING).err();
    let memory = (setting("kernel.yama.ptrace_scope") > Some(1)).then(explain_memory);
    perf.iter().map(explain_perf).chain(memory).collect()
}
