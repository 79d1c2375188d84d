//! Runs a job with an agent beside it. Whatever goes wrong with the agent, the job still runs.

mod child;

pub use child::pass_on;

use crate::agent::{Agent, Timeline, summary::Summary, watch::Watch};
use crate::buffer::local;
use crate::export::{Destination, Exporter, Pace, resource::Run};
use crate::model::{launcher, say, settings::Settings, variable};
use anyhow::{Context, Result};
use std::ffi::OsString;
use std::os::unix::fs::PermissionsExt;
use std::process::{Command, ExitStatus};
use std::sync::mpsc::{self, Sender};
use std::thread::JoinHandle;
use tempfile::TempDir;

pub struct Job {
    pub command: Vec<OsString>,
    pub run: Run,
    pub settings: Settings,
    pub destination: Destination,
}

pub struct Ended {
    pub status: ExitStatus,
    /// `None` if there is nothing more to say.
    pub summary: Option<Summary>,
}

struct RunningAgent {
    /// Removed, with the buffers in it, when this is dropped.
    folder: TempDir,
    job_end: Sender<i32>,
    thread: JoinHandle<Summary>,
}

impl Job {
    pub fn run(self) -> Ended {
        let mut command = Command::new(&self.command[0]);
        command.args(&self.command[1..]);
        let agent = self
            .start_agent()
            .inspect_err(|error| say(format_args!("the job runs untraced: {error:#}")))
            .ok();
        if let Some(agent) = &agent {
            command
                .env(local::FOLDER_VARIABLE, agent.folder.path())
                .envs(self.settings.to_environment());
        }
        let (status, started) = child::run(command);
        let summary = agent.and_then(|agent| agent.finish(status));
        Ended { status, summary: summary.filter(|_| started) }
    }

    fn start_agent(&self) -> Result<RunningAgent> {
        let memory = variable("RANKSPAN_SHM").unwrap_or_else(|| "/dev/shm".into());
        let private = std::fs::Permissions::from_mode(0o700);
        let folder =
            tempfile::Builder::new().prefix("rankspan-").permissions(private).tempdir_in(&memory);
        let folder = folder.with_context(|| {
            format!("cannot use {memory}; name another folder in memory in RANKSPAN_SHM")
        })?;
        let writer = format!("{}-{}", self.run.id, launcher::host_name().unwrap_or_default());
        let exporter = Exporter::start(self.destination.clone(), &writer, Pace::Live)?;
        let agent = Agent::new(self.run.clone(), &self.settings, Timeline::live(), exporter);
        let (watch, (job_end, ended)) = (Watch::new(folder.path()), mpsc::channel());
        let thread = std::thread::Builder::new()
            .name("agent".into())
            .spawn(move || watch.serve(agent, &ended))?;
        Ok(RunningAgent { folder, job_end, thread })
    }
}

impl RunningAgent {
    fn finish(self, status: ExitStatus) -> Option<Summary> {
        let _ = self.job_end.send(child::exit_code(status).into());
        self.thread
            .join()
            .inspect_err(|_| say("the agent failed, which is a bug; the job was not affected"))
            .ok()
    }
}
