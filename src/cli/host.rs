//! `rankspan host`, which only the library starts.

use crate::launch::host;
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Arguments {
    #[arg(value_parser = parse_run_id)]
    run_id: String,
    /// The program's process id
    program: u32,
    /// Start the host as another process, and exit
    #[arg(value_parser = ["detach"])]
    mode: Option<String>,
}

/// Accepts only hexadecimal digits, because the id becomes a part of a path.
fn parse_run_id(text: &str) -> Result<String, &'static str> {
    let is_plain = !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_hexdigit());
    is_plain.then(|| text.into()).ok_or("only `rankspan run` and `env` may set RANKSPAN_RUN_ID")
}

pub fn execute(Arguments { run_id, program, mode }: &Arguments) -> anyhow::Result<ExitCode> {
    match mode {
        Some(_) => host::detach(run_id, *program)?,
        None => host::serve(run_id, *program)?,
    }
    Ok(ExitCode::SUCCESS)
}

pub fn settle() -> ExitCode {
    host::settle();
    ExitCode::SUCCESS
}
