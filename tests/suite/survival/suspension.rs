//! Ranks that are suspended and resumed, as a scheduler's preemption does, and ranks that only wait for long.

use crate::run::signal;
use crate::support::job::agents;
use crate::support::mpi::Mpi;
use crate::support::scenario::{Scenario, scenario_sandbox};
use crate::support::{Finished, Sandbox, Telemetry};
use serde_json::{Value, json};
use std::time::{Duration, Instant};

pub const ABORTING: &str = "--sample all --stuck-after 2s --on-stuck abort";
/// Twice the patience of that.
pub const SUSPENSION: Duration = Duration::from_secs(4);

fn report(sandbox: &Sandbox, folder: &str) -> Value {
    let finished = Finished::of(sandbox.rankspan("report --json").arg(folder)).expect_code(0);
    serde_json::from_str(&finished.stdout).unwrap()
}

fn kinds(report: &Value) -> Vec<&str> {
    report["findings"].as_array().unwrap().iter().filter_map(|it| it["kind"].as_str()).collect()
}

/// Checks a job that took no longer than `wall`, in which these ranks were held for [`SUSPENSION`].
#[track_caller]
pub fn assert_not_counted(sandbox: &Sandbox, folder: &str, ranks: &[usize], wall: Duration) {
    let (telemetry, least) =
        (Telemetry::of_folder(&sandbox.path(folder)), 0.75 * SUSPENSION.as_secs_f64());
    assert!(telemetry.latest("hpc.stuck.time", "").is_empty());
    for rank in ranks {
        let total = |metric| telemetry.total(metric, &format!("hpc.rank={rank}"));
        let active = total("hpc.compute.time") + total("hpc.operation.time");
        let suspended = total("hpc.suspended.time");
        assert!(suspended >= least && active + least <= wall.as_secs_f64(), "{suspended} {active}");
    }
    let report = report(sandbox, folder);
    let kinds = kinds(&report);
    assert!(kinds.contains(&"suspended") && !kinds.contains(&"stuck"), "{kinds:?}");
    assert_eq!(report["deadlock"], json!([]));
    let rows = telemetry.spans.iter().filter(|span| span.get("hpc.step.suspended.time").is_some());
    let traces = Vec::from_iter(rows.map(|row| &row.trace));
    let held =
        Vec::from_iter(telemetry.steps().into_iter().filter(|it| traces.contains(&&it.trace)));
    assert!(!held.is_empty() && held.iter().all(|root| root.get("hpc.step.kept").is_none()));
    for slow in report["slowest_steps"].as_array().unwrap() {
        let number = slow["number"].to_string();
        assert!(held.iter().all(|root| root.show("hpc.step.number") != number));
    }
}

/// `hold` suspends or resumes processes: these two ranks' and, if `with_agent`, the agent.
pub fn suspend(ranks: &[usize], with_agent: bool, hold: impl Fn(&[u64], bool)) {
    let (sandbox, began) = (scenario_sandbox(Mpi::OpenMpi), Instant::now());
    let scene = Scenario::start(&sandbox, ABORTING, "-n 2 ./app steady");
    scene.let_steps_pass(20);
    let status = scene.await_status(|status| status["ranks"][1]["pid"].is_u64());
    let agent = agents(&sandbox).into_iter().filter(|_| with_agent).map(u64::from);
    let pids = ranks.iter().filter_map(|rank| status["ranks"][rank]["pid"].as_u64());
    let pids = Vec::from_iter(pids.chain(agent));
    hold(&pids, true);
    std::thread::sleep(SUSPENSION);
    hold(&pids, false);
    scene.let_steps_pass(20);
    let (telemetry, finished) = scene.stop();
    finished.does_not_say("stuck").does_not_say("eadlock").says("suspended for");
    assert_not_counted(&sandbox, "job", ranks, began.elapsed());
    assert_eq!(telemetry.latest("hpc.suspended.time", "").len(), ranks.len());
}

fn by_signal(pids: &[u64], is_held: bool) {
    pids.iter().for_each(|pid| signal(if is_held { "STOP" } else { "CONT" }, pid));
}

#[test]
#[ignore = "needs Open MPI"]
fn stopped_ranks_are_not_stuck_late_or_slow() {
    suspend(&[0, 1], false, by_signal);
}

#[test]
#[ignore = "needs Open MPI"]
fn a_rank_that_waits_for_a_stopped_one_is_not_stuck() {
    suspend(&[1], false, by_signal);
}

#[test]
#[ignore = "needs Open MPI"]
fn ranks_that_are_stopped_with_their_agent_are_not_stuck_late_or_slow() {
    suspend(&[0, 1], true, by_signal);
}

#[test]
#[ignore = "needs Open MPI"]
fn ranks_that_run_while_their_agent_is_stopped_keep_their_time() {
    let sandbox = scenario_sandbox(Mpi::OpenMpi);
    let scene = Scenario::start(&sandbox, "", "-n 2 ./app steady");
    scene.let_steps_pass(20);
    let agent = Vec::from_iter(agents(&sandbox).into_iter().map(u64::from));
    by_signal(&agent, true);
    std::thread::sleep(SUSPENSION);
    by_signal(&agent, false);
    scene.let_steps_pass(20);
    assert!(scene.stop().0.latest("hpc.suspended.time", "").is_empty());
}

#[test]
#[ignore = "needs Open MPI"]
fn a_stall_that_the_ranks_recover_from_was_no_deadlock() {
    let sandbox = scenario_sandbox(Mpi::OpenMpi);
    let scene = Scenario::start(&sandbox, "--stuck-after 1s", "-n 2 ./app long_reduction");
    scene.await_message("deadlock: ranks 0-1");
    scene.stop();
    let report = report(&sandbox, "job");
    assert_eq!((&report["deadlock"], kinds(&report)[0]), (&json!([]), "stuck"));
    assert!(report["findings"][0]["text"].as_str().unwrap().ends_with("and then went on."));
}
