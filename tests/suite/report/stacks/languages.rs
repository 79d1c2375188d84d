//! Other languages, other threads, and waits that lie within a library.

use super::{Report, line_in, program, run, with_app};
use crate::support::mpi::Mpi;
use crate::support::{Finished, Sandbox};
use serde_json::json;

/// Runs two ranks, and checks that the waiting is placed at the program's own line.
#[track_caller]
fn late_function(sandbox: &Sandbox, command: &str, source: &str) -> String {
    let mut run = sandbox.rankspan("run --out out --");
    Finished::of(Mpi::OpenMpi.launch(&mut run, &format!("-n 2 {command}"))).expect_code(0);
    let (report, line) = (Report::of(sandbox, "out"), line_in(&program(source), "barrier"));
    report.finds("late_rank", &["above all in ", &format!(" at {source}:{line}.")]);
    let (sites, wait) = (report.list("call_sites"), &report.list("waits")[0]);
    let site = sites.iter().find(|site| site["category"] != "lifecycle").unwrap();
    assert_eq!(json!([site["line"], wait["line"]]), json!([line, line]), "{site} {wait}");
    report.finding("late_rank")["function"].as_str().unwrap().into()
}

#[test]
#[ignore = "needs Open MPI and mpi4py"]
fn a_python_program_has_its_own_functions_and_lines() {
    let command = format!("/usr/bin/python3 {}", program("late.py").display());
    assert_eq!(late_function(&Sandbox::new(), &command, "late.py"), "rebuild_neighbours");
}

#[test]
#[ignore = "needs OpenCoarrays"]
fn a_coarray_program_waits_at_its_own_line_with_the_shared_and_the_static_library() {
    for library in ["-lcaf_openmpi", "-l:libcaf_openmpi.a"] {
        let sandbox = Sandbox::new();
        let folder =
            Finished::of(sandbox.command("pkg-config").args(["--libs-only-L", "caf-openmpi"]));
        let flags = format!("-fcoarray=lib {} {library}", folder.stdout);
        Mpi::OpenMpi.compile(&sandbox, &program("coarrays.f90"), &flags);
        assert_eq!(late_function(&sandbox, "./app", "coarrays.f90"), "physics::radiation");
    }
}

#[test]
#[ignore = "needs Open MPI"]
fn an_openshmem_program_waits_at_its_own_line() {
    let sandbox = Sandbox::new();
    let source = crate::models::program("shmem.c");
    Mpi::OpenMpi.compile(&sandbox, &source, "-loshmem");
    let mut run = sandbox.rankspan("run --out out --");
    Finished::of(Mpi::OpenMpi.launch(&mut run, "--mca memory ^patcher -n 2 ./app late"))
        .expect_code(0);
    let wait =
        format!("above all in shmem_barrier_all at shmem.c:{}.", line_in(&source, "barrier"));
    Report::of(&sandbox, "out")
        .finds("late_rank", &["Rank 1 ", "`assemble`", &wait])
        .lacks("unseen_library");
}

#[test]
#[ignore = "needs PETSc"]
fn a_petsc_program_waits_at_its_own_line() {
    let sandbox = Sandbox::new();
    let flags = Finished::of(sandbox.command("pkg-config").args(["--cflags", "--libs", "PETSc"]))
        .expect_code(0);
    Mpi::OpenMpi.compile(&sandbox, &program("petsc.c"), &flags.stdout);
    assert_eq!(late_function(&sandbox, "./app", "petsc.c"), "main");
}

#[test]
#[ignore = "needs Open MPI"]
fn workers_late_threads_late_libraries_and_separate_debug_files_are_covered() {
    let sandbox = with_app(Mpi::OpenMpi, "-O1");
    Mpi::OpenMpi.compile(&sandbox, &program("plugin.cpp"), "-O1 -shared -fPIC -o libplugin.so");
    let split = "objcopy --only-keep-debug libplugin.so plugin.debug && objcopy --strip-all --add-gnu-debuglink=plugin.debug libplugin.so";
    Finished::of(sandbox.command("sh").args(["-c", split])).expect_code(0);
    let (report, _) = run(&sandbox, Mpi::OpenMpi, "threads");
    let (refine, total) = (report.function("mesh::Grid::refine"), |name| {
        report.function(name)["total_seconds"].as_f64().unwrap()
    });
    assert!(
        refine["file"].as_str().unwrap().ends_with("plugin.cpp") && total("late_thread") > 1.0,
        "{refine}"
    );
    // Only the main thread's part of the parallel region is beneath `step`.
    assert!(
        total("in_team")
            > 1.2
                * (total("step")
                    - total("forces")
                    - report.function("step")["runtime_seconds"].as_f64().unwrap())
    );
}
