//! Launchers that reach their hosts as through ssh.

use crate::cluster::{assert_one_run_on_three_hosts, distinct};
use crate::support::backends::{Collector, Jaeger, Prometheus, deployed};
use crate::support::cluster::{Cluster, LOGIN_ADDRESS};
use crate::support::job::{Job, agents, processes};
use crate::support::mpi::{Mpi, under_both};
use crate::support::receiver::Receiver;
use crate::support::{Finished, eventually, tcp_proxy};
use std::collections::BTreeSet;

under_both! {
    run_outside_the_launcher_traces_every_host_with_its_settings,
    run_inside_the_launcher_traces_every_host,
    each_host_elects_one_agent_which_is_replaced_and_has_all_cores,
    the_agents_outlive_a_killed_rank,
    a_folder_that_another_user_has_prepared_on_a_host_is_refused,
}

fn run_outside_the_launcher_traces_every_host_with_its_settings(mpi: Mpi) {
    let cluster = Cluster::start(mpi);
    cluster.sandbox.write("rankspan.toml", "out = 'kept'");
    cluster.sandbox.write("elsewhere/file", "");
    // Open MPI refuses some ways of passing variables beside -x.
    let own = if mpi == Mpi::Mpich { "-genv A 1" } else { "-x A=1" };
    let launch = format!("$MPIEXEC {own} -wdir $PWD/elsewhere $PWD/app");
    let finished = cluster.run(&format!(
        "PBS_JOBID=12.head OTEL_RESOURCE_ATTRIBUTES=service.name=mine rankspan run --sample all --stats-mask=-p2p -- {launch}"
    ));
    assert_eq!((finished.stdout.as_str(), cluster.leftovers().as_str()), ("sum 6\n", ""));
    finished.says_once(": 4 ranks").does_not_say("nothing was traced");
    let telemetry = cluster.telemetry("kept");
    assert_one_run_on_three_hosts(&telemetry);
    assert_eq!(
        [distinct(&telemetry, "hpc.job.id"), distinct(&telemetry, "service.name")],
        [["12"], ["mine"]]
    );
    assert_eq!((telemetry.named("MPI_Send").len(), telemetry.count("MPI_Send")), (20, 0));

    // Now `run` has ranks on its own host, whose agent must know that there are others.
    let launch = "${MPIEXEC/n2:2/login:2} ./app";
    cluster.run(&format!("rankspan run --sample all --out mixed -- {launch}"));
    let telemetry = cluster.telemetry("mixed");
    assert_eq!(distinct(&telemetry, "host.name"), ["login", "n1", "n3"]);
    assert!(telemetry.spans.iter().all(|span| !span.parent.is_empty() || span.rank() == 0));
    let links = telemetry
        .spans
        .iter()
        .flat_map(|wait| wait.links.iter().map(move |(send, _)| (wait, send)));
    let mut pairs = links.filter_map(|(wait, send)| {
        Some((wait, telemetry.named("MPI_Send").into_iter().find(|span| span.id == *send)?))
    });
    assert!(pairs.any(|(wait, send)| wait.resource["host.name"] == "login"
        && send.resource["host.name"] != "login"));
    cluster.assert_all_is_given_back();
}

fn run_inside_the_launcher_traces_every_host(mpi: Mpi) {
    let cluster = Cluster::start(mpi);
    cluster
        .run("$MPIEXEC $(type -P rankspan) run --sample all --out out -- ./app")
        .says_once(": 4 ranks");
    assert_one_run_on_three_hosts(&cluster.telemetry("out"));
    cluster.assert_all_is_given_back();
}

fn each_host_elects_one_agent_which_is_replaced_and_has_all_cores(mpi: Mpi) {
    let cluster = Cluster::start(mpi);
    let cores = |pid: &str| {
        let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
        status
            .lines()
            .find_map(|line| Some(line.strip_prefix("Cpus_allowed_list:")?.trim().to_owned()))
            .unwrap()
    };
    let one_core = cores("self").split([',', '-']).next().unwrap().to_owned();
    let line = format!("rankspan run --out out -- $MPIEXEC taskset -c {one_core} ./app linger");
    let job = Job::start(&mut cluster.shell(&line));
    // The fourth is on the login host.
    let first = agents(&cluster.sandbox);
    assert_eq!(first.len(), 4);
    assert!(first.iter().all(|agent| cores(&agent.to_string()) == cores("self")));
    assert_eq!(cluster.on_each_host("ls /dev/shm/rankspan-*/ | grep -c buffer"), ["1", "2", "1"]);

    first.iter().for_each(|agent| crate::run::signal("KILL", agent));
    eventually("new agents", || {
        (job.stderr().matches("a new one takes over").count() == 4).then_some(())
    });
    assert_eq!(job.stop(&cluster.sandbox).stdout, "sum 6\n");
    assert_eq!(cluster.telemetry("out").count("MPI_Finalize"), 4);
    cluster.assert_all_is_given_back();
}

fn the_agents_outlive_a_killed_rank(mpi: Mpi) {
    let cluster = Cluster::start(mpi);
    let bare = Finished::of(&mut cluster.shell("$MPIEXEC ./app kill"));
    let traced = Finished::of(
        &mut cluster.shell("rankspan run --sample all --out out -- $MPIEXEC ./app kill"),
    );
    assert!(!bare.status.success() && !traced.status.success());
    cluster.assert_all_is_given_back();
    let telemetry = cluster.telemetry("out");
    assert_one_run_on_three_hosts(&telemetry);
    assert_eq!(
        Vec::from_iter(telemetry.named("MPI_Sendrecv").iter().map(|open| open.failed)),
        [true; 3]
    );
}

fn a_folder_that_another_user_has_prepared_on_a_host_is_refused(mpi: Mpi) {
    let cluster = Cluster::start(mpi);
    let prepare = "mkdir -m 777 $RANKSPAN_BUFFERS; touch $RANKSPAN_BUFFERS/run-command; chown -R 65534 $RANKSPAN_BUFFERS";
    cluster.sandbox.write("job", format!("$SSH n3 \"{prepare}\"; $MPIEXEC ./app"));
    let finished = cluster.run("rankspan run --out out -- sh job");
    assert_eq!(
        finished.says_once("belongs to another user").says("rank 3 goes on untraced").stdout,
        "sum 6\n"
    );
    assert_eq!(distinct(&cluster.telemetry("out"), "host.name"), ["n1", "n2"]);
    assert_eq!(cluster.run("$SSH n3 'ls /dev/shm/rankspan-*'").stdout, "run-command\n");
}

#[test]
#[ignore = "needs Open MPI"]
fn a_list_of_variables_that_the_user_gives_open_mpi_still_works() {
    let cluster = Cluster::start(Mpi::OpenMpi);
    cluster.sandbox.write("rank", "[ \"$A\" = 1 ] && exec ./app");
    cluster.run(
        "A=1 OMPI_MCA_mca_base_env_list=A rankspan run --sample all --out out -- $MPIEXEC sh rank",
    );
    assert_one_run_on_three_hosts(&cluster.telemetry("out"));
    cluster
        .run("A=1 rankspan run -- $MPIEXEC --mca mca_base_env_list A sh rank")
        .says("are not traced");
}

#[test]
#[ignore = "needs Open MPI"]
fn headers_reach_every_host_and_no_process_list_log_or_file() {
    let cluster = Cluster::start(Mpi::OpenMpi);
    cluster.enter_network();
    let (receiver, address) = (Receiver::accepting(), format!("{LOGIN_ADDRESS}:4318"));
    tcp_proxy::open(&address, receiver.url.trim_start_matches("http://"));
    let secret = format!("s3cret-{}", fastrand::u64(..));
    let line = format!(
        "rankspan run --out out --protocol http/json --endpoint http://{address} -- $MPIEXEC ./app linger"
    );
    let job =
        Job::start(cluster.shell(&line).env("OTEL_EXPORTER_OTLP_HEADERS", format!("key={secret}")));
    eventually("every host's spans", || {
        (distinct(&receiver.telemetry(), "host.name").len() == 3).then_some(())
    });
    assert!(processes("cmdline").iter().all(|(_, line)| !line.contains(&secret)));
    let search =
        format!("grep -rlF {secret} /dev/shm {} 2>&1 || true", cluster.sandbox.path("").display());
    assert_eq!(cluster.on_each_host(&search), [""; 3]);
    job.stop(&cluster.sandbox).does_not_say(&secret);
    assert!(receiver.received().iter().all(|request| request.headers["key"] == secret));
}

#[test]
#[ignore = "needs Open MPI"]
fn a_change_on_one_host_reaches_the_others() {
    let cluster = Cluster::start(Mpi::OpenMpi);
    let job = Job::start(
        &mut cluster.shell("rankspan run --sample off --out out -- $MPIEXEC ./app linger"),
    );
    assert!(cluster.telemetry("out").named("MPI_Send").is_empty());
    cluster.run("$SSH n2 rankspan ctl set sample=all");
    eventually("spans from every rank", || {
        let ranks = BTreeSet::from_iter(
            cluster.telemetry("out").named("MPI_Send").iter().map(|span| span.rank()),
        );
        (ranks.len() == 4).then_some(())
    });
    job.stop(&cluster.sandbox);
}

#[test]
#[ignore = "needs MPICH, jaeger and prometheus"]
fn the_collector_is_the_gateway_of_all_hosts() {
    let cluster = Cluster::start(Mpi::Mpich);
    cluster.enter_network();
    let sandbox = &cluster.sandbox;
    let (jaeger, prometheus) =
        (Jaeger::start(sandbox, &[]), Prometheus::start(sandbox, &deployed("prometheus.yaml")));
    let collector = Collector::start(sandbox, &jaeger, &prometheus);
    tcp_proxy::open(&format!("{LOGIN_ADDRESS}:4317"), &collector.grpc);
    cluster.run("rankspan run --job 7 --sample all --out out --endpoint http://login:4317 -- $MPIEXEC ./app");
    let (copy, query) =
        (cluster.telemetry("out"), r#"hpc_operations_total{hpc_operation_name="MPI_Send"}"#);
    assert_eq!(prometheus.value(&format!("sum({query})")), Some(20.0));
    assert_eq!(prometheus.value(&format!("count(sum by (host_name) ({query}))")), Some(3.0));
    assert_eq!(jaeger.job("app", "7", copy.spans.len()).outline(), copy.outline());
}

#[test]
#[ignore = "needs MPICH and Environment Modules"]
fn env_and_the_module_file_trace_every_launch_unless_the_user_opts_out() {
    let cluster = Cluster::start(Mpi::Mpich);
    cluster.run(r#"eval "$(rankspan env --sample all --out 'by env')"; $MPIEXEC ./app"#);
    assert_one_run_on_three_hosts(&cluster.telemetry("by env"));

    let module = r#"eval "$(modulecmd bash $1 $DEPLOY/modulefile)""#;
    let before = format!(
        "export RANKSPAN_SAMPLE=all RANKSPAN_JOB=1 LD_PRELOAD=libm.so.6; module() {{ {module}; }}"
    );
    let changes = "diff <(echo \"$was\") <(env | grep -v '^_\\|^LOADEDMODULES\\|^MODULE' | sort)";
    cluster
        .run(&format!(
            "{before}; was=$(env | grep -v '^_' | sort); module load; $MPIEXEC ./app
             RANKSPAN_DISABLE=1 $MPIEXEC ./app; module unload; $MPIEXEC ./app; {changes}"
        ))
        .says_once(": 4 ranks");
    assert_one_run_on_three_hosts(&cluster.telemetry("rankspan-1"));
    assert_eq!(cluster.run("RANKSPAN_DISABLE=1 rankspan env").stdout, "");
    cluster.assert_all_is_given_back();
}
