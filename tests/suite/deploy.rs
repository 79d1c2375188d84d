//! The rules and the scripts in `deploy/`, and the link to its dashboards.

use crate::support::backends::{deployed, free_address, get};
use crate::support::{Finished, Sandbox, eventually, example_program, example_traces};
use rustix::process::{Pid, Signal, kill_process};
use std::net::TcpStream;
use std::process::{Child, Stdio};

#[test]
#[ignore = "needs promtool"]
fn the_rules_pass_their_tests() {
    let sandbox = Sandbox::new();
    for (words, file) in
        [(["check", "config"], "prometheus.yaml"), (["test", "rules"], "rules.test.yaml")]
    {
        Finished::of(sandbox.command("promtool").args(words).arg(deployed(file))).expect_code(0);
    }
}

/// Stops the script also when the test fails, so that it stops what it has started.
struct Script(Child);

impl Drop for Script {
    fn drop(&mut self) {
        let _ = kill_process(Pid::from_child(&self.0), Signal::TERM);
        let _ = self.0.wait();
    }
}

#[test]
#[ignore = "needs jaeger and prometheus"]
fn the_start_script_runs_the_back_ends_with_their_rules_and_stops_them() {
    let sandbox = Sandbox::new();
    let names = "COLLECTOR_HTTP PROMETHEUS_HTTP JAEGER_UI COLLECTOR_GRPC JAEGER_GRPC JAEGER_HTTP JAEGER_QUERY_GRPC";
    let addresses = [(); 7].map(|()| free_address());
    let [collector, prometheus, jaeger, ..] = &addresses;
    let mut start = sandbox.command(deployed("start"));
    start.arg("data").envs(names.split(' ').zip(&addresses)).stdout(Stdio::null());
    // On a machine that has Grafana, it must not take the usual port.
    start.env("GF_SERVER_HTTP_PORT", free_address().rsplit(':').next().unwrap());
    let script = Script(start.spawn().unwrap());
    let listening = || addresses.iter().filter(|it| TcpStream::connect(it).is_ok()).count();
    let rules = eventually("the back ends to start", || {
        get(&format!("http://{prometheus}/api/v1/rules"), &[]).filter(|_| listening() == 7)
    });
    assert!(rules.to_string().contains("RankStuck"), "{rules}");

    let mut import = sandbox.rankspan(&format!("import --start now --endpoint http://{collector}"));
    Finished::of(import.args(example_traces())).expect_code(0);
    let ranks = get(&format!("http://{prometheus}/api/v1/label/hpc_rank/values"), &[]).unwrap();
    assert_eq!(ranks["data"], serde_json::json!(["0", "1", "2", "3"]));
    eventually("the program in Jaeger", || {
        get(&format!("http://{jaeger}/api/v3/services"), &[])
            .filter(|it| it["services"][0] == "heat")
    });
    drop(script);
    assert_eq!(listening(), 0);
}

#[test]
fn run_prints_the_link_to_its_dashboard_without_the_password() {
    let sandbox = Sandbox::new();
    let (telemetry, finished) = sandbox
        .export("run --job a&b --grafana http://me:s3cret@127.0.0.1:9/grafana/", |run| {
            run.arg("--").arg(example_program("layered")).arg("mixed")
        });
    let run = &telemetry.spans[0].resource["hpc.run.id"];
    let link =
        format!("http://127.0.0.1:9/grafana/d/rankspan-job?var-job=a%26b&var-run={run}&from=");
    finished.says(&link).does_not_say("s3cret");
    let (from, to) = finished.stderr.rsplit_once(&link).unwrap().1.split_once("&to=").unwrap();
    let [from, to] =
        [from, to.trim()].map(|milliseconds| milliseconds.parse::<u64>().unwrap() * 1_000_000);
    assert!(telemetry.points.iter().all(|point| (from..to).contains(&point.time)));
    assert!(deployed("grafana/dashboards/rankspan-job.json").exists());
    Finished::of(&mut sandbox.rankspan("run --grafana grafana:3000 -- true"))
        .expect_code(2)
        .says("like http://");
}
