//! `rankspan host RUN`: does for a linked program that has no `run` what that would do.
//!
//! The program's library starts it, with a socket as its input and output.

use super::{daemon, meeting::Meeting};
use anyhow::Result;
use std::io::{self, Read, Write};

/// Leaves a host behind that is no child of the program.
pub fn detach(run_id: &str) -> Result<()> {
    #[allow(clippy::zombie_processes, reason = "this process exits at once")]
    std::process::Command::new(std::env::current_exe()?).args(["host", run_id]).spawn()?;
    Ok(())
}

/// Tells the program the folder for its buffers, and keeps its seat until it exits.
pub fn serve(run_id: &str) -> Result<()> {
    let meeting = Meeting::of_run(run_id);
    let seat = meeting.join(|lock, log| daemon::start(run_id, &[], lock, log))?;
    writeln!(io::stdout(), "{}", meeting.folder().display())?;
    let mut exit_code = [0];
    // A program that is killed sends none, and then the agent finishes by itself.
    if io::stdin().read_exact(&mut exit_code).is_ok() {
        seat.leave(exit_code[0]);
    }
    Ok(())
}
