//! Every received message has a link to its own send, or is counted as having none.

use crate::support::Sandbox;
use crate::support::mpi::{Mpi, assert_links_fit, source, under_both};

under_both! {
    threads_with_tags_of_their_own_keep_their_links,
    a_freed_or_truncated_receive_costs_only_its_own_link,
}

/// The links, the receives that are counted as having none, and the summary.
fn links(mpi: Mpi, sandbox: &Sandbox, name: &str) -> (usize, usize, String) {
    mpi.compile(sandbox, &source("links.c"), "-pthread");
    let (telemetry, finished) = sandbox.export("run --sample all", |run| {
        run.env("OMPI_MCA_mpi_yield_when_idle", "1");
        mpi.launch(run.arg("--"), &format!("-n 2 ./app {name}"))
    });
    let dropped = telemetry.total("rankspan.link.dropped", "");
    (assert_links_fit(&telemetry), dropped as usize, finished.stderr)
}

fn threads_with_tags_of_their_own_keep_their_links(mpi: Mpi) {
    let (linked, dropped, _) = links(mpi, &Sandbox::new(), "threads");
    // A receive has none if its step was exported before that of its send.
    assert!(linked + dropped == 1_500 && dropped < 150, "{linked} and {dropped}");
}

fn a_freed_or_truncated_receive_costs_only_its_own_link(mpi: Mpi) {
    let sandbox = Sandbox::new();
    // After a freed wildcard, it is unknown which message with its tag a later receive gets.
    for (name, expected) in [("freed", 30), ("truncated", 30), ("freed-wildcard", 20)] {
        let (linked, dropped, summary) = links(mpi, &sandbox, name);
        assert_eq!((name, linked, dropped), (name, expected, 10));
        assert!(
            summary.contains("10 received messages in the kept steps have no link"),
            "{summary}"
        );
    }
}
