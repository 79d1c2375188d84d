//! Unchanged programs under real MPIs.

use crate::support::mpi::{Mpi, assert_as_commented, assert_links_fit, source, under_every_mpi};
use crate::support::{Finished, Sandbox, Telemetry, repository};
use std::collections::BTreeSet;

under_every_mpi! {
    messages_have_their_real_peers_sizes_and_links,
    collectives_windows_and_files_have_their_bytes,
    every_fortran_binding_counts_each_call_once,
    threads_may_call_at_once,
    the_halo_example_shows_its_slow_rank_and_keeps_its_result,
    run_works_inside_the_launcher_and_for_some_ranks_only,
    agents_that_never_talk_make_one_trace_with_links,
    an_abort_keeps_its_status_and_its_calls,
    another_preloaded_tool_still_sees_its_calls,
    lines_come_from_libraries_and_separate_debug_files,
}

fn trace_commented(mpi: Mpi, name: &str, flags: &str) -> (Telemetry, Sandbox) {
    let sandbox = Sandbox::new();
    mpi.compile(&sandbox, &source(name), flags);
    let (telemetry, _) = mpi.trace(&sandbox, "-n 3 ./app");
    assert_as_commented(&telemetry, &source(name));
    assert_eq!(
        telemetry.total("hpc.operations", ""),
        telemetry.calls().len() as f64 + telemetry.total("rankspan.span.dropped", "")
    );
    (telemetry, sandbox)
}

fn closing_calls(telemetry: &Telemetry) -> Vec<&str> {
    telemetry.steps().iter().filter_map(|step| step.name.split(' ').nth(2)).collect()
}

fn messages_have_their_real_peers_sizes_and_links(mpi: Mpi) {
    let (telemetry, _) = trace_commented(mpi, "messages.c", "");
    let bytes = |rank, peer, way| {
        telemetry.total(
            "hpc.peer.io",
            &format!("hpc.rank={rank} hpc.peer.rank={peer} network.io.direction={way}"),
        )
    };
    assert_eq!([bytes(0, 2, "transmit"), bytes(2, 0, "receive")], [24.0 + 16.0 + 24.0; 2]);
    assert_eq!((telemetry.count("MPI_Startall"), telemetry.count("MPI_Init")), (9, 3));
    let send = telemetry.named("MPI_Ssend")[0];
    assert_eq!(
        send.show("hpc.runtime.name hpc.category hpc.comm.name code.function.name"),
        "mpi p2p MPI_COMM_WORLD modes"
    );
    assert_eq!([&send.resource["service.name"], &send.resource["hpc.world.size"]], ["app", "3"]);
}

fn collectives_windows_and_files_have_their_bytes(mpi: Mpi) {
    let (telemetry, _) = trace_commented(mpi, "collectives.c", "");
    assert_eq!(
        closing_calls(&telemetry),
        ["MPI_Allreduce", "MPI_Allgatherv", "MPI_Alltoall", "MPI_Barrier"]
    );
    let moved = |rank, name: &str| {
        ["transmit", "receive"].map(|way| {
            telemetry.total(
                "hpc.operation.io",
                &format!("hpc.rank={rank} hpc.operation.name={name} network.io.direction={way}"),
            )
        })
    };
    assert_eq!(
        [moved(0, "MPI_Bcast"), moved(2, "MPI_Bcast"), moved(0, "MPI_Gather")],
        [[0.0, 20.0], [20.0, 0.0], [8.0, 24.0]]
    );
    assert_eq!(
        [moved(2, "MPI_Reduce_scatter"), moved(1, "MPI_Get_accumulate")],
        [[24.0, 12.0], [0.0, 8.0]]
    );
    // MPI-IO calls MPI itself, and those calls are not the program's.
    assert_eq!((telemetry.count("MPI_Allreduce"), telemetry.count("MPI_Comm_dup")), (6, 0));
}

#[test]
#[ignore = "needs MPICH"]
fn sessions_large_counts_and_partitions_are_traced() {
    let (telemetry, _) = trace_commented(Mpi::Mpich, "version4.c", "");
    assert_eq!(closing_calls(&telemetry), ["MPI_Allgatherv", "MPI_Barrier"]);
}

fn every_fortran_binding_counts_each_call_once(mpi: Mpi) {
    // `mpif.h` declares no interfaces and many constants, which gfortran would object to.
    for flags in ["-DF08", "-DMODULE -w -fallow-argument-mismatch", "-w -fallow-argument-mismatch"]
    {
        // Intel's `mpi_f08` is for its own compiler only, and its `mpi` for gfortran has a folder apart.
        let modules = match mpi.prefix().filter(|_| mpi == Mpi::Intel) {
            Some(_) if flags == "-DF08" => continue,
            Some(prefix) => format!("-I{}/include/mpi/gfortran/11.1.0", prefix.display()),
            None => String::new(),
        };
        let flags = format!("-ffree-line-length-none {modules} {flags}");
        let (telemetry, sandbox) = trace_commented(mpi, "bindings.F90", &flags);
        let counts = ["MPI_Init", "MPI_Send", "MPI_Waitall", "MPI_Barrier", "MPI_Finalize"]
            .map(|name| telemetry.count(name));
        assert_eq!(counts, [3, 6, 1, 3, 3], "{flags}");
        assert_eq!(telemetry.only("MPI_Recv").get("code.function.name"), Some("halo::swap"));
        assert!(sandbox.path("named in Fortran").exists());
    }
}

fn threads_may_call_at_once(mpi: Mpi) {
    let sandbox = Sandbox::new();
    mpi.compile(&sandbox, &source("threads.cpp"), "-pthread -DOMPI_SKIP_MPICXX");
    let (telemetry, _) = mpi.trace(&sandbox, "-n 2 ./app");
    let waits = telemetry.named("MPI_Waitall");
    assert!(waits.iter().all(|wait| wait.get("hpc.bytes").unwrap().parse()
        == wait.get("hpc.tag").unwrap().parse().map(|tag: u32| 4 * tag + 4)));
    assert_eq!(
        (waits.len(), telemetry.total("hpc.peer.io", "network.io.direction=receive")),
        (200, 2.0 * 25.0 * 40.0)
    );
    assert_eq!(
        BTreeSet::from_iter(waits.iter().map(|wait| wait.get("thread.id").unwrap())).len(),
        8
    );
    assert_eq!(waits[0].get("code.function.name"), Some("void grid::exchange<25>(int, int)"));
    assert!(assert_links_fit(&telemetry) > 100);
}

fn the_halo_example_shows_its_slow_rank_and_keeps_its_result(mpi: Mpi) {
    let sandbox = Sandbox::new();
    mpi.compile(&sandbox, &repository().join("examples/halo.c"), "-O2");
    let bare =
        Finished::of(mpi.launch(&mut sandbox.command("env"), "-n 4 ./app 10")).expect_code(0);
    let (telemetry, finished) =
        sandbox.export("run", |run| mpi.launch(run.arg("--"), "-n 4 ./app 10"));
    assert_eq!(finished.stdout, bare.stdout);
    assert_eq!(
        (closing_calls(&telemetry), assert_links_fit(&telemetry)),
        (vec!["MPI_Allreduce"; 10], 80)
    );
    for step in
        telemetry.steps().iter().filter(|step| step.name.contains("MPI_Allreduce at halo.c:"))
    {
        let ranks = telemetry
            .in_trace_of(step)
            .into_iter()
            .filter(|span| span.name == "MPI_Allreduce")
            .map(|span| span.rank());
        assert!(
            step.get("hpc.step.partial").is_some()
                || BTreeSet::from_iter(ranks) == [0, 1, 2, 3].into()
        );
    }
    finished.says("4 ranks").says("longest on rank 2").says("halo.c:");
}

fn run_works_inside_the_launcher_and_for_some_ranks_only(mpi: Mpi) {
    let sandbox = Sandbox::new();
    mpi.compile(&sandbox, &repository().join("examples/halo.c"), "-O2");
    let launch = |words: &str, out: &str| {
        let words =
            words.replace("RUN", &format!("{} run --out {out} --", env!("CARGO_BIN_EXE_rankspan")));
        let finished = Finished::of(mpi.launch(&mut sandbox.command("env"), &words)).expect_code(0);
        sandbox.assert_no_shared_memory_is_left();
        assert_eq!(finished.stderr.matches("rankspan: ").count(), 1, "{}", finished.stderr);
        (Telemetry::of_folder(&sandbox.path(out)), finished)
    };
    let (all, finished) = launch("-n 3 RUN ./app 4", "all");
    assert_eq!(
        (all.count("MPI_Allreduce"), closing_calls(&all).len(), assert_links_fit(&all)),
        (12, 4, 24)
    );
    finished.says("3 ranks");
    let (some, finished) = launch("-n 1 ./app 4 : -n 2 RUN ./app 4", "some");
    some.assert_whole_traces();
    assert_eq!((some.count("MPI_Allreduce"), assert_links_fit(&some)), (8, 8));
    assert_ne!(some.spans[0].resource["hpc.run.id"], all.spans[0].resource["hpc.run.id"]);
    finished.says("2 of 3 ranks");
}

/// Each pair of ranks has its own shared memory, and so its own agent, as on two nodes.
fn agents_that_never_talk_make_one_trace_with_links(mpi: Mpi) {
    let sandbox = Sandbox::new();
    mpi.compile(&sandbox, &repository().join("examples/halo.c"), "-O2");
    let node = |name: &str| {
        std::fs::create_dir(sandbox.path(name)).unwrap();
        format!(
            "-n 2 env RANKSPAN_SHM={name} OMPI_COMM_WORLD_LOCAL_SIZE=2 {} run --out {name}/out -- ./app 6",
            env!("CARGO_BIN_EXE_rankspan")
        )
    };
    Finished::of(
        mpi.launch(&mut sandbox.command("env"), &format!("{} : {}", node("a"), node("b"))),
    )
    .expect_code(0);
    let mut both = Telemetry::of_folder(&sandbox.path("a/out"));
    both.spans.extend(Telemetry::of_folder(&sandbox.path("b/out")).spans);
    assert_eq!(closing_calls(&both), ["MPI_Allreduce"; 6]);
    assert_eq!(BTreeSet::from_iter(both.spans.iter().map(|span| &span.id)).len(), both.spans.len());
    // The first step holds `MPI_Init`, and may be long enough to be cut into parts.
    let reductions = both.named("MPI_Allreduce");
    let first = [0, 1, 2, 3].map(|rank| {
        reductions.iter().filter(|call| call.rank() == rank).map(|call| call.end).min().unwrap()
    });
    both.spans
        .retain(|it| it.start >= first[it.rank() as usize] || it.get("hpc.category").is_none());
    assert_eq!(assert_links_fit(&both), 5 * 8);
    assert!(
        both.named("MPI_Waitall")
            .iter()
            .all(|wait| both.by_id(&both.by_id(&wait.parent).parent).rank() == 0)
    );
}

fn build_with_library(mpi: Mpi, sandbox: &Sandbox, flags: &str) {
    mpi.compile(
        sandbox,
        &source("library.c"),
        &format!("-DLIBRARY -shared -fPIC -o libmeet.so {flags}"),
    );
    mpi.compile(sandbox, &source("library.c"), "-L. -lmeet -Wl,-rpath,.");
}

fn an_abort_keeps_its_status_and_its_calls(mpi: Mpi) {
    let sandbox = Sandbox::new();
    build_with_library(mpi, &sandbox, "");
    let (telemetry, finished) =
        sandbox.try_export("run", |run| mpi.launch(run.arg("--"), "-n 1 ./app 23"));
    finished.expect_code(23);
    assert!(telemetry.count("MPI_Barrier") == 1 && telemetry.only("MPI_Abort").failed);
    sandbox.assert_no_shared_memory_is_left();
}

fn another_preloaded_tool_still_sees_its_calls(mpi: Mpi) {
    let sandbox = Sandbox::new();
    build_with_library(mpi, &sandbox, "");
    mpi.compile(&sandbox, &source("other_tool.c"), "-shared -fPIC -o tool.so");
    let (telemetry, finished) = sandbox.export("run", |run| {
        mpi.launch(run.arg("--"), "-n 1 ./app").env("LD_PRELOAD", sandbox.path("tool.so"))
    });
    assert_eq!(
        (telemetry.count("MPI_Barrier"), finished.stdout.as_str()),
        (1, "the other tool saw 1 barriers\n")
    );
}

fn lines_come_from_libraries_and_separate_debug_files(mpi: Mpi) {
    let sandbox = Sandbox::new();
    let objcopy = |words: &str| {
        Finished::of(sandbox.command("objcopy").args(words.split(' '))).expect_code(0)
    };
    let place = || {
        mpi.trace(&sandbox, "-n 1 ./app")
            .0
            .only("MPI_Barrier")
            .show("code.line.number code.function.name")
    };
    build_with_library(mpi, &sandbox, "-O2");
    assert_as_commented(&mpi.trace(&sandbox, "-n 1 ./app").0, &source("library.c"));
    let with_lines = place();
    objcopy("--only-keep-debug --compress-debug-sections libmeet.so meet.debug");
    objcopy("--strip-all --add-gnu-debuglink=meet.debug libmeet.so");
    assert_eq!(place(), with_lines);
    // The debug file of another build must not be believed.
    mpi.compile(&sandbox, &source("library.c"), "-DLIBRARY -shared -fPIC -O0 -o meet.debug");
    assert_eq!(place(), "- meet");
}

#[test]
#[ignore = "needs Open MPI and Debian's mpi4py"]
fn python_is_traced_although_it_loads_mpi_late() {
    let (telemetry, _) = Mpi::OpenMpi
        .trace(&Sandbox::new(), &format!("-n 2 /usr/bin/python3 {}", source("ring.py").display()));
    assert_eq!(
        ["MPI_Init_thread", "MPI_Mrecv", "MPI_Barrier", "MPI_Finalize"]
            .map(|name| telemetry.count(name)),
        [2; 4]
    );
    assert_eq!(
        telemetry.named("MPI_Sendrecv")[0].show("hpc.peer.rank hpc.bytes code.function.name"),
        "1 40 -"
    );
    assert_eq!(assert_links_fit(&telemetry), 4);
}

#[test]
#[ignore = "needs MPICH and libclang"]
fn calls_through_the_mpi_crate_nest_in_the_regions_of_the_layer_and_the_c_library() {
    let (sandbox, target) = (Sandbox::new(), concat!(env!("CARGO_TARGET_TMPDIR"), "/regions"));
    let mut cargo = std::process::Command::new(env!("CARGO"));
    cargo
        .current_dir(source("rust"))
        .args(["build", "--target-dir", target])
        .env("RANKSPAN_LIBS", crate::support::linked::libs(&sandbox, "shared"))
        .env("MPICC", Mpi::Mpich.tool("mpicc"));
    Finished::of(&mut cargo).expect_code(0);
    let (telemetry, _) = Mpi::Mpich.trace(&sandbox, &format!("-n 2 {target}/debug/regions"));
    telemetry.assert_whole_traces();
    let parents = |name| {
        BTreeSet::from_iter(
            telemetry.named(name).into_iter().map(|span| telemetry.parent_name(span)),
        )
    };
    assert_eq!(
        ["MPI_Send", "MPI_Mrecv", "exchange", "MPI_Barrier"].map(parents),
        [["exchange"], ["exchange"], ["iteration"], ["iteration"]].map(BTreeSet::from)
    );
    assert_eq!(
        (
            telemetry.count("iteration"),
            closing_calls(&telemetry).len(),
            assert_links_fit(&telemetry)
        ),
        (6, 3, 3)
    );
    assert!(
        telemetry
            .calls()
            .iter()
            .all(|span| span.get("code.file.path").is_none_or(|path| path.ends_with("main.rs")))
    );
}
