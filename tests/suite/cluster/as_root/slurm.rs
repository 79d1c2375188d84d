//! A real Slurm. It kills what is left of a step, so the output must be whole when the step has ended.

use crate::cluster::{assert_one_run_on_three_hosts, distinct};
use crate::support::cluster::Cluster;
use crate::support::mpi::{Mpi, under_both};
use crate::support::{Finished, eventually};
use crate::survival::suspension::{ABORTING, SUSPENSION, assert_not_counted};

const SRUN: &str = "srun -N 3 -n 4";

under_both! {
    run_works_inside_and_outside_srun_and_around_mpiexec,
}

fn run_works_inside_and_outside_srun_and_around_mpiexec(mpi: Mpi) {
    let cluster = Cluster::start(mpi).with_slurm("");
    let run = "rankspan run --sample all --out";
    let launches = [
        format!("{SRUN} {run} 0 -- ./app"),
        format!("{run} 1 -- {SRUN} ./app"),
        format!(
            "SLURM_EXPORT_ENV=$(compgen -e | grep -v ^SLURM | paste -sd,) {run} 2 -- {SRUN} ./app"
        ),
        format!(
            "env -u HYDRA_LAUNCHER_EXEC -u OMPI_MCA_plm_rsh_agent -u PRTE_MCA_plm_ssh_agent {run} 3 -- $MPIEXEC ./app"
        ),
    ];
    cluster.sandbox.write("job", format!("#!/bin/bash\nset -e\n{}\n", launches.join("\n")));
    let finished = cluster.run("salloc -Q -N 3 --exclusive bash job");
    assert_eq!((finished.stdout, cluster.leftovers()), ("sum 6\n".repeat(4), String::new()));
    let all = ["0", "1", "2", "3"].map(|folder| cluster.telemetry(folder));
    for telemetry in &all {
        assert_one_run_on_three_hosts(telemetry);
        let keys = ["hpc.job.id", "slurm.job.id", "slurm.cluster.name", "slurm.partition"];
        assert_eq!(keys.map(|key| distinct(telemetry, key)), [["1"], ["1"], ["test"], ["main"]]);
    }
    let runs = all.iter().flat_map(|telemetry| distinct(telemetry, "hpc.run.id"));
    assert_eq!(std::collections::BTreeSet::from_iter(runs).len(), 4);
}

#[test]
#[ignore = "needs Slurm, MPICH and script"]
fn each_launch_from_a_shell_of_srun_is_a_run_of_its_own() {
    let cluster = Cluster::start(Mpi::Mpich).with_slurm("");
    let typed = format!(
        r#"for turn in 1 2; do rankspan run --sample all --out outside -- mpiexec.mpich -launcher fork -hosts n1 -n 2 ./app; done
        eval "$(rankspan env --sample all --out nested)"
        for turn in 1 2; do {SRUN} --overlap ./app; done; exit"#
    );
    cluster.sandbox.write("typed", typed);
    cluster.run(&format!(
        "(echo . ./typed; until [ -e over ]; do sleep 0.1; done) | script -qec '{SRUN} --exclusive --pty bash --norc; touch over' /dev/null"
    ));
    for (folder, ranks) in [("outside", 2), ("nested", 4)] {
        let telemetry = cluster.telemetry(folder);
        let counts =
            ["hpc.run.id", "service.instance.id"].map(|key| distinct(&telemetry, key).len());
        assert_eq!(counts, [2, 2 * ranks], "{folder}");
    }
}

/// Submits a job whose ranks hang, has `end` end it, and checks what is there the moment it is gone.
fn end_a_hung_job(cluster: &Cluster, launch: &str, end: &str) -> String {
    let job = cluster.run(&format!(
        "sbatch --parsable -N 3 --exclusive -t 5 -o log --wrap '{launch} ./app hang'"
    ));
    let (job, log) = (job.stdout.trim(), cluster.sandbox.path("log"));
    let log_text = || std::fs::read_to_string(&log).unwrap_or_default();
    eventually("the job to hang", || log_text().contains("ready").then_some(()));
    cluster.run(&end.replace("JOB", job));
    eventually("the job to go", || cluster.run("squeue -h").stdout.is_empty().then_some(()));
    assert_eq!(cluster.leftovers(), "", "{}", log_text());
    let telemetry = cluster.telemetry(&format!("rankspan-{job}"));
    assert_one_run_on_three_hosts(&telemetry);
    assert_eq!(
        Vec::from_iter(telemetry.named("MPI_Sendrecv").iter().map(|open| open.failed)),
        [true; 3]
    );
    let text = log_text();
    std::fs::remove_file(&log).unwrap();
    text
}

#[test]
#[ignore = "needs Slurm and Open MPI"]
fn a_cancelled_job_leaves_all_that_it_did() {
    let cluster = Cluster::start(Mpi::OpenMpi).with_slurm("");
    for launch in [
        format!("{SRUN} rankspan run --sample all --"),
        format!("rankspan run --sample all -- {SRUN}"),
    ] {
        assert!(end_a_hung_job(&cluster, &launch, "scancel JOB").contains("CANCELLED"));
    }
}

#[test]
#[ignore = "needs Slurm and Open MPI"]
fn a_job_at_its_time_limit_leaves_all_that_it_did() {
    let cluster = Cluster::start(Mpi::OpenMpi).with_slurm("");
    let launch = format!("{SRUN} rankspan run --sample all --");
    let log = end_a_hung_job(&cluster, &launch, "scontrol update JobId=JOB EndTime=now+2");
    assert!(log.contains("DUE TO TIME LIMIT"), "{log}");
}

#[test]
#[ignore = "needs Slurm and Open MPI"]
fn a_job_that_slurm_suspends_is_not_stuck() {
    let (cluster, began) = (Cluster::start(Mpi::OpenMpi).with_slurm(""), std::time::Instant::now());
    let launch = format!("{SRUN} rankspan run {ABORTING} -- ./app linger");
    cluster.run(&format!("sbatch -N 3 --exclusive -o log --wrap '{launch}'"));
    let log = || std::fs::read_to_string(cluster.sandbox.path("log")).unwrap_or_default();
    eventually("the job to run", || log().contains("ready").then_some(()));
    // An agent knows nothing of a suspension before its first look at a rank.
    eventually("the agents to see the ranks", || {
        let seen = cluster.on_each_host("rankspan top --json 2>&1 || true");
        seen.iter().all(|json| json.contains("\"pid\"")).then_some(())
    });
    std::thread::sleep(std::time::Duration::from_millis(500));
    cluster.run("scontrol suspend 1");
    let stopped = || cluster.run("cat /proc/[0-9]*/stat || true").stdout.matches("(app) T").count();
    eventually("the ranks to stop", || (stopped() == 4).then_some(()));
    std::thread::sleep(SUSPENSION);
    cluster.run("scontrol resume 1");
    cluster.sandbox.write("stop", "");
    eventually("the job to go", || cluster.run("squeue -h").stdout.is_empty().then_some(()));
    assert!(log().contains("sum 6") && !log().contains("stuck"), "{}", log());
    assert_not_counted(&cluster.sandbox, "rankspan-1", &[0, 1, 2, 3], began.elapsed());
}

#[test]
#[ignore = "needs Slurm and Open MPI"]
fn the_task_prolog_traces_every_step_unless_the_user_opts_out() {
    let prolog = crate::support::backends::deployed("slurm-task-prolog");
    let cluster =
        Cluster::start(Mpi::OpenMpi).with_slurm(&format!("TaskProlog={}", prolog.display()));
    cluster.run(&format!("RANKSPAN_SAMPLE=all {SRUN} ./app"));
    assert_one_run_on_three_hosts(&cluster.telemetry("rankspan-1"));
    let out = cluster.run(&format!("RANKSPAN_DISABLE=1 {SRUN} ./app"));
    assert!(
        out.stdout == "sum 6\n"
            && out.stderr.is_empty()
            && !cluster.sandbox.path("rankspan-2").exists()
    );
    // A user's own `run` has its way, and counts each call once.
    cluster.run(&format!("{SRUN} rankspan run --sample all --out own -- ./app"));
    assert_one_run_on_three_hosts(&cluster.telemetry("own"));

    let crash =
        format!("RANKSPAN_SAMPLE=all sbatch --wait -N 3 --exclusive --wrap '{SRUN} -K ./app segv'");
    assert!(!Finished::of(&mut cluster.shell(&crash)).status.success());
    assert_eq!(cluster.telemetry("rankspan-4").count("MPI_Recv"), 3);
}
