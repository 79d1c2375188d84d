//! Jobs on many nodes. Tests under `as_root` make hosts in namespaces, and `scripts/test` leaves them
//! out for other users.

mod ids;
mod very_large;

mod as_root {
    mod hosts;
    mod slurm;
    mod whole_job;
}

use crate::support::Telemetry;
use std::collections::BTreeSet;

/// The values that a resource attribute has.
fn distinct<'a>(telemetry: &'a Telemetry, key: &str) -> Vec<&'a str> {
    let values = telemetry.spans.iter().filter_map(|span| Some(span.resource.get(key)?.as_str()));
    BTreeSet::from_iter(values).into_iter().collect()
}

/// Checks that `ends.c` was traced on four ranks of three hosts as one run, with one trace for a step.
#[track_caller]
fn assert_one_run_on_three_hosts(telemetry: &Telemetry) {
    assert_eq!(distinct(telemetry, "host.name"), ["n1", "n2", "n3"]);
    assert_eq!(distinct(telemetry, "hpc.run.id").len(), 1);
    assert_eq!(
        (telemetry.count("MPI_Allreduce"), telemetry.named("MPI_Allreduce").len()),
        (20, 20)
    );
    let ids = BTreeSet::from_iter(telemetry.spans.iter().map(|span| &span.id));
    assert_eq!(ids.len(), telemetry.spans.len(), "two spans have one id");
    // A step that takes over a second goes on in parts, which a rank on a slow host may have alone.
    let reductions = telemetry.named("MPI_Allreduce");
    let whole = telemetry
        .steps()
        .into_iter()
        .filter(|root| reductions.iter().filter(|call| call.trace == root.trace).count() == 4);
    assert!(whole.count() >= 2);
}
