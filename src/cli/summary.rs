//! The lines that `run` and `import` end with: the short form of a report.

use super::deliveries::deliveries;
use crate::agent::Summary;
use crate::model::{Category, printable, say};
use crate::report::words::{self, bytes, counted, percent, seconds};
use crate::report::{Finding, Report, Topic};
use std::collections::BTreeSet;
use std::io::Write;

/// Rows under each heading.
const TOP: usize = 3;
/// A function is listed from this share of the samples on.
const LEAST_SHARE: f64 = 0.02;
const FAULTS: [&str; 3] = ["rank_died", "deadlock", "stuck"];

/// With `is_quiet`, only what ended or hung the job, and what was not delivered.
pub fn print(summary: &Summary, notes: &[String], is_quiet: bool) {
    let report = match Report::of_summary(summary) {
        Ok(report) => report,
        Err(error) => return say(format_args!("cannot sum the run up: {error:#}")),
    };
    if is_quiet {
        let is_fault = |finding: &&Finding| FAULTS.contains(&finding.kind);
        let faults = report.findings.iter().filter(is_fault).map(|finding| finding.text.clone());
        let undelivered =
            deliveries(&summary.outcome).into_iter().filter(|_| !summary.outcome.is_complete());
        return faults.chain(notes.iter().cloned()).chain(undelivered).for_each(say);
    }
    let sections = [
        ("ranks", Vec::from_iter(scope(&report))),
        ("findings", findings(&report, Topic::Job)),
        ("gaps", findings(&report, Topic::Data)),
        ("efficiency", efficiency(&report)),
        ("functions", functions(&report)),
        ("time", time(&report)),
        ("bytes", payload(&report)),
        ("lines", source_lines(&report)),
        ("input", notes.to_vec()),
        ("output", deliveries(&summary.outcome)),
        ("more", Vec::from_iter(report_command(summary))),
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

/// The late rank may well be on another node.
fn scope(report: &Report) -> Option<String> {
    let here =
        || words::ranks(BTreeSet::from_iter(report.profile.rank_times.iter().map(|it| it.rank)));
    let is_part = report.world_size.is_some_and(|size| size as usize > report.ranks);
    is_part
        .then(|| format!("this covers only {}; `rankspan report` joins all nodes' folders", here()))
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

fn report_command(summary: &Summary) -> Option<String> {
    let has_all = summary
        .outcome
        .counts
        .iter()
        .filter(|(signal, _)| signal.is_stored())
        .all(|(_, counts)| counts.stored + counts.thinned >= counts.delivered);
    let has_any = summary.outcome.counts.values().any(|counts| counts.stored > 0);
    let folder = summary.outcome.destination.folder.as_ref().filter(|_| has_all && has_any)?;
    Some(format!("rankspan report {}", shlex::try_quote(&folder.to_string_lossy()).ok()?))
}
