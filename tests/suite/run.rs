//! `rankspan run` leaves the job as it is, and sees it through any end.

use crate::support::backends::free_address;
use crate::support::job::{Job, agents};
use crate::support::{Finished, Sandbox, Telemetry, eventually, example_program, repository};
use std::io::{BufRead, BufReader};
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, Stdio};

/// Runs a shell script, in which `$0` is the program that uses the layer.
fn script<'a>(run: &'a mut Command, text: &str) -> &'a mut Command {
    run.args(["--", "sh", "-c", text]).arg(example_program("layered"))
}

/// Starts a job, and gives the first line that it prints.
pub fn start(run: &mut Command) -> (Child, String) {
    let (mut child, mut line) =
        (run.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap(), String::new());
    BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
    (child, line.trim().into())
}

pub fn signal(name: &str, pid: impl ToString) {
    Finished::of(Command::new("sh").args(["-c", r#"kill -s "$0" "$1""#, name, &pid.to_string()]))
        .expect_code(0);
}

#[test]
fn input_output_and_status_are_the_jobs_own() {
    let sandbox = Sandbox::new();
    let input = std::fs::File::open(sandbox.write("input", "some input")).unwrap();
    let finished = Finished::of(
        script(&mut sandbox.rankspan("run"), r#""$0" mixed; cat; exit 42"#).stdin(input),
    )
    .expect_code(42);
    assert_eq!(finished.stdout, "some input");
    assert_eq!(
        Finished::of(script(&mut sandbox.rankspan("run"), "kill -s SEGV $$")).status.signal(),
        Some(11)
    );
    Finished::of(&mut sandbox.rankspan("run -- ./missing"))
        .expect_code(127)
        .says("cannot run ./missing");
    Finished::of(&mut sandbox.rankspan("run -- true")).expect_code(0).says("nothing was traced");
    sandbox.assert_no_shared_memory_is_left();
}

#[test]
fn signals_reach_the_job_and_ignored_ones_stay_ignored() {
    let sandbox = Sandbox::new();
    let (run, _) = start(script(
        &mut sandbox.rankspan("run"),
        "trap 'exit 7' USR1; echo ready; while :; do sleep 0.1; done",
    ));
    signal("USR1", run.id());
    Finished::from(run.wait_with_output().unwrap()).expect_code(7);

    let mut under_nohup = sandbox.command("nohup");
    Finished::of(script(
        under_nohup.args([env!("CARGO_BIN_EXE_rankspan"), "run"]),
        "kill -s HUP $$; exit 3",
    ))
    .expect_code(3);
}

#[test]
fn the_job_inherits_all_that_run_has_inherited() {
    let sandbox = Sandbox::new();
    let source = repository().join("tests/programs/inherited.c");
    let mut compiler = sandbox.command("cc");
    Finished::of(compiler.args(["-Wall", "-Wextra", "-Werror", "-o", "app"]).arg(source))
        .expect_code(0);
    let run = [env!("CARGO_BIN_EXE_rankspan"), "run", "--"];
    for before in [&["./app", "change"][..], &["env"]] {
        let [alone, traced] = [&[][..], &run].map(|run| {
            let words = [before, run, &["./app", "show", "shown"]].concat();
            Finished::of(sandbox.command(words[0]).args(&words[1..])).expect_code(0);
            std::fs::read_to_string(sandbox.path("shown")).unwrap()
        });
        assert!(
            alone.contains("SigIgn") && alone.contains("descriptor 1\n") == (before == ["env"])
        );
        assert_eq!(traced, alone);
    }
}

#[test]
fn the_job_runs_within_limits_that_leave_no_room_for_run() {
    let sandbox = Sandbox::new();
    for limit in ["-f 0", "-n 4", "-n 7", "-n 12"] {
        let line = format!(r#"ulimit {limit}; exec "$0" run -- sh -c "exit 5""#);
        Finished::of(sandbox.command("sh").args(["-c", &line, env!("CARGO_BIN_EXE_rankspan")]))
            .expect_code(5);
    }
}

#[test]
fn real_time_signals_reach_the_job_and_end_run_as_they_end_the_job() {
    let sandbox = Sandbox::new();
    let (run, _) = start(script(&mut sandbox.rankspan("run"), "echo ready; exec sleep 300"));
    signal("40", run.id());
    assert_eq!(run.wait_with_output().unwrap().status.signal(), Some(40));
    sandbox.assert_no_shared_memory_is_left();
}

#[test]
fn processes_get_their_ranks_and_share_their_steps() {
    let ranks = r#"export PMI_SIZE=3; RANKSPAN_RANK=2 PMI_RANK=0 "$0" mixed & PMI_RANK=1 SLURM_PROCID=0 "$0" mixed & "$0" mixed; wait"#;
    let (telemetry, finished) = Sandbox::new().export("run", |run| {
        script(run, ranks).env("SLURM_JOB_ID", "88").env("SLURM_JOB_PARTITION", "gpu")
    });
    assert_eq!(Vec::from_iter(telemetry.named("load").iter().map(|span| span.rank())), [0, 1, 2]);
    assert!(
        telemetry.steps().len() == 4 && telemetry.in_trace_of(telemetry.steps()[1]).len() == 16
    );
    assert_eq!(
        ["hpc.job.id", "slurm.job.id", "slurm.partition"]
            .map(|key| &telemetry.spans[0].resource[key]),
        ["88", "88", "gpu"]
    );
    finished.says("3 ranks");
}

#[test]
fn a_program_that_runs_twice_adds_up_and_shares_no_trace() {
    let (telemetry, _) =
        Sandbox::new().export("run", |run| script(run, r#""$0" mixed; "$0" mixed"#));
    telemetry.assert_whole_traces();
    assert_eq!((telemetry.count("PUT_NB"), telemetry.steps().len()), (6, 8));
}

#[test]
fn a_running_job_shows_its_steps_and_its_current_call_and_survives_sigkill() {
    let sandbox = Sandbox::new();
    let (run, pid) = start(
        sandbox
            .rankspan("run --out out --")
            .arg(example_program("layered"))
            .arg("stuck")
            .env("OTEL_METRIC_EXPORT_INTERVAL", "200"),
    );
    let read = || Telemetry::of_folder(&sandbox.path("out"));
    let pending = "hpc.operation.name=MPI_Recv hpc.peer.rank=3";
    // The last step never ends, so `load` comes with its first part.
    eventually("live data", || {
        Some(read()).filter(|live| {
            live.total("hpc.pending.age", pending) > 0.0 && live.named("load").len() == 1
        })
    });
    signal("KILL", pid);
    assert_eq!(run.wait_with_output().unwrap().status.signal(), Some(9));

    let telemetry = read();
    telemetry.assert_whole_traces();
    let open = telemetry.only("MPI_Recv");
    assert!(
        open.failed
            && open.get("error.type") == Some("unfinished")
            && telemetry.parent_name(open) == "solve"
    );
    assert_eq!((telemetry.count("PUT_NB"), telemetry.count("MPI_Recv")), (3, 0));
    assert_eq!(telemetry.latest("hpc.pending.age", pending)[0].json["flags"], 1);
    sandbox.assert_no_shared_memory_is_left();
}

#[test]
fn counts_are_exact_when_the_ring_overflows_and_the_loss_is_said() {
    let sandbox = Sandbox::new();
    let flood = r#"echo ready; until [ -e stop ]; do sleep 0.05; done; "$0" flood"#;
    let job = Job::start(script(&mut sandbox.rankspan("run --sample all --out out"), flood));
    // Stopped, it cannot keep up. `run` continues it when the job has ended.
    signal("STOP", eventually("the agent", || agents(&sandbox).pop()));
    let finished = job.stop(&sandbox);
    let telemetry = Telemetry::of_folder(&sandbox.path("out"));
    let dropped = telemetry.total("rankspan.span.dropped", "rankspan.drop.reason=overrun") as usize;
    assert_eq!(
        (telemetry.count("PUT"), telemetry.named("PUT").len() + dropped),
        (400_000, 400_000)
    );
    assert!(dropped > 0);
    finished.says("dropped");
}

#[test]
fn the_job_runs_whatever_is_wrong_with_memory_or_the_endpoint() {
    let sandbox = Sandbox::new();
    let job = r#""$0" mixed && exit 5"#;
    Finished::of(script(&mut sandbox.rankspan("run"), job).env("RANKSPAN_SHM", "missing"))
        .expect_code(5)
        .says("runs untraced");
    Finished::of(script(&mut sandbox.rankspan("run"), &format!("ulimit -f 100; {job}")))
        .expect_code(5)
        .says("cannot make a buffer in");

    let silent = std::net::TcpListener::bind(free_address()).unwrap();
    let mut run = sandbox
        .rankspan(&format!("run --job 1 --endpoint http://{}", silent.local_addr().unwrap()));
    Finished::of(script(&mut run, job).env("OTEL_EXPORTER_OTLP_TIMEOUT", "900000"))
        .expect_code(5)
        .says("rankspan send");
    assert_eq!(Telemetry::of_folder(&sandbox.path("rankspan-1")).named("PUT_NB").len(), 3);
}
