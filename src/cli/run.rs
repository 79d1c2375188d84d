//! `rankspan run`

use super::options::{Output, Selection};
use super::summary;
use crate::export::resource::Run;
use crate::launch::{self, Job};
use crate::model::{launcher, say, settings::Sample};
use std::ffi::OsString;
use std::process::ExitCode;

/// Trace a job. Its input, output and exit status stay as they are
#[derive(clap::Args)]
#[command(after_help = "Example:\n  rankspan run --endpoint http://collector:4318 -- ./app")]
pub struct Arguments {
    /// The program, or the launcher's whole line
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
    command: Vec<OsString>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    selection: Selection,
}

pub fn execute(arguments: Arguments) -> anyhow::Result<ExitCode> {
    let Arguments { command, output, selection } = arguments;
    let run = Run::new(
        launcher::new_run_id(),
        output.job.clone().or_else(launcher::job_id),
        launcher::allocation(),
    );
    let job = Job {
        command,
        destination: output.destination(&run)?,
        run,
        settings: selection.settings(Sample::All),
    };
    let ended = job.run();
    match &ended.summary {
        Some(found) if found.compute_seconds.is_empty() => {
            say("nothing was traced: no process of the job used rankspan's layer");
        }
        Some(found) => summary::print(found, &[]),
        None => {}
    }
    Ok(launch::pass_on(ended.status))
}
