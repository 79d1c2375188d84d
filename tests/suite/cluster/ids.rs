//! What tells jobs, runs and worlds apart.

use super::distinct;
use crate::support::backends::free_address;
use crate::support::job::steady;
use crate::support::mpi::{Mpi, source, under_both, under_every_mpi};
use crate::support::scenario::Scenario;
use crate::support::{Finished, Sandbox, Telemetry};
use std::collections::BTreeSet;

under_every_mpi! {
    two_runs_in_one_allocation_share_no_trace_and_no_series,
    under_env_each_launch_is_one_run,
}

under_both! {
    each_program_of_an_mpmd_launch_has_its_own_name,
}

fn with_app_and_child(mpi: Mpi) -> Sandbox {
    let sandbox = Sandbox::new();
    mpi.compile(&sandbox, &source("ends.c"), "");
    std::fs::copy(sandbox.path("app"), sandbox.path("child")).unwrap();
    sandbox
}

/// Checks for two runs of `ends.c` on two ranks.
#[track_caller]
fn assert_two_runs_apart(telemetry: &Telemetry) {
    let [first, second] = distinct(telemetry, "hpc.run.id")[..] else {
        panic!("there are not two runs")
    };
    let traces = |run: &str| {
        let own = telemetry.spans.iter().filter(|span| span.resource["hpc.run.id"] == run);
        BTreeSet::from_iter(own.map(|span| &span.trace))
    };
    assert!(traces(first).is_disjoint(&traces(second)));
    assert_eq!(distinct(telemetry, "service.instance.id").len(), 4);
    let series = telemetry.latest("hpc.operations", "hpc.operation.name=MPI_Allreduce");
    assert_eq!(Vec::from_iter(series.iter().map(|point| point.value)), [5.0; 4]);
}

#[test]
fn the_job_id_is_the_schedulers() {
    let sandbox = steady();
    for (variables, job) in [
        ("SLURM_JOB_ID=4711", "4711"),
        ("PBS_JOBID=812.server.example", "812"),
        ("LSB_JOBID=93 LSB_JOBINDEX=2", "93"),
        ("FLUX_JOB_ID=ƒDCB6RV", "ƒDCB6RV"),
        ("FLUX_JOB_ID=ƒ2 FLUX_ENCLOSING_ID=ƒD2e73NP", "ƒD2e73NP"),
    ] {
        let variables = variables.split(' ').filter_map(|pair| pair.split_once('='));
        Finished::of(sandbox.rankspan("run -- ./app 1").envs(variables)).expect_code(0);
        let telemetry = Telemetry::of_folder(&sandbox.path(format!("rankspan-{job}")));
        assert_eq!(distinct(&telemetry, "hpc.job.id"), [job]);
    }
}

#[test]
fn tasks_of_one_flux_job_are_one_run() {
    let sandbox = steady();
    for (job, rank) in [("ƒ2", "0"), ("ƒ2", "1"), ("ƒ3", "0"), ("ƒ3", "1")] {
        let flux = [("FLUX_JOB_ID", job), ("FLUX_TASK_RANK", rank), ("FLUX_JOB_SIZE", "2")];
        // Flux itself may run in a step of Slurm.
        Finished::of(
            sandbox.rankspan("run --out out -- ./app 1").envs(flux).env("SLURM_STEP_ID", "0"),
        )
        .expect_code(0);
    }
    assert_eq!(distinct(&Telemetry::of_folder(&sandbox.path("out")), "hpc.run.id").len(), 2);
}

fn two_runs_in_one_allocation_share_no_trace_and_no_series(mpi: Mpi) {
    let sandbox = with_app_and_child(mpi);
    let words = format!("-n 2 {} run --sample all -- ./app", env!("CARGO_BIN_EXE_rankspan"));
    for _ in 0..2 {
        Finished::of(mpi.launch(sandbox.command("env").env("LSB_JOBID", "5"), &words))
            .expect_code(0);
    }
    assert_two_runs_apart(&Telemetry::of_folder(&sandbox.path("rankspan-5")));
}

fn under_env_each_launch_is_one_run(mpi: Mpi) {
    let sandbox = with_app_and_child(mpi);
    // Both launches of Hydra have the same port.
    let port = free_address().to_string().rsplit(':').next().unwrap().to_owned();
    let line = r#"eval "$("$0" env --sample all --out out)"; "$@" && "$@""#;
    let mut shell = sandbox.command("sh");
    shell.args(["-c", line, env!("CARGO_BIN_EXE_rankspan")]);
    if matches!(mpi, Mpi::Mpich | Mpi::Mvapich) {
        shell.env("MPIEXEC_PORT_RANGE", format!("{port}:{port}"));
    }
    Finished::of(mpi.launch(&mut shell, "-n 2 ./app")).expect_code(0);
    assert_two_runs_apart(&Telemetry::of_folder(&sandbox.path("out")));
}

#[test]
#[ignore = "needs MPICH"]
fn hydra_does_not_end_a_launch_whose_programs_never_use_pmi() {
    let sandbox = steady();
    for hosts in ["", "-launcher fork -hosts localhost,127.0.0.1"] {
        let mut run = sandbox.rankspan("run --out out --");
        let script = "./app 1 && sleep $((PMI_RANK * 2)) && echo done $PMI_RANK";
        let finished =
            Finished::of(Mpi::Mpich.launch(&mut run, &format!("{hosts} -n 2 sh -c")).arg(script));
        assert!(finished.expect_code(0).stdout.contains("done 1"));
    }
}

#[test]
#[ignore = "needs Intel MPI"]
fn intel_mpi_is_not_taken_for_an_mpich_that_logs() {
    let (telemetry, finished) = Mpi::Intel.trace(&with_app_and_child(Mpi::Intel), "-n 2 ./app");
    finished.does_not_say("own tracing");
    assert_eq!(telemetry.count("MPI_Send"), 10);
}

/// Starts two launches of two ranks. `RANK` and `LAUNCH` in the values stand for their numbers.
#[track_caller]
fn assert_launches_are_told_apart(variables: &str) {
    let sandbox = steady();
    for (launch, rank) in [("1", "0"), ("1", "1"), ("2", "0"), ("2", "1")] {
        let pairs = variables.split_whitespace().filter_map(|pair| pair.split_once('='));
        let own = pairs
            .map(|(name, value)| (name, value.replace("RANK", rank).replace("LAUNCH", launch)));
        Finished::of(sandbox.rankspan("run --sample all --out out -- ./app 1").envs(own))
            .expect_code(0);
    }
    let telemetry = Telemetry::of_folder(&sandbox.path("out"));
    let counts = ["hpc.run.id", "service.instance.id"].map(|key| distinct(&telemetry, key).len());
    assert_eq!((counts, distinct(&telemetry, "hpc.rank")), ([2, 4], vec!["0", "1"]));
}

#[test]
fn ranks_of_one_launch_of_pals_are_one_run() {
    assert_launches_are_told_apart("PALS_APID=c0ffee-LAUNCH PALS_RANKID=RANK PALS_LOCAL_SIZE=2");
}

#[test]
fn ranks_of_one_launch_of_torchrun_are_one_run_even_in_a_step_of_slurm() {
    assert_launches_are_told_apart(
        "TORCHELASTIC_RUN_ID=none MASTER_ADDR=127.0.0.1 MASTER_PORT=29500 RANK=RANK WORLD_SIZE=2 \
         LOCAL_WORLD_SIZE=2 TORCHELASTIC_ERROR_FILE=/tmp/torchelastic_LAUNCH/none_x/attempt_0/RANK/error.json \
         SLURM_STEP_ID=0 SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=1",
    );
}

fn each_program_of_an_mpmd_launch_has_its_own_name(mpi: Mpi) {
    let (telemetry, _) = mpi.trace(&with_app_and_child(mpi), "-n 1 ./app : -n 2 ./child");
    let sends = telemetry.named("MPI_Send");
    let programs = sends.iter().map(|span| (span.rank(), span.resource["service.name"].as_str()));
    assert_eq!(BTreeSet::from_iter(programs), [(0, "app"), (1, "child"), (2, "child")].into());
    assert_eq!((distinct(&telemetry, "hpc.run.id").len(), telemetry.count("MPI_Send")), (1, 15));
    telemetry.assert_whole_traces();
}

#[test]
#[ignore = "needs Open MPI"]
fn ranks_get_their_numbers_however_long_mpi_init_takes() {
    let (mpi, sandbox) = (Mpi::OpenMpi, with_app_and_child(Mpi::OpenMpi));
    mpi.compile(&sandbox, &source("slow_init.c"), "-shared -fPIC -o slow.so");
    sandbox.write("rank", "LD_PRELOAD=$LD_PRELOAD:./slow.so RANKSPAN_RANK=0 exec ./app");
    let scene = Scenario::start(&sandbox, "--sample all", "-n 3 sh rank");
    // The agent shows them once it has stopped waiting for MPI's word.
    scene.await_status(|status| status["ranks"][2]["rank"] == 0);
    let (telemetry, finished) = scene.stop();
    finished.says("3 ranks");
    for rank in 0..3 {
        let sends = format!("hpc.rank={rank} hpc.operation.name=MPI_Send");
        assert_eq!(telemetry.total("hpc.operations", &sends), 5.0);
    }
    assert_eq!(crate::support::mpi::assert_links_fit(&telemetry), 15);
}

/// Debian's MPICH cannot spawn.
#[test]
#[ignore = "needs Open MPI"]
fn a_spawned_world_is_a_run_of_its_own() {
    let mpi = Mpi::OpenMpi;
    let over_tcp = "--mca btl self,tcp --mca btl_tcp_if_include lo";
    let (telemetry, _) =
        mpi.trace(&with_app_and_child(mpi), &format!("{over_tcp} -n 2 ./app spawn"));
    assert_two_runs_apart(&telemetry);
    assert_eq!(distinct(&telemetry, "service.name"), ["app", "child"]);
    assert_eq!(distinct(&telemetry, "hpc.job.id").len(), 1);
}
