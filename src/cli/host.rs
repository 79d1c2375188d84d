//! `rankspan host`, which only the library starts.

use crate::launch::host;
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Arguments {
    #[arg(value_parser = parse_run_id)]
    run_id: String,
    /// The program's process id, or `detach` to start a host for the parent
    program: String,
}

/// It becomes a part of a path.
fn parse_run_id(text: &str) -> Result<String, &'static str> {
    let is_plain = !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_hexdigit());
    is_plain.then(|| text.into()).ok_or("only `rankspan run` and `env` may set RANKSPAN_RUN_ID")
}

pub fn execute(Arguments { run_id, program }: &Arguments) -> anyhow::Result<ExitCode> {
    match program.as_str() {
        "detach" => host::detach(run_id)?,
        pid => host::serve(run_id, pid.parse()?)?,
    }
    Ok(ExitCode::SUCCESS)
}

pub fn settle() -> ExitCode {
    host::settle();
    ExitCode::SUCCESS
}
