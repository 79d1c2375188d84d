//! Kokkos, through its interface for tools.

use super::compile;
use crate::support::{Finished, Sandbox};

#[test]
#[ignore = "needs Kokkos"]
fn kernels_and_regions_have_their_labels_and_the_users_own_tool_keeps_working() {
    let sandbox = Sandbox::new();
    compile(
        &sandbox,
        "g++",
        "kokkos.cpp",
        "-isystem /usr/include/trilinos -o app -ltrilinos_kokkoscore",
    );
    let (telemetry, finished) = sandbox.export("run --sample all", |run| run.args(["--", "./app"]));
    assert_eq!(
        (finished.stdout.as_str(), ["fill", "norm"].map(|it| telemetry.count(it))),
        ("4000\n", [5, 5])
    );
    let kernel = telemetry.named("norm")[0];
    assert_eq!(
        (telemetry.parent_name(kernel), kernel.get("hpc.runtime.name")),
        ("time step", Some("kokkos"))
    );

    compile(&sandbox, "gcc", "other_tools.c", "-shared -fPIC -o tool.so");
    for command in
        ["env KOKKOS_PROFILE_LIBRARY=./tool.so ./app", "./app --kokkos-tools-library=./tool.so"]
    {
        let finished =
            Finished::of(&mut sandbox.rankspan(&format!("run -- {command}"))).expect_code(0);
        assert_eq!(finished.stdout, "4000\nthe other tool saw 10\n");
    }
}
