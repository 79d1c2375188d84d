//! The lines that `run` and `import` end with.

use crate::agent::summary::Summary;
use crate::export::{Outcome, Signal};
use crate::model::{Direction, printable};
use indicatif::{BinaryBytes, HumanCount};
use std::collections::BTreeMap;
use std::io::Write;

/// Rows under each heading.
const TOP: usize = 3;

pub fn print(summary: &Summary, notes: &[String]) {
    let sections = [
        ("computing", computing(summary)),
        ("time", time(summary)),
        ("bytes", bytes(summary)),
        ("lines", source_lines(summary)),
        ("dropped", dropped(summary)),
        ("input", notes.to_vec()),
        ("output", deliveries(&summary.outcome)),
    ];
    let mut text = format!("rankspan: {}\n", printable(&headline(summary)));
    for (heading, rows) in sections {
        for (place, row) in rows.iter().enumerate() {
            text +=
                &format!("  {:<10} {}\n", if place == 0 { heading } else { "" }, printable(row));
        }
    }
    let _ = std::io::stderr().write_all(text.as_bytes());
}

fn headline(summary: &Summary) -> String {
    let seen = summary.compute_seconds.len() as u64;
    let ranks = match summary.world_size {
        Some(size) if u64::from(size) > seen => format!("{seen} of {size} ranks"),
        _ => counted(seen, "rank"),
    };
    let kept = if summary.exported_steps < summary.steps {
        format!(" ({} kept)", HumanCount(summary.exported_steps))
    } else {
        String::new()
    };
    let program = summary.program.as_ref().map(|name| format!("{name}, ")).unwrap_or_default();
    let length = seconds((summary.period.end - summary.period.start) as f64 * 1e-9);
    format!(
        "{program}job {}: {ranks}, {}{kept} in {length}",
        summary.job,
        counted(summary.steps, "step")
    )
}

/// The rank that computes longest is the one that the others wait for.
fn computing(summary: &Summary) -> Vec<String> {
    let mut ranks = summary.compute_seconds.clone();
    ranks.sort_by(|(_, a), (_, b)| a.total_cmp(b));
    let [(least_rank, least), .., (most_rank, most)] = ranks[..] else { return Vec::new() };
    vec![format!(
        "longest on rank {most_rank} ({}), shortest on rank {least_rank} ({})",
        seconds(most),
        seconds(least)
    )]
}

fn time(summary: &Summary) -> Vec<String> {
    let timed = summary
        .totals
        .operations
        .iter()
        .filter_map(|(operation, of)| Some(((operation, of.count), of.seconds?)));
    let row = |((operation, count), time): ((&crate::model::Operation, u64), f64)| {
        let share = 100.0 * time / summary.totals.lifetime_seconds.max(f64::MIN_POSITIVE);
        format!(
            "{:>10}  {} ({}, {share:.0}% of the ranks' time)",
            seconds(time),
            operation.name,
            counted(count, "call")
        )
    };
    largest(timed).map(row).collect()
}

/// By operation and never summed, since a put and the message that carries it are the same bytes.
fn bytes(summary: &Summary) -> Vec<String> {
    let moved = summary.totals.operations.iter().flat_map(|(operation, of)| {
        Direction::BOTH
            .map(|direction| ((&operation.name, direction), of.bytes[direction as usize] as f64))
    });
    let row = |((name, direction), bytes): ((&String, Direction), f64)| {
        let verb = if direction == Direction::Transmit { "sent" } else { "received" };
        format!("{:>10}  {verb} by {name}", BinaryBytes(bytes as u64).to_string())
    };
    largest(moved).map(row).collect()
}

fn source_lines(summary: &Summary) -> Vec<String> {
    let mut lines: BTreeMap<_, f64> = BTreeMap::new();
    for (site, time) in &summary.totals.site_seconds {
        if let Some(place) = site.location.short() {
            *lines.entry((place, &site.operation.name)).or_default() += time;
        }
    }
    largest(lines)
        .map(|((place, name), time)| format!("{:>10}  {place} in {name}", seconds(time)))
        .collect()
}

fn dropped(summary: &Summary) -> Vec<String> {
    let spans = summary.totals.dropped.iter();
    spans
        .map(|(reason, &spans)| format!("{}: {}", counted(spans, "span"), reason.explanation()))
        .collect()
}

/// Where each signal went, and how to deliver what is left.
pub fn deliveries(outcome: &Outcome) -> Vec<String> {
    let (mut rows, mut stored) = (Vec::new(), Vec::new());
    for ((signal, tally), endpoint) in
        Signal::BOTH.into_iter().zip(&outcome.tallies).zip(&outcome.destination.endpoints)
    {
        let amount =
            |count: u64| (count > 0).then(|| format!("{} {}", HumanCount(count), signal.items()));
        if let Some(endpoint) = endpoint {
            rows.extend(
                amount(tally.delivered).map(|amount| format!("{amount} sent to {endpoint}")),
            );
            rows.extend(
                amount(tally.rejected).map(|amount| format!("{amount} rejected by {endpoint}")),
            );
            rows.extend(
                amount(tally.undelivered)
                    .map(|amount| format!("{amount} not delivered to {endpoint}")),
            );
        }
        rows.extend(
            amount(tally.lost)
                .map(|amount| format!("{amount} lost, because the folder could not take them")),
        );
        stored.extend(amount(tally.stored));
    }
    if let Some(folder) = outcome.destination.folder.as_ref().filter(|_| !stored.is_empty()) {
        let folder = folder.to_string_lossy();
        rows.push(format!("{} in {folder}", stored.join(" and ")));
        if outcome
            .tallies
            .iter()
            .any(|tally| tally.stored > tally.delivered + tally.rejected || tally.undelivered > 0)
        {
            let quoted = shlex::try_quote(&folder).unwrap_or_default();
            rows.push(format!("to deliver them: rankspan send --endpoint URL {quoted}"));
        }
    }
    rows
}

fn largest<K>(items: impl IntoIterator<Item = (K, f64)>) -> impl Iterator<Item = (K, f64)> {
    let mut items: Vec<_> = items.into_iter().filter(|(_, size)| *size > 0.0).collect();
    items.sort_by(|(_, a), (_, b)| b.total_cmp(a));
    items.into_iter().take(TOP)
}

fn counted(count: u64, thing: &str) -> String {
    format!("{} {thing}{}", HumanCount(count), if count == 1 { "" } else { "s" })
}

/// To three digits, in a unit that suits it.
fn seconds(seconds: f64) -> String {
    let units = [(1.0, "s"), (1e-3, "ms"), (1e-6, "µs")];
    let (size, unit) = units.into_iter().find(|(size, _)| seconds >= *size).unwrap_or((1e-9, "ns"));
    let value = seconds / size;
    let decimals = usize::from(value < 100.0) + usize::from(value < 10.0);
    format!("{value:.decimals$} {unit}")
}
