//! Ranks and agents that die.

mod as_root;
mod other_users;
pub mod suspension;

use crate::run::signal;
use crate::support::job::{Job, agents, processes, steady};
use crate::support::mpi::{Mpi, source, under_both};
use crate::support::receiver::Receiver;
use crate::support::{Finished, Sandbox, Telemetry, eventually};
use std::collections::{BTreeMap, BTreeSet};

under_both! {
    every_bad_end_keeps_its_status_its_counts_and_its_open_calls,
    a_rank_that_forks_or_runs_a_command_corrupts_nothing,
    a_signal_to_run_ends_the_job_and_keeps_what_it_did,
}

fn with_app(mpi: Mpi) -> Sandbox {
    let sandbox = Sandbox::new();
    mpi.compile(&sandbox, &source("ends.c"), "");
    sandbox
}

/// Checks what `ends.c` has done on two ranks before a bad end.
#[track_caller]
fn assert_all_up_to_the_end(telemetry: &Telemetry) {
    let counts =
        ["MPI_Send", "MPI_Allreduce", "MPI_Recv", "MPI_Sendrecv"].map(|name| telemetry.count(name));
    assert_eq!((counts, telemetry.named("MPI_Allreduce").len()), ([10, 10, 1, 0], 10));
    let open = telemetry.only("MPI_Sendrecv");
    assert!(open.failed && !telemetry.only("MPI_Recv").failed);
    assert_eq!(open.show("error.type hpc.peer.rank"), "unfinished 1");
}

fn every_bad_end_keeps_its_status_its_counts_and_its_open_calls(mpi: Mpi) {
    let sandbox = with_app(mpi);
    for how in ["kill", "segv", "abort", "exit"] {
        // The launcher's status may depend on which rank it collects first, so the same launch tells it.
        let told = [
            "--",
            "sh",
            "-c",
            r#"ulimit -c 0; "$@"; code=$?; echo $code >status; exit $code"#,
            "sh",
        ];
        let (telemetry, finished) = sandbox.try_export("run --sample all", |run| {
            mpi.launch(run.args(told), &format!("-n 2 ./app {how}"))
        });
        let code = std::fs::read_to_string(sandbox.path("status")).unwrap().trim().parse().unwrap();
        assert_ne!(code, 0);
        finished.expect_code(code);
        assert_all_up_to_the_end(&telemetry);
        sandbox.assert_no_shared_memory_is_left();
    }
}

fn a_rank_that_forks_or_runs_a_command_corrupts_nothing(mpi: Mpi) {
    let sandbox = with_app(mpi);
    let (with_run, _) = mpi.trace(&sandbox, "-n 2 ./app fork");
    // Without `run` a rank also has a host, which its children must leave alone.
    let line = r#"eval "$("$0" env --sample all --out hosted)"; "$@""#;
    let mut shell = sandbox.command("sh");
    Finished::of(
        mpi.launch(shell.args(["-c", line, env!("CARGO_BIN_EXE_rankspan")]), "-n 2 ./app fork"),
    )
    .expect_code(0);
    for telemetry in [with_run, Telemetry::of_folder(&sandbox.path("hosted"))] {
        assert_eq!((telemetry.count("MPI_Send"), telemetry.named("MPI_Send").len()), (10, 10));
        assert!(
            telemetry.count("MPI_Finalize") == 2 && telemetry.spans.iter().all(|span| !span.failed)
        );
        telemetry.assert_whole_traces();
    }
    sandbox.assert_no_shared_memory_is_left();
}

fn a_signal_to_run_ends_the_job_and_keeps_what_it_did(mpi: Mpi) {
    let sandbox = with_app(mpi);
    let job = Job::start(
        mpi.launch(&mut sandbox.rankspan("run --sample all --out out --"), "-n 2 ./app hang"),
    );
    signal("TERM", job.id());
    job.wait();
    assert_all_up_to_the_end(&Telemetry::of_folder(&sandbox.path("out")));
    sandbox.assert_no_shared_memory_is_left();
}

fn only_agent(sandbox: &Sandbox) -> u32 {
    eventually("one agent", || if let [agent] = agents(sandbox)[..] { Some(agent) } else { None })
}

#[test]
fn a_killed_agent_is_replaced_and_the_counts_stay_exact() {
    let sandbox = steady();
    let read = || Telemetry::of_folder(&sandbox.path("out"));
    let job = Job::start(&mut sandbox.rankspan("run --sample all --out out -- ./app"));
    for deaths in 1..=2 {
        let before = read().spans.len();
        eventually("more spans", || (read().spans.len() > before).then_some(()));
        signal("KILL", only_agent(&sandbox));
        eventually("a new agent", || {
            (job.stderr().matches("a new one takes over").count() == deaths).then_some(())
        });
    }
    let steps: u64 = job.stop(&sandbox).stdout.trim().parse().unwrap();
    let (telemetry, mut ids) = (read(), BTreeSet::new());
    assert_eq!(telemetry.count("work"), steps);
    assert!(telemetry.named("work").iter().all(|span| ids.insert(&span.id)), "a span came twice");
    sandbox.assert_no_shared_memory_is_left();
}

#[test]
fn a_stopped_agent_is_continued_when_the_job_has_ended() {
    let sandbox = steady();
    let job = Job::start(&mut sandbox.rankspan("run --out out -- ./app"));
    eventually("the first spans", || Telemetry::of_folder(&sandbox.path("out")).spans.pop());
    signal("STOP", only_agent(&sandbox));
    let steps: u64 = job.stop(&sandbox).stdout.trim().parse().unwrap();
    assert_eq!(Telemetry::of_folder(&sandbox.path("out")).count("work"), steps);
    sandbox.assert_no_shared_memory_is_left();
}

#[test]
fn under_env_a_launch_does_not_wait_for_a_silent_endpoint_and_the_agent_delivers_later() {
    let sandbox = steady();
    // Connections wait in its queue, without an answer.
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let launch = |job: &str, address: std::net::SocketAddr| {
        let line = format!(
            r#"eval "$("$0" env --job {job} --sample all --protocol http/json --endpoint http://{address})"; ./app 3"#
        );
        Finished::of(sandbox.command("sh").args(["-c", &line, env!("CARGO_BIN_EXE_rankspan")]))
            .expect_code(0)
    };
    // The launch is over while its agent still tries, and a scheduler may then kill that.
    launch("1", silent.local_addr().unwrap()).says("not delivered").says("rankspan send");
    let [agent] = agents(&sandbox)[..] else { panic!("the launch has waited for its agent") };
    signal("KILL", agent);
    let kept = Telemetry::of_folder(&sandbox.path("rankspan-1"));
    assert_eq!((kept.count("work"), kept.named("work").len()), (3, 3));
    sandbox.assert_no_shared_memory_is_left();

    let (answer, may_answer) = std::sync::mpsc::channel::<()>();
    let late = Receiver::answering(move |_| {
        let _ = may_answer.recv();
        (200, "{}".into())
    });
    launch("2", late.url.trim_start_matches("http://").parse().unwrap()).says("not delivered");
    drop(answer);
    eventually("the agent's end", || agents(&sandbox).is_empty().then_some(()));
    assert_eq!(late.telemetry().named("work").len(), 3);
}

#[test]
fn a_rank_that_cannot_start_an_agent_leaves_the_others_their_buffers() {
    let sandbox = steady();
    let task = |rank| [("FLUX_JOB_ID", "1"), ("FLUX_TASK_RANK", rank), ("FLUX_JOB_SIZE", "2")];
    let job = Job::start(sandbox.rankspan("run --out out -- ./app").envs(task("0")));
    // So that it falls to the second rank to replace the agent.
    signal("STOP", job.id());
    signal("KILL", only_agent(&sandbox));
    eventually("the agent's end", || agents(&sandbox).is_empty().then_some(()));
    // A command that has been removed cannot start itself again.
    let links = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let link = links.path().join("rankspan");
    let line = r#"exec 9<"$0"; rm "$0"; exec /proc/self/fd/9 run -- true"#;
    eventually("the dead agent's lock", || {
        std::fs::hard_link(env!("CARGO_BIN_EXE_rankspan"), &link).unwrap();
        let second =
            Finished::of(sandbox.command("sh").args(["-c", line]).arg(&link).envs(task("1")));
        second.expect_code(0).stderr.contains("cannot start the agent").then_some(())
    });
    signal("CONT", job.id());
    let steps: u64 = job.stop(&sandbox).stdout.trim().parse().unwrap();
    assert_eq!(Telemetry::of_folder(&sandbox.path("out")).count("work"), steps);
}

#[test]
fn a_program_ends_well_when_its_host_and_its_agent_are_killed() {
    let (sandbox, receiver) = (steady(), Receiver::accepting());
    let job =
        Job::start(sandbox.command("./app").env("OTEL_EXPORTER_OTLP_ENDPOINT", &receiver.url));
    let is_host =
        |line: &str| line.contains("rankspan host ") && line.ends_with(&format!(" {} ", job.id()));
    let (host, _) = processes("cmdline").into_iter().find(|(_, line)| is_host(line)).unwrap();
    [host, only_agent(&sandbox)].into_iter().for_each(|pid| signal("KILL", pid));
    job.stop(&sandbox);
}

#[test]
fn slurms_task_epilog_returns_when_a_killed_task_has_been_exported() {
    // It keeps the agent busy for some seconds after the task's end.
    let (sandbox, silent) = (steady(), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    let words = format!("env plain --job 1 --endpoint http://{}", silent.local_addr().unwrap());
    let variables = Finished::of(&mut sandbox.rankspan(&words)).expect_code(0).stdout;
    let variables = BTreeMap::from_iter(variables.lines().filter_map(|line| line.split_once('=')));
    let epilog =
        || Finished::of(&mut sandbox.command(variables["SLURM_TASK_EPILOG"])).expect_code(0);
    let job = Job::start(sandbox.command("./app").envs(&variables));
    epilog();
    signal("KILL", job.id());
    job.wait();
    epilog();
    assert!(Telemetry::of_folder(&sandbox.path("rankspan-1")).count("work") >= 3);
}

#[test]
fn the_agent_serves_a_job_whose_run_was_killed_and_then_leaves() {
    let sandbox = steady();
    let job = Job::start(&mut sandbox.rankspan("run --out out -- ./app"));
    eventually("the first spans", || Telemetry::of_folder(&sandbox.path("out")).spans.pop());
    signal("KILL", job.id());
    sandbox.write("stop", "");
    let steps: u64 = job.wait().stdout.trim().parse().unwrap();
    eventually("the agent to leave", || agents(&sandbox).is_empty().then_some(()));
    assert_eq!(Telemetry::of_folder(&sandbox.path("out")).count("work"), steps);
    sandbox.assert_no_shared_memory_is_left();
}

#[test]
fn the_next_run_exports_what_a_dead_job_left_to_that_jobs_own_destination() {
    let (sandbox, theirs, ours) = (steady(), Receiver::accepting(), Receiver::accepting());
    let mut dead =
        sandbox.rankspan(&format!("run --job dead --out left {} -- ./app", theirs.options()));
    let job = Job::start(dead.env("OTEL_METRIC_EXPORT_INTERVAL", "900000"));
    eventually("the first spans", || theirs.telemetry().spans.pop());
    let agent = only_agent(&sandbox);
    [job.id(), agent].into_iter().for_each(|pid| signal("KILL", pid));
    std::fs::create_dir(sandbox.path("later")).unwrap();
    let next = || {
        let mut next = sandbox.rankspan(&format!("run --job next {} -- ../app 2", ours.options()));
        Finished::of(
            next.current_dir(sandbox.path("later")).env("OTEL_EXPORTER_OTLP_HEADERS", "key=ours"),
        )
        .expect_code(0)
    };
    // Its rank still runs.
    next().does_not_say("exporting what");

    signal("KILL", &job.said);
    job.wait();
    next().says_once("exporting what").says("job dead");
    sandbox.assert_no_shared_memory_is_left();
    let counted = theirs.telemetry().total("hpc.operations", "hpc.job.id=dead");
    assert!(
        counted >= 3.0
            && counted == Telemetry::of_folder(&sandbox.path("left")).count("work") as f64
    );
    assert!(theirs.received().iter().all(|request| !request.headers.contains_key("key")));
    assert!(ours.telemetry().latest("hpc.operations", "hpc.job.id=dead").is_empty());
}
