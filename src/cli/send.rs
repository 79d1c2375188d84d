//! `rankspan send`

use super::options::{Endpoints, parse_start};
use super::{WrongUsage, deliveries::deliveries, exit_code};
use crate::export::resend;
use crate::import::Start;
use crate::model::say;
use std::path::PathBuf;
use std::process::ExitCode;

/// Deliver an output folder to a collector
#[derive(clap::Args)]
#[command(after_help = "Example:\n  rankspan send --endpoint http://collector:4318 rankspan-4711")]
pub struct Arguments {
    /// A folder that `run` or `import` wrote
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// Move its times so that it starts at TIME, or with `now` so that it has just ended
    #[arg(long, value_name = "TIME", value_parser = parse_start)]
    start: Option<Start>,
    #[command(flatten)]
    endpoints: Endpoints,
}

pub fn execute(arguments: &Arguments) -> anyhow::Result<ExitCode> {
    let endpoints = arguments.endpoints.resolve()?;
    if endpoints.iter().all(Option::is_none) {
        return Err(WrongUsage(
            "name the receiver with --endpoint URL, or in OTEL_EXPORTER_OTLP_ENDPOINT".into(),
        )
        .into());
    }
    let shift = match arguments.start {
        Some(start) => start.shift(resend::period(&arguments.folder)?),
        None => 0,
    };
    let sent = resend::send(&arguments.folder, endpoints, shift)?;
    deliveries(&sent.outcome).iter().for_each(say);
    for (items, signal) in sent.without_endpoint {
        say(format_args!(
            "{items} {} were not sent, because they have no endpoint; add --{}-endpoint",
            signal.items(),
            signal.name()
        ));
    }
    if let Some(first) = &sent.first_bad_line {
        say(format_args!(
            "lines that could not be read: {}. The first is {first:#}",
            sent.bad_lines
        ));
    }
    Ok(exit_code(sent.is_complete))
}
