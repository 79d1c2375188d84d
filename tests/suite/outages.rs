//! The collector is down, slow or silent, or the disk is full.

use crate::run::signal;
use crate::support::backends::{Collector, Jaeger, Prometheus, free_address};
use crate::support::job::{Job, agents, steady};
use crate::support::receiver::Receiver;
use crate::support::{Finished, Sandbox, Telemetry, eventually, tcp_proxy};
use std::net::TcpListener;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

/// Its metrics come often, so that a short outage holds many requests.
fn run(sandbox: &Sandbox, options: &str) -> Command {
    let mut command = sandbox.rankspan(&format!("run --job 1 --sample all {options}"));
    command.env("OTEL_METRIC_EXPORT_INTERVAL", "100");
    command
}

fn steps_of(finished: &Finished) -> usize {
    finished.stdout.lines().last().unwrap().parse().unwrap()
}

/// Checks that every step has come once, and spans and counts in the order in which they were made.
#[track_caller]
fn assert_all_in_order(telemetry: &Telemetry, steps: usize) {
    let work = Vec::from_iter(
        telemetry.spans.iter().filter(|span| span.name == "work").map(|span| span.start),
    );
    let counts = telemetry.points.iter().filter(|point| point.metric == "hpc.operations");
    let times = Vec::from_iter(counts.map(|point| point.time));
    assert!(work.is_sorted_by(|a, b| a < b), "spans at {work:?}");
    assert!(times.is_sorted_by(|a, b| a < b), "counts at {times:?}");
    assert_eq!((work.len(), telemetry.count("work")), (steps, steps as u64));
}

fn await_backlog(sandbox: &Sandbox) {
    eventually("a backlog in the folder", || {
        let kept = Telemetry::of_folder(&sandbox.path("rankspan-1"));
        (kept.named("work").len() > 50 && kept.count("work") > 50).then_some(())
    });
}

/// It answers 503 until the flag is set.
fn switchable() -> (Receiver, Arc<AtomicBool>) {
    let is_up = Arc::new(AtomicBool::new(false));
    let seen = is_up.clone();
    let status = move || if seen.load(Ordering::Relaxed) { 200 } else { 503 };
    (Receiver::answering(move |_| (status(), "{}".into())), is_up)
}

#[test]
fn a_backlog_is_delivered_in_order_when_the_collector_returns() {
    let (sandbox, (receiver, is_up)) = (steady(), switchable());
    let job = Job::start(&mut run(&sandbox, &format!("{} -- ./app", receiver.options())));
    await_backlog(&sandbox);
    is_up.store(true, Ordering::Relaxed);
    eventually("the backlog to go", || (!sandbox.path("rankspan-1").exists()).then_some(()));
    let finished = job.stop(&sandbox);
    finished.says("answers again").does_not_say("rankspan send").does_not_say("not delivered");
    assert_all_in_order(&receiver.telemetry(), steps_of(&finished));
}

#[test]
#[ignore = "needs jaeger and prometheus"]
fn a_stock_prometheus_takes_all_of_a_backlog_through_the_collector() {
    let (sandbox, address) = (steady(), free_address());
    let (jaeger, prometheus) = (
        Jaeger::start(&sandbox, &[]),
        Prometheus::start(&sandbox, &sandbox.write("stock.yaml", "")),
    );
    let collector = Collector::start(&sandbox, &jaeger, &prometheus);
    let options = format!("--protocol grpc --endpoint http://{address} -- ./app");
    let job = Job::start(&mut run(&sandbox, &options));
    await_backlog(&sandbox);
    tcp_proxy::open(&address, &collector.grpc);
    eventually("the backlog to go", || (!sandbox.path("rankspan-1").exists()).then_some(()));
    let finished = job.stop(&sandbox);
    let steps = steps_of(finished.does_not_say("not delivered"));
    assert_eq!(prometheus.value("hpc_operations_total"), Some(steps as f64));
    assert_eq!(prometheus.value("min_over_time(hpc_operations_total[10m])"), Some(0.0));
    eventually("every span", || {
        (jaeger.job("app", "1", 3 * steps).named("work").len() == steps).then_some(())
    });

    // The Collector passes an outage on, as one that is worth waiting for.
    drop(prometheus);
    Finished::of(run(&sandbox, &options).arg("3")).expect_code(0).says("Check that it runs");
    assert_eq!(Telemetry::of_folder(&sandbox.path("rankspan-1")).count("work"), 3);
}

#[test]
fn after_an_outage_send_delivers_a_nodes_sums_and_not_its_ranks() {
    let (sandbox, (receiver, is_up)) = (steady(), switchable());
    Finished::of(&mut run(&sandbox, &format!("--series node {} -- ./app 3", receiver.options())))
        .expect_code(0);
    is_up.store(true, Ordering::Relaxed);
    Finished::of(&mut sandbox.rankspan(&format!("send rankspan-1 {}", receiver.options())))
        .expect_code(0);
    let (sent, kept) = (receiver.telemetry(), Telemetry::of_folder(&sandbox.path("rankspan-1")));
    let of_rank = |telemetry: &Telemetry| telemetry.total("hpc.operations", "hpc.rank=0");
    assert_eq!((sent.count("work"), of_rank(&sent), of_rank(&kept)), (3, 0.0, 3.0));
}

#[test]
fn a_new_agent_takes_over_the_backlog_and_removes_a_torn_line() {
    let (sandbox, (receiver, is_up)) = (steady(), switchable());
    let job = Job::start(&mut run(&sandbox, &format!("{} -- ./app", receiver.options())));
    await_backlog(&sandbox);
    let [agent] = agents(&sandbox)[..] else { panic!("there is not one agent") };
    signal("STOP", agent);
    let kept = Telemetry::of_folder(&sandbox.path("rankspan-1"));
    Finished::of(
        sandbox
            .command("sh")
            .args(["-c", "echo '{}' | gzip | head -c 14 >>$(ls rankspan-1/traces-*.gz | tail -1)"]),
    )
    .expect_code(0);
    signal("KILL", agent);
    eventually("a new agent", || job.stderr().contains("was cut short").then_some(()));
    is_up.store(true, Ordering::Relaxed);
    job.stop(&sandbox).says_once("was cut short").does_not_say("not delivered");
    let delivered = receiver.telemetry();
    assert!(
        kept.spans.iter().zip(&delivered.spans).all(|(kept, delivered)| kept.id == delivered.id)
    );
    assert!(delivered.spans.len() > kept.spans.len());
}

#[test]
fn run_does_not_wait_for_a_silent_endpoint_and_prints_the_command_that_delivers_the_rest() {
    for options in ["", "--out rankspan-1"] {
        // It takes some requests, and then falls silent.
        let (sandbox, (wake, woken)) = (steady(), mpsc::channel::<()>());
        let receiver = Receiver::answering(move |number| {
            let is_lost = number == 6 && woken.recv().is_err();
            (if is_lost { 503 } else { 200 }, "{}".into())
        });
        let mut command = run(&sandbox, &format!("{} {options} -- ./app", receiver.options()));
        let job = Job::start(command.env("OTEL_EXPORTER_OTLP_TIMEOUT", "900000"));
        await_backlog(&sandbox);
        eventually("the silence", || (receiver.received().len() == 6).then_some(()));
        // The receiver stays silent until `run` has ended, and no timeout ends the request before.
        let finished = job.stop(&sandbox);
        finished.says("it had not finished when the job was over").does_not_say("no answer within");

        // The other signal's request has been waiting meanwhile, so it may arrive twice.
        drop(wake);
        let (_, rest) = finished.stderr.split_once("to deliver them: rankspan ").unwrap();
        Finished::of(&mut sandbox.rankspan(rest.lines().next().unwrap())).expect_code(0);
        let mut bodies =
            Vec::from_iter(
                receiver.received().into_iter().filter(|request| request.status == 200).map(
                    |request| serde_json::from_slice::<serde_json::Value>(&request.body).unwrap(),
                ),
            );
        let (mut all, count) = (Telemetry::default(), bodies.len());
        let mut seen = std::collections::HashSet::new();
        bodies.retain(|body| seen.insert(body.clone()));
        assert!(count - bodies.len() <= 1);
        bodies.iter().for_each(|body| all.add(body));
        assert_all_in_order(&all, steps_of(&finished));
    }
}

#[test]
#[ignore = "needs GNU time"]
fn memory_stays_bounded_while_the_collector_is_silent() {
    let (sandbox, silent) = (Sandbox::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let endpoint = format!("--endpoint http://{}", silent.local_addr().unwrap());
    let peak_kib = |spans: usize| {
        let lines = format!("1 [{}.c:1] (X) AMPOLL\n", "d/".repeat(400)).repeat(spans);
        sandbox.write("trace", crate::gasnet::trace(0, 1, &lines));
        let mut import = sandbox.command("time");
        import
            .args(["-f", "%M", env!("CARGO_BIN_EXE_rankspan"), "import", "trace"])
            .args(endpoint.split(' '));
        let finished = Finished::of(import.env("OTEL_EXPORTER_OTLP_TIMEOUT", "500")).expect_code(1);
        finished.says("no answer").stderr.lines().last().unwrap().parse::<usize>().unwrap()
    };
    // The second has 50 MiB more to deliver.
    assert!(peak_kib(140_000) < peak_kib(80_000) + 20 * 1024);
}

#[test]
fn the_receivers_hint_sets_the_wait() {
    let (sandbox, (note, times)) = (steady(), mpsc::channel());
    let receiver = Receiver::answering_with("retry-after: 2", move |number| {
        note.send(Instant::now()).unwrap();
        (if number == 0 { 429 } else { 200 }, String::new())
    });
    sandbox
        .import(&format!("--traces-endpoint {}", receiver.url), &crate::support::example_traces());
    let [first, second] = Vec::from_iter(times.try_iter())[..] else {
        panic!("there were not two tries")
    };
    assert!(second - first >= Duration::from_secs(2));
}

#[test]
fn send_can_be_interrupted_and_then_delivers_only_the_rest() {
    let sandbox = steady();
    let job = Job::start(&mut run(&sandbox, "-- ./app"));
    await_backlog(&sandbox);
    let steps = steps_of(&job.stop(&sandbox));
    let ((arrive, arrived), (go_on, may_go_on)) = (mpsc::channel(), mpsc::channel::<()>());
    let receiver = Receiver::answering(move |number| {
        if number == 2 {
            let _ = (arrive.send(()), may_go_on.recv());
        }
        (200, "{}".into())
    });
    let mut send = sandbox.rankspan(&format!("send rankspan-1 --start now {}", receiver.options()));
    let first = send.stderr(Stdio::piped()).spawn().unwrap();
    eventually("the third request", || arrived.try_recv().ok());
    signal("INT", first.id());
    drop(go_on);
    sandbox.wait(first).expect_code(1).says("interrupted");
    assert_eq!(receiver.received().len(), 3);
    Finished::of(sandbox.command("sh").args(["-c", "gunzip rankspan-1/*.gz"])).expect_code(0);
    Finished::of(&mut send).expect_code(0).says("delivered before: 3");
    assert_all_in_order(&receiver.telemetry(), steps);

    // Another receiver gets it all, once.
    let other = Receiver::accepting();
    for _ in 0..2 {
        Finished::of(&mut sandbox.rankspan(&format!("send rankspan-1 {}", other.options())))
            .expect_code(0);
    }
    assert_all_in_order(&other.telemetry(), steps);
}

#[test]
fn the_folder_stays_within_its_limit_and_keeps_the_totals() {
    let sandbox = steady();
    Finished::of(&mut run(&sandbox, "--out-limit lots -- ./app"))
        .expect_code(2)
        .says("such as 4KiB or 500M");
    let job = Job::start(&mut run(&sandbox, "--out-limit 40K -- ./app"));
    eventually("the limit", || job.stderr().contains("limit of 40.00 KiB").then_some(()));
    let finished = job.stop(&sandbox);
    finished.says_once("raise --out-limit").says("thinned out of the folder");
    let files = sandbox.path("rankspan-1").read_dir().unwrap();
    assert!(files.map(|file| file.unwrap().metadata().unwrap().len()).sum::<u64>() <= 40 * 1024);
    assert_eq!(
        Telemetry::of_folder(&sandbox.path("rankspan-1")).count("work"),
        steps_of(&finished) as u64
    );
}

#[test]
#[ignore = "needs node_exporter and curl"]
fn node_exporter_serves_the_textfile() {
    let (sandbox, address) = (steady(), free_address());
    let [old, other] =
        ["rankspan-old.prom", "other.prom"].map(|name| sandbox.write(&format!("text/{name}"), ""));
    for path in [&old, &other] {
        std::fs::File::open(path).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
    }
    for job in ["a\"b\\", "2"] {
        Finished::of(sandbox.rankspan("run --textfile text --job").args([job, "--", "./app", "7"]))
            .expect_code(0);
    }
    assert!(!old.exists() && other.exists());
    let line = format!(
        "prometheus-node-exporter --web.listen-address={address} --collector.disable-defaults \
           --collector.textfile --collector.textfile.directory=text &
         curl -s --noproxy '*' --retry 60 --retry-delay 1 --retry-connrefused http://{address}/metrics; kill $!"
    );
    let page = Finished::of(sandbox.command("sh").args(["-c", &line])).expect_code(0).stdout;
    let values = |name: &str, label: &str| {
        let lines = page.lines().filter(|line| line.starts_with(name) && line.contains(label));
        Vec::from_iter(lines.map(|line| line.rsplit(' ').next().unwrap()))
    };
    assert_eq!(values("node_textfile_scrape_error", ""), ["0"]);
    assert_eq!(values("hpc_operations_total{", r#"hpc_operation_name="work""#), ["7", "7"]);
    assert_eq!(values("hpc_operations_total{", r#"hpc_job_id="a\"b\\""#), ["7"]);
    // Each call takes 20 ms, and more on a busy machine.
    assert_eq!(values("hpc_operation_duration_seconds_bucket", r#"le="0.00390625""#), ["0", "0"]);
    assert_eq!(values("hpc_operation_duration_seconds_bucket", r#"le="16""#), ["7", "7"]);
    Finished::of(&mut sandbox.rankspan("run --textfile missing -- ./app 1"))
        .expect_code(0)
        .says_once("in --textfile");
}

mod as_root {
    use super::*;

    /// Runs a shell's line with a file system of its own on the folder `small`. `$0` is rankspan.
    fn with_mount(sandbox: &Sandbox, options: &str, line: &str) -> Finished {
        let line = format!("mkdir small && mount -t tmpfs -o {options} tmpfs small && {line}");
        let mut unshare = sandbox.command("unshare");
        unshare.args(["--mount", "sh", "-c", &line, env!("CARGO_BIN_EXE_rankspan")]);
        Finished::of(unshare.env("OTEL_METRIC_EXPORT_INTERVAL", "100")).expect_code(0)
    }

    #[test]
    #[ignore = "needs root"]
    fn a_full_disk_is_said_once_and_leaves_whole_lines() {
        let (sandbox, receiver) = (steady(), Receiver::accepting());
        let finished = with_mount(
            &sandbox,
            "size=300k",
            "$0 run --sample all --out small -- ./app 200 && cp -r small copy",
        );
        finished.says_once("its share of the free space").says("thinned out of the folder");
        assert_eq!(steps_of(&finished), 200);
        Finished::of(&mut sandbox.rankspan(&format!("send copy {}", receiver.options())))
            .expect_code(0);
        assert!(!receiver.received().is_empty());
    }

    #[test]
    #[ignore = "needs root"]
    fn a_read_only_folder_is_said_once_and_costs_the_endpoint_nothing() {
        let (sandbox, receiver) = (steady(), Receiver::accepting());
        let line = format!("$0 run --sample all --out small {} -- ./app 20", receiver.options());
        with_mount(&sandbox, "ro", &line)
            .says_once("cannot write")
            .says("Read-only")
            .says("missing from the folder");
        assert_all_in_order(&receiver.telemetry(), 20);

        let (sandbox, receiver) = (steady(), Receiver::accepting());
        let line = format!(
            "$0 run --out small -- ./app 5 && mount -o remount,ro small && $0 send small {}",
            receiver.options()
        );
        with_mount(&sandbox, "rw", &line).says_once("cannot note in the folder");
        assert_all_in_order(&receiver.telemetry(), 5);
    }

    #[test]
    #[ignore = "needs root"]
    fn full_shared_memory_is_said_once_and_the_ranks_that_found_room_are_traced() {
        let ranks = "sh -c 'for rank in 0 1 2; do RANKSPAN_RANK=$rank ./app 50 & done; wait'";
        let line = format!("RANKSPAN_SHM=small $0 run --out out -- {ranks} && ls small");
        let full = "head -c 4096 /dev/zero >small/.full &&";
        // There is room for three small buffers, for one, and for none.
        for (size, fill, traced) in
            [("size=16m", "", 150), ("size=3m", "", 50), ("size=4k", full, 0)]
        {
            let sandbox = steady();
            let finished = with_mount(&sandbox, size, &format!("{fill} {line}"));
            let message = if traced == 150 { "memory is short" } else { "No space left" };
            finished.says_once(message).does_not_say("nothing was traced");
            assert_eq!(
                Vec::from_iter(finished.stdout.lines().filter(|line| !line.starts_with("ready"))),
                ["50"; 3]
            );
            assert_eq!(Telemetry::of_folder(&sandbox.path("out")).count("work"), traced);
        }
    }
}
