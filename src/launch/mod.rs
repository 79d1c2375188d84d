//! Runs a job with the probe in it and an agent beside it. Whatever goes wrong with those, the job runs.
//!
//! `run` may stand outside the launcher, or inside it, once for each rank. Either way each `run` on a
//! node joins a [`meeting`], and the first starts the agent as a process of its own. So the agent
//! outlives a rank that is killed, and no rank's exit has to wait for the others'.

pub mod bridge;
mod child;
pub mod daemon;
pub mod doctor;
pub mod host;
pub mod linking;
mod meeting;
mod private;
mod probe;
mod untraced;

pub use child::pass_on;

use crate::buffer::local;
use crate::model::{launcher, say, settings::Settings};
use anyhow::Result;
use bridge::Bridge;
use meeting::{Meeting, Seat};
use std::ffi::OsString;
use std::process::{Command, ExitStatus};

pub struct Job {
    pub command: Vec<OsString>,
    pub settings: Settings,
    /// The variables that give the agent this command's options.
    pub agent_environment: Vec<(String, OsString)>,
}

impl Job {
    pub fn run(self) -> ExitStatus {
        let mut command = Command::new(&self.command[0]);
        command.args(&self.command[1..]);
        let seat = self
            .trace(&mut command)
            .inspect_err(|error| say(format_args!("the job runs untraced: {error:#}")));
        let bridge = seat
            .as_ref()
            .ok()
            .and_then(|_| Bridge::start(&self.command, &self.settings, &mut command));
        let (status, started) = child::run(command);
        bridge.into_iter().for_each(Bridge::finish);
        if let Ok(seat) = seat
            && let Some(departure) = seat.leave(child::exit_code(status))
            && started
            && departure.traced_nothing
        {
            say(format_args!("nothing was traced: {}", untraced::reason(&self.command)));
        }
        status
    }

    fn trace(&self, command: &mut Command) -> Result<Seat> {
        let run_id = if launcher::is_one_of_many() {
            launcher::own_run_id().into()
        } else {
            launcher::new_run_id()
        };
        let meeting = Meeting::of_run(&run_id);
        let seat =
            meeting.join(|lock, log| daemon::start(&run_id, &self.agent_environment, lock, log))?;
        command.env(local::FOLDER_VARIABLE, meeting.folder()).envs(self.settings.to_environment());
        match probe::unpack() {
            Ok(library) => probe::preload(command, &library),
            Err(error) => say(format_args!("MPI calls are not traced: {error:#}")),
        }
        Ok(seat)
    }
}
