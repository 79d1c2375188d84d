//! The lines that `run` and `import` end with.

use super::deliveries::deliveries;
use crate::agent::summary::Summary;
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
