//! Which steps are kept, and which of their calls.

use crate::run::signal;
use crate::support::job::agents;
use crate::support::mpi::{Mpi, assert_links_fit};
use crate::support::scenario::{Scenario, WHOLE, outlines, scenario_sandbox};
use crate::support::{
    Finished, Sandbox, Span, Telemetry, eventually, example_program, example_traces,
};
use std::collections::BTreeSet;

fn run(options: &str, words: &str) -> (Telemetry, Finished) {
    Scenario::start(&scenario_sandbox(Mpi::OpenMpi), options, words).wait()
}

/// Why each root span of a step says that it was kept.
fn reasons(telemetry: &Telemetry, step: u64) -> Vec<String> {
    let roots = telemetry
        .steps()
        .into_iter()
        .filter(|root| root.show("hpc.step.number") == step.to_string());
    roots.map(|root| root.show("hpc.step.kept")).collect()
}

#[test]
#[ignore = "needs Open MPI"]
fn a_slow_step_and_a_failed_one_in_20_000_arrive_whole_and_say_why() {
    for sample in ["0.0001", "auto"] {
        let (telemetry, finished) = run(&format!("--sample {sample}"), "-n 2 ./app mishaps");
        finished.expect_code(0);
        let steps = outlines(&telemetry);
        assert_eq!((&*steps[&12_345], reasons(&telemetry, 12_345)), (WHOLE, vec!["slow".into()]));
        assert_eq!(steps[&7_000], WHOLE.replace("1:", "1:Send,"));
        assert_eq!(reasons(&telemetry, 7_000), ["failed"]);
        // Its first part had been passed over for a second when it turned out slow.
        assert_eq!(steps[&19_000], WHOLE.replace(':', ":Send,"));
        assert!(reasons(&telemetry, 19_000).ends_with(&["slow".into()]));
        assert!(steps.len() < if sample == "auto" { 1_000 } else { 100 }, "{}", steps.len());
        assert_eq!(telemetry.count("MPI_Allreduce"), 40_000);
        assert!(assert_links_fit(&telemetry) >= 12);
        telemetry.assert_whole_traces();
        if sample != "auto" {
            // A step that was kept after the fact must not be scaled up as if it stood for 10,000.
            let is_scaled = |root: &&Span| root.state.starts_with("ot=th:fff97");
            let (sampled, others): (Vec<_>, Vec<_>) =
                telemetry.steps().into_iter().partition(is_scaled);
            assert!(
                others
                    .iter()
                    .all(|root| root.state.is_empty() && root.get("hpc.step.kept").is_some())
            );
            assert!(sampled.len() < 20);
        }
    }
}

#[test]
#[ignore = "needs Open MPI"]
fn off_keeps_no_step_whatever_happens_in_it() {
    let (telemetry, _) = run("--sample off", "-n 2 ./app crash");
    assert_eq!(
        (
            telemetry.spans.len(),
            telemetry.total("hpc.operations", "hpc.operation.name=MPI_Allreduce hpc.rank=1")
        ),
        (0, 500.0)
    );
}

#[test]
#[ignore = "needs Open MPI"]
fn a_crash_is_kept_on_all_ranks_with_the_steps_before_it() {
    let (telemetry, finished) = run("--sample 0.000001", "-n 2 ./app crash");
    assert!(!finished.status.success());
    let steps = outlines(&telemetry);
    assert_eq!([&*steps[&498], &steps[&500]], [WHOLE, "0:Sendrecv"]);
    assert!(reasons(&telemetry, 500).iter().all(|reason| reason == "crash"));
    assert_eq!(telemetry.named("MPI_Sendrecv").iter().filter(|call| call.failed).count(), 1);
}

#[test]
#[ignore = "needs Open MPI"]
fn a_job_that_fails_in_every_step_stays_within_a_budget_and_hears_of_it() {
    let (telemetry, finished) = run("--sample 0.000001", "-n 2 ./app noisy");
    assert!((16..100).contains(&telemetry.steps().len()), "{}", telemetry.steps().len());
    assert!(telemetry.total("rankspan.span.dropped", "rankspan.drop.reason=budget") > 20_000.0);
    finished.says("too many were slow or failed");
}

#[test]
#[ignore = "needs Open MPI"]
fn a_flood_of_calls_with_no_collective_shows_something_every_few_seconds_within_the_budget() {
    let (telemetry, finished) = run("", "-n 1 ./app flood");
    assert_eq!(telemetry.count("MPI_Send").to_string(), finished.stdout.trim());
    let mut ends = Vec::from_iter(telemetry.calls().iter().map(|call| call.end));
    ends.sort_unstable();
    let seconds = (ends[ends.len() - 1] - ends[0]) as f64 * 1e-9;
    assert!(ends.len() as f64 <= 21_000.0 + 2_000.0 * (seconds + 1.0), "{}", ends.len());
    let parts = BTreeSet::from_iter(telemetry.steps().iter().map(|root| &root.trace[16..]));
    assert!(parts.len() >= 3, "{parts:?}");
}

/// One node of a Slurm job, with an agent of its own. It has one rank, which takes these steps.
fn node_of_three(rank: u32, steps: u32, calls: u32) -> (Telemetry, Finished) {
    let slurm = format!(
        "SLURM_JOB_ID=7 SLURM_STEP_ID=0 SLURM_STEP_NUM_NODES=3 SLURM_STEP_NUM_TASKS=3 SLURM_PROCID={rank}"
    );
    Sandbox::new().export("run", |run| {
        run.envs(slurm.split(' ').filter_map(|pair| pair.split_once('=')));
        run.arg("--").arg(example_program("layered")).arg("steps");
        run.args([rank, steps, calls].map(|number| number.to_string()))
    })
}

#[test]
fn nodes_that_time_each_step_differently_keep_the_same_steps_by_default() {
    let kept = [0, 1, 2].map(|rank| {
        let (telemetry, _) = node_of_three(rank, 4_000, 1);
        BTreeSet::from_iter(telemetry.named("BARRIER").iter().map(|call| call.trace.clone()))
    });
    let anywhere = BTreeSet::from_iter(kept.iter().flatten());
    let partial = anywhere.iter().filter(|trace| !kept.iter().all(|node| node.contains(**trace)));
    // The first 64 steps, and up to two a second of the other 39 seconds.
    assert!((100..170).contains(&anywhere.len()), "{}", anywhere.len());
    // By each node's own timing of a step, about fifty would be missing somewhere.
    let partial = partial.count();
    assert!(partial <= 3, "{partial} of {} steps", anywhere.len());
}

#[test]
fn steps_that_the_budget_refuses_are_counted_and_the_kept_ones_claim_no_certainty() {
    let (telemetry, finished) = node_of_three(0, 40, 998);
    let ranks = Vec::from_iter(telemetry.spans.iter().filter(|span| span.name == "rank 0"));
    let dropped = telemetry.total("rankspan.span.dropped", "rankspan.drop.reason=budget") as usize;
    let puts = telemetry.named("PUT");
    assert!((19_000..22_000).contains(&puts.len()), "{}", puts.len());
    // Each step has 999 calls and the rank's span. Another such span covers the rank's exit.
    let steps = ranks.iter().filter(|span| span.end > span.start).count();
    assert_eq!(telemetry.calls().len() + steps + dropped, 40_000);
    assert!(puts.iter().all(|call| call.state != "ot=th:0"));
    finished.says("too large for the node's budget");
}

#[test]
#[ignore = "needs Open MPI"]
fn a_rank_that_waits_for_room_loses_nothing() {
    let sandbox = scenario_sandbox(Mpi::OpenMpi);
    let (telemetry, _) =
        Scenario::start(&sandbox, "--sample all --when-full wait", "-n 1 ./app burst").stop();
    assert_eq!(
        (telemetry.named("MPI_Send").len(), telemetry.total("rankspan.span.dropped", "")),
        (150_000, 0.0)
    );
}

#[test]
#[ignore = "needs Open MPI"]
fn a_rank_does_not_wait_long_for_an_agent_that_has_stopped() {
    let sandbox = scenario_sandbox(Mpi::OpenMpi);
    let scene = Scenario::start(&sandbox, "--sample 0.000001 --when-full wait", "-n 1 ./app burst");
    let rank =
        scene.await_status(|status| status["ranks"][0].is_object())["ranks"][0]["pid"].clone();
    let agent = agents(&sandbox)[0];
    signal("STOP", agent);
    sandbox.write("stop", "");
    let has_ended = std::panic::catch_unwind(|| {
        eventually("the rank's end", || {
            (!std::fs::exists(format!("/proc/{rank}/cwd")).unwrap()).then_some(())
        });
    });
    signal("CONT", agent);
    assert!(has_ended.is_ok());
    assert_eq!(scene.stop().0.count("MPI_Send"), 150_000);
}

#[test]
#[ignore = "needs MPICH and Open MPI"]
fn a_polling_loop_is_one_span_for_each_of_its_calls_with_a_count() {
    for mpi in [Mpi::Mpich, Mpi::OpenMpi] {
        let (telemetry, _) = mpi.trace(&scenario_sandbox(mpi), "-n 2 ./app polls");
        assert_eq!(telemetry.only("MPI_Iprobe").show("hpc.poll.count"), "300000");
        let [first, last] = telemetry.named("MPI_Test")[..] else {
            panic!("{:?}", telemetry.outline())
        };
        let count: u64 = last.get("hpc.poll.count").map_or(1, |count| count.parse().unwrap());
        assert_eq!(
            (first.show("hpc.poll.count"), telemetry.count("MPI_Test")),
            ("300000".into(), 300_000 + count)
        );
        assert_eq!((last.show("hpc.peer.rank hpc.bytes"), last.links.len()), ("1 8".into(), 1));
    }
}

#[test]
#[ignore = "needs MPICH and Open MPI"]
fn pcontrol_switches_spans_off_and_on_and_leaves_the_metrics_exact() {
    for mpi in [Mpi::Mpich, Mpi::OpenMpi] {
        let (telemetry, _) = mpi.trace(&scenario_sandbox(mpi), "-n 2 ./app paused");
        let tags = telemetry.named("MPI_Sendrecv").into_iter().filter(|call| call.rank() == 1);
        assert!(
            tags.map(|call| call.show("hpc.tag"))
                .eq((0..10).chain(20..30).map(|tag| tag.to_string()))
        );
        assert!(outlines(&telemetry).keys().all(|number| !(11..20).contains(number)));
        assert_eq!(telemetry.count("MPI_Sendrecv"), 60);
    }
}

#[test]
#[ignore = "needs Open MPI"]
fn rules_in_the_file_pick_ranks_operations_sizes_and_durations() {
    let sandbox = scenario_sandbox(Mpi::OpenMpi);
    let rules = "[[rule]]\nranks = [1, \"5-9\"]\nmin-size = \"1KiB\"\n\n[[rule]]\noperations = [\"mpi_b*\"]\n\n[[rule]]\nmin_duration = \"1h\"\n";
    sandbox.write("rankspan.toml", rules);
    let (telemetry, _) = Mpi::OpenMpi.trace(&sandbox, "-n 2 ./app paused");
    assert_eq!(outlines(&telemetry)[&5], "0:Bcast 1:Sendrecv_replace,Bcast");
    assert_eq!(telemetry.count("MPI_Allreduce"), 60);
}

#[test]
fn a_rule_switches_local_accesses_off_and_they_are_still_counted() {
    let sandbox = Sandbox::new();
    let [all, remote] =
        ["", "--rule local=false"].map(|options| sandbox.import(options, &example_traces()).0);
    let local = |telemetry: &Telemetry| {
        telemetry.calls().iter().filter(|call| call.name.ends_with("_LOCAL")).count()
    };
    assert!(local(&all) > 0 && local(&remote) == 0);
    assert_eq!(
        (remote.calls().len() + local(&all), remote.counters()),
        (all.calls().len(), all.counters())
    );
}

#[test]
fn the_standard_sampler_counts_where_no_option_does() {
    let sandbox = Sandbox::new();
    let states = |options: &str, sampler: &str, argument: &str| {
        let (telemetry, finished) = sandbox.export(&format!("import {options}"), |command| {
            command
                .args(example_traces())
                .env("OTEL_TRACES_SAMPLER", sampler)
                .env("OTEL_TRACES_SAMPLER_ARG", argument)
        });
        let states = BTreeSet::from_iter(telemetry.steps().iter().map(|root| root.state.clone()));
        (Vec::from_iter(states).join(" "), finished)
    };
    assert_eq!(states("", "parentbased_always_off", "").0, "");
    assert_eq!(states("--sample all", "always_off", "").0, "ot=th:0");
    assert_eq!(states("", "TraceIdRatio", "0.9375").0, "ot=th:1");
    let (all, finished) = states("", "traceidratio", "1.5");
    assert_eq!(all, "ot=th:0");
    finished.says("ignoring OTEL_TRACES_SAMPLER_ARG");
}
