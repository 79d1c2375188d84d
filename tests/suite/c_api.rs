//! `rankspan.h`, and the other languages over it.

use crate::support::linked::{build, libs, trace};
use crate::support::mpi::Mpi;
use crate::support::{Finished, Sandbox, repository};

#[test]
fn regions_operations_counters_steps_and_masks_work_with_either_library() {
    for library in ["shared", "static"] {
        let sandbox = Sandbox::new();
        build(
            &sandbox,
            "cc",
            &format!("-std=c99 -pedantic @api/regions.c {} -pthread", libs(&sandbox, library)),
        );
        Finished::of(&mut sandbox.command("./app")).expect_code(0);
        let (telemetry, finished) = trace(&sandbox, "./app");
        finished
            .says("`puts` is not a category")
            .says("a mask does not know `puts`")
            .says("1 events were left out");
        telemetry.assert_whole_traces();
        let puts = telemetry.named("shmem_put");
        assert_eq!((puts.len(), telemetry.count("shmem_put"), telemetry.steps().len()), (2, 2, 2));
        assert_eq!(
            puts[0].show("hpc.category hpc.peer.rank hpc.bytes code.line.number"),
            "put 2 512 9"
        );
        assert_eq!(telemetry.parent_name(puts[0]), "outer");
        assert_eq!(telemetry.total("hpc.operation.io", ""), 1024.0);
        let cells = &telemetry.latest("hpc.operation.size", "hpc.operation.name=cells")[0].json;
        assert_eq!(
            ["sum", "min", "max"].map(|key| cells[key].as_f64().unwrap()),
            [43.0, 3.0, 40.0]
        );
    }
}

#[test]
#[ignore = "needs MPICH"]
fn regions_and_masks_reach_the_mpi_probe() {
    for library in ["shared", "static"] {
        let sandbox = Sandbox::new();
        build(
            &sandbox,
            &Mpi::Mpich.tool("mpicc"),
            &format!("@api/beside_mpi.c {}", libs(&sandbox, library)),
        );
        let (telemetry, _) = Mpi::Mpich.trace(&sandbox, "-n 2 ./app");
        let parents = telemetry
            .named("MPI_Init")
            .into_iter()
            .map(|span| (span.rank(), telemetry.parent_name(span)));
        assert_eq!(Vec::from_iter(parents), [(0, "whole"), (1, "whole")]);
        assert_eq!((telemetry.named("MPI_Barrier").len(), telemetry.count("MPI_Barrier")), (4, 10));
    }
}

#[test]
#[ignore = "needs gfortran"]
fn the_fortran_module_gives_the_same() {
    let sandbox = Sandbox::new();
    let (folder, flags) = (libs(&sandbox, "folder"), libs(&sandbox, ""));
    build(
        &sandbox,
        "gfortran",
        &format!("-std=f2008 {folder}/rankspan.f90 @api/regions.f90 {flags}"),
    );
    let (telemetry, _) = trace(&sandbox, "./app");
    assert_eq!(telemetry.only("halo").show("hpc.category hpc.peer.rank hpc.bytes"), "put 2 512");
    assert_eq!(
        (telemetry.parent_name(telemetry.only("halo")), telemetry.count("cells")),
        ("outer", 1)
    );
}

#[test]
#[ignore = "needs Python"]
fn the_ctypes_example_has_a_region_in_each_step() {
    let sandbox = Sandbox::new();
    std::fs::copy(repository().join("examples/regions.py"), sandbox.path("regions.py")).unwrap();
    let (telemetry, _) = trace(&sandbox, "python3 regions.py");
    assert_eq!((telemetry.named("relax").len(), telemetry.steps().len()), (3, 3));
}
