//! `rankspan env`

use super::{options::Output, print, selection::JobSettings};
use crate::launch;
use anyhow::{Context, ensure};
use std::{ffi::OsString, process::ExitCode};

/// Print environment variables under which every MPI launch is traced. RANKSPAN_DISABLE=1 opts out
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  eval \"$(rankspan env --endpoint http://collector:4318)\"\n  mpiexec -n 4 ./app"
)]
pub struct Arguments {
    #[arg(value_enum, default_value = "sh")]
    syntax: Syntax,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    selection: JobSettings,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Syntax {
    /// For sh, bash and zsh
    Sh,
    /// NAME=VALUE without quotes, for a module file or a task prolog
    Plain,
}

/// `options` holds the same options as `arguments`.
pub fn execute(
    arguments: &Arguments,
    options: Vec<(String, OsString)>,
) -> anyhow::Result<ExitCode> {
    arguments.output.endpoints.resolve()?;
    let mut text = String::new();
    for (name, value) in launch::variables_for_every_launch(options)? {
        let value = value.to_str().with_context(|| format!("the value of {name} is not UTF-8"))?;
        ensure!(!value.contains('\n'), "the value of {name} has a line break; take it out");
        text += &match arguments.syntax {
            Syntax::Sh => format!("export {name}={}\n", shlex::try_quote(value)?),
            Syntax::Plain => format!("{name}={value}\n"),
        };
    }
    print(text)?;
    Ok(ExitCode::SUCCESS)
}
