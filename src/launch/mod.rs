//! Runs a job with the probe in it and an agent beside it. Whatever goes wrong with those, the job runs.
//!
//! `run` may stand outside the launcher, or inside it, once for each rank. On a node without one, each
//! rank starts a [`host`] in its place. Each of these takes a [`membership`] in the node's [`run_dir`],
//! and the first starts the agent as a process of its own. So the agent outlives a rank that is killed,
//! and no rank's exit has to wait for the others'.

mod agent_config;
mod agent_progress;
pub mod bridge;
mod child;
pub mod daemon;
pub mod doctor;
mod embedded;
pub mod host;
pub mod inherited;
pub mod linking;
mod membership;
mod platforms;
mod private;
mod probe;
mod recovery;
mod remote;
mod run_dir;
mod untraced;

pub use child::pass_on;
pub use run_dir::own_folders;

use crate::buffer::local;
use crate::model::{launcher, say, settings::Settings, variable};
use agent_config::AgentConfig;
use anyhow::Result;
use bridge::Bridge;
use membership::RunMembership;
use run_dir::NodeRunDir;
use std::ffi::OsString;
use std::process::{Command, ExitStatus};

pub struct Job {
    pub command: Vec<OsString>,
    pub settings: Settings,
    /// This command's options as variables, for the agents.
    pub options: Vec<(String, OsString)>,
}

impl Job {
    pub fn run(self) -> ExitStatus {
        child::survive_file_size_limit();
        let mut command = Command::new(&self.command[0]);
        command.args(&self.command[1..]);
        let membership = self
            .trace(&mut command)
            .inspect_err(|error| say(format_args!("the job runs untraced: {error:#}")));
        let bridge = membership
            .as_ref()
            .ok()
            .and_then(|_| Bridge::start(&self.command, &self.settings, &mut command));
        let (status, started) = child::run(command);
        bridge.into_iter().for_each(Bridge::finish);
        if let Ok(membership) = membership
            && let Some(outcome) = membership.leave(Some(child::exit_code(status)))
            && started
            && outcome.traced_nothing
        {
            say(untraced::reason(&self.command));
        }
        status
    }

    fn trace(&self, command: &mut Command) -> Result<RunMembership> {
        let is_inside = launcher::is_one_of_many() || launcher::is_spawned();
        let run_id = if is_inside { launcher::own_run_id().into() } else { launcher::new_run_id() };
        let (run_dir, config) = (NodeRunDir::of_run(&run_id), AgentConfig::new(&self.options));
        let working_folder = config.folder.clone();
        let membership =
            RunMembership::join(&run_dir, config, std::process::id(), recovery::export_dead_runs)?;
        // Without the file each rank starts a host of its own, which works too.
        let _ = run_dir.open(local::RUN_COMMAND_FILE);
        command.envs(launcher::job_id().map(|job| ("RANKSPAN_JOB", job)));
        command.envs(self.options.iter().cloned()).envs(self.settings.to_environment());
        command.env(local::FOLDER_VARIABLE, run_dir.folder()).env(launcher::RUN_VARIABLE, run_id);
        command.env(launcher::PARENT_VARIABLE, std::process::id().to_string());
        command.env(launcher::WORKING_FOLDER_VARIABLE, working_folder);
        if let Err(error) = self.preload(command, is_inside) {
            say(format_args!("MPI calls are not traced: {error:#}"));
        }
        Ok(membership)
    }

    fn preload(&self, command: &mut Command, is_inside: bool) -> Result<()> {
        let may_use_other_nodes = remote::may_use_other_nodes(remote::launcher_of(&self.command));
        let library =
            if may_use_other_nodes { probe::unpack_for_all_nodes() } else { probe::unpack() }?;
        probe::preload(command, &library);
        if !is_inside {
            // A folder that cannot be written still serves, if `rankspan` is on each node's PATH.
            let _ = remote::prepare(command, &library);
            remote::forward(command, &self.command);
        }
        Ok(())
    }
}

/// The variables under which each launch is traced as a run of its own, with these options.
pub fn variables_for_every_launch(
    options: Vec<(String, OsString)>,
) -> Result<Vec<(String, OsString)>> {
    if launcher::has_opted_out() {
        return Ok(Vec::new());
    }
    let (mut launch, library) = (Command::new(""), probe::unpack_for_all_nodes()?);
    probe::preload(&mut launch, &library);
    remote::prepare(&mut launch, &library)?;
    // Within a `run`, the launches stay a part of that.
    let run_id = variable(launcher::RUN_VARIABLE).unwrap_or(launcher::EVERY_LAUNCH.into());
    launch.envs(options).env(launcher::RUN_VARIABLE, run_id);
    let owned =
        launch.get_envs().filter_map(|(name, value)| Some((name.to_str()?.into(), value?.into())));
    Ok(owned.collect())
}
