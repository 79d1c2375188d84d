//! Output of the real runtimes, one folder a case, each with an `expected.json`.

use crate::support::{Finished, Sandbox, Telemetry};
use serde_json::Value;
use std::collections::BTreeSet;
use std::path::PathBuf;

pub struct Case {
    pub folder: PathBuf,
    pub expected: Value,
}

pub fn cases(format: &str) -> Vec<Case> {
    let corpus = std::env::var_os("RANKSPAN_CORPUS").expect("RANKSPAN_CORPUS must name the corpus");
    let case = |folder: PathBuf| {
        let expected =
            serde_json::from_slice(&std::fs::read(folder.join("expected.json")).unwrap()).unwrap();
        Case { folder, expected }
    };
    let cases: Vec<_> = PathBuf::from(corpus)
        .join(format)
        .read_dir()
        .unwrap()
        .map(|entry| case(entry.unwrap().path()))
        .collect();
    assert!(!cases.is_empty());
    cases
}

impl Case {
    pub fn inputs(&self) -> Vec<PathBuf> {
        self.expected["inputs"]
            .as_array()
            .unwrap()
            .iter()
            .map(|name| self.folder.join(name.as_str().unwrap()))
            .collect()
    }
}

fn assert_gasnet_counts(case: &Case, telemetry: &Telemetry) {
    for (rank, operations) in case.expected["ops"].as_object().unwrap() {
        for (name, expected) in operations.as_object().unwrap() {
            let series = format!("hpc.rank={rank} hpc.operation.name={name}");
            let found = |metric| Some(telemetry.total(metric, &series));
            assert_eq!(
                found("hpc.operations"),
                expected["count"].as_f64(),
                "{series} in {}",
                case.folder.display()
            );
            if !expected["bytes"].is_null() {
                assert_eq!(
                    found("hpc.operation.io"),
                    expected["bytes"].as_f64(),
                    "{series} in {}",
                    case.folder.display()
                );
            }
        }
    }
}

#[test]
#[ignore = "needs the corpus, in RANKSPAN_CORPUS"]
fn gasnet_counts_and_bytes_equal_its_own_statistics() {
    for case in cases("gasnet") {
        let (telemetry, _) = Sandbox::new().import("", &case.inputs());
        assert_gasnet_counts(&case, &telemetry);
        telemetry.assert_whole_traces();
        let ranks: BTreeSet<_> =
            telemetry.points.iter().filter_map(|point| point.attributes.get("hpc.rank")).collect();
        assert!(ranks.len() as u64 <= case.expected["ranks"].as_u64().unwrap());
        let (of_folder, _) =
            Sandbox::new().import("--sample off", std::slice::from_ref(&case.folder));
        assert_eq!(of_folder.counters(), telemetry.counters());
    }
}

/// The statistics would hide a line that is misread, so here they are taken away.
#[test]
#[ignore = "needs the corpus, in RANKSPAN_CORPUS"]
fn gasnet_lines_alone_give_the_same_counts_and_a_span_each() {
    for case in cases("gasnet").iter().filter(|case| !case.folder.ends_with("stats-only")) {
        let sandbox = Sandbox::new();
        let without_statistics = |(number, path): (usize, &PathBuf)| {
            let content = std::fs::read(path).unwrap();
            let is_entry = |line: &[u8]| {
                line.iter().skip_while(|byte| byte.is_ascii_digit()).take(3).eq(b">  ")
            };
            let lines =
                content.split_inclusive(|&byte| byte == b'\n').filter(|line| !is_entry(line));
            sandbox.write(&format!("trace.{number}"), lines.collect::<Vec<_>>().concat())
        };
        let paths: Vec<_> = case.inputs().iter().enumerate().map(without_statistics).collect();
        let (telemetry, finished) = sandbox.import("", &paths);
        assert_gasnet_counts(case, &telemetry);
        for point in telemetry.latest("hpc.operations", "") {
            let spans = telemetry.named(&point.attributes["hpc.operation.name"]);
            let of_rank = spans.iter().filter(|span| {
                !span.failed && span.resource["hpc.rank"] == point.attributes["hpc.rank"]
            });
            assert_eq!(
                of_rank
                    .map(|span| span
                        .get("hpc.poll.count")
                        .map_or(1.0, |count| count.parse().unwrap()))
                    .sum::<f64>(),
                point.value,
                "{:?} in {}",
                point.attributes,
                case.folder.display()
            );
        }
        if paths.len() > 1 {
            finished.does_not_say("whole record");
        }
    }
}

fn links(telemetry: &Telemetry) -> usize {
    for span in telemetry.calls() {
        for (target, link) in &span.links {
            let send = telemetry.by_id(target);
            assert_eq!(send.rank().to_string(), link["hpc.peer.rank"]);
            assert_eq!(send.get("hpc.tag"), Some(&*link["hpc.tag"]));
            assert_eq!(send.get("hpc.bytes"), link.get("hpc.bytes").map(String::as_str));
        }
    }
    telemetry.calls().iter().map(|span| span.links.len()).sum()
}

fn assert_ranks(case: &Case, telemetry: &Telemetry) {
    let ranks: BTreeSet<_> = telemetry.calls().iter().map(|span| span.rank()).collect();
    assert!(ranks.into_iter().eq(0..case.expected["ranks"].as_u64().unwrap() as u32));
}

#[test]
#[ignore = "needs the corpus, in RANKSPAN_CORPUS"]
fn mpich_logs_and_rlog_files_give_every_completed_call() {
    for case in cases("mpich") {
        let (telemetry, finished) = Sandbox::new().import("--level verbose", &case.inputs());
        let (of_folder, _) =
            Sandbox::new().import("--sample off", std::slice::from_ref(&case.folder));
        let name = case.folder.file_name().unwrap().to_str().unwrap();
        assert_eq!(of_folder.counters(), telemetry.counters(), "{name}");
        telemetry.assert_whole_traces();
        assert_ranks(&case, &telemetry);
        for (rank, functions) in case.expected["functions"].as_object().unwrap() {
            for (logged, count) in functions.as_object().unwrap() {
                let prefixes = ["internal_", "MPID_STATE_MPI_", "MPI_"];
                let rest = prefixes.iter().find_map(|prefix| logged.strip_prefix(prefix)).unwrap();
                let plain = format!("MPI_{}{}", &rest[..1], rest[1..].to_lowercase());
                let series = format!("hpc.rank={rank} hpc.operation.name={plain}");
                let counted = telemetry.total("hpc.operations", &series);
                assert_eq!(Some(counted), count.as_f64(), "{series} in {name}");
            }
        }
        let ended_badly = name.contains("errors") || name.contains("killed");
        assert_eq!(telemetry.spans.iter().any(|span| span.failed), ended_badly, "{name}");
        let messages = match name {
            "v314-irlog-ring" => 90,
            "v314-rlog-merged-pingpong" => 100,
            "v402-pingpong-verbose" => 24,
            _ => 0,
        };
        assert_eq!(links(&telemetry), messages, "{name}");
        if !name.contains("stdout") {
            finished.does_not_say("whole record");
        }
        for span in telemetry.calls() {
            let number = span.get("hpc.class").and_then(|class| class.parse::<i64>().ok());
            assert!(number.is_none_or(|number| number == -1), "{span:?} in {name}");
        }
    }
}

#[test]
#[ignore = "needs the corpus, in RANKSPAN_CORPUS"]
fn picl_traces_give_every_pair_and_message_and_version_one_is_refused() {
    for case in cases("picl") {
        let sandbox = Sandbox::new();
        if case.expected["format"] != "picl-2" {
            Finished::of(sandbox.rankspan("import").args(case.inputs()))
                .expect_code(1)
                .says("PICL 1.x");
            continue;
        }
        let (telemetry, finished) = sandbox.import("", &case.inputs());
        finished.does_not_say("skipped");
        telemetry.assert_whole_traces();
        assert_ranks(&case, &telemetry);
        for (rank, events) in case.expected["events"].as_object().unwrap() {
            for (event, count) in events.as_object().unwrap() {
                let calls = telemetry.calls().into_iter();
                let of_rank = calls.filter(|span| span.resource["hpc.rank"] == *rank);
                let found = of_rank.filter(|span| span.get("hpc.class") == Some(event)).count();
                assert_eq!(found, *count, "{event} on {rank} in {}", case.folder.display());
            }
        }
        assert_eq!(links(&telemetry), case.expected["matched_messages"]);
        // Ties that are paired wrongly give a call within a call.
        for span in telemetry.calls().iter().filter(|span| span.name.starts_with("MPI_")) {
            assert!(!telemetry.parent_name(span).starts_with("MPI_"), "{span:?}");
        }
    }
}
