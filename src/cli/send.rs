//! `rankspan send`

use super::options::{Endpoints, parse_start};
use super::{WrongUsage, deliveries::deliveries, exit_code, interrupt};
use crate::export::{Signal, resend};
use crate::import::Start;
use crate::model::say;
use std::path::PathBuf;
use std::process::ExitCode;

/// Send an output folder to an endpoint. What was sent before is left out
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
    if Signal::STORED.iter().all(|signal| endpoints[*signal].is_none()) {
        return Err(WrongUsage(
            "name the receiver with --endpoint URL, or in OTEL_EXPORTER_OTLP_ENDPOINT".into(),
        )
        .into());
    }
    let folder = &arguments.folder;
    let shift = match (arguments.start, resend::unfinished_shift(folder)) {
        (Some(Start::Now), Some(shift)) => shift,
        (Some(start), _) => start.shift(resend::period(folder)?),
        (None, _) => 0,
    };
    let sent = resend::send(folder, endpoints, shift, &*interrupt::on_signal()?)?;
    deliveries(&sent.outcome).iter().for_each(say);
    if sent.settled > 0 {
        say(format_args!(
            "requests left out, because their data was delivered before: {}. \
             To send them again, remove the folder's *.sent files",
            sent.settled
        ));
    }
    for (signal, &items) in sent.without_endpoint.iter() {
        if items > 0 {
            say(format_args!(
                "{items} {} were not sent, because they have no endpoint; add --{}-endpoint",
                signal.items(),
                signal.name()
            ));
        }
    }
    if sent.was_interrupted {
        say("interrupted; the same command delivers the rest");
    }
    if let Some(first) = &sent.first_bad_line {
        say(format_args!(
            "lines that could not be read: {}. The first is {first:#}",
            sent.bad_lines
        ));
    }
    Ok(exit_code(sent.is_complete()))
}
