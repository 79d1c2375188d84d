//! OpenSHMEM, as Open MPI has it.

use super::{ENDS_A_HANG, assert_as_commented, compile, line, run};
use crate::support::Sandbox;

fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    compile(&sandbox, "oshcc", "shmem.c", "-o app");
    sandbox
}

#[test]
#[ignore = "needs Open MPI"]
fn every_call_is_counted_with_its_peer_and_size_and_keeps_its_result() {
    let (telemetry, finished) = run(&sandbox(), "--sample all", "");
    finished.expect_code(0).says("2 ranks, 7 steps").does_not_say("not traced");
    assert_as_commented(&telemetry, "shmem.c");
    let names = ["long_put", "long_test", "barrier_all", "set_lock", "long_wait_until", "finalize"];
    assert_eq!(
        names.map(|name| telemetry.count(&format!("shmem_{name}"))),
        [14, 2_000, 10, 2, 2, 2]
    );
    assert_eq!(
        telemetry.named("shmem_long_test")[0].show("hpc.poll.count hpc.runtime.name"),
        "1000 shmem"
    );
    assert_eq!(
        telemetry.total("hpc.operation.io", "hpc.operation.name=shmem_long_put"),
        14.0 * 80.0
    );
    assert_eq!(telemetry.total("hpc.operations", "hpc.runtime.name=mpi"), 0.0);
    telemetry.assert_whole_traces();
}

#[test]
#[ignore = "needs Open MPI"]
fn a_wait_that_nobody_ends_is_a_deadlock_with_both_lines() {
    let (_, finished) = run(&sandbox(), ENDS_A_HANG, "hang");
    let (barrier, wait) = (line("shmem.c", "barrier"), line("shmem.c", "forever"));
    finished.says(&format!("in shmem_barrier_all at {barrier}; rank 1 has not entered it"));
    finished.says(&format!("in shmem_long_wait_until at {wait}")).says("deadlock: ranks 0-1");
    finished.does_not_say("not traced");
}

#[test]
#[ignore = "needs Open MPI"]
fn calls_that_go_past_the_probe_are_said_to_be_untraced() {
    let (_, finished) = run(&sandbox(), "", "unseen");
    finished.expect_code(0).says("has loaded OpenSHMEM, whose communication is not traced");
}

#[test]
#[ignore = "needs Open MPI"]
fn a_program_need_not_finalize_but_a_global_exit_is_named() {
    let sandbox = sandbox();
    run(&sandbox, "", "unfinalized").1.expect_code(0).does_not_say("without finalizing");
    run(&sandbox, "", "crash")
        .1
        .expect_code(3)
        .says("Rank 1 on")
        .says("aborted the job, in shmem_global_exit at shmem.c:");
}
