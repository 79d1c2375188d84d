//! What an agent tells of its node: sums, clocks and the kernel's figures.

use crate::support::mpi::{Mpi, assert_links_fit, source};
use crate::support::receiver::Receiver;
use crate::support::scenario::{Scenario, scenario_sandbox};
use crate::support::{Finished, Sandbox, Telemetry, unix_ns};

#[test]
#[ignore = "needs Open MPI"]
fn an_endpoint_gets_the_nodes_sum_and_the_folder_each_rank() {
    let (sandbox, receiver) = (scenario_sandbox(Mpi::OpenMpi), Receiver::accepting());
    let options = format!("--series node {}", receiver.options());
    let (folder, _) = Scenario::start(&sandbox, &options, "-n 3 ./app paused").wait();
    let sent = receiver.telemetry();
    let by_rank = sent.points.iter().filter(|point| point.attributes.contains_key("hpc.rank"));
    assert!(
        by_rank
            .clone()
            .all(|point| ["hpc.compute.time", "hpc.pending.age"].contains(&&*point.metric))
    );
    assert_eq!(sent.latest("hpc.compute.time", "").len(), 3);
    let filter = "hpc.operation.name=MPI_Bcast";
    for metric in ["hpc.operations", "hpc.operation.duration"] {
        let values = |telemetry: &Telemetry| {
            Vec::from_iter(telemetry.latest(metric, filter).iter().map(|point| point.value))
        };
        assert_eq!((values(&sent), values(&folder)), (vec![90.0], vec![30.0; 3]));
    }
}

#[test]
#[ignore = "needs Open MPI"]
fn either_clock_gives_wall_time() {
    let sandbox = scenario_sandbox(Mpi::OpenMpi);
    for clock in ["counter", "system"] {
        let (mut run, before) = (sandbox.rankspan("run --sample all"), unix_ns());
        run.env("RANKSPAN_CLOCK", clock);
        let (telemetry, _) =
            Scenario::of(&sandbox, clock, run, Mpi::OpenMpi, "-n 2 ./app paused").wait();
        telemetry.assert_whole_traces();
        assert!(assert_links_fit(&telemetry) > 0);
        assert!(telemetry.spans.iter().all(|span| before < span.start && span.end < unix_ns()));
        let doctor = Finished::of(sandbox.rankspan("doctor").env("RANKSPAN_CLOCK", "system"));
        assert!((doctor.stdout + &doctor.stderr).contains("slower system clock"));
    }
}

#[test]
#[ignore = "needs Open MPI"]
fn the_kernel_tells_of_cores_switches_and_a_library_that_is_not_traced() {
    let sandbox = Sandbox::new();
    Mpi::OpenMpi.compile(
        &sandbox,
        &sandbox.write("nccl.c", "int version;"),
        "-shared -o libnccl.so.2",
    );
    Mpi::OpenMpi.compile(&sandbox, &source("scenarios.c"), "-Wl,--no-as-needed ./libnccl.so.2");
    let scene = Scenario::start(&sandbox, "", "-n 2 --bind-to none taskset -c 0 ./app steady");
    scene.let_steps_pass(200);
    let (telemetry, _) = scene.stop();
    assert_eq!(telemetry.total("hpc.cpu.allowed", "hpc.cpu.list=0"), 2.0);
    assert_eq!(telemetry.total("hpc.library.unseen", "hpc.library.name=NCCL"), 2.0);
    for metric in ["process.cpu.time", "process.context_switches", "rankspan.agent.memory"] {
        assert!(telemetry.total(metric, "") > 0.0, "{metric}");
    }
}
