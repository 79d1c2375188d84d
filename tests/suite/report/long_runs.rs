//! Runs that outgrow their folder: what thinning keeps, and what the report says of it.

use super::{Report, ring, text};
use crate::support::mpi::{Mpi, source};
use crate::support::receiver::Receiver;
use crate::support::scenario::{Scenario, scenario_sandbox};
use crate::support::{Finished, Sandbox, Telemetry, eventually, folder};
use serde_json::json;
use std::collections::BTreeMap;

fn import(sandbox: &Sandbox, options: &str) -> Finished {
    Finished::of(&mut sandbox.rankspan(&format!("import ring.trf --sample all {options}")))
}

#[test]
fn a_span_takes_at_most_60_bytes_in_files_that_zcat_reads() {
    let sandbox = Sandbox::new();
    sandbox.write("ring.trf", ring(8, 200, None));
    import(&sandbox, "--out out").expect_code(0);
    let spans = Telemetry::of_folder(&sandbox.path("out")).spans.len();
    let line =
        "zcat out/traces-*.jsonl.gz | grep -o startTimeUnixNano | wc -l; cat out/traces-* | wc -c";
    let output = Finished::of(sandbox.command("sh").args(["-c", line])).expect_code(0).stdout;
    let numbers = Vec::from_iter(output.lines().map(|line| line.parse::<usize>().unwrap()));
    assert!(spans > 6_000 && numbers[0] == spans && numbers[1] <= 60 * spans, "{numbers:?}");
}

#[test]
fn thinning_keeps_whole_steps_with_true_thresholds_and_send_repeats_nothing() {
    let (sandbox, receiver) = (Sandbox::new(), Receiver::accepting());
    sandbox.write("ring.trf", ring(2, 4_000, Some(1)));
    let options = format!("--out out --out-limit 1500K {}", receiver.options());
    import(&sandbox, &options).says("thinned out of the folder").does_not_say("missing from");
    assert!(folder::bytes(&sandbox.path("out")) <= 1500 * 1024);

    let (all, kept) = (receiver.telemetry(), Telemetry::of_folder(&sandbox.path("out")));
    let sizes = |telemetry: &Telemetry| {
        let mut sizes = BTreeMap::<String, usize>::new();
        telemetry.spans.iter().for_each(|span| *sizes.entry(span.trace.clone()).or_default() += 1);
        sizes
    };
    let (all_sizes, kept_sizes) = (sizes(&all), sizes(&kept));
    // A step that lies in two segments may lose its part in one of them. The report leaves it out.
    let cut = kept_sizes.iter().filter(|(trace, size)| all_sizes[*trace] != **size).count();
    assert!(cut < folder::files(&sandbox.path("out")).len(), "{cut} steps are cut");
    let mut estimate = 0.0;
    for step in kept.steps() {
        let Some(digits) = step.state.strip_prefix("ot=th:") else { continue };
        let threshold = u64::from_str_radix(&format!("{digits:0<14}"), 16).unwrap();
        assert!(u64::from_str_radix(&step.trace[18..], 16).unwrap() >= threshold);
        estimate += 1.0 / (1.0 - threshold as f64 / 2_f64.powi(56));
    }
    assert!((3_500.0..4_500.0).contains(&estimate), "{estimate}");

    let report = Report::of(&sandbox, "out");
    assert_eq!(report.0["coverage"]["spans"]["thinned"], all.spans.len() - kept.spans.len());
    assert_eq!((&report.0["basis"], &report.0["late_rank"]), (&json!("exact"), &json!(1)));
    assert!(text(&sandbox, "out --html page.html").contains("of the ordinary steps"));
    assert!(std::fs::read_to_string(sandbox.path("page.html")).unwrap().contains("Spans cover"));

    let requests = receiver.received().len();
    Finished::of(&mut sandbox.rankspan(&format!("send out {}", receiver.options()))).expect_code(0);
    assert_eq!(receiver.received().len(), requests);
}

#[test]
fn figures_are_not_called_exact_when_metrics_were_lost() {
    let sandbox = Sandbox::new();
    sandbox.write("ring.trf", ring(2, 3, None));
    import(&sandbox, "--out out").expect_code(0);
    assert!(text(&sandbox, "out").contains("Efficiency [exact]"));
    let files = folder::files(&sandbox.path("out"));
    let stem = files.iter().find_map(|it| it.to_str()?.strip_suffix(".00000001.jsonl.gz")).unwrap();
    for (record, words) in [
        (r#"{"lost":5}"#, "5 metric points lost"),
        (r#"{"is_unfinished":true}"#, "lacks the run's end"),
    ] {
        std::fs::write(format!("{stem}.losses"), record).unwrap();
        let printed = text(&sandbox, "out");
        assert!(printed.contains(words) && !printed.contains("[exact]"), "{printed}");
    }
}

#[test]
#[ignore = "needs Open MPI"]
fn an_early_stall_keeps_its_length_and_its_step_through_thinning() {
    let sandbox = Sandbox::new();
    Mpi::OpenMpi.compile(&sandbox, &source("troubles.c"), "");
    let mut run =
        sandbox.rankspan("run --out out --out-limit 500K --sample all --stuck-after 1s --");
    run.env("OTEL_METRIC_EXPORT_INTERVAL", "100");
    Finished::of(Mpi::OpenMpi.launch(&mut run, "-n 3 ./app stall 1500 1")).expect_code(0);
    let report = Report::of(&sandbox, "out");
    let coverage = &report.0["coverage"];
    assert!(coverage["metrics"]["thinned"].as_u64() > Some(0), "{coverage}");
    assert!(coverage["spans"]["thinned"].as_u64() > Some(0), "{coverage}");
    report.finds("stuck", &["and then went on", "exact"]);
    let stalled =
        |step: &serde_json::Value| step["number"] == 7 && step["seconds"].as_f64() > Some(4.9);
    assert!(report.list("slowest_steps").iter().any(stalled), "{}", report.0["slowest_steps"]);
    let points = Telemetry::of_folder(&sandbox.path("out")).points;
    assert!(points.iter().any(|point| point.metric == "hpc.stuck.time" && point.value > 4.0));
}

#[test]
#[ignore = "needs Open MPI"]
fn a_deadlock_and_its_cost_are_reported_under_a_low_limit() {
    let sandbox = scenario_sandbox(Mpi::OpenMpi);
    let mut run = sandbox.rankspan("run --stuck-after 4s --out-limit 150K");
    run.env("OTEL_METRIC_EXPORT_INTERVAL", "50");
    let mut scenario = Scenario::of(&sandbox, "job", run, Mpi::OpenMpi, "-n 4 ./app cycle");
    scenario.await_message("raise --out-limit");
    scenario.await_message("deadlock: ranks 0-2 wait for each other");
    eventually("the gauge", || {
        (scenario.telemetry().total("hpc.stuck.time", "") > 0.0).then_some(())
    });
    scenario.terminate();
    scenario.wait();
    let report = Report::of(&sandbox, "job");
    assert_eq!((&report.0["deadlock"], &report.0["basis"]), (&json!([0, 1, 2]), &json!("exact")));
    assert!(report.0["coverage"]["metrics"]["thinned"].as_u64() > Some(0));
    // The ranks spent at least four seconds in calls that never returned.
    assert!(report.0["seconds"].as_f64() > Some(4.0));
    assert!(report.0["efficiency"]["parallel"].as_f64() < Some(0.5), "{}", report.0["efficiency"]);
}
