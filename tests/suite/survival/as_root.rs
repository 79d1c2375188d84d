//! Ranks in control groups and PID namespaces of their own.

use super::suspension::suspend;
use crate::support::mpi::Mpi;
use crate::support::scene::{Scene, stage};
use std::fs;

#[test]
#[ignore = "needs Open MPI and cgroup v2"]
fn frozen_ranks_are_not_stuck_late_or_slow() {
    let own = fs::read_to_string("/proc/self/cgroup").unwrap();
    let own = own.lines().find_map(|line| line.strip_prefix("0::")).unwrap();
    let mounts = ["/sys/fs/cgroup", "/sys/fs/cgroup/unified"].into_iter();
    let mut mounts =
        mounts.filter(|mount| fs::exists(format!("{mount}/cgroup.controllers")).unwrap());
    let parent = format!("{}{own}", mounts.next().expect("cgroup v2 is not mounted"));
    let group = format!("{parent}/rankspan-test-{}", std::process::id());
    for with_agent in [false, true] {
        suspend(&[0, 1], with_agent, |pids, is_held| {
            let move_to = |group: &str| {
                let procs = format!("{group}/cgroup.procs");
                pids.iter().for_each(|pid| fs::write(&procs, pid.to_string()).unwrap());
            };
            if is_held {
                fs::create_dir(&group).unwrap();
                move_to(&group);
                fs::write(format!("{group}/cgroup.freeze"), "1").unwrap();
            } else {
                fs::write(format!("{group}/cgroup.freeze"), "0").unwrap();
                move_to(&parent);
                fs::remove_dir(&group).unwrap();
            }
        });
    }
}

/// Open MPI's shared memory does not work between PID namespaces.
const APART: &str = "--mca btl self,tcp --mca btl_tcp_if_include lo -n 2 unshare --pid --fork";

#[test]
#[ignore = "needs Open MPI"]
fn ranks_in_pid_namespaces_are_traced_and_abort_reaches_only_them() {
    let sandbox = stage(Mpi::OpenMpi);
    // The shell is process 1, and the rank has the number of some other process outside.
    sandbox.write("rank", "./app \"$1\"\nexit $?\n");
    let scene = Scene::start(&sandbox, "--sample all", &format!("{APART} sh rank steady"));
    let steps = scene.let_steps_pass(100);
    let status = scene.await_status(|status| status["ranks"][1]["pid"].is_u64());
    let name = fs::read_to_string(format!("/proc/{}/comm", status["ranks"][1]["pid"]));
    assert_eq!(name.unwrap(), "app\n");
    let (telemetry, _) = scene.stop();
    assert!(telemetry.count("MPI_Allreduce") >= 2 * steps && telemetry.count("MPI_Finalize") == 2);
    assert!(telemetry.total("process.cpu.time", "hpc.rank=1") > 0.0);

    let words = format!("{APART} --mount-proc sh rank long_reduction");
    fs::remove_file(sandbox.path("stop")).unwrap();
    let (_, finished) = Scene::start(&sandbox, "--stuck-after 1s --on-stuck abort", &words).wait();
    assert!(!finished.says("as --on-stuck says").status.success());
    sandbox.assert_no_shared_memory_is_left();
}
