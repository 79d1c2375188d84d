//! A call's source line comes from the very file that was loaded, or there is none and the user is told.

use crate::support::job::Job;
use crate::support::mpi::{Mpi, source};
use crate::support::{Finished, Sandbox, Telemetry, eventually};
use std::os::unix::ffi::OsStrExt;

const MPI: Mpi = Mpi::Mpich;

/// A sandbox with `app`, and the plug-ins `a.so` and `b.so`, whose barriers are on lines 100 and 200.
fn built(flags: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    for more in ["", "-shared -fPIC -DLINE=100 -o a.so", "-shared -fPIC -DLINE=200 -o b.so"] {
        MPI.compile(&sandbox, &source("plugins.c"), &format!("{flags} {more}"));
    }
    sandbox
}

fn lines(telemetry: &Telemetry) -> String {
    let barriers = telemetry.named("MPI_Barrier");
    Vec::from_iter(barriers.iter().map(|span| span.show("code.line.number"))).join(" ")
}

fn own_line() -> String {
    let text = std::fs::read_to_string(source("plugins.c")).unwrap();
    (1 + text.lines().position(|line| line.ends_with("// own")).unwrap()).to_string()
}

/// Keeps a job that ends in `wait` alive until its barrier has been exported.
fn lines_while_alive(sandbox: &Sandbox, run: &mut std::process::Command) -> (String, Finished) {
    let job = Job::start(run);
    let exported = || Some(lines(&Telemetry::of_folder(&sandbox.path("out"))));
    let lines = eventually("a barrier", || exported().filter(|lines| !lines.is_empty()));
    (lines, job.stop(sandbox))
}

#[test]
#[ignore = "needs MPICH"]
fn a_plugin_at_the_address_of_an_unloaded_one_has_its_own_lines() {
    for flags in ["", "-Wl,--build-id=none"] {
        let words = "-n 1 ./app +./a.so call - +./b.so call - +./a.so cd call";
        assert_eq!(lines(&MPI.trace(&built(flags), words).0), "100 200 100");
    }
}

#[test]
#[ignore = "needs MPICH"]
fn a_path_that_is_not_utf8_has_its_lines() {
    let sandbox = built("");
    let program = sandbox.path(std::ffi::OsStr::from_bytes(b"caf\xe9"));
    std::fs::rename(sandbox.path("app"), &program).unwrap();
    let (telemetry, _) =
        sandbox.export("run", |run| MPI.launch(run.arg("--"), "-n 1").arg(program).arg("own"));
    assert_eq!(lines(&telemetry), own_line());
}

#[test]
#[ignore = "needs MPICH"]
fn a_file_that_is_replaced_while_it_runs_never_gives_the_new_files_lines() {
    for flags in ["", "-Wl,--build-id=none"] {
        let sandbox = built(flags);
        let (telemetry, finished) = MPI.trace(&sandbox, "-n 1 ./app +./a.so b.so=a.so call");
        finished.says_once("a.so have no source lines: that file was replaced");
        assert_eq!(lines(&telemetry), "-");

        let mut run = sandbox.rankspan("run --out out --");
        let (lines, finished) =
            lines_while_alive(&sandbox, MPI.launch(&mut run, "-n 1 ./app a.so=app own wait"));
        finished.does_not_say("no source lines");
        assert_eq!(lines, own_line());
    }
}

mod as_root {
    use super::*;

    #[test]
    #[ignore = "needs root and MPICH"]
    fn a_library_whose_path_exists_only_in_its_container_has_its_lines() {
        let sandbox = built("");
        let script =
            "mkdir box; mount -t tmpfs box box; mv a.so box; exec ./app +box/a.so call wait";
        let mut run = sandbox.rankspan("run --out out --");
        MPI.launch(&mut run, "-n 1 unshare --mount sh -ec").arg(script);
        assert_eq!(lines_while_alive(&sandbox, &mut run).0, "100");
    }
}
