//! Copies the stack of a thread that sleeps or waits in the kernel, without stopping or waking it.

use super::registers::{PC, SP, Snapshot};
use crate::procfs::threads::{ThreadId, ThreadState};
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

/// The read ends sooner, where the stack does.
pub const COPY_BYTES: usize = 1 << 18;

/// The thread's system call, its arguments, its stack pointer and its program counter. Or `running`.
fn system_call(thread: ThreadId) -> io::Result<String> {
    crate::procfs::read(thread.folder().join("syscall"))
}

/// `None` if the thread runs, is suspended, or has moved while its stack was copied.
pub fn snapshot(
    thread: ThreadId,
    copy: &mut [u8],
) -> io::Result<Option<(Snapshot<'_>, ThreadState)>> {
    let call = system_call(thread)?;
    let mut numbers = call
        .split_whitespace()
        .rev()
        .map_while(|word| u64::from_str_radix(word.strip_prefix("0x")?, 16).ok());
    let mut registers = [None; _];
    (registers[PC], registers[SP]) = (numbers.next(), numbers.next());
    let Some(start) = registers[SP].filter(|address| *address != 0) else { return Ok(None) };
    let length = File::open(thread.folder().join("mem"))?.read_at(copy, start)?;
    let state = thread.state_unless_stopped().filter(|state| *state != ThreadState::Runnable);
    let has_stayed = system_call(thread)? == call;
    Ok(state
        .filter(|_| has_stayed)
        .map(|state| (Snapshot { registers, stack: &copy[..length] }, state)))
}
