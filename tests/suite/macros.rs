//! The macros for the authors of runtimes.

use crate::support::{Sandbox, example_program};

#[test]
fn macros_record_what_the_masks_admit_and_evaluate_nothing_else() {
    let (telemetry, finished) = Sandbox::new()
        .export("run --sample all", |run| run.arg("--").arg(example_program("runtime")));
    assert_eq!(finished.stdout, "6\n");
    let put = telemetry.only("PUT_NB");
    assert_eq!(
        put.show("hpc.category hpc.peer.rank hpc.bytes code.file.path code.line.number"),
        "put 1 8 heat.upc 42"
    );
    assert_eq!(
        ["PUT_NB", "AMPOLL", "MPID_Send", "CH3"].map(|name| telemetry.count(name)),
        [3, 1, 1, 0]
    );
    assert_eq!(telemetry.only("CH3").show("message"), "connected to 2");
    assert_eq!(telemetry.only("WAIT_SYNCNB").show("code.line.number"), "43");
    // The C library and the layer write one buffer.
    assert_eq!(
        [put, telemetry.only("from_c")].map(|span| telemetry.parent_name(span)),
        ["MPID_Send"; 2]
    );
    let summary = |metric, name| {
        let point = &telemetry.latest(metric, &format!("hpc.operation.name={name}"))[0].json;
        ["sum", "min", "max"].map(|key| point[key].as_f64().unwrap())
    };
    assert_eq!(summary("hpc.operation.size", "PUT_NB"), [88.0, 8.0, 64.0]);
    assert!(
        summary("hpc.operation.duration", "WAIT_SYNCNB")
            .iter()
            .all(|seconds| (seconds - 0.002).abs() < 1e-6)
    );
}
