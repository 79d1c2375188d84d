//! Settings that change while a job runs.

use crate::support::backends::{Jaeger, free_address};
use crate::support::linked::{build, libs};
use crate::support::mpi::Mpi;
use crate::support::scenario::{Scenario, WHOLE, outlines, scenario_sandbox};
use crate::support::{Finished, Sandbox, Telemetry, eventually};
use std::os::unix::fs::PermissionsExt;

const COLLECTIVES: &str = "0:Bcast,Allreduce 1:Bcast,Allreduce";
const MESSAGES: &str = "0:Sendrecv,Sendrecv_replace 1:Sendrecv,Sendrecv_replace";
const ABSENT: &str = "absent";

fn ctl(sandbox: &Sandbox, words: &str) -> Finished {
    Finished::of(&mut sandbox.rankspan(&format!("ctl {words}")))
}

fn await_setting(sandbox: &Sandbox, line: &str) {
    eventually(line, || {
        ctl(sandbox, "get").stdout.lines().any(|found| found == line).then_some(())
    });
}

/// What the steps were like, one after another, from the second to the one before the last. A step
/// that is half there would show as a phase of its own.
fn phases(telemetry: &Telemetry) -> Vec<String> {
    let (steps, total) = (outlines(telemetry), telemetry.total("hpc.steps", "hpc.rank=0") as u64);
    let mut phases = Vec::from_iter(
        (1..total).map(|number| steps.get(&number).cloned().unwrap_or(ABSENT.into())),
    );
    phases.dedup();
    phases
}

#[track_caller]
fn assert_exact(telemetry: &Telemetry, operation: &str) {
    assert_eq!(telemetry.count(operation) as f64, telemetry.total("hpc.steps", ""));
}

#[test]
#[ignore = "needs Open MPI"]
fn ctl_changes_whole_steps_and_a_passing_change_goes_back() {
    let sandbox = scenario_sandbox(Mpi::OpenMpi);
    let scene = Scenario::start(&sandbox, "--sample off", "-n 2 ./app steady");
    for change in [
        "sample=all",
        "mask=collective",
        "mask=p2p",
        "mask=all rule=ranks=1",
        "rule=all sample=off",
    ] {
        scene.let_steps_pass(5);
        let said = ctl(&sandbox, &format!("set {change}")).expect_code(0).stdout;
        assert!(change.split(' ').all(|pair| said.lines().any(|line| line == pair)), "{said}");
    }
    scene.let_steps_pass(5);
    assert!(ctl(&sandbox, "set sample=all --for 2s").stdout.starts_with("sample=all  # for "));
    await_setting(&sandbox, "sample=off");
    scene.let_steps_pass(5);
    let (telemetry, _) = scene.stop();
    let one_rank = &WHOLE[WHOLE.len() / 2 + 1..];
    assert_eq!(
        phases(&telemetry),
        [ABSENT, WHOLE, COLLECTIVES, MESSAGES, one_rank, ABSENT, WHOLE, ABSENT]
    );
    assert_exact(&telemetry, "MPI_Bcast");

    let in_force = telemetry
        .points
        .iter()
        .filter(|point| point.metric == "rankspan.settings" && point.value == 1.0);
    let mut masks = Vec::from_iter(in_force.map(|point| &point.attributes["rankspan.mask"]));
    masks.dedup();
    assert_eq!(masks, ["all", "collective", "p2p", "all"]);
    assert_eq!(telemetry.total("rankspan.settings", ""), 1.0, "the earlier ones have ended");
    sandbox.assert_no_shared_memory_is_left();
}

#[test]
#[ignore = "needs Open MPI"]
fn only_the_stats_mask_changes_the_metrics_and_a_bad_value_changes_nothing() {
    let sandbox = scenario_sandbox(Mpi::OpenMpi);
    ctl(&sandbox, "get").expect_code(1).says("no job of yours runs");
    let scene = Scenario::start(&sandbox, "--sample all", "-n 2 ./app steady");
    scene.let_steps_pass(5);
    let before = ctl(&sandbox, "get").stdout;
    ctl(&sandbox, "set mask=p2p sample=2")
        .expect_code(2)
        .says("sample: `2` is not a way to sample");
    ctl(&sandbox, "set endpoint=x")
        .expect_code(2)
        .says("use one of sample, mask, stats-mask, level");
    ctl(&sandbox, "set sample=off --for 60").expect_code(2).says("such as 60s");
    assert_eq!(ctl(&sandbox, "get").stdout, before);
    let folder = sandbox.path("shm").read_dir().unwrap().next().unwrap().unwrap().path();
    assert_eq!(folder.join("control").metadata().unwrap().permissions().mode() & 0o777, 0o600);

    ctl(&sandbox, "set stats_mask=-p2p").expect_code(0);
    let uncounted_from = scene.let_steps_pass(0);
    scene.let_steps_pass(20);
    let (telemetry, _) = scene.stop();
    assert!((10..=2 * uncounted_from + 2).contains(&telemetry.count("MPI_Sendrecv")));
    assert_exact(&telemetry, "MPI_Bcast");
    assert_eq!(phases(&telemetry), [WHOLE]);
}

#[test]
#[ignore = "needs Open MPI"]
fn the_file_is_followed_through_renames_and_a_broken_edit_changes_nothing() {
    let sandbox = scenario_sandbox(Mpi::OpenMpi);
    sandbox.write("rankspan.toml", "sample = \"off\"\nmask = \"p2p\"\n");
    let scene = Scenario::start(&sandbox, "--sample all", "-n 2 ./app steady");
    scene.let_steps_pass(5);
    // The flag beats `sample`, for as long as that is not edited.
    let edited =
        sandbox.write("rankspan.toml.new", "\u{feff}sample = \"off\"\r\nmask = \"collective\"\r\n");
    std::fs::rename(edited, sandbox.path("rankspan.toml")).unwrap();
    await_setting(&sandbox, "mask=collective");
    for (text, complaint) in [
        ("mask = \"p2p", "line 1 of rankspan.toml"),
        ("level = \"terse\"\nmask = \"p3p\"", "does not know `p3p`"),
        ("maks = \"p2p\"", "unknown key `maks`"),
    ] {
        sandbox.write("rankspan.toml", text);
        scene.await_message(complaint);
        assert!(
            ctl(&sandbox, "get")
                .stdout
                .starts_with("sample=all\nmask=collective\nstats-mask=all\nlevel=typical")
        );
    }
    scene.let_steps_pass(5);
    sandbox.write("rankspan.toml", "sample = \"off\"\n");
    await_setting(&sandbox, "mask=all");
    scene.let_steps_pass(5);
    sandbox.write("rankspan.toml", "sample = 0\nwhen-full = \"wait\"\n");
    await_setting(&sandbox, "sample=off");
    scene.let_steps_pass(5);
    let (telemetry, finished) = scene.stop();
    assert_eq!(phases(&telemetry), [MESSAGES, COLLECTIVES, WHOLE, ABSENT]);
    finished.says("`when-full` in rankspan.toml cannot change while a job runs");
}

#[test]
#[ignore = "needs Open MPI"]
fn ctl_reaches_the_other_nodes_and_a_ratio_keeps_the_same_steps_on_each() {
    let (sandbox, mpi) = (scenario_sandbox(Mpi::OpenMpi), Mpi::OpenMpi);
    // Each rank gets shared memory, and so an agent, of its own.
    let node = "export RANKSPAN_SHM=$PWD/node$OMPI_COMM_WORLD_RANK OMPI_COMM_WORLD_LOCAL_SIZE=1; mkdir $RANKSPAN_SHM\n\
                exec \"$1\" run --sample off --out $RANKSPAN_SHM.out -- ./app steady";
    sandbox.write("node.sh", node);
    let mut launch = sandbox.command("env");
    let job = mpi.launch(&mut launch, "-n 2 sh node.sh").arg(env!("CARGO_BIN_EXE_rankspan"));
    let job = job.stderr(std::process::Stdio::piped()).spawn().unwrap();
    let on = |node: u32, words: &str| {
        Finished::of(
            sandbox.rankspan(words).env("RANKSPAN_SHM", sandbox.path(format!("node{node}"))),
        )
    };
    eventually("an agent", || on(0, "ctl set sample=0.5").status.success().then_some(()));
    eventually("the other node", || on(1, "ctl get").stdout.contains("sample=0.5").then_some(()));
    let traces = |node: u32| {
        let spans = Telemetry::of_folder(&sandbox.path(format!("node{node}.out"))).spans;
        Vec::from_iter(
            spans
                .into_iter()
                .filter(|span| span.name == "MPI_Bcast")
                .map(|span| (span.trace, span.state)),
        )
    };
    eventually("steps", || (traces(0).len() > 200 && traces(1).len() > 200).then_some(()));
    sandbox.write("stop", "");
    sandbox.wait(job).expect_code(0);
    let [first, second] = [traces(0), traces(1)].map(|all| all[all.len() - 100..].to_vec());
    assert!(first == second && first.iter().all(|(_, state)| state == "ot=th:8"));
}

#[test]
#[ignore = "needs Open MPI"]
fn the_program_switches_its_own_recording_and_ctl_wakes_a_macro_that_was_masked() {
    let sandbox = Sandbox::new();
    build(
        &sandbox,
        &Mpi::OpenMpi.tool("mpicc"),
        &format!("@api/switches.c {}", libs(&sandbox, "shared")),
    );
    let scene =
        Scenario::start(&sandbox, "--sample all --mask -put --stats-mask -put", "-n 2 ./app");
    scene.let_steps_pass(45);
    ctl(&sandbox, "set mask=all").expect_code(0);
    scene.let_steps_pass(5);
    let (telemetry, _) = scene.stop();
    let [usual, silent, all] = ["event,Allreduce", "Allreduce", "hidden,event,Allreduce"]
        .map(|calls| format!("0:{calls} 1:{calls}"));
    assert_eq!(phases(&telemetry), [&*usual, &silent, &usual, &silent, &usual, &all]);
    assert_eq!(
        (telemetry.count("event"), telemetry.count("hidden")),
        (telemetry.count("MPI_Allreduce") - 20, 0)
    );
}

#[test]
#[ignore = "needs Open MPI"]
fn among_several_jobs_ctl_asks_which_and_changes_only_that() {
    let sandbox = scenario_sandbox(Mpi::OpenMpi);
    let start = |name| {
        Scenario::of(&sandbox, name, sandbox.rankspan("run"), Mpi::OpenMpi, "-n 1 ./app steady")
    };
    let scenes = [start("first"), start("second")];
    scenes.iter().for_each(|scene| _ = scene.let_steps_pass(1));
    ctl(&sandbox, "set sample=all").expect_code(2).says("job first").says("name one with --job");
    ctl(&sandbox, "--job third get").expect_code(1).says("job second");
    ctl(&sandbox, "--job second set sample=off").expect_code(0);
    let samples = ["first", "second"].map(|job| ctl(&sandbox, &format!("get --job {job}")).stdout);
    assert!(samples[0].starts_with("sample=auto\n") && samples[1].starts_with("sample=off\n"));
}

#[test]
#[ignore = "needs Open MPI and Jaeger"]
fn the_real_jaegers_strategies_are_followed_as_they_change() {
    let (sandbox, address) = (scenario_sandbox(Mpi::OpenMpi), free_address());
    let strategy = |kind: &str, value: f64| {
        let own = serde_json::json!([{ "service": "app", "type": kind, "param": value }]);
        let all = serde_json::json!({ "default_strategy": { "type": "probabilistic", "param": 0.125 }, "service_strategies": own });
        std::fs::rename(
            sandbox.write("new.json", all.to_string()),
            sandbox.path("strategies.json"),
        )
        .unwrap();
    };
    strategy("probabilistic", 0.0);
    let mut run = sandbox.rankspan("run");
    let argument = format!("endpoint=http://{address},pollingIntervalMs=200,initialSamplingRate=1");
    run.env("OTEL_TRACES_SAMPLER", "parentbased_jaeger_remote")
        .env("OTEL_TRACES_SAMPLER_ARG", argument);
    let scene = Scenario::of(&sandbox, "job", run, Mpi::OpenMpi, "-n 2 ./app steady");
    scene.await_message("sampling stays as it is until");
    scene.let_steps_pass(5);
    let settings = [
        "service.extensions=[jaeger_storage, jaeger_query, remote_sampling]".into(),
        "extensions.remote_sampling.file.path=strategies.json".into(),
        "extensions.remote_sampling.file.reload_interval=1s".into(),
        format!("extensions.remote_sampling.http.endpoint={address}"),
    ];
    let _jaeger = Jaeger::start(&sandbox, &settings);
    await_setting(&sandbox, "sample=off");
    scene.let_steps_pass(5);
    strategy("probabilistic", 0.75);
    await_setting(&sandbox, "sample=0.75");
    scene.let_steps_pass(30);
    strategy("ratelimiting", 20.0);
    await_setting(&sandbox, "sample=20/s");
    let (telemetry, _) = scene.stop();
    assert_eq!(phases(&telemetry)[..3], [WHOLE, ABSENT, WHOLE]);
    assert!(telemetry.steps().iter().any(|root| root.state == "ot=th:4"));
}
