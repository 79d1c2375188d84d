//! Runs of one program at different sizes: how much faster it gets, and what keeps it from that.
//!
//! The problem is taken to be the same in all runs. It reads reports in their JSON form, which is all
//! that is left of a run without a folder.

use super::basis::Basis;
use super::numbers::{largest_first, share};
use super::tables::{self, Cell, Table};
use super::words::{counted, percent, seconds};
use anyhow::{Result, bail, ensure};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};

/// A function or call is listed if it loses this share of the largest run's time.
const NOTABLE: f64 = 0.02;
const MOST_SENTENCES: usize = 3;

/// Its fields are added to those of `report --json`.
#[derive(Serialize)]
pub struct Scaling {
    #[serde(skip)]
    pub headline: String,
    #[serde(rename = "scaling")]
    pub runs: Vec<ScaledRun>,
    #[serde(rename = "scaling_losses")]
    pub losses: Vec<Loss>,
    #[serde(skip)]
    basis: Basis,
}

#[derive(Serialize)]
pub struct ScaledRun {
    pub run: String,
    ranks: u64,
    seconds: f64,
    speedup: f64,
    efficiency: f64,
}

/// A function or a call that takes a rank of the largest run longer than perfect scaling would.
#[derive(Serialize)]
pub struct Loss {
    kind: &'static str,
    name: String,
    /// A rank's mean time in it, in each of the runs.
    seconds: Vec<f64>,
    lost_seconds: f64,
}

#[derive(Deserialize)]
struct Run {
    run: String,
    programs: Vec<String>,
    ranks: u64,
    world_size: Option<u64>,
    basis: String,
    working_seconds: f64,
    functions: Vec<Function>,
    operations: Vec<Operation>,
}

#[derive(Deserialize)]
struct Function {
    function: String,
    self_seconds: f64,
    total_seconds: f64,
    runtime_seconds: f64,
}

#[derive(Deserialize)]
struct Operation {
    operation: String,
    category: String,
    seconds: f64,
}

impl Run {
    /// A run of which some nodes' data is missing still had all of its ranks.
    fn size(&self) -> u64 {
        self.world_size.unwrap_or(0).max(self.ranks)
    }

    /// A rank's mean time in each function outside the runtime, and in each call to the runtime.
    fn times(&self) -> impl Iterator<Item = ((&'static str, &str), f64)> {
        let own = self
            .functions
            .iter()
            .filter(|it| it.runtime_seconds < it.total_seconds - it.self_seconds / 2.0);
        let calls =
            self.operations.iter().filter(|it| !["user", "lifecycle"].contains(&&*it.category));
        let all = (own.map(|it| (("function", &*it.function), it.self_seconds)))
            .chain(calls.map(|it| (("call", &*it.operation), it.seconds)));
        all.map(|(key, seconds)| (key, share(seconds, self.ranks as f64)))
    }
}

impl Scaling {
    pub fn new(reports: &[serde_json::Value]) -> Result<Self> {
        let mut runs: Vec<_> = reports.iter().map(Run::deserialize).collect::<Result<_, _>>()?;
        runs.sort_by_key(Run::size);
        let programs = BTreeSet::from_iter(runs.iter().map(|run| run.programs.join(" + ")));
        ensure!(
            programs.len() <= 1,
            "these are runs of different programs, {}; name runs of one program",
            Vec::from_iter(programs).join(" and ")
        );
        if let Some(Run { run, .. }) = runs.iter().find(|run| run.working_seconds == 0.0) {
            bail!("run {run} has no metrics to compare; repeat it with --out");
        }
        let Some((smallest, largest)) =
            runs.first().zip(runs.last()).filter(|(a, b)| a.size() < b.size())
        else {
            bail!(
                "--scaling needs runs with different numbers of ranks; name a folder or a run for each size"
            );
        };
        let scaled = |run: &Run| {
            let (speedup, ranks) = (smallest.working_seconds / run.working_seconds, run.size());
            let efficiency = speedup * share(smallest.size() as f64, ranks as f64);
            ScaledRun {
                run: run.run.clone(),
                ranks,
                seconds: run.working_seconds,
                speedup,
                efficiency,
            }
        };
        let program =
            programs.first().filter(|name| !name.is_empty()).map_or("the program", |name| name);
        let (count, [least, most]) = (runs.len() as u64, [smallest, largest].map(Run::size));
        Ok(Self {
            headline: format!("{program}: {} on {least} to {most} ranks", counted(count, "run")),
            runs: runs.iter().map(scaled).collect(),
            losses: losses(&runs, smallest, largest),
            basis: if runs.iter().all(|run| run.basis == "exact") {
                Basis::Exact
            } else {
                Basis::Partial
            },
        })
    }

    pub fn sentences(&self) -> Vec<String> {
        let Some((smallest, largest)) = self.runs.first().zip(self.runs.last()) else {
            return Vec::new();
        };
        let [few, many] = [smallest, largest].map(|run| counted(run.ranks, "rank"));
        let whole = format!(
            "On {many} it runs {:.2} times as fast as on {few}, an efficiency of {}.",
            largest.speedup,
            percent(largest.efficiency)
        );
        let of_loss = |Loss { kind, name, seconds: all, lost_seconds }: &Loss| {
            let name = if *kind == "function" { format!("`{name}`") } else { name.clone() };
            format!(
                "{name} does not scale: a rank spends {} in it on {many}, against {} on {few}. That loses {} of the time.",
                seconds(all[all.len() - 1]),
                seconds(all[0]),
                percent(share(*lost_seconds, largest.seconds).min(1.0))
            )
        };
        [whole].into_iter().chain(self.losses.iter().take(MOST_SENTENCES).map(of_loss)).collect()
    }

    /// The tables that have rows.
    pub fn tables(&self) -> Vec<Table> {
        let columns = ["ranks", "work", "speed-up", "efficiency", "run"];
        let runs = Table::new(("Scaling", self.basis), columns, &self.runs, |run| {
            let speedup = Cell(format!("{:.2}", run.speedup), Some(run.speedup));
            let (ranks, work) = (tables::count(run.ranks), tables::seconds(run.seconds));
            [ranks, work, speedup, tables::percent(run.efficiency), tables::text(&run.run)]
        });
        let of_kind = |title, kind| {
            let chosen = self.losses.iter().filter(move |loss| loss.kind == kind);
            Table::new(
                title,
                ["lost", "in the smallest run", "in the largest", kind],
                chosen,
                |loss| {
                    let times =
                        [loss.lost_seconds, loss.seconds[0], loss.seconds[loss.seconds.len() - 1]];
                    let [lost, first, last] = times.map(tables::seconds);
                    [lost, first, last, tables::text(&loss.name)]
                },
            )
        };
        let functions =
            of_kind(("A rank's time in functions that stop scaling", Basis::Stacks), "function");
        let calls = of_kind(("A rank's time in calls that stop scaling", self.basis), "call");
        [runs, functions, calls].into_iter().filter(|table| !table.rows.is_empty()).collect()
    }
}

fn losses(runs: &[Run], smallest: &Run, largest: &Run) -> Vec<Loss> {
    let mut times: BTreeMap<_, Vec<f64>> = BTreeMap::new();
    for (place, run) in runs.iter().enumerate() {
        for (key, seconds) in run.times() {
            times.entry(key).or_insert_with(|| vec![0.0; runs.len()])[place] += seconds;
        }
    }
    // Without the smallest run's samples, every function would seem to be new.
    times.retain(|(kind, _), _| *kind != "function" || !smallest.functions.is_empty());
    let ideal = share(smallest.size() as f64, largest.size() as f64);
    let all = times.into_iter().map(|((kind, name), seconds)| {
        let lost_seconds = seconds[runs.len() - 1] - ideal * seconds[0];
        Loss { kind, name: name.into(), seconds, lost_seconds }
    });
    // Samples vary, so a function that scales to within a tenth of its time is not named.
    let is_notable = |loss: &Loss| {
        loss.lost_seconds >= NOTABLE * largest.working_seconds
            && loss.lost_seconds >= loss.seconds[runs.len() - 1] / 10.0
    };
    largest_first(all.filter(is_notable), |loss| loss.lost_seconds)
}
