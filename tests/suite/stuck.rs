//! Ranks that make no progress, the live view, and a buffer that its rank has written over.

use crate::support::mpi::Mpi;
use crate::support::scenario::{Scenario, scenario_sandbox};
use crate::support::{Finished, Sandbox, eventually};
use serde_json::{Value, json};

fn column(status: &Value, key: &str) -> Value {
    status["ranks"].as_array().into_iter().flatten().map(|rank| rank[key].clone()).collect()
}

/// The number of the last line of the program that holds this text.
fn line_of(code: &str) -> usize {
    let lines = Vec::from_iter(include_str!("../programs/mpi/scenarios.c").lines());
    1 + lines.iter().rposition(|line| line.contains(code)).unwrap()
}

#[test]
#[ignore = "needs MPICH and Open MPI"]
fn a_cycle_is_named_as_a_deadlock_with_each_call_peer_and_line() {
    for mpi in [Mpi::Mpich, Mpi::OpenMpi] {
        let sandbox = scenario_sandbox(mpi);
        let mut scene = Scenario::of(
            &sandbox,
            "job",
            sandbox.rankspan("run --stuck-after 2s"),
            mpi,
            "-n 4 ./app cycle",
        );
        let status = scene.await_status(|status| {
            column(status, "stuck") == json!([true, true, true, true])
                && status["deadlock"] != json!([])
        });
        assert_eq!(status["deadlock"], json!([0, 1, 2]));
        assert_eq!(
            column(&status, "operation"),
            json!(["MPI_Recv", "MPI_Wait", "MPI_Test", "MPI_Barrier"])
        );
        assert_eq!(column(&status, "peer"), json!([1, 2, 0, null]));
        assert!(
            status["ranks"][2]["seconds"].as_f64() >= Some(2.0)
                && status["ranks"][2]["pid"].is_u64()
        );

        let line = line_of("rank == 0) MPI_Recv");
        scene.await_message(&format!("s in MPI_Recv at scenarios.c:{line}, waiting for rank 1"));
        scene.await_message("s polling with MPI_Test at scenarios.c:");
        scene.await_message("; ranks 0-2 have not entered it");
        scene.await_message("deadlock: ranks 0-2 wait for each other");
        let filter =
            format!("hpc.rank=0 hpc.peer.rank=1 hpc.deadlock=true code.line.number={line}");
        eventually("the gauge", || {
            (scene.telemetry().total("hpc.stuck.time", &filter) >= 2.0).then_some(())
        });
        scene.await_status(|status| status["deadlock"] == json!([0, 1, 2]));
        scene.terminate();
        let (telemetry, _) = scene.wait();
        assert!(
            telemetry.named("MPI_Test")[0].get("hpc.poll.count").is_some(),
            "the polls that it died in"
        );
    }
}

#[test]
#[ignore = "needs Open MPI"]
fn a_collective_names_the_ranks_that_have_not_come_and_a_command_hears_of_it() {
    let sandbox = scenario_sandbox(Mpi::OpenMpi);
    let mut run = sandbox.rankspan("run --stuck-after 2s --on-stuck");
    run.arg("echo \"heard: $RANKSPAN_JOB [$RANKSPAN_DEADLOCKED_RANKS] $RANKSPAN_STUCK_RANKS\"");
    let scene = Scenario::of(&sandbox, "job", run, Mpi::OpenMpi, "-n 4 ./app absent");
    let status =
        scene.await_status(|status| column(status, "awaited") == json!([[1, 3], [3], [1, 3], []]));
    assert_eq!((&status["deadlock"], &status["ranks"][3]["operation"]), (&json!([]), &Value::Null));
    scene.await_message("; rank 3 has not entered it");
    scene.await_message("heard: job [] ");
    let (_, finished) = scene.stop();
    assert_eq!(finished.stdout, "");
    finished.does_not_say("deadlock");
}

#[test]
#[ignore = "needs Open MPI"]
fn abort_ends_a_hung_job() {
    let sandbox = scenario_sandbox(Mpi::OpenMpi);
    let (telemetry, finished) =
        Scenario::start(&sandbox, "--stuck-after 3s --on-stuck abort", "-n 4 ./app cycle").wait();
    assert!(!finished.says("as --on-stuck says").status.success());
    assert_eq!(telemetry.only("MPI_Recv").show("error.type"), "unfinished");
    sandbox.assert_no_shared_memory_is_left();
}

/// A terminal of a tmux server of the test's own.
struct Terminal<'a>(&'a Sandbox);

impl Terminal<'_> {
    fn tmux(&self, words: &[&str]) -> Finished {
        Finished::of(
            self.0.command("tmux").args(["-u", "-f", "/dev/null", "-S", "tmux"]).args(words),
        )
    }

    fn await_text(&self, is_awaited: impl Fn(&str) -> bool) -> String {
        eventually("the screen", || {
            Some(self.tmux(&["capture-pane", "-p"]).stdout).filter(|text| is_awaited(text))
        })
    }
}

impl Drop for Terminal<'_> {
    fn drop(&mut self) {
        self.tmux(&["kill-server"]);
    }
}

#[test]
#[ignore = "needs Open MPI and tmux"]
fn top_fits_a_wide_and_a_narrow_terminal_and_ends_with_the_job() {
    let sandbox = scenario_sandbox(Mpi::OpenMpi);
    let scene = Scenario::start(&sandbox, "--stuck-after 1s", "-n 4 ./app absent");
    scene.let_steps_pass(0);
    Finished::of(&mut sandbox.rankspan("top")).expect_code(2).says("add --json");
    let (terminal, top) =
        (Terminal(&sandbox), format!("'{}' top; sleep 120", env!("CARGO_BIN_EXE_rankspan")));
    terminal.tmux(&["new-session", "-d", "-x", "140", "-y", "12", &top]).expect_code(0);
    let wide = terminal
        .await_text(|text| text.contains("stuck ranks: 0-2") && text.matches("100%").count() == 3);
    assert!(
        ["app: 4 ranks here, job job", "RECEIVED/S", "MPI_Allreduce", "scenarios.c:"]
            .iter()
            .all(|text| wide.contains(text)),
        "{wide}"
    );

    terminal.tmux(&["resize-window", "-x", "40"]).expect_code(0);
    terminal.tmux(&["send-keys", "s"]);
    let narrow = terminal.await_text(|text| {
        text.contains("s by rank") && !text.contains("PID") && text.contains("FOR")
    });
    assert_eq!(
        Vec::from_iter(narrow.lines().nth(3).unwrap().split_whitespace()),
        ["3", "0%", "computing"]
    );
    scene.stop();
    terminal.await_text(|text| text.contains("the job has ended"));
}

#[test]
#[ignore = "needs Open MPI"]
fn a_rank_that_writes_over_its_buffer_costs_the_others_nothing() {
    let sandbox = scenario_sandbox(Mpi::OpenMpi);
    for (seed, sample) in (1..=6).zip(["all", "auto"].into_iter().cycle()) {
        let _ = std::fs::remove_file(sandbox.path("stop"));
        let mut run = sandbox.rankspan(&format!("run --sample {sample}"));
        run.env("SEED", seed.to_string());
        let scene = Scenario::of(
            &sandbox,
            &format!("seed{seed}"),
            run,
            Mpi::OpenMpi,
            "-n 3 ./app scribble",
        );
        scene.await_status(|status| column(status, "rank") == json!([0, 1, 2]));
        let (telemetry, finished) = scene.stop();
        finished.does_not_say("panicked").does_not_say("did not finish");
        for rank in [0, 2] {
            let spans =
                telemetry.named("MPI_Barrier").iter().filter(|call| call.rank() == rank).count();
            let counted = telemetry.total(
                "hpc.operations",
                &format!("hpc.rank={rank} hpc.operation.name=MPI_Barrier"),
            );
            assert_eq!((spans, counted), (60, 60.0), "seed {seed}, rank {rank}");
        }
        sandbox.assert_no_shared_memory_is_left();
    }
}

#[test]
#[ignore = "needs Open MPI"]
fn a_rank_that_computes_between_its_polls_is_not_stuck_and_one_that_sleeps_is() {
    let (sandbox, options) = (scenario_sandbox(Mpi::OpenMpi), "--stuck-after 1s --on-stuck abort");
    let (_, finished) = Scenario::start(&sandbox, options, "-n 2 ./app computing").wait();
    finished.expect_code(0).says("rank 0 is stuck").does_not_say("deadlock");
    let (_, finished) = Scenario::start(&sandbox, options, "-n 2 ./app dozing").wait();
    finished.says("deadlock: ranks 0-1").says("as --on-stuck says");
}
