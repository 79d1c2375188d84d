//! Ranks in control groups and PID namespaces of their own.

use super::suspension::suspend;
use super::with_app;
use crate::support::cluster::Cluster;
use crate::support::job::{Job, agents, steady};
use crate::support::mpi::Mpi;
use crate::support::scenario::{Scenario, scenario_sandbox};
use crate::support::{Finished, Telemetry, eventually};
use std::fs;

/// A control group of the test's own.
struct Freezer {
    parent: String,
    group: String,
}

impl Freezer {
    fn new(name: &str) -> Self {
        let own = fs::read_to_string("/proc/self/cgroup").unwrap();
        let own = own.lines().find_map(|line| line.strip_prefix("0::")).unwrap();
        let is_v2 = |mount: &&str| fs::exists(format!("{mount}/cgroup.controllers")).unwrap();
        let mount = ["/sys/fs/cgroup", "/sys/fs/cgroup/unified"].into_iter().find(is_v2);
        let parent = format!("{}{own}", mount.expect("cgroup v2 is not mounted"));
        let group = format!("{parent}/rankspan-test-{name}-{}", std::process::id());
        fs::create_dir(&group).unwrap();
        Self { parent, group }
    }

    /// A process is frozen for as long as it is in the group.
    fn hold(&self, pids: &[u64], is_held: bool) {
        fs::write(format!("{}/cgroup.freeze", self.group), "1").unwrap();
        let procs = format!("{}/cgroup.procs", if is_held { &self.group } else { &self.parent });
        pids.iter().for_each(|pid| fs::write(&procs, pid.to_string()).unwrap());
    }
}

impl Drop for Freezer {
    fn drop(&mut self) {
        let _ = fs::write(format!("{}/cgroup.freeze", self.group), "0");
        let _ = fs::remove_dir(&self.group);
    }
}

#[test]
#[ignore = "needs Open MPI and cgroup v2"]
fn frozen_ranks_are_not_stuck_late_or_slow() {
    let group = Freezer::new("ranks");
    for with_agent in [false, true] {
        suspend(&[0, 1], with_agent, |pids, is_held| group.hold(pids, is_held));
    }
}

#[test]
#[ignore = "needs Open MPI"]
fn ranks_that_wait_for_a_stopped_one_on_another_node_are_not_stuck() {
    let cluster = Cluster::start(Mpi::OpenMpi);
    let line = r#"rankspan run --stuck-after 4s --on-stuck abort --out out -- $MPIEXEC ./app linger >log &
        until grep -qs ready log; do sleep 0.1; done
        last=$(grep -laz '^OMPI_COMM_WORLD_RANK=3$' /proc/[0-9]*/environ | while IFS=/ read -r _ _ pid _; do
            if [ "$(cat /proc/$pid/comm)" = app ]; then echo $pid; fi; done)
        kill -STOP $last; sleep 8; kill -CONT $last; touch stop; wait $!"#;
    cluster.run(line).does_not_say("stuck");
    let telemetry = cluster.telemetry("out");
    assert!(telemetry.total("hpc.suspended.time", "hpc.rank=3") > 6.0);
    assert!(
        telemetry.count("MPI_Finalize") == 4 && telemetry.latest("hpc.stuck.time", "").is_empty()
    );
}

#[test]
#[ignore = "needs cgroup v2"]
fn run_leaves_a_frozen_agent_behind_and_that_loses_nothing() {
    let (sandbox, group) = (steady(), Freezer::new("agent"));
    let job = Job::start(&mut sandbox.rankspan("run --out out -- ./app"));
    let read = || Telemetry::of_folder(&sandbox.path("out"));
    eventually("the first spans", || read().spans.pop());
    let agent = Vec::from_iter(agents(&sandbox).into_iter().map(u64::from));
    group.hold(&agent, true);
    let finished = job.stop(&sandbox);
    group.hold(&agent, false);
    eventually("the agent's end", || agents(&sandbox).is_empty().then_some(()));
    assert_eq!(read().count("work").to_string(), finished.says("still exporting").stdout.trim());
    sandbox.assert_no_shared_memory_is_left();
}

/// Open MPI's shared memory does not work between PID namespaces.
const APART: &str = "--mca btl self,tcp --mca btl_tcp_if_include lo -n 2 unshare --pid --fork";

#[test]
#[ignore = "needs Open MPI"]
fn ranks_in_pid_namespaces_are_traced_and_abort_reaches_only_them() {
    let sandbox = scenario_sandbox(Mpi::OpenMpi);
    // The shell is process 1, and the rank has the number of some other process outside.
    sandbox.write("rank", "./app \"$1\"\nexit $?\n");
    let scene = Scenario::start(&sandbox, "--sample all", &format!("{APART} sh rank steady"));
    let steps = scene.let_steps_pass(100);
    let status = scene.await_status(|status| status["ranks"][1]["pid"].is_u64());
    let name = fs::read_to_string(format!("/proc/{}/comm", status["ranks"][1]["pid"]));
    assert_eq!(name.unwrap(), "app\n");
    let (telemetry, _) = scene.stop();
    assert!(telemetry.count("MPI_Allreduce") >= 2 * steps && telemetry.count("MPI_Finalize") == 2);
    assert!(telemetry.total("process.cpu.time", "hpc.rank=1") > 0.0);

    let words = format!("{APART} --mount-proc sh rank long_reduction");
    fs::remove_file(sandbox.path("stop")).unwrap();
    let (_, finished) =
        Scenario::start(&sandbox, "--stuck-after 1s --on-stuck abort", &words).wait();
    assert!(!finished.says("as --on-stuck says").status.success());
    sandbox.assert_no_shared_memory_is_left();
}

#[test]
#[ignore = "needs MPICH"]
fn under_env_ranks_in_pid_namespaces_share_one_run_and_lose_nothing() {
    let sandbox = with_app(Mpi::Mpich);
    for (out, options) in [("shared", ""), ("own", "--mount-proc")] {
        let line =
            format!(r#"eval "$("$0" env --sample all --out {out})"; UCX_TLS=self,sysv "$@""#);
        let mut shell = sandbox.command("sh");
        shell.args(["-c", &line, env!("CARGO_BIN_EXE_rankspan")]);
        let words = format!("-n 3 unshare --pid --fork {options} ./app");
        Finished::of(Mpi::Mpich.launch(&mut shell, &words)).expect_code(0).says_once("3 ranks");
        let telemetry = Telemetry::of_folder(&sandbox.path(out));
        assert_eq!((telemetry.count("MPI_Send"), telemetry.named("MPI_Send").len()), (15, 15));
        sandbox.assert_no_shared_memory_is_left();
    }
}
