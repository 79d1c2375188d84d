//! Starts a command from a process that adopts orphans, so that its `wait` sees nothing of that.
//!
//! The kernel gives every orphan to the nearest subreaper, or to the first process of the PID
//! namespace. If that is the rank, detaching does not help, and a `wait` for all children would hang.
//! So the command runs under a nearer subreaper: a copy of this process that has no exit signal, which
//! hides it from `wait`. The copy never calls `exec`, because that would give it an exit signal.

use std::ffi::{CString, OsStr, c_char, c_int, c_long};
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::process::Command;
use std::ptr::{null, null_mut};

unsafe extern "C" {
    fn syscall(number: c_long, ...) -> c_long;
    fn prctl(option: c_int, ...) -> c_int;
    fn execvpe(
        file: *const c_char,
        argv: *const *const c_char,
        envp: *const *const c_char,
    ) -> c_int;
    fn chdir(path: *const c_char) -> c_int;
    fn dup2(old: c_int, new: c_int) -> c_int;
    fn close(descriptor: c_int) -> c_int;
    fn wait(status: *mut c_int) -> c_int;
    safe fn setpgid(process: c_int, group: c_int) -> c_int;
    safe fn getdtablesize() -> c_int;
    safe fn _exit(status: c_int) -> !;
}

const CLONE: c_long = if cfg!(target_arch = "x86_64") { 56 } else { 220 };
const RT_SIGPROCMASK: c_long = if cfg!(target_arch = "x86_64") { 14 } else { 135 };
const CLOSE_RANGE: c_long = 436;
const PR_SET_NAME: c_int = 15;
const PR_SET_CHILD_SUBREAPER: c_int = 36;
const PR_GET_CHILD_SUBREAPER: c_int = 37;
const SIG_SETMASK: c_long = 2;
const SIGCHLD: c_long = 17;

pub fn adopts_orphans() -> bool {
    let mut is_subreaper: c_int = 0;
    // SAFETY: this option writes one `int`.
    unsafe { prctl(PR_GET_CHILD_SUBREAPER, &raw mut is_subreaper) };
    is_subreaper != 0 || std::process::id() == 1
}

/// Starts the command with these standard streams, none of which may be descriptor 0, 1 or 2. Of its
/// changes to the environment, only removals count.
pub fn spawn(command: &Command, streams: [BorrowedFd<'_>; 3]) -> io::Result<()> {
    let c_string = |text: &OsStr| CString::new(text.as_bytes());
    let arguments = [command.get_program()].into_iter().chain(command.get_args());
    let arguments = arguments.map(c_string).collect::<Result<Vec<_>, _>>()?;
    let variables = std::env::vars_os()
        .filter(|(name, _)| command.get_envs().all(|(removed, _)| removed != name))
        .map(|(name, value)| c_string(&[name, value].join("=".as_ref())))
        .collect::<Result<Vec<_>, _>>()?;
    let folder = c_string(command.get_current_dir().map_or(".".as_ref(), |it| it.as_os_str()))?;
    let [argv, envp] = [&arguments, &variables]
        .map(|list| Vec::from_iter(list.iter().map(|text| text.as_ptr()).chain([null()])));

    // The copy keeps all signals blocked, so that it runs none of the program's handlers.
    let mask = set_signal_mask(u64::MAX);
    // SAFETY: both copies only make system calls on memory that was prepared above, and never return.
    // So they need no lock that another thread may have held. Both lists end in null.
    let reaper = unsafe {
        let reaper = fork_with_exit_signal(0);
        if reaper == 0 {
            prctl(PR_SET_CHILD_SUBREAPER, 1_usize);
            prctl(PR_SET_NAME, c"rankspan-reaper".as_ptr());
            setpgid(0, 0);
            if fork_with_exit_signal(SIGCHLD) == 0 {
                for (target, stream) in (0..).zip(streams) {
                    dup2(stream.as_raw_fd(), target);
                }
                chdir(folder.as_ptr());
                set_signal_mask(0);
                execvpe(argv[0], argv.as_ptr(), envp.as_ptr());
                _exit(127);
            }
            reap_all();
        }
        reaper
    };
    let result = if reaper < 0 { Err(io::Error::last_os_error()) } else { Ok(()) };
    set_signal_mask(mask);
    result
}

/// # Safety
/// The child, in which this returns 0, only makes system calls.
unsafe fn fork_with_exit_signal(signal: c_long) -> c_long {
    // SAFETY: without flags or a stack, the child gets a copy of all memory, as from `fork`.
    unsafe { syscall(CLONE, signal, 0_usize, 0_usize, 0_usize, 0_usize) }
}

/// Closes every descriptor, since a launcher waits for those, and exits after the last descendant.
///
/// # Safety
/// Nothing else runs in this process.
unsafe fn reap_all() -> ! {
    // SAFETY: no descriptor is used again, and `wait` accepts null.
    unsafe {
        if syscall(CLOSE_RANGE, 0_usize, u32::MAX as usize, 0_usize) != 0 {
            (0..getdtablesize()).for_each(|descriptor| _ = close(descriptor));
        }
        while wait(null_mut()) > 0 {}
    }
    _exit(0)
}

/// Sets the calling thread's signal mask, and returns the previous one.
fn set_signal_mask(mask: u64) -> u64 {
    let mut previous = 0_u64;
    // SAFETY: both masks have the size that is passed.
    unsafe {
        syscall(RT_SIGPROCMASK, SIG_SETMASK, &raw const mask, &raw mut previous, size_of::<u64>())
    };
    previous
}
