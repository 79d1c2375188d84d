//! Fortran's coarrays, with OpenCoarrays as a shared library.

use super::{ENDS_A_HANG, assert_as_commented, compile, line, run};
use crate::support::Sandbox;

fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    compile(&sandbox, "mpif90.openmpi", "coarrays.f90", "-fcoarray=lib -o app -lcaf_openmpi");
    sandbox
}

#[test]
#[ignore = "needs OpenCoarrays"]
fn every_statement_is_counted_once_at_its_own_line_and_the_mpi_calls_beneath_are_not() {
    let (telemetry, finished) = run(&sandbox(), "--sample all", "");
    finished.expect_code(0).says("2 ranks, 3 steps").does_not_say("without finalizing");
    assert_as_commented(&telemetry, "coarrays.f90");
    let names = ["coarray put", "coarray get", "sync all", "sync images", "co_sum", "event wait"];
    assert_eq!(names.map(|name| telemetry.named(name).len()), [16, 2, 2, 2, 2, 2]);
    let calls = |runtime| telemetry.total("hpc.operations", &format!("hpc.runtime.name={runtime}"));
    assert_eq!([calls("caf"), calls("mpi")], [telemetry.calls().len() as f64, 0.0]);
}

#[test]
#[ignore = "needs OpenCoarrays"]
fn a_wait_that_nobody_ends_is_a_deadlock_with_both_lines() {
    let (_, finished) = run(&sandbox(), ENDS_A_HANG, "hang");
    let (barrier, wait) = (line("coarrays.f90", "barrier"), line("coarrays.f90", "forever"));
    finished.says(&format!("in sync all at {barrier}; rank 1 has not entered it"));
    finished.says(&format!("in event wait at {wait}")).says("deadlock: ranks 0-1");
}

#[test]
#[ignore = "needs OpenCoarrays"]
fn stop_is_a_normal_end_and_error_stop_is_named() {
    let sandbox = sandbox();
    run(&sandbox, "", "stop")
        .1
        .expect_code(0)
        .does_not_say("without finalizing")
        .does_not_say("unfinished");
    run(&sandbox, "", "error")
        .1
        .expect_code(3)
        .says("Rank 1 on")
        .says("in error stop at coarrays.f90:");
}
