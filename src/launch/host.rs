//! `rankspan host RUN PID`: does for a process what `run` would, where its node has no `run`.
//!
//! The probe in that process starts the host, with a socket as its input and output.

use super::run_dir::{self, NodeRunDir};
use super::{agent_config::AgentConfig, daemon, membership::RunMembership};
use crate::model::launcher::HOST_READY;
use crate::procfs::pid::{self, ProcessId};
use crate::procfs::scheduling::{Scheduling, State};
use anyhow::Result;
use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::{Duration, Instant};

const POLL_INTERVAL: Duration = Duration::from_millis(50);
/// How long [`settle`] may hold up the end of a step.
const SETTLE_TIMEOUT: Duration = Duration::from_secs(10);

/// Starts a host that is no child of the program, and gets none of the signals for its process group.
///
/// This process's standard output is the program's socket, and its standard input is the program's
/// standard error.
pub fn detach(run_id: &str, program: u32) -> Result<()> {
    #[allow(clippy::zombie_processes, reason = "this process exits at once")]
    Command::new(std::env::current_exe()?)
        .args(["host", run_id, &program.to_string()])
        .stdin(io::stdout().as_fd().try_clone_to_owned()?)
        .stderr(io::stdin().as_fd().try_clone_to_owned()?)
        .process_group(0)
        .spawn()?;
    Ok(())
}

/// Tells the program the folder for its buffers, and stays a member of the run until the program ends.
///
/// The host holds the program's standard error, so a launcher that waits for that to close waits for
/// the export.
pub fn serve(run_id: &str, program: u32) -> Result<()> {
    daemon::detach()?;
    let run_dir = NodeRunDir::of_run(run_id);
    let membership = match RunMembership::join(
        &run_dir,
        AgentConfig::new(&[]),
        program,
        super::recovery::export_dead_runs,
    ) {
        Ok(membership) => membership,
        // The program prints the reason as a part of its own message.
        Err(error) => return Ok(writeln!(io::stdout(), "rankspan: {error:#}")?),
    };
    let mut code = [0];
    let has_exited = writeln!(io::stdout(), "{HOST_READY}{}", run_dir.folder().display())
        .and_then(|()| io::stdin().read_exact(&mut code))
        .is_ok();
    // The socket also closes when the program closes all its descriptors, and goes on.
    while !has_exited && is_alive((program, pid::own_namespace())) {
        std::thread::sleep(POLL_INTERVAL);
    }
    membership.leave(has_exited.then_some(code[0]));
    Ok(())
}

/// Waits for the agents whose tasks have all ended. Slurm runs this as a task epilog, before it kills
/// what is left of the step. A rank that was killed could not wait itself.
pub fn settle() {
    let deadline = Instant::now() + SETTLE_TIMEOUT;
    for (_, run_id) in run_dir::own_folders() {
        let run_dir = NodeRunDir::of_run(&run_id);
        let is_over = !run_dir.tasks().into_iter().any(is_alive);
        while is_over && run_dir.is_locked() && Instant::now() < deadline {
            std::thread::sleep(POLL_INTERVAL);
        }
    }
}

/// Whether one of this user's processes has this id in this PID namespace.
fn is_alive((pid, namespace): (u32, u64)) -> bool {
    let scheduling = ProcessId::in_namespace(pid, namespace).and_then(Scheduling::of);
    scheduling.is_some_and(|it| it.state != State::Ended)
}
