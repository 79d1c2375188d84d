//! Runs the job's command so that, seen from outside, `rankspan run` behaves as the command would.

use super::inherited;
use crate::model::say;
use rustix::process::{self, Pid, Resource, Rlimit};
use signal_hook::consts::signal::*;
use signal_hook::iterator::{SignalsInfo, exfiltrator::WithOrigin};
use signal_hook::low_level::{raise, siginfo::Cause};
use std::io;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitCode, ExitStatus};

/// The signals that users and schedulers send to a job, besides the real-time ones.
const FORWARDED: [i32; 14] = [
    SIGHUP,
    SIGINT,
    SIGQUIT,
    SIGABRT,
    SIGTERM,
    SIGUSR1,
    SIGUSR2,
    SIGALRM,
    SIGXCPU,
    SIGVTALRM,
    SIGPROF,
    SIGURG,
    SIGIO,
    libc::SIGPWR,
];

/// Under `ulimit -f`, a write of ours must fail, and not end `run` before the job has started.
pub fn survive_file_size_limit() {
    let _ = signal_hook::flag::register(SIGXFSZ, std::sync::Arc::default());
}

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
    inherited::pass_on_to(command);
    let forwarded = FORWARDED.into_iter().chain(libc::SIGRTMIN()..=libc::SIGRTMAX());
    let (started, child_id) = std::sync::mpsc::channel();
    // If SIGCHLD stayed ignored, the kernel would discard the child's status.
    let forwarding =
        SignalsInfo::<WithOrigin>::new(forwarded.chain([SIGCHLD])).and_then(|signals| {
            let handle = signals.handle();
            let forward = move || child_id.recv().map(|pid| forward(signals, pid));
            Ok((handle, std::thread::Builder::new().spawn(forward)?))
        });
    let spawned = forwarding.and_then(|forwarding| Ok((forwarding, command.spawn()?)));
    let ((handle, forwarder), mut child) = match spawned {
        // The job has room for itself within its limits, but not for `run` as well.
        Err(error) if matches!(error.raw_os_error(), Some(libc::EMFILE | libc::EAGAIN)) => {
            say(format_args!(
                "cannot keep running beside the job ({error}), so the output may be incomplete"
            ));
            return Err(command.exec());
        }
        other => other?,
    };
    let pid = Pid::from_child(&child);
    let _ = started.send(pid);
    // The child is not reaped until forwarding has stopped, so that its id cannot go to another
    // process.
    let exited = process::WaitIdOptions::EXITED | process::WaitIdOptions::NOWAIT;
    let _ = rustix::io::retry_on_intr(|| process::waitid(process::WaitId::Pid(pid), exited));
    handle.close();
    let _ = forwarder.join();
    child.wait()
}

/// Even a signal that was inherited as ignored or blocked is passed on: the job may have changed that.
fn forward(mut signals: SignalsInfo<WithOrigin>, child: Pid) {
    inherited::unblock_signals();
    for origin in signals.forever().filter(|origin| origin.signal != SIGCHLD) {
        // The terminal signals the whole process group, so the child has had that one.
        if !(origin.cause == Cause::Kernel && matches!(origin.signal, SIGINT | SIGQUIT)) {
            // SAFETY: it only sends a signal. rustix has no safe way to name the real-time ones.
            unsafe { libc::kill(child.as_raw_pid(), origin.signal) };
        }
    }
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
        inherited::unblock_signals();
        // SAFETY: the default action runs no code of ours.
        unsafe { libc::signal(signal, libc::SIG_DFL) };
        let _ = raise(signal);
    }
    exit_code(status).into()
}
