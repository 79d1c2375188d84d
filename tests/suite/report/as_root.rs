//! Reports of jobs on three hosts, each with an agent that sees only its own ranks.

use super::Report;
use crate::support::cluster::Cluster;
use crate::support::mpi::{Mpi, source};
use crate::support::{Finished, eventually};
use serde_json::json;

#[test]
#[ignore = "needs root and Open MPI"]
fn a_deadlock_that_no_agent_sees_is_found_in_their_folders() {
    let cluster = Cluster::start(Mpi::OpenMpi);
    Mpi::OpenMpi.compile(&cluster.sandbox, &source("scenarios.c"), "-Wno-stringop-overflow");
    // The launcher ends the job once the test has seen all four ranks stuck.
    let line = "rankspan run --out hung --stuck-after 1s -- $MPIEXEC ./app cycle & \
                until [ -e stop ]; do sleep 0.1; done; kill $!; wait";
    std::thread::scope(|scope| {
        scope.spawn(|| Finished::of(&mut cluster.shell(line)));
        eventually("all ranks to be stuck", || {
            let telemetry = cluster.telemetry("hung");
            let stuck =
                |rank| !telemetry.latest("hpc.stuck.time", &format!("hpc.rank={rank}")).is_empty();
            (0..4).all(stuck).then_some(())
        });
        cluster.sandbox.write("stop", "");
    });
    cluster.assert_all_is_given_back();
    assert!(cluster.telemetry("hung").latest("hpc.stuck.time", "hpc.deadlock=true").is_empty());
    let report = Report::of(&cluster.sandbox, "hung");
    assert_eq!(report.0["deadlock"], json!([0, 1, 2]));
    report
        .finds("deadlock", &["Rank 0 was stuck in MPI_Recv at scenarios.c:", "waiting for rank 1"])
        .finds("deadlock", &["Rank 3 was stuck in MPI_Barrier", "waiting for ranks 0-2"]);
}

#[test]
#[ignore = "needs root, Slurm and Open MPI"]
fn the_job_script_leaves_one_report_of_all_nodes() {
    let cluster = Cluster::start(Mpi::OpenMpi).with_slurm("");
    Mpi::OpenMpi.compile(&cluster.sandbox, &source("troubles.c"), "");
    cluster.run("sbatch --wait -N 3 -o log $DEPLOY/job.sbatch ./app late");
    let log = std::fs::read_to_string(cluster.sandbox.path("log")).unwrap();
    assert!(log.contains("on 3 nodes") && log.contains("Clocks [from kept steps]"), "{log}");
    assert!(cluster.sandbox.path("rankspan-1.html").exists());
    let report = Report::of(&cluster.sandbox, "rankspan-1");
    assert_eq!([&report.0["ranks"], &report.0["late_rank"]], [4, 1]);
    // The hosts have one clock.
    let offsets = report.list("clock_offsets").iter().map(|node| node["seconds"].as_f64().unwrap());
    assert_eq!(offsets.filter(|seconds| seconds.abs() < 0.1).count(), 3);
}

#[test]
#[ignore = "needs root and MPICH"]
fn two_launches_in_one_run_add_up_although_nodes_get_a_second_agent() {
    let cluster = Cluster::start(Mpi::Mpich);
    Mpi::Mpich.compile(&cluster.sandbox, &source("troubles.c"), "");
    cluster.run(
        "rankspan run --out twice -- sh -c '$MPIEXEC ./app late 3; sleep 2; $MPIEXEC ./app late 5'",
    );
    cluster.assert_all_is_given_back();
    let report = Report::of(&cluster.sandbox, "twice");
    let barriers = report.list("operations").iter().find(|row| row["operation"] == "MPI_Barrier");
    assert_eq!([&barriers.unwrap()["calls"], &report.0["late_rank"]], [4 * (3 + 5), 1]);
}
