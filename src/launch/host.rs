//! `rankspan host RUN PID`: does for a process what `run` would, where its node has no `run`.
//!
//! The process's library starts it, with a socket as its input and output.

use super::meeting::{self, Meeting};
use super::{daemon, orders::Orders, seat::Seat};
use crate::agent::pid::{self, ProcessId};
use crate::agent::scheduling::{Scheduling, State};
use anyhow::Result;
use std::io::{self, Read, Write};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::{Duration, Instant};

const LOOK_EVERY: Duration = Duration::from_millis(50);
/// How long [`settle`] may hold up the end of a step.
const PATIENCE: Duration = Duration::from_secs(10);

/// Leaves a host behind that is no child of the program, and is spared the signals for its group.
pub fn detach(run_id: &str) -> Result<()> {
    let program = std::os::unix::process::parent_id().to_string();
    #[allow(clippy::zombie_processes, reason = "this process exits at once")]
    Command::new(std::env::current_exe()?)
        .args(["host", run_id, &program])
        .process_group(0)
        .spawn()?;
    Ok(())
}

/// Tells the program the folder for its buffers, and keeps its seat until it ends.
///
/// It has the program's standard error, so a launcher that waits for that to close waits for the export.
pub fn serve(run_id: &str, program: u32) -> Result<()> {
    daemon::detach()?;
    let meeting = Meeting::of_run(run_id);
    let seat = Seat::take(&meeting, Orders::new(&[]), program)?;
    let mut code = [0];
    let has_exited = writeln!(io::stdout(), "{}", meeting.folder().display())
        .and_then(|()| io::stdin().read_exact(&mut code))
        .is_ok();
    // The socket also closes when the program closes all its descriptors, and goes on.
    while !has_exited && is_alive((program, pid::own_namespace())) {
        std::thread::sleep(LOOK_EVERY);
    }
    seat.leave(has_exited.then_some(code[0]));
    Ok(())
}

/// Waits for the agents whose tasks have all ended. Slurm runs this as a task epilog, before it kills
/// what is left of the step. A rank that was killed could not wait itself.
pub fn settle() {
    let deadline = Instant::now() + PATIENCE;
    for (_, run_id) in meeting::own_folders() {
        let meeting = Meeting::of_run(&run_id);
        let is_over = !meeting.tasks().into_iter().any(is_alive);
        while is_over && meeting.is_held() && Instant::now() < deadline {
            std::thread::sleep(LOOK_EVERY);
        }
    }
}

/// Whether one of this user's processes has this id in this PID namespace.
fn is_alive((pid, namespace): (u32, u64)) -> bool {
    let scheduling = ProcessId::in_namespace(pid, namespace).and_then(Scheduling::of);
    scheduling.is_some_and(|it| it.state != State::Ended)
}
