//! A receiver that wants deltas gets each call once, whoever delivers it.

use crate::run::signal;
use crate::support::backends::Prometheus;
use crate::support::job::{Job, agents, steady};
use crate::support::receiver::Receiver;
use crate::support::{Finished, Sandbox, Telemetry, eventually, example_program};
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicU16, Ordering};

const PREFERENCE: &str = "OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE";

fn with_deltas(sandbox: &Sandbox, words: &str) -> Command {
    let mut command = sandbox.rankspan(words);
    command.env(PREFERENCE, "Delta").env("OTEL_METRIC_EXPORT_INTERVAL", "100");
    command.env("OTEL_TRACES_EXPORTER", "none");
    command
}

/// It answers with the status that the test has set.
fn with_status() -> (Receiver, Arc<AtomicU16>) {
    let status = Arc::new(AtomicU16::new(200));
    let seen = status.clone();
    (Receiver::answering(move |_| (seen.load(Ordering::Relaxed), "{}".into())), status)
}

fn await_requests(receiver: &Receiver, status: u16, more: usize) {
    let count = || receiver.received().iter().filter(|request| request.status == status).count();
    let goal = count() + more;
    eventually("more requests", || (count() >= goal).then_some(()));
}

fn steps_of(finished: &Finished) -> u64 {
    finished.stdout.lines().last().unwrap().parse().unwrap()
}

/// The counter's and the histogram's deltas each add up to `calls`, and their intervals join.
#[track_caller]
fn assert_deltas_add_up(receiver: &Receiver, operation: &str, calls: u64) {
    let bodies = receiver.received().into_iter().map(|request| String::from_utf8(request.body));
    assert!(bodies.flatten().all(|body| !body.contains(r#""aggregationTemporality":2"#)));
    let telemetry = receiver.telemetry();
    for metric in ["hpc.operations", "hpc.operation.duration"] {
        let points = Vec::from_iter(telemetry.points.iter().filter(|point| {
            point.metric == metric && point.attributes["hpc.operation.name"] == operation
        }));
        assert_eq!(points.iter().map(|point| point.value).sum::<f64>(), calls as f64, "{metric}");
        for pair in points.windows(2) {
            assert_eq!(pair[0].json["timeUnixNano"], pair[1].json["startTimeUnixNano"], "{metric}");
        }
    }
}

#[test]
fn deltas_add_up_through_refusals_and_a_backlog_and_the_folder_stays_cumulative() {
    let (sandbox, (receiver, status)) = (steady(), with_status());
    let words = format!("run --out out {} -- ./app", receiver.options());
    let job = Job::start(&mut with_deltas(&sandbox, &words));
    for (answer, requests) in [(200, 3), (400, 2), (200, 2), (503, 7), (200, 3)] {
        status.store(answer, Ordering::Relaxed);
        await_requests(&receiver, answer, requests);
    }
    sandbox.write("stop", "");
    let steps = steps_of(&job.wait().expect_code(0));
    assert_deltas_add_up(&receiver, "work", steps);

    // The refused requests are still in the folder, but later deltas have covered them.
    Finished::of(&mut with_deltas(&sandbox, &format!("send out {}", receiver.options())))
        .expect_code(0);
    assert_deltas_add_up(&receiver, "work", steps);
    let other = Receiver::accepting();
    let mut send = with_deltas(&sandbox, &format!("send out --start now {}", other.options()));
    Finished::of(send.env(PREFERENCE, "lowmemory")).expect_code(0);
    assert_deltas_add_up(&other, "work", steps);

    assert_eq!(Telemetry::of_folder(&sandbox.path("out")).count("work"), steps);
    let report = Finished::of(&mut with_deltas(&sandbox, "report out --json")).expect_code(0);
    let report: serde_json::Value = serde_json::from_str(&report.stdout).unwrap();
    assert_eq!(report["operations"][0]["calls"], steps);
}

#[test]
fn a_new_agent_and_send_go_on_from_the_deltas_that_were_delivered() {
    let (sandbox, (receiver, status)) = (steady(), with_status());
    let words = format!("run --job 1 {} -- ./app", receiver.options());
    let job = Job::start(&mut with_deltas(&sandbox, &words));
    await_requests(&receiver, 200, 5);
    // A request whose answer is on its way when the agent dies may count twice, so none is.
    status.store(503, Ordering::Relaxed);
    await_requests(&receiver, 503, 1);
    signal("KILL", agents(&sandbox)[0]);
    eventually("a new agent", || job.stderr().contains("takes over").then_some(()));
    status.store(200, Ordering::Relaxed);
    await_requests(&receiver, 200, 5);
    status.store(400, Ordering::Relaxed);
    await_requests(&receiver, 400, 2);
    sandbox.write("stop", "");
    let steps = steps_of(&job.wait().expect_code(0));
    status.store(200, Ordering::Relaxed);
    Finished::of(&mut with_deltas(&sandbox, &format!("send rankspan-1 {}", receiver.options())))
        .expect_code(0);
    assert_deltas_add_up(&receiver, "work", steps);
}

#[test]
fn a_program_without_an_agent_sends_deltas_too() {
    let (sandbox, receiver) = (Sandbox::new(), Receiver::accepting());
    let mut program = sandbox.command(example_program("layered"));
    program.env("OTEL_EXPORTER_OTLP_METRICS_ENDPOINT", &receiver.url).env(PREFERENCE, "delta");
    Finished::of(program.env("RANKSPAN_PROTOCOL", "http/json").arg("mixed")).expect_code(0);
    assert_deltas_add_up(&receiver, "iteration", 3);
}

#[test]
#[ignore = "needs prometheus"]
fn prometheus_adds_the_deltas_up_to_the_exact_totals() {
    let sandbox = steady();
    let run = |prometheus: &Prometheus, steps: u32| {
        let url = prometheus.metrics_url();
        let words = format!("run --job 1 --metrics-endpoint {url} -- ./app {steps}");
        Finished::of(&mut with_deltas(&sandbox, &words)).expect_code(0)
    };
    let configuration = sandbox.write("stock.yaml", "");
    let prometheus = Prometheus::with_feature(&sandbox, &configuration, "otlp-deltatocumulative");
    run(&prometheus, 50).does_not_say("not delivered");
    assert_eq!(prometheus.value("hpc_operations_total"), Some(50.0));
    assert_eq!(prometheus.value("histogram_count(hpc_operation_duration_seconds)"), Some(50.0));
    assert!(!sandbox.path("rankspan-1").exists());

    run(&Prometheus::start(&sandbox, &configuration), 1).says("otlp-deltatocumulative");
}
