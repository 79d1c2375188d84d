//! Systems that forbid some of what sampling needs.

use super::{Report, line, program, with_app};
use crate::support::Finished;
use crate::support::mpi::Mpi;

#[test]
#[ignore = "needs Open MPI"]
fn without_perf_events_one_line_says_what_is_missing_and_a_sleep_is_still_placed() {
    let sandbox = with_app(Mpi::OpenMpi, "-O2");
    Mpi::OpenMpi.compile(&sandbox, &program("without_perf.c"), "-o without_perf");
    let forbidden = |words: &str| {
        let mut command = sandbox.command(sandbox.path("without_perf"));
        command.arg(env!("CARGO_BIN_EXE_rankspan")).args(words.split(' '));
        command
    };
    let finished =
        Finished::of(Mpi::OpenMpi.launch(&mut forbidden("run --out out --"), "-n 2 ./app sleeps"));
    finished
        .expect_code(0)
        .says_once("ranks that compute are not sampled, because perf_event_open failed");
    Report::of(&sandbox, "out").places("late_rank", "wait_for_licence", line("sleep"));
    assert!(Finished::of(&mut forbidden("doctor")).stdout.contains("kernel.perf_event_paranoid"));
}

#[test]
#[ignore = "needs Open MPI and strace"]
fn a_rank_lets_its_agent_read_it_before_mpi_can_widen_that() {
    let sandbox = with_app(Mpi::OpenMpi, "-O2");
    let mut run = sandbox.rankspan("run --out out --");
    Finished::of(
        Mpi::OpenMpi.launch(&mut run, "-n 1 strace -o calls -e trace=prctl,openat ./app even"),
    )
    .expect_code(0);
    let calls = std::fs::read_to_string(sandbox.path("calls")).unwrap();
    let (ours, first_component) =
        (calls.find("prctl(PR_SET_PTRACER, ").unwrap(), calls.find("/mca_").unwrap());
    assert!(
        ours < first_component
            && calls[ours..].split(", ").nth(1).unwrap().starts_with(char::is_numeric)
    );
}
