//! What this process inherited and has changed since, so that the job gets it as it was.
//!
//! Before `main`, Rust's runtime ignores SIGPIPE and opens `/dev/null` for closed standard streams.
//! Then `run` catches signals, and glibc takes two for its threads, which only raw system calls reach.

use std::os::unix::process::CommandExt;
use std::process::Command;
use std::ptr::{null, null_mut};
use std::sync::OnceLock;

const SIGNALS: std::ops::RangeInclusive<i32> = 1..=64;
const MASK_BYTES: usize = size_of::<u64>();

/// The kernel's `struct sigaction` on both supported machines: handler, flags, restorer and mask.
type Action = [usize; 4];

#[derive(Clone, Copy)]
struct Inherited {
    /// One bit for each signal, from 1 up.
    ignored: u64,
    blocked: u64,
    is_closed: [bool; 3],
}

static INHERITED: OnceLock<Inherited> = OnceLock::new();

/// Saves the inherited state. It must run before Rust's runtime starts.
pub extern "C" fn record() {
    let is_ignored = |signal: &i32| {
        let mut action = Action::default();
        // SAFETY: it only writes the current action, for which there is room.
        unsafe {
            libc::syscall(
                libc::SYS_rt_sigaction,
                *signal,
                null::<Action>(),
                &mut action,
                MASK_BYTES,
            )
        };
        action[0] == libc::SIG_IGN
    };
    let ignored = SIGNALS.filter(is_ignored).fold(0, |bits, signal| bits | 1 << (signal - 1));
    // SAFETY: it only asks for a descriptor's flags.
    let is_closed = [0, 1, 2].map(|stream| unsafe { libc::fcntl(stream, libc::F_GETFD) } < 0);
    let _ =
        INHERITED.set(Inherited { ignored, blocked: change_mask(libc::SIG_BLOCK, 0), is_closed });
}

/// Changes the calling thread's mask, and gives the one before.
fn change_mask(how: i32, signals: u64) -> u64 {
    let mut before = 0_u64;
    // SAFETY: both masks have the size that is passed.
    unsafe { libc::syscall(libc::SYS_rt_sigprocmask, how, &signals, &mut before, MASK_BYTES) };
    before
}

/// Lets the calling thread take every signal, whichever were blocked.
pub fn unblock_signals() {
    change_mask(libc::SIG_SETMASK, 0);
}

/// Makes the command start with the signals and the standard streams that this process started with.
pub fn pass_on_to(command: &mut Command) {
    let Some(&Inherited { ignored, blocked, is_closed }) = INHERITED.get() else { return };
    let restore = move || {
        for signal in SIGNALS {
            let handler =
                if ignored >> (signal - 1) & 1 == 1 { libc::SIG_IGN } else { libc::SIG_DFL };
            let action: Action = [handler, 0, 0, 0];
            // SAFETY: neither handler runs any code. The kernel refuses it for SIGKILL and SIGSTOP.
            unsafe {
                libc::syscall(
                    libc::SYS_rt_sigaction,
                    signal,
                    &action,
                    null_mut::<Action>(),
                    MASK_BYTES,
                )
            };
        }
        change_mask(libc::SIG_SETMASK, blocked);
        for (stream, _) in (0..).zip(is_closed).filter(|(_, is_closed)| *is_closed) {
            // SAFETY: it is the runtime's `/dev/null`, which nothing uses between here and `exec`.
            unsafe { libc::close(stream) };
        }
        Ok(())
    };
    // SAFETY: it makes only system calls, which a forked child of a process with threads may.
    unsafe { command.pre_exec(restore) };
}
