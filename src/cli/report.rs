//! `rankspan report`

use super::{WrongUsage, print, text};
use crate::job::history::{History, StoredReport};
use crate::model::say;
use crate::report::{Analysis, Comparison, Scaling};
use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

/// Say why a job is slow
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  rankspan report rankspan-4711 --html report.html\n  \
                        rankspan report after --against before\n  \
                        rankspan report --scaling on-2 on-4 on-8")]
pub struct Arguments {
    /// Folders that `run` or `import` wrote, of one node or of many, or the id of one of your recent jobs or runs [default: your latest run]
    #[arg(value_name = "DIR|ID")]
    folders: Vec<PathBuf>,
    /// The id of the run [default: the newest]
    #[arg(long, value_name = "ID")]
    run: Option<String>,
    /// Say what has changed since an earlier run: its folder, or its id in the same folders
    #[arg(long, value_name = "DIR|ID")]
    against: Option<PathBuf>,
    /// Compare runs of one program at different sizes
    #[arg(long, conflicts_with_all = ["run", "against", "perfetto", "pprof"])]
    scaling: bool,
    /// Print one JSON object in place of the text
    #[arg(long)]
    json: bool,
    /// Also write one page that opens offline
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Also write the kept steps for Perfetto's viewer
    #[arg(long, value_name = "FILE")]
    perfetto: Option<PathBuf>,
    /// Also write the stack samples for `go tool pprof`
    #[arg(long, value_name = "FILE")]
    pprof: Option<PathBuf>,
}

pub fn execute(arguments: &Arguments) -> Result<ExitCode> {
    let stored = match &arguments.folders[..] {
        _ if arguments.scaling => return compare_sizes(arguments),
        [] => Some(History::of_user()?.report(arguments.run.as_deref()).context(
            "found no such run among your recent ones; `rankspan jobs` lists them, or name an output folder",
        )??),
        [id] => from_history(id).transpose()?,
        _ => None,
    };
    match stored {
        Some(stored) => print_stored(&stored, arguments),
        None => analyse_folders(arguments),
    }
}

/// A path that does not exist may be the id of a run or a job.
fn from_history(id: &Path) -> Option<Result<StoredReport>> {
    History::of_user().ok().filter(|_| !id.exists())?.report(Some(id.to_str()?))
}

fn print_stored(stored: &StoredReport, arguments: &Arguments) -> Result<ExitCode> {
    let Arguments { against, json, html, perfetto, pprof, .. } = arguments;
    if [against, html, perfetto, pprof].iter().any(|option| option.is_some()) {
        let reason = "--against, --html, --perfetto and --pprof need a run's output folder; \
                      a run with an endpoint leaves one if it has --out";
        bail!(WrongUsage(reason.into()));
    }
    print(if *json {
        serde_json::to_string_pretty(&stored.json)? + "\n"
    } else {
        text::join(&stored.lines)
    })?;
    Ok(ExitCode::SUCCESS)
}

fn compare_sizes(Arguments { folders, json, html, .. }: &Arguments) -> Result<ExitCode> {
    let reports = all_reports(folders)?;
    let scaling = Scaling::new(&reports)?;
    if let Some(path) = html {
        write_file(path, |out| scaling.write_page(out))?;
    }
    if !json {
        return print(text::join(&text::of_scaling(&scaling))).map(|()| ExitCode::SUCCESS);
    }
    let is_largest =
        |report: &Value| scaling.runs.last().is_some_and(|last| report["run"] == last.run);
    let mut largest = reports.into_iter().find(is_largest).unwrap_or_default();
    if let (Value::Object(all), Value::Object(more)) =
        (&mut largest, serde_json::to_value(&scaling)?)
    {
        all.extend(more);
    }
    print(serde_json::to_string_pretty(&largest)? + "\n").map(|()| ExitCode::SUCCESS)
}

/// The JSON of every run in these folders, and of those with these ids.
fn all_reports(names: &[PathBuf]) -> Result<Vec<Value>> {
    let (mut reports, mut folders_by_run) =
        (BTreeMap::new(), BTreeMap::<String, Vec<PathBuf>>::new());
    for name in names {
        if let Some(StoredReport { json, .. }) = from_history(name).transpose()? {
            reports.insert(json["run"].as_str().unwrap_or_default().to_owned(), json);
            continue;
        }
        let newest = Analysis::of_folders(std::slice::from_ref(name), None)?.report;
        for run in newest.other_runs.iter().chain([&newest.run]) {
            folders_by_run.entry(run.clone()).or_default().push(name.clone());
        }
        reports.insert(newest.run.clone(), serde_json::to_value(newest)?);
    }
    // A run's nodes may each have a folder.
    for (run, folders) in folders_by_run {
        if folders.len() > 1 || !reports.contains_key(&run) {
            let report = Analysis::of_folders(&folders, Some(&run))?.report;
            reports.insert(run, serde_json::to_value(report)?);
        }
    }
    Ok(reports.into_values().collect())
}

fn analyse_folders(arguments: &Arguments) -> Result<ExitCode> {
    let Arguments { folders, run, against, json, html, perfetto, pprof, .. } = arguments;
    let mut analysis = Analysis::of_folders(folders, run.as_deref())?;
    if let Some(earlier) = against {
        let others = &analysis.report.other_runs;
        let earlier = match others.iter().find(|id| earlier.as_os_str() == id.as_str()) {
            Some(id) => Analysis::of_folders(folders, Some(id))?,
            None => Analysis::of_folders(std::slice::from_ref(earlier), None)?,
        };
        analysis.report.against = Some(Comparison::new(&analysis.report, &earlier.report)?);
    }
    if let Some(path) = html {
        write_file(path, |out| analysis.write_page(out))?;
    }
    if let Some(path) = perfetto {
        write_file(path, |out| analysis.write_perfetto(out))?;
    }
    if let Some(path) = pprof {
        ensure!(
            analysis.report.stack_samples.is_some(),
            "this run has no stack samples; they are taken only by `rankspan run`, unless it has --stacks off. `rankspan doctor` checks that the system allows them"
        );
        write_file(path, |out| analysis.write_pprof(out))?;
    }
    let unreadable = analysis.report.findings.iter().find(|it| it.kind == "unreadable_lines");
    if let Some(finding) = unreadable.filter(|_| *json) {
        say(format_args!("{} {}", finding.text, finding.evidence.concat()));
    }
    let text = match json {
        true => serde_json::to_string_pretty(&analysis.report)? + "\n",
        false => text::join(&text::of_report(&analysis.report)),
    };
    print(text)?;
    Ok(ExitCode::SUCCESS)
}

fn write_file(path: &Path, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    let attempt = || -> Result<()> {
        let mut out = BufWriter::new(File::create(path)?);
        write(&mut out)?;
        Ok(out.flush()?)
    };
    attempt().with_context(|| {
        format!("cannot write {}; name a file in a folder that you may write to", path.display())
    })?;
    say(format_args!("wrote {}", path.display()));
    Ok(())
}
