//! Programs that depend on something which the probe could disturb.

use crate::support::mpi::{Mpi, assert_as_commented, source, under_both};
use crate::support::{Finished, Sandbox, Telemetry};

under_both! {
    errno_and_the_floating_point_environment_are_left_alone,
    a_thread_with_the_smallest_stack_may_call_mpi,
    memory_does_not_grow_with_communicators_or_threads,
    a_jump_out_of_a_call_ends_that_call,
}

fn trace(mpi: Mpi, name: &str) -> Telemetry {
    let sandbox = Sandbox::new();
    mpi.compile(&sandbox, &source("delicate.c"), "-pthread -lm -Wl,-z,now");
    mpi.trace(&sandbox, &format!("-n 1 ./app {name}")).0
}

fn errno_and_the_floating_point_environment_are_left_alone(mpi: Mpi) {
    assert_eq!(trace(mpi, "traps").count("MPI_Barrier"), 201);
}

fn a_thread_with_the_smallest_stack_may_call_mpi(mpi: Mpi) {
    assert_eq!(trace(mpi, "stack").count("MPI_Send"), 2);
}

fn memory_does_not_grow_with_communicators_or_threads(mpi: Mpi) {
    let sandbox = Sandbox::new();
    mpi.compile(&sandbox, &source("delicate.c"), "-pthread -lm");
    let (telemetry, _) =
        sandbox.export("run", |run| mpi.launch(run.arg("--"), "-n 1 ./app growth"));
    assert_eq!(["MPI_Comm_split", "MPI_Wait"].map(|name| telemetry.count(name)), [10_500, 200]);
}

fn a_jump_out_of_a_call_ends_that_call(mpi: Mpi) {
    let sandbox = Sandbox::new();
    mpi.compile(&sandbox, &source("delicate.c"), "-pthread -lm");
    for name in ["jump", "jump-from-signal"] {
        let (telemetry, finished) = sandbox.export("run --stuck-after 1s", |run| {
            mpi.launch(run.arg("--"), &format!("-n 2 ./app {name}"))
        });
        finished.does_not_say("in MPI_Re").does_not_say("deadlock");
        assert_eq!(["MPI_Barrier", "MPI_Finalize"].map(|name| telemetry.count(name)), [22, 2]);
    }
}

#[test]
#[ignore = "needs MPICH and Valgrind"]
fn leak_checkers_find_nothing_in_the_probe() {
    let (sandbox, mpi) = (Sandbox::new(), Mpi::Mpich);
    let valgrind = "valgrind -q --leak-check=full --error-exitcode=9";
    for (flags, checker) in [("-fsanitize=leak", ""), ("", valgrind)] {
        mpi.compile(&sandbox, &source("delicate.c"), &format!("-pthread -lm {flags}"));
        let (telemetry, _) = sandbox.export("run", |run| {
            // hwloc's plug-ins leak.
            run.env("HWLOC_PLUGINS_PATH", "none").arg("--");
            mpi.launch(run, &format!("-n 1 {checker} ./app leaks"))
        });
        assert_eq!(telemetry.count("MPI_Wait"), 3);
    }
}

#[test]
#[ignore = "needs Intel MPI"]
fn fortran_with_64_bit_integers_is_traced_at_its_own_lines() {
    let (sandbox, mpi) = (Sandbox::new(), Mpi::Intel);
    let flags = "-ilp64 -fdefault-integer-8 -ffree-line-length-none -w -Wno-error";
    mpi.compile(&sandbox, &source("wide_integers.F90"), flags);
    let bare = Finished::of(mpi.launch(&mut sandbox.command("env"), "-n 2 ./app")).expect_code(0);
    let (telemetry, traced) = mpi.trace(&sandbox, "-n 2 ./app");
    assert_as_commented(&telemetry, &source("wide_integers.F90"));
    assert_eq!((telemetry.count("MPI_Waitall"), traced.stdout), (2, bare.stdout));
}

/// These mount file systems.
mod as_root {
    use super::*;

    #[test]
    #[ignore = "needs root and MPICH"]
    fn a_memory_limit_makes_the_buffers_small() {
        let (sandbox, mpi) = (Sandbox::new(), Mpi::Mpich);
        mpi.compile(&sandbox, &source("plugins.c"), "");
        // Files stand in for the kernel's, because a test may not be allowed to make a control group.
        let script = r#"mount -t tmpfs none /sys/fs/cgroup && echo 134217728 >/sys/fs/cgroup/memory.max
            mkdir /sys/fs/cgroup/memory && echo 134217728 >/sys/fs/cgroup/memory/memory.limit_in_bytes
            exec ./app own"#;
        let (telemetry, finished) = sandbox.export("run", |run| {
            mpi.launch(run.arg("--"), "-n 2 unshare --mount sh -ec").arg(script)
        });
        finished.says_once("memory is short");
        assert_eq!(telemetry.count("MPI_Barrier"), 2);
    }

    #[test]
    #[ignore = "needs root and MPICH"]
    fn a_job_keeps_its_room_in_a_small_dev_shm() {
        let (sandbox, mpi) = (Sandbox::new(), Mpi::Mpich);
        mpi.compile(&sandbox, &source("plugins.c"), "");
        // The job takes half of what Docker gives, once its ranks have their buffers.
        let script = r#"mount -t tmpfs -o size=64m none /dev/shm
            "$@" | { read -r; fallocate -l 32m /dev/shm/data && du -kc /dev/shm/rankspan*; touch stop; cat; }"#;
        let mut job = sandbox.command("unshare");
        job.args(["--mount", "bash", "-eo", "pipefail", "-c", script, "bash"]);
        job.args([env!("CARGO_BIN_EXE_rankspan"), "run", "--out", "out", "--"]);
        let job = mpi.launch(job.env_remove("RANKSPAN_SHM"), "-n 4 ./app own wait own");
        let finished = Finished::of(job).expect_code(0);
        let total = finished.stdout.lines().find_map(|line| line.strip_suffix("\ttotal"));
        assert!(total.unwrap().parse::<u32>().unwrap() < 9 << 10, "{}", finished.stdout);
        finished.says_once("memory is short");
        assert_eq!(Telemetry::of_folder(&sandbox.path("out")).count("MPI_Barrier"), 8);
    }
}
