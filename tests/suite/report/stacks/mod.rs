//! Stack samples name the function and the line of a cause.

mod exports;
mod languages;
mod permissions;

use super::Report;
use crate::support::job::Job;
use crate::support::mpi::{Mpi, source, under_both};
use crate::support::{Finished, Sandbox, eventually, repository};
use serde_json::{Value, json};
use std::path::{Path, PathBuf};
use std::process::Command;

fn program(name: &str) -> PathBuf {
    repository().join("tests/programs/stacks").join(name)
}

/// The number of the line that ends with this word as its comment.
fn line_in(source: &Path, comment: &str) -> usize {
    let text = std::fs::read_to_string(source).unwrap();
    let ends = ["//", "#", "!"].map(|mark| format!("{mark} {comment}"));
    text.lines().position(|line| ends.iter().any(|end| line.ends_with(end))).unwrap() + 1
}

fn line(comment: &str) -> usize {
    line_in(&source("functions.c"), comment)
}

/// A sandbox whose `app` is `functions.c`. It keeps its calls, which an optimiser would turn into jumps.
fn with_app(mpi: Mpi, flags: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    mpi.compile(
        &sandbox,
        &source("functions.c"),
        &format!("-fopenmp -fno-optimize-sibling-calls {flags}"),
    );
    sandbox
}

/// `rankspan run`, without the privileges that let the kernel's own time be sampled.
fn unprivileged(sandbox: &Sandbox, options: &str) -> Command {
    let mut run = sandbox.command("unshare");
    run.args(["--user", "--map-current-user", env!("CARGO_BIN_EXE_rankspan"), "run"]);
    run.args(options.split_whitespace()).arg("--");
    run
}

fn run(sandbox: &Sandbox, mpi: Mpi, mode: &str) -> (Report, Finished) {
    let mut run = unprivileged(sandbox, &format!("--out {mode} --stuck-after 3s --on-stuck abort"));
    let finished = Finished::of(mpi.launch(&mut run, &format!("-n 2 ./app {mode}")));
    (Report::of(sandbox, mode), finished)
}

impl Report {
    #[track_caller]
    fn finding(&self, kind: &str) -> &Value {
        let found = self.list("findings").iter().find(|finding| finding["kind"] == kind);
        found.unwrap_or_else(|| panic!("no {kind} in {:#}", self.0["findings"]))
    }

    #[track_caller]
    fn places(&self, kind: &str, function: &str, line: usize) -> &Self {
        let found = self.finding(kind);
        assert_eq!(
            json!([found["ranks"], found["function"], found["line"]]),
            json!([[1], function, line]),
            "{found:#}"
        );
        self
    }

    #[track_caller]
    fn function(&self, name: &str) -> &Value {
        let found = self.list("functions").iter().find(|row| row["function"] == name);
        found.unwrap_or_else(|| panic!("no {name} in {:#}", self.0["functions"]))
    }
}

under_both! {
    a_late_rank_gets_its_function_also_when_that_is_inlined,
    a_rank_that_hangs_outside_mpi_gets_its_function_and_all_stacks_are_shown,
}

fn a_late_rank_gets_its_function_also_when_that_is_inlined(mpi: Mpi) {
    let sandbox = with_app(mpi, "-O2");
    let (report, finished) = run(&sandbox, mpi, "computes");
    let place = format!(
        "of it in `rebuild_neighbours` (functions.c:{}), called from `step`.",
        line("rebuild")
    );
    report
        .places("late_rank", "rebuild_neighbours", line("rebuild"))
        .finds("late_rank", &[" a step, ", &place]);
    finished.expect_code(0).says(&place);
    assert_eq!(report.0["stack_samples"]["truncated"], 0);
    let seconds = |function, key: &str| report.function(function)[key].as_f64().unwrap();
    assert!(
        seconds("step", "runtime_seconds") > 0.0 && seconds("forces", "runtime_seconds") == 0.0
    );
    assert!(seconds("step", "total_seconds") > seconds("arithmetic", "self_seconds"));

    let files = walkdir::WalkDir::new(sandbox.path("computes")).min_depth(1).into_iter().flatten();
    let all =
        Finished::of(sandbox.command("zcat").arg("-f").args(files.map(|it| it.into_path()))).stdout;
    assert!(
        all.contains("hpc.function.time")
            && all.contains("long_steps")
            && !all.contains("on-the-stack")
    );
}

fn a_rank_that_hangs_outside_mpi_gets_its_function_and_all_stacks_are_shown(mpi: Mpi) {
    let sandbox = with_app(mpi, "-O1");
    for (mode, function, comment) in
        [("loops", "converge", "loop"), ("reads", "read_input", "read")]
    {
        let (report, finished) = run(&sandbox, mpi, mode);
        let lines = [
            format!("{function} (functions.c:{})", line(comment)),
            format!("rank 0: step (functions.c:{}) > MPI_Barrier", line("barrier")),
        ];
        report
            .places("stuck", function, line(comment))
            .finds("stuck", &["ranks 0-1: main", &lines[0], &lines[1]]);
        finished.says(&lines[0]).says(&lines[1]);
    }
}

#[test]
#[ignore = "needs Open MPI"]
fn a_rank_that_sleeps_gets_its_function_with_frame_pointers_and_without() {
    for flags in ["-O0", "-O2"] {
        let sandbox = with_app(Mpi::OpenMpi, flags);
        let (report, _) = run(&sandbox, Mpi::OpenMpi, "sleeps");
        report
            .places("late_rank", "wait_for_licence", line("sleep"))
            .finds("late_rank", &["called from `step`", "in `usleep`"]);
    }
}

#[test]
#[ignore = "needs Open MPI, and hardware breakpoints"]
fn a_rank_that_writes_a_file_gets_its_function_without_privileges() {
    let sandbox = with_app(Mpi::OpenMpi, "-O2");
    run(&sandbox, Mpi::OpenMpi, "writes").0.places("file_io", "dump_state", line("write"));
}

#[test]
#[ignore = "needs Open MPI"]
fn no_call_of_a_sampled_rank_is_interrupted() {
    let sandbox = with_app(Mpi::OpenMpi, "-O2");
    let mut run = sandbox.rankspan("run --out out --stacks 997 --");
    Finished::of(Mpi::OpenMpi.launch(&mut run, "-n 2 ./app polls")).expect_code(0);
    assert!(
        Report::of(&sandbox, "out").function("wait_for_events")["total_seconds"].as_f64()
            > Some(1.0)
    );
}

#[test]
#[ignore = "needs Open MPI"]
fn ctl_switches_stacks_on_and_top_shows_the_function() {
    let sandbox = with_app(Mpi::OpenMpi, "-O2");
    let mut run = sandbox.rankspan("run --out out --stacks off --");
    let job = Job::start(Mpi::OpenMpi.launch(&mut run, "-n 1 ./app waits"));
    let rank = || {
        let top = Finished::of(&mut sandbox.rankspan("top --json")).stdout;
        serde_json::from_str::<Value>(&top).unwrap_or_default()["ranks"][0].clone()
    };
    eventually("the rank has run for a while", || {
        (rank()["compute_seconds"].as_f64() > Some(1.0)).then_some(())
    });
    assert_eq!(rank()["function"], Value::Null);
    Finished::of(&mut sandbox.rankspan("ctl set stacks=fast"))
        .expect_code(2)
        .says("not a rate for stacks");
    Finished::of(&mut sandbox.rankspan("ctl set stacks=97")).expect_code(0);
    eventually("top shows the function", || (rank()["function"] == "arithmetic").then_some(()));
    job.stop(&sandbox);
}
