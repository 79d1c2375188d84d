//! OpenMP: LLVM's runtime through OMPT, under a program that gcc has built, and GNU's without it.

use super::{compile, line};
use crate::support::{Finished, Sandbox, Telemetry};

fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    compile(&sandbox, "gcc", "openmp.c", "-fopenmp -c");
    Finished::of(sandbox.command("gcc").args(["openmp.o", "-l:libomp.so.5", "-o", "app"]))
        .expect_code(0);
    sandbox
}

fn run(sandbox: &Sandbox, command: &str) -> (Telemetry, Finished) {
    sandbox.export("run --sample all", |run| run.arg("--").args(command.split(' ')))
}

/// In parallel regions, at their barriers, and in serial code.
fn seconds(telemetry: &Telemetry) -> [f64; 3] {
    ["omp parallel", "omp barrier", "omp serial"].map(|name| {
        let points = telemetry.latest("hpc.operation.time", "hpc.runtime.name=openmp").into_iter();
        points.filter(|it| it.attributes["hpc.operation.name"] == name).map(|it| it.value).sum()
    })
}

#[test]
#[ignore = "needs LLVM's libomp"]
fn time_is_split_into_regions_barriers_and_serial_code_and_all_of_it_is_computing() {
    let (telemetry, finished) = run(&sandbox(), "./app asleep");
    let [parallel, barrier, serial] = seconds(&telemetry);
    assert!(parallel >= 1.0 && barrier > 0.7 && serial >= 0.5, "{parallel} {barrier} {serial}");
    assert!(telemetry.total("hpc.compute.time", "") >= parallel + barrier + serial);
    assert_eq!(telemetry.named("omp parallel").len(), 5);
    finished.says(&format!("{} in omp barrier", line("openmp.c", "asleep")));
}

#[test]
#[ignore = "needs LLVM's libomp"]
fn tasks_that_run_within_a_barrier_are_no_waiting() {
    let [parallel, barrier, _] = seconds(&run(&sandbox(), "./app tasks").0);
    assert!(parallel >= 1.0 && barrier < parallel / 2.0, "{parallel} {barrier}");
}

#[test]
#[ignore = "needs LLVM's libomp"]
fn every_outermost_region_is_counted() {
    let (telemetry, finished) = run(&sandbox(), "./app small");
    let counts = telemetry.latest("hpc.operations", "hpc.runtime.name=openmp");
    assert_eq!(Vec::from_iter(counts.iter().map(|it| it.value)), [1_000.0; 3]);
    assert_eq!(finished.stdout, "2000\n");
}

#[test]
#[ignore = "needs LLVM's libomp"]
fn the_users_own_tool_keeps_working_however_it_is_loaded() {
    let sandbox = sandbox();
    compile(&sandbox, "gcc", "other_tools.c", "-shared -fPIC -o tool.so");
    for variable in ["OMP_TOOL_LIBRARIES", "LD_PRELOAD"] {
        let mut run = sandbox.rankspan("run -- ./app small");
        let finished = Finished::of(run.env(variable, sandbox.path("tool.so"))).expect_code(0);
        assert_eq!(finished.stdout, "2000\nthe other tool saw 3000\n");
    }
}

#[test]
#[ignore = "needs LLVM's libomp"]
fn a_helper_in_a_job_script_does_not_become_a_rank() {
    let sandbox = sandbox();
    sandbox.write("job", "./app small; true");
    run(&sandbox, "sh job").1.says("nothing was traced");
}

#[test]
fn with_gnus_runtime_the_stacks_are_sampled() {
    let sandbox = Sandbox::new();
    compile(&sandbox, "gcc", "openmp.c", "-fopenmp -o app");
    let (_, finished) = run(&sandbox, "./app asleep");
    finished.says("app, job ").says("1 rank");
    let report = Finished::of(&mut sandbox.rankspan("report --json out0")).stdout;
    assert!(
        report.contains("\"function\": \"asleep") || report.contains("\"function\":\"asleep"),
        "{report}"
    );
}
