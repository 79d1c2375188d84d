//! The programming models beside MPI, each with its real runtime.

mod coarrays;
mod kokkos;
mod openmp;
mod shmem;

use crate::support::mpi::Mpi;
use crate::support::{Finished, Sandbox, Telemetry, repository};
use std::path::PathBuf;

pub fn program(name: &str) -> PathBuf {
    repository().join("tests/programs/models").join(name)
}

/// `shmem.c:21`, for the line that ends with this word as its comment.
fn line(name: &str, comment: &str) -> String {
    let text = std::fs::read_to_string(program(name)).unwrap();
    let is_it =
        |line: &str| ["//", "!"].iter().any(|mark| line.ends_with(&format!("{mark} {comment}")));
    format!("{name}:{}", text.lines().position(is_it).unwrap() + 1)
}

fn compile(sandbox: &Sandbox, compiler: &str, name: &str, flags: &str) {
    let mut command = sandbox.command(compiler);
    command.args(["-g", "-Wall", "-Wextra", "-Werror"]).arg(program(name));
    Finished::of(command.args(flags.split(' '))).expect_code(0);
}

/// Runs two ranks of `./app`. Open MPI's hooks in `malloc` crash its OpenSHMEM at exit.
fn run(sandbox: &Sandbox, options: &str, argument: &str) -> (Telemetry, Finished) {
    let launch = format!("--mca memory ^patcher -n 2 ./app {argument}");
    sandbox.try_export(&format!("run {options}"), |run| Mpi::OpenMpi.launch(run.arg("--"), &launch))
}

const ENDS_A_HANG: &str = "--stuck-after 1s --on-stuck abort";

/// Checks a program's comments `= RANK: PEER BYTES` against the last span of their lines.
#[track_caller]
fn assert_as_commented(telemetry: &Telemetry, name: &str) {
    let (text, calls) = (std::fs::read_to_string(program(name)).unwrap(), telemetry.calls());
    let (mut expected, mut found) = (Vec::new(), Vec::new());
    for (number, line) in (1..).zip(text.lines()) {
        let Some((_, comment)) = line.split_once("// = ").or(line.split_once("! = ")) else {
            continue;
        };
        for (rank, facts) in comment.split("; ").filter_map(|part| part.split_once(": ")) {
            let here = |span: &&&crate::support::Span| {
                span.resource["hpc.rank"] == rank
                    && span.show("code.line.number") == number.to_string()
            };
            let shown = calls.iter().rfind(here).map(|span| span.show("hpc.peer.rank hpc.bytes"));
            expected.push((number, Some(facts.to_owned())));
            found.push((number, shown));
        }
    }
    assert!(expected.len() > 5);
    assert_eq!(found, expected);
}
