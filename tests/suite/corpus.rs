//! Output of the real runtimes, one folder a case, each with an `expected.json`.

use crate::support::{Sandbox, Telemetry};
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
            telemetry.points.iter().map(|point| &point.attributes["hpc.rank"]).collect();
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
                of_rank.count() as f64,
                point.value,
                "{:?} in {}",
                point.attributes,
                case.folder.display()
            );
        }
        if paths.len() > 1 {
            finished.does_not_say("no whole record");
        }
    }
}
