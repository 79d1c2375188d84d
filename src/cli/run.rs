//! `rankspan run`, and the agent that it starts.

use super::{deliveries::deliveries, options::Output, selection::JobSettings, summary};
use crate::export::resource::Run;
use crate::launch::{self, Job, daemon};
use crate::model::{launcher, say, settings::Sample, variable};
use std::ffi::OsString;
use std::process::ExitCode;

/// A job that nobody watches must not fill a shared file system.
const DEFAULT_LIMIT: u64 = 2 << 30;

/// Trace a job. Its input, output and exit status stay as they are
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  rankspan run --endpoint http://collector:4318 -- mpiexec -n 4 ./app\n  srun rankspan run -- ./app"
)]
pub struct Arguments {
    /// The command to trace: a launcher with its arguments, or the program itself
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
    command: Vec<OsString>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    selection: JobSettings,
}

/// The agent's options come as variables, which keeps them out of the process list.
#[derive(clap::Args)]
pub struct AgentArguments {
    run_id: String,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    selection: JobSettings,
}

/// `options` holds the same options as `arguments`.
pub fn execute(arguments: Arguments, options: Vec<(String, OsString)>) -> anyhow::Result<ExitCode> {
    let Arguments { command, output, selection } = arguments;
    // A mistake should stop the job before it has used any time.
    output.endpoints.resolve()?;
    let job = Job { command, settings: selection.settings(Sample::AUTO), options };
    Ok(launch::pass_on(job.run()))
}

pub fn serve(arguments: AgentArguments) -> anyhow::Result<ExitCode> {
    let AgentArguments { run_id, output, selection } = arguments;
    // A spawned world belongs to its parent's job.
    let outer_run = || variable(launcher::RUN_VARIABLE).filter(|id| id != launcher::EVERY_LAUNCH);
    let job = output.job.clone().or_else(launcher::job_id).or_else(outer_run);
    let run = Run::new(run_id, job, launcher::allocation());
    let mut destination = output.destination(&run)?;
    destination.limit.get_or_insert(DEFAULT_LIMIT);
    let file = super::config::file::<super::Arguments>();
    // Only one agent prints the link: that of the outer `run`, or else the one that rank 0 started.
    if outer_run().is_none() && launcher::rank() == 0 {
        output.grafana.print_link(&run, None);
    }
    daemon::serve(run.clone(), &selection.settings(Sample::AUTO), file, destination, |found| {
        // Only one node prints its summary. The others print something only when their delivery failed.
        if let Some(report) = found.report {
            summary::conclude(report, &found.outcome, &[], output.is_quiet());
            output.grafana.print_link(&run, Some(&found.period));
        } else if !found.outcome.is_complete() {
            let host = launcher::host_name().unwrap_or_default();
            deliveries(&found.outcome).iter().for_each(|row| say(format_args!("{host}: {row}")));
        }
    })?;
    Ok(ExitCode::SUCCESS)
}
