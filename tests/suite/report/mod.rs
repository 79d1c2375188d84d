//! `rankspan report`: its findings, its folders, and each of its forms.

mod as_root;
mod causes;
mod findings;
mod folders;
mod format1;
mod forms;
mod kernel;
mod long_runs;
mod nodes;
mod page;
mod scaling;
mod stacks;

use crate::support::folder::requests;
use crate::support::mpi::{Mpi, source};
use crate::support::{Finished, Sandbox, example_traces};
use serde_json::Value;

/// What `report --json` printed.
struct Report(Value);

impl Report {
    #[track_caller]
    fn of(sandbox: &Sandbox, words: &str) -> Self {
        Self(serde_json::from_str(&text(sandbox, &format!("--json {words}"))).unwrap())
    }

    fn list(&self, key: &str) -> &[Value] {
        self.0[key].as_array().unwrap()
    }

    fn kinds(&self) -> Vec<&str> {
        self.list("findings").iter().map(|finding| finding["kind"].as_str().unwrap()).collect()
    }

    /// A finding of this kind has all these phrases in its text or its evidence.
    #[track_caller]
    fn finds(&self, kind: &str, phrases: &[&str]) -> &Self {
        let all = self.list("findings").iter().filter(|finding| finding["kind"] == kind);
        let mut texts = all.map(Value::to_string);
        let is_found = texts.any(|text| phrases.iter().all(|phrase| text.contains(phrase)));
        assert!(is_found, "no {kind} with {phrases:?} in {:#}", self.0["findings"]);
        self
    }

    #[track_caller]
    fn lacks(&self, kind: &str) -> &Self {
        assert!(!self.kinds().contains(&kind), "{kind} in {:#}", self.0["findings"]);
        self
    }
}

#[track_caller]
fn text(sandbox: &Sandbox, words: &str) -> String {
    Finished::of(&mut sandbox.rankspan(&format!("report {words}"))).expect_code(0).stdout
}

/// Imports the GASNet example, in which rank 2 of 4 is late.
fn import_example(sandbox: &Sandbox, options: &str) {
    let mut import = sandbox.rankspan(&format!("import {options}"));
    Finished::of(import.args(example_traces())).expect_code(0);
}

/// Runs four ranks of `troubles.c` into a folder that is named after the trouble, the first word.
fn run_with(trouble: &str, mpi: Mpi, sandbox: &Sandbox) -> Finished {
    mpi.compile(sandbox, &source("troubles.c"), "");
    let folder = trouble.split(' ').next().unwrap();
    let mut run = sandbox.rankspan(&format!("run --out {folder} --"));
    Finished::of(mpi.launch(&mut run, &format!("-n 4 ./app {trouble}"))).expect_code(0)
}

/// `troubles.c:21`, for the line that ends with this comment.
fn line(comment: &str) -> String {
    let text = std::fs::read_to_string(source("troubles.c")).unwrap();
    let place = text.lines().position(|line| line.ends_with(&format!("// {comment}")));
    format!("troubles.c:{}", place.unwrap() + 1)
}

fn as_lines<'a>(requests: impl IntoIterator<Item = &'a Value>) -> String {
    requests.into_iter().map(|request| format!("{request}\n")).collect()
}

/// A PICL trace of a ring. In each step a rank computes for a millisecond, or `late` for three, and
/// then sends 512 bytes to the next, receives, and joins a barrier. Times are microseconds.
pub fn ring(ranks: u32, steps: u32, late: Option<u32>) -> String {
    let work = |rank| if Some(rank) == late { 3000 } else { 1000 };
    let (length, mut lines) = (late.map_or(1000, work) + 100, Vec::new());
    for (step, rank) in (0..steps).flat_map(|step| (0..ranks).map(move |rank| (step, rank))) {
        let (next, previous) = ((rank + 1) % ranks, (rank + ranks - 1) % ranks);
        let (sent, received) = (work(rank) + 10, work(rank).max(work(previous)) + 30);
        let events = [
            (work(rank), "-3 -21", format!("4 2 512 7 {next} 0")),
            (sent, "-4 -21", "0".into()),
            (sent + 10, "-3 -52", format!("2 2 7 {previous}")),
            (received, "-4 -52", format!("3 2 512 7 {previous}")),
            (received + 10, "-3 -402", "0".into()),
            (length, "-4 -402", "0".into()),
        ];
        let start = (step == 0).then(|| (0, "-3 -901", "0".into()));
        let started = (step == 0).then(|| (0, "-4 -901", "0".into()));
        for (time, event, data) in start.into_iter().chain(started).chain(events) {
            let time = step * length + time;
            lines.push((time, format!("{event} {:.6} {rank} 0 {data}\n", f64::from(time) / 1e6)));
        }
    }
    lines.sort_by_key(|(time, _)| *time);
    lines.into_iter().map(|(_, line)| line).collect()
}

fn import_ring(sandbox: &Sandbox, folder: &str, trace: &str) {
    sandbox.write("ring.trf", trace);
    Finished::of(&mut sandbox.rankspan(&format!("import ring.trf --out {folder}"))).expect_code(0);
}
