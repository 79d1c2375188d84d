//! The lines that `run` and `import` end with: the short form of a report.

use super::deliveries::deliveries;
use crate::agent::summary::Summary;
use crate::export::resource::Run;
use crate::model::{printable, say};
use crate::report::Report;
use crate::report::words::{self, bytes, counted, percent, seconds};
use reqwest::Url;
use std::collections::BTreeSet;
use std::io::Write;
use std::ops::Range;

/// Rows under each heading.
const TOP: usize = 3;
/// A dashboard's time reaches this far beyond the job's, to take in its first and last metrics.
const LINK_MARGIN_MS: i64 = 10_000;

#[derive(clap::Args)]
pub struct Grafana {
    /// Grafana's address, for a link to the job's dashboard
    #[arg(long, value_name = "URL", value_parser = parse_address)]
    grafana: Option<Url>,
}

fn parse_address(text: &str) -> Result<Url, &'static str> {
    let address = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    address.ok_or("write it like http://grafana:3000")
}

impl Grafana {
    /// Prints the link for a job that is starting, or, given its period, for one that has ended.
    pub fn print_link(&self, run: &Run, period: Option<&Range<u64>>) {
        let Some(mut link) = self.grafana.clone() else { return };
        // Job logs are read by others.
        let _ = (link.set_username(""), link.set_password(None));
        link.set_path(&format!("{}/d/rankspan-job", link.path().trim_end_matches('/')));
        let now = jiff::Timestamp::now().as_millisecond();
        let milliseconds = |ns: u64| (ns / 1_000_000) as i64;
        let start = period.map_or(now, |period| milliseconds(period.start));
        let (from, to) =
            (start - LINK_MARGIN_MS, period.map(|it| milliseconds(it.end) + LINK_MARGIN_MS));
        link.query_pairs_mut().extend_pairs([
            ("var-job", run.job.clone()),
            ("var-run", run.id.clone()),
            ("from", from.to_string()),
            ("to", to.map_or("now".into(), |to| to.to_string())),
        ]);
        say(format_args!("dashboard: {link}"));
    }
}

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
    let has_all = summary.outcome.tallies.iter().all(|tally| tally.stored >= tally.delivered);
    let has_any = summary.outcome.tallies.iter().any(|tally| tally.stored > 0);
    let folder = summary.outcome.destination.folder.as_ref().filter(|_| has_all && has_any)?;
    Some(format!("rankspan report {}", shlex::try_quote(&folder.to_string_lossy()).ok()?))
}
