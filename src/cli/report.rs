//! `rankspan report`

use std::path::PathBuf;
use std::process::ExitCode;

/// Say why a job is slow, from its output folder
#[derive(clap::Args)]
pub struct Arguments {
    /// A folder that `run` or `import` wrote
    #[arg(value_name = "DIR")]
    folder: PathBuf,
}

pub fn execute(arguments: &Arguments) -> anyhow::Result<ExitCode> {
    anyhow::bail!("cannot report on {} yet", arguments.folder.display())
}
