//! `rankspan jobs`, the history that it reads, and the findings that a run exports.

use crate::report::ring;
use crate::support::receiver::Receiver;
use crate::support::{Finished, Sandbox, repository};
use serde_json::{Value, json};
use std::os::unix::fs::PermissionsExt;

fn rankspan(sandbox: &Sandbox, words: &str) -> Finished {
    Finished::of(&mut sandbox.rankspan(words)).expect_code(0)
}

fn import(sandbox: &Sandbox, options: &str, ranks: u32, late: Option<u32>) -> Finished {
    sandbox.write("ring.trf", ring(ranks, 20, late));
    rankspan(sandbox, &format!("import ring.trf {options}"))
}

/// One key of each run that `jobs` lists.
fn listed(sandbox: &Sandbox, options: &str, key: &str) -> Value {
    let all: Value =
        serde_json::from_str(&rankspan(sandbox, &format!("jobs --json {options}")).stdout).unwrap();
    all["jobs"].as_array().unwrap().iter().map(|job| job[key].clone()).collect()
}

#[test]
fn runs_are_listed_sorted_and_filtered_from_the_history_and_from_folders() {
    let sandbox = Sandbox::new();
    assert_eq!(listed(&sandbox, "", "job"), json!([]));
    import(&sandbox, "--job even --start now", 8, None);
    import(&sandbox, "--job late --start 2020-01-01T00:00:00Z", 4, Some(1));
    assert_eq!(listed(&sandbox, "", "job"), json!(["even", "late"]));
    assert_eq!(listed(&sandbox, "--sort wasted", "finding"), json!(["late_rank", null]));
    for filter in ["--since 7d", "--finding late_rank", "--user nobody-here", "--program other"] {
        let expected = usize::from(filter.contains("7d") || filter.contains("late"));
        assert_eq!(listed(&sandbox, filter, "job").as_array().unwrap().len(), expected, "{filter}");
    }
    // Four ranks for 20 steps of 3.1 ms, of which three compute a millisecond and one computes three.
    let seconds = |key| listed(&sandbox, "--finding late_rank", key)[0].as_f64().unwrap() * 3600.0;
    assert!(
        (seconds("core_hours") - 0.248).abs() < 1e-3
            && (seconds("wasted_core_hours") - 0.126).abs() < 3e-3
    );
    assert!(rankspan(&sandbox, "jobs").stdout.contains("2020-01-01 00:00  late"));

    // A folder without its row is analysed, and gives the same.
    let of_folders = |key| listed(&sandbox, "rankspan-late rankspan-even", key);
    let with_rows = ["job", "user", "ranks", "finding"].map(of_folders);
    let files =
        sandbox.path("rankspan-late").read_dir().unwrap().map(|entry| entry.unwrap().path());
    let rows = Vec::from_iter(files.filter(|path| path.extension().unwrap() == "json"));
    std::fs::remove_file(&rows[0]).unwrap();
    assert_eq!(["job", "user", "ranks", "finding"].map(of_folders), with_rows);
}

#[test]
fn a_folder_of_format_1_is_listed_and_unreadable_entries_are_named_and_skipped() {
    let sandbox = Sandbox::new();
    sandbox.write("bad/job-1-a.json", "{\"format\":1,");
    sandbox.write("bad/job-2-b.json", "{\"format\":2,\"job\":[]}");
    let old = repository().join("tests/fixtures/format1");
    let finished = rankspan(&sandbox, &format!("jobs bad missing {}", old.display()));
    finished.says("skipping bad/job-1-a.json").says("install a newer one").says("skipping missing");
    assert!(finished.stdout.lines().count() > 1, "{}", finished.stdout);
    Finished::of(&mut sandbox.rankspan("jobs bad")).expect_code(1);
}

#[test]
fn a_run_with_an_endpoint_exports_its_findings_and_leaves_a_private_report() {
    let (sandbox, receiver) = (Sandbox::new(), Receiver::accepting());
    let finished = import(&sandbox, &format!("--job 7 {}", receiver.options()), 4, Some(1));
    let loss =
        receiver.telemetry().total("hpc.finding.loss", "hpc.finding.kind=late_rank hpc.rank=1");
    let logs = receiver.logs().remove(0);
    let logs: Value = serde_json::from_slice(&logs.body).unwrap();
    let record = &logs["resourceLogs"][0]["scopeLogs"][0]["logRecords"][0];

    let report: Value = serde_json::from_str(&rankspan(&sandbox, "report --json").stdout).unwrap();
    let (first, run) = (&report["findings"][0], report["run"].as_str().unwrap());
    assert_eq!(
        [&record["body"]["stringValue"], &json!(loss)],
        [&first["text"], &first["gain_seconds"]]
    );
    finished.says(&format!("rankspan report {run}"));
    for id in [run, "7", "rankspan-7"] {
        assert!(rankspan(&sandbox, &format!("report {id}")).stdout.contains("Rank 1 is late"));
    }
    Finished::of(&mut sandbox.rankspan("report 7 --html page.html")).expect_code(2).says("--out");
    for entry in walkdir::WalkDir::new(sandbox.state.path().join("rankspan")) {
        assert_eq!(entry.unwrap().metadata().unwrap().permissions().mode() & 0o077, 0);
    }
}

#[test]
fn the_history_keeps_the_newest_ten_thousand_rows_and_thousand_reports() {
    let sandbox = Sandbox::new();
    let folder = sandbox.state.path().join("rankspan");
    std::fs::create_dir(&folder).unwrap();
    for number in 0..10_005 {
        let endings =
            ["json", "json.report.gz"].into_iter().take(if number < 9_000 { 1 } else { 2 });
        endings.for_each(|it| {
            std::fs::write(folder.join(format!("job-{number:013}-a.{it}")), "").unwrap()
        });
    }
    import(&sandbox, "", 2, None);
    assert_eq!(folder.read_dir().unwrap().count(), 11_000);
    assert!(
        !folder.join("job-0000000000005-a.json").exists()
            && folder.join("job-0000000000006-a.json").exists()
    );
    assert!(rankspan(&sandbox, "report").stdout.contains("2 ranks"));
}

#[test]
#[ignore = "needs jaeger and prometheus"]
fn a_receiver_that_takes_no_logs_causes_no_message_backlog_or_other_status() {
    use crate::support::backends::{Collector, Jaeger, Prometheus, deployed};
    let sandbox = Sandbox::new();
    let (jaeger, prometheus) =
        (Jaeger::start(&sandbox, &[]), Prometheus::start(&sandbox, &deployed("prometheus.yaml")));
    let collector = Collector::start(&sandbox, &jaeger, &prometheus);
    for options in [
        format!("--endpoint http://{}", collector.http),
        format!("--endpoint http://{} --protocol grpc", collector.grpc),
        format!(
            "--endpoint {} --traces-endpoint http://{}/v1/traces",
            prometheus.base(),
            jaeger.http
        ),
        format!(
            "--endpoint http://{} --metrics-endpoint {}",
            jaeger.http,
            prometheus.metrics_url()
        ),
    ] {
        let finished =
            import(&sandbox, &format!("--job 7 --start now --quiet {options}"), 4, Some(1));
        assert!(
            finished.stderr.lines().all(|line| line.contains("has no date"))
                && !sandbox.path("rankspan-7").exists(),
            "{}",
            finished.stderr
        );
    }
    assert_eq!(prometheus.value(r#"count(hpc_finding_loss_seconds{hpc_rank="1"})"#), Some(4.0));
}
