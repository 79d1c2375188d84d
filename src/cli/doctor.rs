//! `rankspan doctor`

use super::{exit_code, options::Endpoints, print};
use crate::launch::doctor::{Verdict, examine};
use crate::model::printable;
use std::{path::PathBuf, process::ExitCode};

/// Check that tracing works on this machine, and say how to fix what does not
#[derive(clap::Args)]
#[command(after_help = "Example:\n  rankspan doctor --endpoint http://collector:4318 ./app")]
pub struct Arguments {
    /// Also check that this program can be traced
    program: Option<PathBuf>,
    #[command(flatten)]
    endpoints: Endpoints,
}

pub fn execute(arguments: &Arguments) -> anyhow::Result<ExitCode> {
    let findings = examine(arguments.program.as_deref(), arguments.endpoints.resolve()?);
    for (subject, (verdict, text)) in &findings {
        let word = match verdict {
            Verdict::Fine => "ok",
            Verdict::Note => "note",
            Verdict::Problem => "PROBLEM",
        };
        print(format!("{word:<8} {subject:<14} {}\n", printable(text)))?;
    }
    Ok(exit_code(findings.iter().all(|(_, (verdict, _))| *verdict != Verdict::Problem)))
}
