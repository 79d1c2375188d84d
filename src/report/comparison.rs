//! What has changed between two runs.

use super::basis::Basis;
use super::numbers::{largest_first, share};
use super::tables::{self, Cell, Table};
use super::words::{self, counted, percent, seconds};
use super::{Report, Topic};
use anyhow::{Result, ensure};
use serde::Serialize;
use std::collections::BTreeMap;

/// A change of less than this share of the longer run is not put into words.
const NOTABLE: f64 = 0.02;
const MOST_SITES: usize = 3;

/// Times are a rank's mean, so that runs of different sizes compare. The largest change comes first.
#[derive(Serialize)]
pub struct Comparison {
    /// The id of the earlier run.
    pub run: String,
    /// Partial if either run lacks metrics.
    pub basis: Basis,
    pub headline: String,
    pub changes: Vec<String>,
    working_seconds: Change,
    efficiency: Vec<Change>,
    categories: Vec<Change>,
    call_sites: Vec<Change>,
    calls: Vec<Change>,
    sent_bytes: Vec<Change>,
}

#[derive(Serialize)]
struct Change {
    name: String,
    before: f64,
    now: f64,
}

/// Pairs up the values of one name. What one run lacks is zero there.
fn changes<I: Iterator<Item = (String, f64)>>(now: I, before: I) -> Vec<Change> {
    let mut pairs: BTreeMap<String, [f64; 2]> = BTreeMap::new();
    for (side, values) in [before, now].into_iter().enumerate() {
        values.for_each(|(name, value)| pairs.entry(name).or_default()[side] += value);
    }
    let all = pairs.into_iter().map(|(name, [before, now])| Change { name, before, now });
    largest_first(all.filter(|it| it.before != it.now), |it| (it.now - it.before).abs())
}

impl Comparison {
    pub fn new(now: &Report, before: &Report) -> Result<Self> {
        let id = &before.run;
        ensure!(
            now.run != *id,
            "both are run {id}; give --against another folder, or the id of another run{}",
            now.other_runs.first().map(|other| format!(", such as {other}")).unwrap_or_default()
        );
        for Report { run, profile, .. } in [now, before] {
            ensure!(
                !profile.rank_times.is_empty(),
                "run {run} has no metrics to compare; repeat it with --out"
            );
        }
        let compare = |values: fn(&Report) -> Vec<(String, f64)>| {
            changes(values(now).into_iter(), values(before).into_iter())
        };
        let efficiencies =
            now.profile.efficiency.zip(before.profile.efficiency).map(|(now, before)| {
                [
                    ("parallel", before.parallel, now.parallel),
                    ("load balance", before.load_balance, now.load_balance),
                    ("communication", before.communication, now.communication),
                ]
                .map(|(name, before, now)| Change {
                    name: name.into(),
                    before,
                    now,
                })
            });
        let mut comparison = Self {
            basis: if now.basis == Basis::Exact { before.basis } else { now.basis },
            run: id.clone(),
            headline: before.headline(),
            changes: Vec::new(),
            working_seconds: Change {
                name: "work".into(),
                before: before.working_seconds,
                now: now.working_seconds,
            },
            efficiency: efficiencies.into_iter().flatten().collect(),
            categories: compare(|of| {
                let rows = of.profile.categories.iter();
                rows.map(|row| (row.category.into(), row.seconds / of.ranks as f64)).collect()
            }),
            call_sites: compare(|of| {
                let rows = of.profile.call_sites.iter();
                rows.map(|row| (row.site.to_string(), row.seconds / of.ranks as f64)).collect()
            }),
            calls: compare(|of| {
                let rows = of.profile.operations.iter();
                rows.map(|row| (row.operation.clone(), row.calls as f64)).collect()
            }),
            sent_bytes: compare(|of| {
                let rows = of.profile.operations.iter();
                rows.map(|row| (row.operation.clone(), row.sent_bytes as f64)).collect()
            }),
        };
        comparison.changes = comparison.in_words(now, before);
        Ok(comparison)
    }

    fn in_words(&self, now: &Report, before: &Report) -> Vec<String> {
        let work = &self.working_seconds;
        let least = NOTABLE * work.now.max(work.before);
        let verdict = match work.now - work.before {
            more if more.abs() <= least => "about the same".into(),
            more if more > 0.0 => format!("{} longer", percent(share(more, work.before))),
            more => format!("{} shorter", percent(share(-more, work.before))),
        };
        let (took, had_taken) = (seconds(work.now), seconds(work.before));
        let mut said = vec![format!("The work took {took}, against {had_taken}: {verdict}.")];
        if now.programs != before.programs {
            let [now, before] = [now, before].map(|it| it.programs.join(" + "));
            said.insert(
                0,
                format!("These are runs of different programs, {now} against {before}."),
            );
        }
        if now.ranks != before.ranks {
            said.push(format!(
                "It ran on {}, against {}.",
                counted(now.ranks as u64, "rank"),
                before.ranks
            ));
        }
        said.extend(match (before.late_rank, now.late_rank) {
            (None, None) => None,
            (Some(old), None) => Some(format!("Rank {old} was late, and now none stands out.")),
            (None, Some(new)) => Some(format!("Rank {new} is late, where none stood out.")),
            (Some(old), Some(new)) if old == new => Some(format!("Rank {new} is still late.")),
            (Some(old), Some(new)) => Some(format!("Rank {new} is late, where rank {old} was.")),
        });
        let moved = self.efficiency.iter().filter(|it| (it.now - it.before).abs() > NOTABLE);
        said.extend(moved.map(|Change { name, before, now }| {
            format!("The {name} efficiency went from {} to {}.", percent(*before), percent(*now))
        }));
        let computing = self.categories.iter().filter(|it| it.name == "compute");
        let places = computing.map(|it| (it, "computing".into()));
        let places = places.chain(
            self.call_sites.iter().take(MOST_SITES).map(|it| (it, format!("in {}", it.name))),
        );
        for (Change { before, now, .. }, place) in
            places.filter(|(it, _)| (it.now - it.before).abs() > least)
        {
            said.push(format!(
                "A rank spends {} {place}, against {}.",
                seconds(*now),
                seconds(*before)
            ));
        }
        for (label, one, other) in [("New", now, before), ("Gone", before, now)] {
            let only = one.findings_on(Topic::Job).filter(|finding| {
                !finding.kind.ends_with("late_rank")
                    && other.findings.iter().all(|it| it.kind != finding.kind)
            });
            said.extend(only.map(|finding| format!("{label}: {}", finding.text)));
        }
        said
    }

    /// The tables that have rows.
    pub fn tables(&self) -> Vec<Table> {
        type Show = fn(f64) -> String;
        let count: Show = |count| indicatif::HumanCount(count as u64).to_string();
        let bytes: Show = |bytes| words::bytes(bytes as u64);
        let kinds: [(_, _, &[Change], Show); 5] = [
            ("Change in efficiency", "efficiency", &self.efficiency, percent),
            ("Change in a rank's time, by category", "category", &self.categories, seconds),
            ("Change in a rank's time, by call site", "call site", &self.call_sites, seconds),
            ("Change in calls", "operation", &self.calls, count),
            ("Change in bytes sent", "operation", &self.sent_bytes, bytes),
        ];
        let filled = kinds.into_iter().filter(|(_, _, rows, _)| !rows.is_empty());
        let tables = filled.map(|(title, subject, rows, show)| {
            Table::new((title, self.basis), ["before", "now", "change", subject], rows, |row| {
                let (cell, more) = (|value| Cell(show(value), Some(value)), row.now - row.before);
                let change = format!("{}{}", if more < 0.0 { '-' } else { '+' }, show(more.abs()));
                [cell(row.before), cell(row.now), Cell(change, Some(more)), tables::text(&row.name)]
            })
        });
        tables.collect()
    }
}
