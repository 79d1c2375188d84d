//! `rankspan bridge`, which only `run` starts. Its settings come as variables, as a rank's do.

use crate::import::Format;
use crate::launch::bridge;
use std::path::PathBuf;
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Arguments {
    format: Format,
    #[arg(action = clap::ArgAction::Set)]
    is_beside_probe: bool,
    program: String,
    folder: PathBuf,
}

pub fn execute(arguments: Arguments) -> anyhow::Result<ExitCode> {
    let Arguments { format, is_beside_probe, program, folder } = arguments;
    bridge::serve(folder, format, program, is_beside_probe).map(|()| ExitCode::SUCCESS)
}
