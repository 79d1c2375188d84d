//! `run` on a runtime that traces itself. A stand-in writes recorded traces into the real pipes and files.

use crate::mpich::example_logs;
use crate::support::{Finished, Sandbox, Telemetry, eventually, example_traces, repository};
use rustix::process::{Pid, Signal, kill_process};
use std::io::Read;
use std::path::PathBuf;
use std::process::{Child, Stdio};

const GASNET: &str = "$GASNetTracingEnabled: 1 $";
const MPICH: &str = "MPICH_DBG_FILENAME";

fn with_runtime(mark: &str) -> Sandbox {
    let (sandbox, source) = (Sandbox::new(), repository().join("tests/programs/replay.c"));
    let flags = ["-Wall", "-Werror", "-o", "app", &format!("-DMARK=\"{mark}\"")];
    Finished::of(sandbox.command("cc").args(flags).arg(source)).expect_code(0);
    sandbox
}

/// The runtime's variables, sorted, with the paths of files left out.
fn variables(sandbox: &Sandbox, options: &str, own: &[(&str, &str)]) -> (String, Finished) {
    let mut command = sandbox.rankspan(&format!("run {options} -- ./app 0"));
    let finished = Finished::of(command.envs(own.iter().copied())).expect_code(7);
    let lines = finished.stdout.lines().filter(|line| line.contains('='));
    let mut lines: Vec<_> = lines.map(|line| line.split("=/").next().unwrap()).collect();
    lines.sort_unstable();
    (lines.join(" "), finished)
}

/// A job that has written its recordings, which have been exported. It floods once its input closes.
fn waiting_job(sandbox: &Sandbox, recordings: &[PathBuf]) -> Child {
    let mut command = sandbox.rankspan("run --out out -- ./app 24");
    command.args(recordings).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let job = command.spawn().unwrap();
    eventually("spans while the job runs", || {
        Telemetry::of_folder(&sandbox.path("out")).steps().first().map(drop)
    });
    job
}

/// The process that this `run` started for a command.
fn child_of(run: &Child, command: &str) -> Pid {
    let listed = std::fs::read_to_string(format!("/proc/{0}/task/{0}/children", run.id())).unwrap();
    let is_it = |pid: &&str| {
        std::fs::read_to_string(format!("/proc/{pid}/cmdline")).unwrap().split('\0').nth(1)
            == Some(command)
    };
    Pid::from_raw(listed.split_whitespace().find(is_it).unwrap().parse().unwrap()).unwrap()
}

#[test]
fn gasnet_writes_into_pipes_and_mpich_into_files_and_both_give_what_an_import_does() {
    for (mark, recordings, kind) in
        [(GASNET, example_traces(), "pipe\n"), (MPICH, example_logs(), "file\n")]
    {
        let sandbox = with_runtime(mark);
        let (telemetry, finished) = sandbox.try_export("run --sample all", |command| {
            command.args(["--", "./app", "0"]).args(&recordings)
        });
        let finished = finished.expect_code(7);
        assert_eq!(finished.stdout.matches(kind).count(), recordings.len());
        assert_eq!(finished.stderr.matches("costs the job").count(), 1);
        let (imported, _) = sandbox.import("", &recordings);
        assert_eq!(telemetry.outline(), imported.outline());
        for metric in ["hpc.operations", "hpc.operation.io", "hpc.peer.io"] {
            assert_eq!(telemetry.total(metric, ""), imported.total(metric, ""));
        }
        assert_eq!(telemetry.steps().len(), imported.steps().len());
        sandbox.assert_no_shared_memory_is_left();
    }
}

#[test]
fn beside_the_probe_the_log_gives_the_inner_routines_and_no_mpi_call_again() {
    let sandbox = Sandbox::new();
    sandbox.write("mpi.c", format!("const char mark[] = \"{MPICH}\";"));
    let compile = |flags: &str| {
        let mut command = sandbox.command("cc");
        Finished::of(command.args(flags.split(' '))).expect_code(0);
    };
    std::fs::copy(repository().join("tests/programs/replay.c"), sandbox.path("app.c")).unwrap();
    compile("-shared -fPIC mpi.c -o libmpi.so");
    compile("app.c -o app -DMARK=\"\" -L. -Wl,--no-as-needed -lmpi -Wl,-rpath,$ORIGIN");
    let (telemetry, finished) = sandbox
        .try_export("run", |command| command.args(["--", "./app", "0"]).args(example_logs()));
    finished.expect_code(7);
    assert_eq!([telemetry.count("MPID_Send"), telemetry.count("MPI_Send")], [6, 0]);
    assert!(telemetry.calls().iter().all(|span| !span.name.starts_with("MPI_")));
    assert_eq!((telemetry.total("hpc.peer.io", ""), telemetry.steps().len()), (0.0, 4));
}

#[test]
fn masks_and_levels_become_the_runtimes_own_and_the_users_settings_stay() {
    let sandbox = with_runtime(GASNET);
    let gasnet = |options, own| variables(&sandbox, options, own).0.replace("GASNET_", "");
    assert_eq!(
        gasnet("", &[]),
        "STATSMASK=GPRSWXBLAIOCDNH TRACEFILE TRACEFLUSH=1 TRACEMASK=GPRSWABNO"
    );
    assert_eq!(
        gasnet("--mask put,lock --stats-mask gasnet:GA", &[]),
        "STATSMASK=GA TRACEFILE TRACEFLUSH=1 TRACEMASK=PLBNO"
    );
    assert!(gasnet("--level terse", &[]).ends_with("TRACEMASK=GPRSWBNO"));
    assert!(
        gasnet("--mask put", &[("GASNET_TRACEMASK", "G"), ("GASNET_TRACEFLUSH", "0")])
            .ends_with("TRACEFLUSH=0 TRACEMASK=G")
    );
    assert_eq!(gasnet("--mask=-gasnet --stats-mask=-gasnet", &[]), "");
    let (set, finished) = variables(&sandbox, "", &[("GASNET_TRACEFILE", "mine.%")]);
    assert_eq!(set, "GASNET_TRACEFILE=mine.%");
    finished.says("import --follow");

    let sandbox = with_runtime(MPICH);
    let mpich = |options, own| variables(&sandbox, options, own).0.replace("MPICH_DBG_", "");
    assert_eq!(mpich("", &[]), "CLASS=ERRHAND,ROUTINE,CH3_MSG FILENAME LEVEL=TYPICAL");
    assert_eq!(mpich("--level verbose", &[]), "CLASS=ALL FILENAME LEVEL=VERBOSE");
    assert_eq!(
        mpich("--mask mpich:CH3 --stats-mask mpi", &[("MPICH_DBG_LEVEL", "TERSE")]),
        "CLASS=CH3_MSG FILENAME LEVEL=TERSE"
    );
}

#[test]
fn tracing_stays_off_where_it_is_not_built_in_or_could_harm_the_job() {
    let (set, finished) = variables(&with_runtime("$GASNetCoreLibraryName: SMP $"), "", &[]);
    assert_eq!((&*set, finished.stderr.matches("no tracing built in").count()), ("", 1));
    let (set, _) =
        variables(&with_runtime("$GASNetStatisticsEnabled: 1 $"), "--stats-mask put", &[]);
    assert_eq!(set, "GASNET_STATSFILE GASNET_STATSMASK=P");
    let (set, finished) = variables(&with_runtime(GASNET), "", &[("SSH_SERVERS", "a b")]);
    assert_eq!(set, "");
    finished.says("other nodes");

    let sandbox = with_runtime(MPICH);
    let mut limited = sandbox.command("sh");
    limited.args([
        "-c",
        r#"ulimit -f 900000 && exec "$0" run -- ./app 0"#,
        env!("CARGO_BIN_EXE_rankspan"),
    ]);
    assert_eq!(Finished::of(&mut limited).expect_code(7).says("ulimit -f").stdout, "done\n");
}

/// The stand-in also fails if its file keeps more than 4 MiB.
#[test]
fn the_job_ends_well_whatever_happens_to_the_agent_or_the_bridge() {
    let cases = [
        (GASNET, "agent", Signal::KILL),
        (GASNET, "bridge", Signal::KILL),
        (GASNET, "bridge", Signal::STOP),
        (MPICH, "agent", Signal::KILL),
        (MPICH, "bridge", Signal::KILL),
    ];
    for (mark, victim, signal) in cases {
        let sandbox = with_runtime(mark);
        let job = waiting_job(
            &sandbox,
            &if mark == GASNET { example_traces() } else { example_logs() }[..1],
        );
        kill_process(child_of(&job, victim), signal).unwrap();
        let finished = sandbox.wait(job).expect_code(7);
        finished.says("the job").says("not affected");
        sandbox.assert_no_shared_memory_is_left();
    }
}

#[test]
fn the_job_goes_on_while_the_agent_is_stopped_and_after_run_is_killed() {
    let sandbox = with_runtime(GASNET);
    let mut job = waiting_job(&sandbox, &example_traces()[..2]);
    let (agent, input, mut output) = (child_of(&job, "agent"), job.stdin.take(), String::new());
    kill_process(agent, Signal::STOP).unwrap();
    job.kill().unwrap();
    drop(input);
    job.stdout.take().unwrap().read_to_string(&mut output).unwrap();
    kill_process(agent, Signal::CONT).unwrap();
    job.wait().unwrap();
    assert!(output.ends_with("pipe\ndone\n"), "{output}");
    eventually("the memory to be given back", || {
        sandbox.path("shm").read_dir().unwrap().next().is_none().then_some(())
    });
}
