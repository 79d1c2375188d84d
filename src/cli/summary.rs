//! The lines that `run` and `import` end with: the short form of a report.

use super::{deliveries::deliveries, text};
use crate::export::Outcome;
use crate::job::history::{self, History, JobRow, StoredReport};
use crate::model::{Category, launcher, printable, say};
use crate::report::words::{self, bytes, counted, percent, seconds};
use crate::report::{Report, Topic};
use anyhow::{Result, anyhow};
use std::collections::BTreeSet;
use std::io::Write;
use std::sync::mpsc;
use std::time::Duration;

/// Rows under each heading.
const TOP: usize = 3;
/// A function is listed from this share of the samples on.
const LEAST_SHARE: f64 = 0.02;
/// The rows of each list in a report that the history keeps.
const KEPT_ROWS: usize = 256;
/// How long the job's end waits for a home folder that may hang.
const SAVE_TIMEOUT: Duration = Duration::from_secs(2);

/// Prints the summary and keeps the report. With `is_quiet` it prints only what ended or hung the job,
/// and what was not delivered.
pub fn conclude(report: Result<Report>, outcome: &Outcome, notes: &[String], is_quiet: bool) {
    let mut report = match report {
        Ok(report) => report,
        Err(error) => return say(format_args!("cannot make the summary of the run: {error:#}")),
    };
    let scope = scope(&report);
    let saved = if report.ranks > 0 { save(&mut report, outcome) } else { Ok(()) };
    if is_quiet {
        let faults = report.findings.iter().filter(|it| it.is_fault()).map(|it| it.text.clone());
        let undelivered = deliveries(outcome).into_iter().filter(|_| !outcome.is_complete());
        return faults.chain(notes.iter().cloned()).chain(undelivered).for_each(say);
    }
    let more = report_command(outcome).or_else(|| match saved {
        Ok(()) => (report.ranks > 0).then(|| format!("rankspan report {}", report.run)),
        Err(error) => Some(format!("the report could not be kept: {error:#}")),
    });
    let mut output = deliveries(outcome);
    if outcome.counts.values().any(|counts| counts.stored + counts.delivered > 0)
        && report.spans_nodes
    {
        output.insert(
            0,
            format!(
                "these counts cover only {}:",
                launcher::host_name().unwrap_or("this node".into())
            ),
        );
    }
    let sections = [
        ("ranks", Vec::from_iter(scope)),
        ("findings", findings(&report, Topic::Job)),
        ("gaps", findings(&report, Topic::Data)),
        ("efficiency", efficiency(&report)),
        ("functions", functions(&report)),
        ("time", time(&report)),
        ("bytes", payload(&report)),
        ("lines", source_lines(&report)),
        ("input", notes.to_vec()),
        ("output", output),
        ("more", Vec::from_iter(more)),
    ];
    let mut text = format!("rankspan: {}\n", printable(&report.headline()));
    for (heading, rows) in sections {
        for (place, row) in rows.iter().enumerate() {
            text +=
                &format!("  {:<10} {}\n", if place == 0 { heading } else { "" }, printable(row));
        }
    }
    let _ = std::io::stderr().write_all(text.as_bytes());
}

fn save(report: &mut Report, outcome: &Outcome) -> Result<()> {
    let was_cut = report.cut_lists(KEPT_ROWS);
    let mut lines = text::of_report(report);
    let source = "This report was made when the run ended, from its agents' counters and a sample of its steps.";
    let cut = was_cut.then(|| format!(" Its tables were cut to {KEPT_ROWS} rows."));
    lines.insert(1, format!("{source}{}", cut.unwrap_or_default()));
    let (row, stored) =
        (JobRow::of(report), StoredReport::new(lines, serde_json::to_value(&report)?));
    let folder = outcome.destination.folder.clone().filter(|_| has_all_in_folder(outcome));
    let (sender, result) = mpsc::channel();
    std::thread::Builder::new().spawn(move || {
        let saved = History::of_user().and_then(|history| {
            history
                .save(&row, &stored)
                .map_err(|error| error.context(history.folder().display().to_string()))
        });
        // Without this file, `rankspan jobs` analyses the folder.
        folder.inspect(|folder| _ = history::save_in_output_folder(&row, folder));
        sender.send(saved)
    })?;
    result
        .recv_timeout(SAVE_TIMEOUT)
        .unwrap_or_else(|_| Err(anyhow!("writing to the history folder hangs")))
}

/// The late rank may well be on another node.
fn scope(report: &Report) -> Option<String> {
    let here =
        || words::ranks(BTreeSet::from_iter(report.profile.rank_times.iter().map(|it| it.rank)));
    let gap = match (report.is_whole(), report.is_current) {
        (false, _) => format!("this covers only {}", here()),
        (_, false) => "some nodes had not finished, so this names only deaths and hangs".into(),
        _ => return None,
    };
    Some(gap + "; `rankspan report` joins all nodes' folders")
}

/// Each with its first piece of evidence, and its remedy.
fn findings(report: &Report, topic: Topic) -> Vec<String> {
    let lines = report.findings_on(topic).flat_map(|finding| {
        let details =
            finding.evidence.first().cloned().into_iter().chain(finding.remedy(report.seconds));
        [finding.text.clone()].into_iter().chain(details.map(|line| format!("  {line}")))
    });
    report
        .verdict()
        .filter(|_| topic == Topic::Job)
        .map(Into::into)
        .into_iter()
        .chain(lines)
        .collect()
}

fn efficiency(report: &Report) -> Vec<String> {
    let Some(of) = report.profile.efficiency else { return Vec::new() };
    let cores = of.core_use.map(|share| format!("{} of the job's cores computed", percent(share)));
    let [parallel, balance, communication] =
        [of.parallel, of.load_balance, of.communication].map(percent);
    let factors =
        format!("{parallel} parallel = {balance} load balance × {communication} communication");
    cores.into_iter().chain((report.ranks > 1).then_some(factors)).collect()
}

fn functions(report: &Report) -> Vec<String> {
    let own =
        report.functions.iter().filter(|row| row.share >= LEAST_SHARE && row.is_outside_runtime());
    let rows = own.take(TOP).map(|row| {
        let place = row.place().map(|place| format!(" at {place}")).unwrap_or_default();
        format!(
            "{:>10}  {}{place} ({} of the samples)",
            seconds(row.self_seconds),
            row.function,
            percent(row.share)
        )
    });
    rows.collect()
}

fn time(report: &Report) -> Vec<String> {
    let timed = report.profile.operations.iter().filter(|row| row.seconds > 0.0);
    let rows = timed.take(TOP).map(|row| {
        let (time, calls, share) =
            (seconds(row.seconds), counted(row.calls, "call"), percent(row.share));
        format!("{time:>10}  {} ({calls}, {share} of the ranks' time)", row.operation)
    });
    rows.collect()
}

/// By operation and never summed, since a put and the message that carries it are the same bytes.
fn payload(report: &Report) -> Vec<String> {
    let mut moved = Vec::from_iter(report.profile.operations.iter().flat_map(|row| {
        let [out, back] = if row.category == Category::Io.name() {
            ["written", "read"]
        } else {
            ["sent", "received"]
        };
        [(row.sent_bytes, out, &row.operation), (row.received_bytes, back, &row.operation)]
    }));
    moved.retain(|(amount, ..)| *amount > 0);
    moved.sort_by_key(|(amount, ..)| std::cmp::Reverse(*amount));
    let rows = moved.into_iter().take(TOP);
    rows.map(|(amount, verb, name)| format!("{:>10}  {verb} by {name}", bytes(amount))).collect()
}

fn source_lines(report: &Report) -> Vec<String> {
    let timed = report.profile.call_sites.iter().filter(|row| row.seconds > 0.0);
    let rows = timed.take(TOP).filter_map(|row| {
        let (place, name) = (row.site.place()?, &row.site.operation.name);
        let link = if row.site.location.file.is_some() { "in" } else { "calling" };
        Some(format!("{:>10}  {place} {link} {name}", seconds(row.seconds)))
    });
    rows.collect()
}

fn has_all_in_folder(outcome: &Outcome) -> bool {
    let mut stored = outcome.counts.iter().filter(|(signal, _)| signal.is_stored());
    stored.all(|(_, counts)| counts.stored + counts.thinned >= counts.delivered)
        && outcome.counts.values().any(|counts| counts.stored > 0)
}

fn report_command(outcome: &Outcome) -> Option<String> {
    let folder = outcome.destination.folder.as_ref().filter(|_| has_all_in_folder(outcome))?;
    Some(format!("rankspan report {}", shlex::try_quote(&folder.to_string_lossy()).ok()?))
}
