//! Runs the job's command so that, seen from outside, `rankspan run` behaves as the command would.

use crate::model::say;
use rustix::process::{self, Pid, Resource, Rlimit, Signal};
use signal_hook::consts::{
    SIGALRM, SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGXCPU,
};
use signal_hook::iterator::{SignalsInfo, exfiltrator::WithOrigin};
use signal_hook::low_level::{emulate_default_handler, siginfo::Cause};
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitCode, ExitStatus};

/// The signals that users and schedulers send to a job.
const FORWARDED: [i32; 8] = [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, SIGXCPU];

/// The command's status, and whether it could be started. If not, the status is a shell's.
pub fn run(mut command: Command) -> (ExitStatus, bool) {
    match supervise(&mut command) {
        Ok(status) => (status, true),
        Err(error) => {
            say(format_args!("cannot run {}: {error}", command.get_program().display()));
            let code = if error.kind() == io::ErrorKind::NotFound { 127 } else { 126 };
            (ExitStatus::from_raw(code << 8), false)
        }
    }
}

fn supervise(command: &mut Command) -> io::Result<ExitStatus> {
    // Catching a signal that we inherited as ignored, as under `nohup`, would arm it in the child.
    let ignored = ignored_signals();
    let caught = FORWARDED.into_iter().filter(|signal| ignored >> (signal - 1) & 1 == 0);
    let mut signals = SignalsInfo::<WithOrigin>::new(caught.chain([SIGCHLD]))?;
    let mut child = command.spawn()?;
    // SIGCHLD may be blocked in the mask that we inherited, so the exit is waited for apart from it.
    let (pid, handle) = (Pid::from_child(&child), signals.handle());
    std::thread::scope(|scope| {
        scope.spawn(move || {
            for origin in signals.forever().filter(|origin| FORWARDED.contains(&origin.signal)) {
                // The terminal signals the whole process group, so the child has had that one.
                let from_terminal =
                    origin.cause == Cause::Kernel && matches!(origin.signal, SIGINT | SIGQUIT);
                if let Some(signal) =
                    Signal::from_named_raw(origin.signal).filter(|_| !from_terminal)
                {
                    let _ = process::kill_process(pid, signal);
                }
            }
        });
        // Not reaped until forwarding has stopped, so that its id cannot go to another process.
        let exited = process::WaitIdOptions::EXITED | process::WaitIdOptions::NOWAIT;
        let _ = rustix::io::retry_on_intr(|| process::waitid(process::WaitId::Pid(pid), exited));
        handle.close();
    });
    child.wait()
}

/// One bit for each signal, from 1 up.
fn ignored_signals() -> u64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    mask.and_then(|mask| u64::from_str_radix(mask.trim(), 16).ok()).unwrap_or(0)
}

/// The number that a shell would show.
pub fn exit_code(status: ExitStatus) -> u8 {
    status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8
}

/// Ends this process as the child ended: by the same signal, or else with the code that is returned.
pub fn pass_on(status: ExitStatus) -> ExitCode {
    if let Some(signal) = status.signal() {
        // Our own core file would replace the job's.
        let _ = process::setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) });
        let _ = emulate_default_handler(signal);
    }
    exit_code(status).into()
}
