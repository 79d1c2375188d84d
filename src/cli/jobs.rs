//! `rankspan jobs`

use super::{exit_code, print, text};
use crate::job::history::{History, JobRow, listing::Listing};
use crate::model::{quantity, say};
use crate::report::{tables::Cell, words};
use anyhow::Result;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

const COLUMNS: [&str; 10] = [
    "STARTED",
    "JOB",
    "RUN",
    "USER",
    "PROGRAM",
    "RANKS",
    "TIME",
    "CORE-HOURS",
    "WASTED",
    "FINDING",
];

/// List runs, with the core-hours that each has wasted and its first finding
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  rankspan jobs --since 7d --sort wasted\n  rankspan jobs /scratch/*/rankspan-*"
)]
pub struct Arguments {
    /// Output folders, or users' state folders [default: your own recent runs]
    #[arg(value_name = "DIR")]
    folders: Vec<PathBuf>,
    /// The largest or newest comes first
    #[arg(long, value_name = "KEY", default_value = "started")]
    sort: Order,
    /// Only runs that started within this time, such as 12h or 7d
    #[arg(long, value_name = "DURATION", value_parser = quantity::duration)]
    since: Option<Duration>,
    /// Only this user's runs
    #[arg(long, value_name = "NAME")]
    user: Option<String>,
    /// Only runs of this program
    #[arg(long, value_name = "NAME")]
    program: Option<String>,
    /// Only runs whose first finding is of this kind, such as late_rank
    #[arg(long, value_name = "KIND")]
    finding: Option<String>,
    /// Print one JSON object in place of the table
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Order {
    Started,
    Wasted,
    CoreHours,
    Ranks,
    Time,
}

impl Order {
    fn of(self, row: &JobRow) -> f64 {
        match self {
            Self::Started => row.started.as_second() as f64,
            Self::Wasted => row.wasted_core_hours.unwrap_or(0.0),
            Self::CoreHours => row.core_hours.unwrap_or(0.0),
            Self::Ranks => row.ranks as f64,
            Self::Time => row.seconds,
        }
    }
}

pub fn execute(arguments: &Arguments) -> Result<ExitCode> {
    let Arguments { folders, sort, since, user, program, finding, json } = arguments;
    let Listing { mut rows, problems } = match folders.is_empty() {
        true => History::of_user()?.listing(),
        false => Listing::of(folders),
    };
    problems.iter().for_each(|problem| say(format_args!("{problem:#}")));
    let (has_read_any, now) =
        (!rows.is_empty() || problems.is_empty(), jiff::Timestamp::now().as_second());
    rows.retain(|row| {
        let pairs = [(user, &row.user), (program, &row.program), (finding, &row.finding)];
        pairs.iter().all(|(wanted, own)| wanted.is_none() || wanted == own)
            && since
                .is_none_or(|since| (now - row.started.as_second()) as f64 <= since.as_secs_f64())
    });
    rows.sort_by(|a, b| sort.of(b).total_cmp(&sort.of(a)));
    if *json {
        print(format!("{}\n", serde_json::json!({"format": 1, "jobs": rows})))?;
    } else if rows.is_empty() {
        say("found no runs");
    } else {
        let zone = jiff::tz::TimeZone::system();
        let cells = Vec::from_iter(rows.iter().map(|row| cells(row, &zone)));
        print(text::join(&text::aligned(&COLUMNS, &cells)))?;
    }
    Ok(exit_code(has_read_any))
}

fn cells(row: &JobRow, zone: &jiff::tz::TimeZone) -> Vec<Cell> {
    let text = |text: Option<&str>| Cell(text.unwrap_or("-").into(), None);
    let hours = |hours: Option<f64>| {
        let shown = hours.map(|it| format!("{it:.*}", if it < 10.0 { 3 } else { 0 }));
        Cell(shown.unwrap_or("-".into()), Some(hours.unwrap_or(0.0)))
    };
    let ranks = match row.world_size.filter(|size| u64::from(*size) > row.ranks) {
        Some(size) => format!("{} of {size}", row.ranks),
        None => row.ranks.to_string(),
    };
    vec![
        Cell(row.started.to_zoned_datetime(zone.clone()).strftime("%F %R").to_string(), None),
        text(Some(&*row.job).filter(|job| *job != row.run)),
        text(Some(&row.run)),
        text(row.user.as_deref()),
        text(row.program.as_deref()),
        Cell(ranks, Some(row.ranks as f64)),
        Cell(words::seconds(row.seconds), Some(row.seconds)),
        hours(row.core_hours),
        hours(row.wasted_core_hours),
        text(row.finding.as_deref()),
    ]
}
