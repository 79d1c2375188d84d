//! `rankspan import`

use super::options::{Output, parse_start};
use super::selection::ImportSettings;
use super::{WrongUsage, exit_code, summary};
use crate::export::{Destination, resource::Run};
use crate::import::{Diagnostics, Follow, Format, Import, Sources, Start};
use crate::job::Summary;
use crate::model::{launcher, settings::Sample};
use indicatif::{ProgressBar, ProgressStyle};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::{Arc, atomic::AtomicBool};
use std::time::{Duration, Instant};

/// Work that is over sooner shows no bar.
const LONG_WORK: Duration = Duration::from_millis(300);

/// Import the trace files of another tool or runtime
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  rankspan import --endpoint http://collector:4318 --start now trace.*"
)]
pub struct Arguments {
    /// Files, folders, or - for standard input. They may be gzipped
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// The files' format [default: detected from their content]
    #[arg(long)]
    format: Option<Format>,
    /// Read the files as they grow and appear, and export as it goes, until Ctrl-C
    #[arg(long)]
    follow: bool,
    /// Move the recording so that it starts at TIME, or with `now` so that it has just ended
    #[arg(long, value_name = "TIME", value_parser = parse_start)]
    start: Option<Start>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    selection: ImportSettings,
}

pub fn execute(arguments: Arguments) -> anyhow::Result<ExitCode> {
    let Arguments { paths, format, follow, start, output, selection } = arguments;
    let run =
        Run::new(launcher::new_run_id(), output.job.clone().or_else(launcher::job_id), Vec::new());
    let destination = output.destination(&run)?;
    let settings = selection.settings(Sample::All);
    // Past `ulimit -f`, writing a temporary copy of the input then gives an error, and does not kill us.
    signal_hook::flag::register(signal_hook::consts::SIGXFSZ, Arc::new(AtomicBool::new(false)))?;
    let linked = run.clone();
    let (found, diagnostics) = match (follow, start) {
        (true, Some(_)) => {
            let reason = "--start moves a finished recording, and --follow reads one that goes on; leave one of them out";
            return Err(WrongUsage(reason.into()).into());
        }
        (true, None) => Follow { paths, format, run, settings }
            .export(destination, super::interrupt::on_signal()?)?,
        (false, _) => {
            let sources = Sources::find(&paths, format)?;
            with_progress_bar(Import { sources, run, settings, start }, destination)?
        }
    };
    if let Some(report) = found.report {
        summary::conclude(report, &found.outcome, &diagnostics.notes, output.is_quiet());
    }
    output.grafana.print_link(&linked, Some(&found.period));
    Ok(exit_code(found.outcome.is_complete() && !diagnostics.failed))
}

fn with_progress_bar(
    import: Import,
    destination: Destination,
) -> anyhow::Result<(Summary, Diagnostics)> {
    // The bar draws only on a terminal.
    let (bar, began) = (ProgressBar::no_length(), Instant::now());
    let template = "reading {wide_bar} {binary_bytes}, {binary_bytes_per_sec}, {eta} left";
    bar.set_style(ProgressStyle::with_template(template)?);
    let result = import.export(destination, &|done, total| {
        if began.elapsed() > LONG_WORK {
            total.into_iter().for_each(|total| bar.set_length(total));
            bar.set_position(done);
        }
    });
    bar.finish_and_clear();
    result
}
