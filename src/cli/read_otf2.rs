//! `rankspan read-otf2`, which only `import` starts.

use std::path::PathBuf;
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Arguments {
    anchor: PathBuf,
}

pub fn execute(arguments: &Arguments) -> anyhow::Result<ExitCode> {
    crate::import::serve_otf2(&arguments.anchor).map(|()| ExitCode::SUCCESS)
}
