//! The binary is the whole installation. `scripts/check-install` has the slow part, `cargo install`.

use crate::support::linked::libs;
use crate::support::mpi::{Mpi, source};
use crate::support::{Finished, Sandbox};

fn output(sandbox: &Sandbox, words: &str) -> String {
    Finished::of(&mut sandbox.rankspan(words)).expect_code(0).stdout
}

/// Those that the help lists.
fn commands(sandbox: &Sandbox) -> Vec<String> {
    let help = output(sandbox, "--help");
    let rows = help
        .lines()
        .skip_while(|line| *line != "Commands:")
        .skip(1)
        .take_while(|line| !line.is_empty());
    let names =
        rows.filter(|row| !row.starts_with("   ")).filter_map(|row| row.split_whitespace().next());
    let names = Vec::from_iter(names.filter(|name| *name != "help").map(String::from));
    assert!(names.len() > 10, "{help}");
    names
}

#[test]
fn the_probe_needs_nothing_but_libc() {
    let sandbox = Sandbox::new();
    let probe = format!("{}/librankspan.so", libs(&sandbox, "folder"));
    let dynamic =
        Finished::of(sandbox.command("readelf").args(["--dynamic", &probe])).expect_code(0).stdout;
    let needed = Vec::from_iter(dynamic.lines().filter(|line| line.contains("(NEEDED)")));
    // Before 2.34 glibc came in several files.
    let is_libc = |line: &&str| {
        ["[libc.", "[ld-linux", "[libdl.", "[libpthread."].iter().any(|name| line.contains(name))
    };
    assert!(!needed.is_empty() && needed.iter().all(is_libc), "{needed:#?}");
}

#[test]
#[ignore = "needs Open MPI"]
fn an_exception_passes_through_the_probe() {
    let (sandbox, mpi) = (Sandbox::new(), Mpi::OpenMpi);
    mpi.compile(&sandbox, &source("throwing.cpp"), "");
    let (telemetry, _) = mpi.trace(&sandbox, "-n 1 ./app");
    assert!(telemetry.count("MPI_Barrier") == 1 && telemetry.spans.iter().all(|span| !span.failed));
}

#[test]
fn each_commands_help_has_an_example() {
    let sandbox = Sandbox::new();
    for command in commands(&sandbox) {
        let help = output(&sandbox, &format!("{command} --help"));
        let examples = help.split_once("\nExample").map_or("", |(_, examples)| examples);
        assert!(examples.contains(&format!("rankspan {command}")), "{help}");
    }
}

#[test]
fn bash_completes_commands_and_options() {
    let sandbox = Sandbox::new();
    sandbox.write("completions", output(&sandbox, "completions bash"));
    let complete = |words: &str| {
        let line = r#". ./completions; COMP_WORDS=(rankspan "$@") COMP_CWORD=$#; _rankspan rankspan "${!#}" ""; echo "${COMPREPLY[*]}""#;
        Finished::of(sandbox.command("bash").args(["-c", line, "bash"]).args(words.split(' ')))
            .expect_code(0)
            .stdout
    };
    assert_eq!([complete("se"), complete("run --textf")], ["send\n", "--textfile\n"]);
    for shell in ["zsh", "fish"] {
        assert!(output(&sandbox, &format!("completions {shell}")).contains("stats-mask"));
    }
}

#[test]
#[ignore = "needs groff"]
fn the_manual_page_has_every_command() {
    let sandbox = Sandbox::new();
    sandbox.write("rankspan.1", output(&sandbox, "man"));
    let page = Finished::of(sandbox.command("groff").args([
        "-man",
        "-Tascii",
        "-P-cbou",
        "-ww",
        "rankspan.1",
    ]))
    .expect_code(0);
    assert_eq!(page.stderr, "");
    for command in commands(&sandbox) {
        assert!(
            page.stdout.contains(&format!("\nRANKSPAN {}\n", command.to_uppercase())),
            "{}",
            page.stdout
        );
    }
    assert!(
        page.stdout.contains("--out-limit") && page.stdout.contains("srun rankspan run -- ./app")
    );
}
