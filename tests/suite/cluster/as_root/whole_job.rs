//! The summary, `top`, findings and hang detection, for ranks on other hosts than rank 0's.

use crate::support::cluster::{Cluster, LOGIN_ADDRESS};
use crate::support::job::Job;
use crate::support::mpi::{Mpi, assert_links_fit, source};
use crate::support::receiver::Receiver;
use crate::support::{Finished, eventually, tcp_proxy};
use serde_json::{Value, json};

const SRUN: &str = "srun -N 3 -n 4";

fn cluster() -> Cluster {
    let cluster = Cluster::start(Mpi::OpenMpi);
    Mpi::OpenMpi.compile(&cluster.sandbox, &source("across.c"), "");
    cluster
}

fn json_of(cluster: &Cluster, line: &str) -> Value {
    serde_json::from_str(&cluster.run(line).stdout).unwrap()
}

fn is_rank_3_late(findings: &Value) -> bool {
    findings
        .as_array()
        .unwrap()
        .iter()
        .any(|it| it["kind"] == "late_rank" && it["ranks"] == json!([3]))
}

fn a_late_rank_is_named_everywhere(cluster: &Cluster, launch: impl Fn(&str) -> String) {
    cluster.enter_network();
    let (receiver, address) = (Receiver::accepting(), format!("{LOGIN_ADDRESS}:4318"));
    tcp_proxy::open(&address, receiver.url.trim_start_matches("http://"));
    let run = format!("rankspan run --job 7 --protocol http/json --endpoint http://{address} --");
    let job = Job::start(&mut cluster.shell(&format!("{} ./app late", launch(&run))));
    let top = eventually("top on another host to name it", || {
        Some(json_of(cluster, "$SSH n2 rankspan top --json"))
            .filter(|it| is_rank_3_late(&it["findings"]))
    });
    let hosts =
        Vec::from_iter(top["ranks"].as_array().unwrap().iter().map(|it| it["host"].clone()));
    assert_eq!((hosts.len(), &hosts[0], &hosts[3]), (4, &json!("n1"), &json!("n3")));
    let late_records = || {
        let logs = receiver.logs().into_iter();
        let texts = logs.map(|it| String::from_utf8(it.body).unwrap());
        texts
            .filter(|text| {
                text.contains("Rank 3 on n3 is late") && text.contains("\"hpc.finding\"")
            })
            .count()
    };
    eventually("the finding to be exported", || {
        let loss =
            receiver.telemetry().total("hpc.finding.loss", "hpc.finding.kind=late_rank hpc.rank=3");
        (loss > 0.0 && late_records() > 0).then_some(())
    });

    let finished = job.stop(&cluster.sandbox);
    finished.says_once("job 7: 4 ranks").says("on 3 nodes").says("Rank 3 on n3 is late");
    finished.does_not_say("covers only").does_not_say("only one node");
    assert!(!cluster.sandbox.path("rankspan-7").exists());
    let report = json_of(cluster, "rankspan report --json 7");
    assert!(report["ranks"] == 4 && is_rank_3_late(&report["findings"]), "{report:#}");
    let digests =
        format!("ls $XDG_DATA_HOME/rankspan/digests/{} 2>/dev/null || true", report["run"]);
    assert_eq!(cluster.run(&digests).stdout, "");
}

fn a_deadlock_is_named(cluster: &Cluster, launch: impl Fn(&str) -> String) {
    let run = launch("rankspan run --stuck-after 2s --");
    let job = Job::start(&mut cluster.shell(&format!("{run} ./app deadlock")));
    eventually("the deadlock to be named", || {
        job.stderr().contains("deadlock: ranks 0-3 wait for each other").then_some(())
    });
    assert_eq!(json_of(cluster, "$SSH n3 rankspan top --json")["deadlock"], json!([0, 1, 2, 3]));
    let pid = &json_of(cluster, "$SSH n3 rankspan top --json")["ranks"][3]["pid"];
    cluster.run(&format!("$SSH n3 kill {pid}"));
    job.wait();
    // A launcher that ends a job may no longer pass the summary on.
    let listed = eventually("the run in the history", || {
        json_of(cluster, "rankspan jobs --json")["jobs"].get(0).cloned()
    });
    assert_eq!(listed["finding_text"], "Deadlock: ranks 0-3 wait for each other.");
}

#[test]
#[ignore = "needs Open MPI"]
fn a_late_rank_on_another_host_is_named_by_top_the_export_the_summary_and_the_history() {
    a_late_rank_is_named_everywhere(&cluster(), |run| format!("{run} $MPIEXEC"));
}

#[test]
#[ignore = "needs Slurm and Open MPI"]
fn under_slurm_a_late_rank_on_another_host_is_named() {
    a_late_rank_is_named_everywhere(&cluster().with_slurm(""), |run| format!("{SRUN} {run}"));
}

#[test]
#[ignore = "needs Open MPI"]
fn a_deadlock_across_hosts_is_named_while_the_job_runs() {
    a_deadlock_is_named(&cluster(), |run| format!("{run} $MPIEXEC"));
}

#[test]
#[ignore = "needs Slurm and Open MPI"]
fn under_slurm_a_deadlock_across_hosts_is_named_while_the_job_runs() {
    a_deadlock_is_named(&cluster().with_slurm(""), |run| format!("{run} {SRUN} -K"));
}

#[test]
#[ignore = "needs Open MPI"]
fn without_a_shared_folder_the_view_is_one_hosts_and_that_is_said_once() {
    let cluster = cluster();
    cluster.sandbox.write("stop", "");
    let rank = "RANKSPAN_PROBE_DIR=$PWD/of-$(hostname) exec rankspan run -- ./app late";
    let finished = cluster.run(&format!("$MPIEXEC sh -c '{rank}'"));
    finished.says_once("cover only one node").says("1 of 4 ranks").does_not_say("healthy");
}

#[test]
#[ignore = "needs Open MPI"]
fn the_launches_of_a_script_add_up_on_all_hosts_alike() {
    let cluster = cluster();
    cluster.sandbox.write("stop", "");
    let launch = "${MPIEXEC/n1:1/login:1} ./app late";
    cluster.sandbox.write("job", format!("for turn in 1 2 3 4; do {launch}; sleep 0.5; done"));
    cluster.run("rankspan run -- bash job").says_once(": 4 ranks");
    let report = json_of(&cluster, "rankspan report --json");
    let calls = report["operations"]
        .as_array()
        .unwrap()
        .iter()
        .find(|it| it["operation"] == "MPI_Allreduce");
    assert_eq!(calls.unwrap()["calls"], 16);
}

#[test]
#[ignore = "needs Open MPI"]
fn steps_that_last_seconds_have_links_between_hosts() {
    let cluster = cluster();
    Finished::of(&mut cluster.shell("rankspan run --out out -- $MPIEXEC ./app long"))
        .expect_code(0);
    let telemetry = cluster.telemetry("out");
    let host = |span: &crate::support::Span| span.resource["host.name"].clone();
    let links = telemetry
        .spans
        .iter()
        .flat_map(|receive| receive.links.iter().map(move |link| (receive, link)));
    let between_hosts = links.filter(|(receive, (send, _))| {
        receive.name == "MPI_Recv" && host(telemetry.by_id(send)) != host(receive)
    });
    assert_eq!((between_hosts.count(), assert_links_fit(&telemetry)), (3 * 2 * 3, 3 * 2 * 4));
    // In the first step some sends wait for a connection, so the ranks are not in step.
    let mut receives = telemetry.named("MPI_Recv");
    receives.sort_by_key(|receive| receive.end);
    for receive in &receives[2 * 4..] {
        assert_eq!(receive.linked_traces, [&*telemetry.by_id(&receive.links[0].0).trace]);
    }
}
