//! Each MPI call is either traced or left out on purpose, and the user is told of calls that go past the probe.

use crate::support::linked::libs;
use crate::support::mpi::{Mpi, source, under_every_mpi};
use crate::support::{Finished, Sandbox};
use std::collections::BTreeSet;

under_every_mpi! {
    every_exported_function_is_wrapped_or_left_out_on_purpose,
}

/// The names of the functions that a shared library exports.
fn functions(sandbox: &Sandbox, library: &str) -> Vec<String> {
    let listed = Finished::of(sandbox.command("nm").args(["-D", "--defined-only", library]));
    let listed = listed.expect_code(0).stdout;
    let names = listed.lines().filter_map(|line| line.split_once(" T ").or(line.split_once(" W ")));
    names.map(|(_, name)| name.split('@').next().unwrap().to_owned()).collect()
}

/// The function behind a symbol, in lower case and without the ending of its language.
fn function_of(symbol: &str) -> String {
    let lower = symbol.to_lowercase();
    let endings = ["_large", "_f08ts", "_f08", "_cptr", "_c"];
    let strip = |name, ending| str::strip_suffix(name, ending).unwrap_or(name);
    endings.into_iter().fold(lower.trim_end_matches('_'), strip).into()
}

/// A pattern may begin or end with `*`.
fn fits(pattern: &str, function: &str) -> bool {
    match (pattern.strip_prefix('*'), pattern.strip_suffix('*')) {
        (Some(_), Some(_)) => function.contains(pattern.trim_matches('*')),
        (Some(end), None) => function.ends_with(end),
        (None, Some(start)) => function.starts_with(start),
        (None, None) => function == pattern,
    }
}

fn every_exported_function_is_wrapped_or_left_out_on_purpose(mpi: Mpi) {
    let sandbox = Sandbox::new();
    let probe = format!("{}/librankspan.so", libs(&sandbox, "folder"));
    let wrapped = BTreeSet::from_iter(functions(&sandbox, &probe));
    let traced = BTreeSet::from_iter(wrapped.iter().map(|symbol| function_of(symbol)));
    let list = std::fs::read_to_string(source("left_out.txt")).unwrap().to_lowercase();
    let lines = list.lines().filter(|line| !line.starts_with('#'));
    let left_out = Vec::from_iter(lines.flat_map(str::split_whitespace));

    let flags = "-ffree-line-length-none -w -fallow-argument-mismatch -Wl,--no-as-needed";
    let binding = if mpi == Mpi::Intel { "" } else { "-DF08" };
    mpi.compile(&sandbox, &source("bindings.F90"), &format!("{flags} {binding}"));
    let loaded = Finished::of(sandbox.command("ldd").arg("app")).expect_code(0).stdout;
    let libraries = loaded.lines().filter(|line| line.trim_start().starts_with("libmpi"));
    let exported = libraries.flat_map(|line| functions(&sandbox, line.split(' ').nth(2).unwrap()));
    let exported = Vec::from_iter(exported.filter(|name| {
        // Open MPI has aliases such as `MPI_Send_f`, which no compiler calls.
        let is_alias = name.starts_with("MPI") && (name.ends_with("_f") || name.ends_with("_f08"));
        ["mpi_", "mpix_"].iter().any(|prefix| name.to_lowercase().starts_with(prefix)) && !is_alias
    }));
    let missing = BTreeSet::from_iter(exported.iter().filter(|symbol| {
        let function = function_of(symbol);
        let is_left_out = || left_out.iter().any(|pattern| fits(pattern, &function));
        !wrapped.contains(*symbol) && (traced.contains(&function) || !is_left_out())
    }));
    assert!(exported.len() > 1_000 && missing.is_empty(), "{missing:?}");
}

#[test]
#[ignore = "needs MPICH"]
fn a_program_that_finds_mpi_with_dlsym_is_told_the_true_reason_and_a_fix_that_works() {
    let (sandbox, mpi) = (Sandbox::new(), Mpi::Mpich);
    crate::support::linked::build(&sandbox, "cc", "@mpi/looked_up.c -ldl");
    let (_, finished) = mpi.trace(&sandbox, "-n 2 ./app");
    finished.says_once("with dlsym on the handle").does_not_say("LD_PRELOAD may not");
    let (telemetry, finished) = mpi.trace(&sandbox, "-n 2 ./app RTLD_DEFAULT");
    finished.does_not_say("not traced");
    assert_eq!(telemetry.count("MPI_Init"), 2);
}

#[test]
#[ignore = "needs MPICH"]
fn a_tool_that_comes_before_the_probe_is_named_with_the_calls_that_it_hides() {
    let (sandbox, mpi) = (Sandbox::new(), Mpi::Mpich);
    mpi.compile(&sandbox, &source("other_tool.c"), "-shared -fPIC -o tool.so");
    let line = "LD_PRELOAD=./tool.so:$LD_PRELOAD exec ./app 2 0";
    // The tool hides some calls of the first program, and all of the second.
    for (program, ranks) in [("../../../examples/halo.c", 2), ("plugins.c", 0)] {
        mpi.compile(&sandbox, &source(program), "");
        let (telemetry, finished) =
            sandbox.export("run", |run| mpi.launch(run.arg("--"), "-n 2 sh -c").arg(line));
        finished
            .says_once("tool.so defines MPI_Init, MPI_Finalize, MPI_Barrier ahead of the probe");
        assert_eq!(telemetry.count("MPI_Allreduce"), 2 * ranks);
        assert!(telemetry.steps().iter().all(|step| step.get("hpc.step.kept") != Some("crash")));
    }
}
