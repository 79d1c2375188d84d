//! Why a rank is late, where the kernel can say, and what a trace cannot see.

use super::{Report, run_with};
use crate::support::mpi::{Mpi, source};
use crate::support::scenario::{Scenario, scenario_sandbox};
use crate::support::{Finished, Sandbox, repository};
use rustix::thread::{CpuSet, sched_getaffinity};

#[test]
#[ignore = "needs Open MPI"]
fn ranks_that_are_bound_to_one_core_are_a_finding() {
    let sandbox = Sandbox::new();
    Mpi::OpenMpi.compile(&sandbox, &repository().join("examples/halo.c"), "-O2");
    let allowed = sched_getaffinity(None).unwrap();
    let core = (0..CpuSet::MAX_CPU).find(|core| allowed.is_set(*core)).unwrap();
    let mut run = sandbox.rankspan("run --out one --");
    let words = format!("--bind-to none -n 2 taskset -c {core} ./app 30");
    let sentence = format!("Ranks 0-1 are bound to one core, number {core} of");
    Finished::of(Mpi::OpenMpi.launch(&mut run, &words)).expect_code(0).says(&sentence);
    Report::of(&sandbox, "one").finds("shared_cores", &[&sentence, "the kernel took it from them"]);
}

#[test]
#[ignore = "needs Open MPI"]
fn a_rank_that_is_late_without_using_its_core_is_said_to_sleep() {
    let sandbox = Sandbox::new();
    run_with("late", Mpi::OpenMpi, &sandbox);
    Report::of(&sandbox, "late").finds("late_rank", &["not for lack of a core"]);
}

#[test]
#[ignore = "needs Open MPI"]
fn a_library_that_communicates_unseen_is_named() {
    let sandbox = Sandbox::new();
    Mpi::OpenMpi.compile(
        &sandbox,
        &sandbox.write("nccl.c", "int stand_in;"),
        "-shared -o libnccl.so",
    );
    Mpi::OpenMpi.compile(&sandbox, &source("troubles.c"), "-Wl,--no-as-needed ./libnccl.so");
    let sentence = "The job has loaded NCCL, whose communication is not traced.";
    Mpi::OpenMpi.trace(&sandbox, "-n 1 ./app even").1.says(sentence);
    Report::of(&sandbox, "out0").finds("unseen_library", &[sentence]).lacks("shared_cores");
}

#[test]
#[ignore = "needs Open MPI"]
fn dropped_spans_are_counted_with_their_reason() {
    let sandbox = scenario_sandbox(Mpi::OpenMpi);
    let (telemetry, _) = Scenario::start(&sandbox, "--sample 0.000001", "-n 2 ./app noisy").wait();
    let dropped = telemetry.total("rankspan.span.dropped", "rankspan.drop.reason=budget") as u64;
    let amount = format!("{} spans dropped", indicatif::HumanCount(dropped));
    Report::of(&sandbox, "job").finds("dropped_spans", &[&amount, "too many were slow or failed"]);
}
