//! The lines that `run` and `import` end with: the short form of a report.

use super::deliveries::deliveries;
use crate::agent::Summary;
use crate::model::printable;
use crate::report::Report;
use crate::report::words::{self, bytes, counted, percent, seconds};
use std::collections::BTreeSet;
use std::io::Write;

/// Rows under each heading.
const TOP: usize = 3;

pub fn print(summary: &Summary, notes: &[String]) {
    let report = Report::of_summary(summary);
    let sections = [
        ("ranks", Vec::from_iter(scope(&report))),
        ("findings", findings(&report)),
        ("efficiency", efficiency(&report)),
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

/// Each with its first piece of evidence.
fn findings(report: &Report) -> Vec<String> {
    let lines = report.findings.iter().flat_map(|finding| {
        let evidence = finding.evidence.first().map(|evidence| format!("  {evidence}"));
        [finding.text.clone()].into_iter().chain(evidence)
    });
    lines.collect()
}

fn efficiency(report: &Report) -> Vec<String> {
    let of_several = report.profile.efficiency.filter(|_| report.ranks > 1);
    Vec::from_iter(of_several.map(|of| {
        let [parallel, balance, communication] =
            [of.parallel, of.load_balance, of.communication].map(percent);
        format!("{parallel} parallel = {balance} load balance × {communication} communication")
    }))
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
        [(row.sent_bytes, "sent", &row.operation), (row.received_bytes, "received", &row.operation)]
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
        .values()
        .all(|counts| counts.stored + counts.thinned >= counts.delivered);
    let has_any = summary.outcome.counts.values().any(|counts| counts.stored > 0);
    let folder = summary.outcome.destination.folder.as_ref().filter(|_| has_all && has_any)?;
    Some(format!("rankspan report {}", shlex::try_quote(&folder.to_string_lossy()).ok()?))
}
