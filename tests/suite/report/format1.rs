//! Folders of format 1, as release 0.1.0 wrote them for `examples/halo.c`. They must always open whole.

use super::Report;
use crate::support::receiver::Receiver;
use crate::support::{Finished, Sandbox, repository};
use serde_json::Value;

fn with_fixtures() -> Sandbox {
    let sandbox = Sandbox::new();
    let fixtures = repository().join("tests/fixtures/format1/.");
    Finished::of(sandbox.command("cp").arg("-r").arg(fixtures).arg(".")).expect_code(0);
    sandbox
}

#[test]
fn report_gives_the_figures_that_the_release_gave() {
    let sandbox = with_fixtures();
    let released = std::fs::read(sandbox.path("complete.json")).unwrap();
    let released: Value = serde_json::from_slice(&released).unwrap();
    let report = Report::of(&sandbox, "complete");
    let keys = "run ranks steps kept_steps seconds late_rank efficiency operations call_sites traffic waits";
    for key in keys.split(' ') {
        assert_eq!(report.0[key], released[key], "{key}");
    }
    assert_eq!(report.lacks("unreadable_lines").0["basis"], "exact");
    assert_eq!(Report::of(&sandbox, "backlog").0["kept_steps"], 4);
}

#[test]
fn send_delivers_all_of_a_folder_and_of_a_backlog() {
    let sandbox = with_fixtures();
    for (folder, spans, points, reductions) in [("complete", 99, 228, 12), ("backlog", 53, 146, 6)]
    {
        let receiver = Receiver::accepting();
        Finished::of(&mut sandbox.rankspan(&format!("send {folder} {}", receiver.options())))
            .expect_code(0);
        let sent = receiver.telemetry();
        assert_eq!((sent.spans.len(), sent.points.len()), (spans, points));
        assert_eq!(sent.count("MPI_Allreduce"), reductions);
        assert!(sent.spans.iter().any(|span| !span.links.is_empty()));
    }
}

mod as_root {
    use super::*;

    /// The backlog's spans were delivered to this address. The receipts say so, and nothing is sent.
    #[test]
    #[ignore = "needs root"]
    fn send_honours_the_receipts() {
        let sandbox = with_fixtures();
        let mut send = sandbox.command("unshare");
        send.args([
            "--net",
            env!("CARGO_BIN_EXE_rankspan"),
            "send",
            "backlog",
            "--traces-endpoint",
        ]);
        send.arg("http://127.0.0.1:4318/v1/traces");
        Finished::of(send.env("OTEL_METRICS_EXPORTER", "none"))
            .expect_code(0)
            .says("delivered before: 1");
    }
}
