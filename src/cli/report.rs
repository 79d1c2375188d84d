//! `rankspan report`

use super::print;
use crate::model::{printable, say};
use crate::report::tables::{self, Cell, Table};
use crate::report::{Analysis, Comparison, Finding, Report, Topic, words};
use anyhow::{Context, Result, ensure};
use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

/// Rows of a table. The page and the JSON have all.
const MAX_ROWS: usize = 10;

/// Say why a job is slow, from its output folder
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  rankspan report rankspan-4711 --html report.html\n  \
                        rankspan report after --against before")]
pub struct Arguments {
    /// Folders that `run` or `import` wrote, of one node or of many
    #[arg(required = true, value_name = "DIR")]
    folders: Vec<PathBuf>,
    /// The id of the run [default: the newest]
    #[arg(long, value_name = "ID")]
    run: Option<String>,
    /// Say what has changed since an earlier run: its folder, or its id in the same folders
    #[arg(long, value_name = "DIR|ID")]
    against: Option<PathBuf>,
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
    let Arguments { folders, run, against, json, html, perfetto, pprof } = arguments;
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
            "this run has no stack samples; they need `rankspan run` without --stacks off, and `rankspan doctor` says what else"
        );
        write_file(path, |out| analysis.write_pprof(out))?;
    }
    let unreadable = analysis.report.findings.iter().find(|it| it.kind == "unreadable_lines");
    if let Some(finding) = unreadable.filter(|_| *json) {
        say(format_args!("{} {}", finding.text, finding.evidence.concat()));
    }
    let text = match json {
        true => serde_json::to_string_pretty(&analysis.report)? + "\n",
        false => lines(&analysis.report).iter().map(|line| printable(line) + "\n").collect(),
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

fn lines(report: &Report) -> Vec<String> {
    let mut lines = vec![report.headline()];
    if let Some(comparison) = &report.against {
        lines.extend([format!("against {}", comparison.headline), String::new(), "Changes".into()]);
        lines.extend(comparison.changes.iter().map(|change| format!("  * {change}")));
        lines.extend(comparison.tables().into_iter().flat_map(table));
        return lines;
    }
    if let Some(newest) = report.other_runs.first() {
        let others = words::counted(report.other_runs.len() as u64, "other");
        lines.push(format!(
            "This is run {}. --run chooses among {others}, such as {newest}, and --against {newest} compares the two.",
            report.run
        ));
    }
    lines.extend(report.coverage_sentences());
    lines.extend([String::new(), "Findings".into()]);
    lines.extend(report.verdict().map(|verdict| format!("  {verdict}")));
    let of_finding = |finding: &Finding| {
        let details = finding.evidence.iter().cloned().chain(finding.remedy(report.seconds));
        let first = format!("  * {} [{}]", finding.text, finding.basis.label());
        Vec::from_iter([first].into_iter().chain(details.map(|line| format!("      {line}"))))
    };
    lines.extend(report.findings_on(Topic::Job).flat_map(of_finding));
    if report.findings_on(Topic::Data).next().is_some() {
        lines.extend([String::new(), "Gaps in the data".into()]);
        lines.extend(report.findings_on(Topic::Data).flat_map(of_finding));
    }
    lines.extend(tables::all(report).into_iter().flat_map(table));
    lines
}

/// Numbers are set to the right, and text to the left.
fn table(table: Table) -> Vec<String> {
    let Table { title, basis, columns, rows: shown, left_out } = table.cut_to(MAX_ROWS);
    let mut grid = vec![Vec::from_iter(columns.iter().map(ToString::to_string))];
    grid.extend(shown.iter().map(|row| row.iter().map(|Cell(text, _)| printable(text)).collect()));
    for column in 0..columns.len() {
        let width = grid.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
        let is_numeric = shown.iter().any(|row| row[column].1.is_some());
        for cell in grid.iter_mut().map(|row| &mut row[column]) {
            let padding = " ".repeat(width - cell.chars().count());
            cell.insert_str(if is_numeric { 0 } else { cell.len() }, &padding);
        }
    }
    let mut lines = vec![String::new(), format!("{title} [{basis}]")];
    lines.extend(grid.iter().map(|row| format!("  {}", row.join("  ").trim_end())));
    if left_out > 0 {
        lines.push(format!("  and {}", words::counted(left_out as u64, "more row")));
    }
    lines
}
