//! `--scaling`

use super::{Report, import_example, import_ring, ring, text};
use crate::support::mpi::{Mpi, source};
use crate::support::{Finished, Sandbox};
use serde_json::json;

#[test]
fn speed_up_and_efficiency_are_against_the_smallest_run_and_a_growing_call_is_named() {
    let sandbox = Sandbox::new();
    import_ring(&sandbox, "small", &ring(2, 40, None));
    import_ring(&sandbox, "large", &ring(4, 20, None));
    import_ring(&sandbox, "large", &ring(8, 10, Some(1)));
    let report = Report::of(&sandbox, "--scaling large small");
    let rounded = |key: &str| {
        Vec::from_iter(
            report.list("scaling").iter().map(|it| (it[key].as_f64().unwrap() * 100.0).round()),
        )
    };
    assert_eq!(
        [rounded("ranks"), rounded("speedup")],
        [[200.0, 400.0, 800.0], [100.0, 200.0, 142.0]]
    );
    assert_eq!((rounded("efficiency")[2], &report.0["ranks"]), (35.0, &json!(8)));
    assert!(text(&sandbox, "--scaling small large").contains("MPI_Barrier does not scale"));

    let refused = |words| Finished::of(&mut sandbox.rankspan(words)).expect_code(1);
    refused("report --scaling small").says("different numbers of ranks");
    import_example(&sandbox, "--out other");
    refused("report --scaling small other").says("different programs");
}

#[test]
#[ignore = "needs Open MPI and chromium"]
fn a_serial_function_is_named_from_the_history_and_the_page_plots_it() {
    let sandbox = Sandbox::new();
    Mpi::OpenMpi.compile(&sandbox, &source("amdahl.c"), "-O1");
    for ranks in [1, 2] {
        let mut run = sandbox.rankspan(&format!("run --job on-{ranks} --stacks 200 --"));
        Finished::of(Mpi::OpenMpi.launch(&mut run, &format!("-n {ranks} ./app"))).expect_code(0);
    }
    let report = Report::of(&sandbox, "--scaling on-1 on-2");
    let function = report.list("scaling_losses").iter().find(|it| it["kind"] == "function");
    assert_eq!(function.unwrap()["name"], "rebuild", "{:#}", report.0["scaling_losses"]);
    let seen = super::page::open(&sandbox, "--scaling on-1 on-2", false);
    assert!(seen["text"].as_str().unwrap().contains("`rebuild` does not scale"), "{seen}");
}
