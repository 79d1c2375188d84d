//! The probe reaches programs of other C libraries, word sizes and sanitizers, and those in containers.

use crate::support::linked::libs;
use crate::support::mpi::{Mpi, installed, source};
use crate::support::{Finished, Sandbox, Telemetry};

const PROGRAM: &str = "#include <stdio.h>\nint main(void) { puts(\"done\"); return 4; }";

/// `script` runs under `run`, and must do just what [`PROGRAM`] does.
#[track_caller]
fn assert_runs_as_usual(compiler: &str, script: &str) {
    let sandbox = Sandbox::new();
    sandbox.write("app.c", PROGRAM);
    Finished::of(sandbox.command("sh").args(["-c", &format!("{compiler} app.c -o app")]))
        .expect_code(0);
    let mut run = sandbox.rankspan("run -- sh -c");
    let finished = Finished::of(run.arg(format!("{script} 2>&1"))).expect_code(4);
    assert_eq!(finished.stdout, "done\n", "{compiler}");
}

#[test]
#[ignore = "needs musl-gcc"]
fn a_program_of_musl_runs_as_without_rankspan() {
    assert_runs_as_usual("musl-gcc", "./app");
}

#[test]
#[cfg(target_arch = "x86_64")]
#[ignore = "needs a 32-bit libc"]
fn a_32_bit_program_runs_as_without_rankspan() {
    assert_runs_as_usual("cc -m32", "./app");
}

#[test]
fn a_shell_that_expands_the_probes_path_still_finds_it() {
    assert_runs_as_usual("cc", r#"eval "export LD_PRELOAD=$LD_PRELOAD"; ./app"#);
}

#[test]
fn sanitizers_start_whatever_options_the_script_sets() {
    let own = "ASAN_OPTIONS=detect_leaks=0 TSAN_OPTIONS=verbosity=0 LSAN_OPTIONS=verbosity=0";
    for sanitizer in ["address", "address -static-libasan", "thread", "undefined", "leak"] {
        // ThreadSanitizer does not cope with every kernel's random addresses.
        assert_runs_as_usual(
            &format!("cc -fsanitize={sanitizer}"),
            &format!("{own} setarch -R ./app"),
        );
    }
}

#[test]
fn address_sanitizer_starts_when_the_program_and_its_script_both_set_options() {
    let own =
        r#"echo 'const char *__asan_default_options(void) { return "verbosity=0"; }' >>app.c"#;
    for flags in ["", "-static-libasan"] {
        let compiler = format!("{own}; cc -fsanitize=address {flags}");
        assert_runs_as_usual(&compiler, "ASAN_OPTIONS=detect_leaks=0 setarch -R ./app");
    }
}

/// Runs a shell's line after `rankspan env`, with the probe unpacked in the sandbox.
fn under_env(sandbox: &Sandbox, line: &str) -> Finished {
    let script = format!(r#"eval "$("$0" env --sample all --out out)"; {line}"#);
    let mut shell = sandbox.command("sh");
    shell.args(["-ec", &script, env!("CARGO_BIN_EXE_rankspan")]);
    shell.env("RANKSPAN_PROBE_DIR", sandbox.path("probe"));
    Finished::of(Mpi::Mpich.configure(&mut shell)).expect_code(0)
}

/// The rank's `wait` must find only the children that the rank itself has made.
fn assert_rank_has_no_child_of_ours(prefix: &str, argument: &str) {
    let (sandbox, mpi) = (Sandbox::new(), Mpi::Mpich);
    mpi.compile(&sandbox, &source("reaps.c"), "");
    let line = format!("{} -n 1 {prefix} ./app {argument}", mpi.tool("mpiexec"));
    assert_eq!(under_env(&sandbox, &line).stdout, "reaped 1\n");
    assert_eq!(Telemetry::of_folder(&sandbox.path("out")).count("MPI_Barrier"), 1);
}

#[test]
#[ignore = "needs MPICH"]
fn under_env_a_subreaper_waits_only_for_its_own_children() {
    assert_rank_has_no_child_of_ours("", "subreaper");
}

/// `replace` gets the path by which the probe finds the command as `$link`.
fn assert_untraced_with_one_message(replace: &str, cause: &str) {
    let (sandbox, mpi) = (Sandbox::new(), Mpi::Mpich);
    mpi.compile(&sandbox, &source("ends.c"), "");
    let mpiexec = mpi.tool("mpiexec");
    let launch = format!("PATH=/usr/bin:/bin {mpiexec} -n 2 ./app fork");
    let line = format!("link=$(echo probe/*/rankspan); rm $link; {replace}; {launch}");
    let finished = under_env(&sandbox, &line);
    finished.says("goes on untraced").says(cause).does_not_say("GLIBC_");
    assert_eq!((&*finished.stdout, finished.stderr.lines().count()), ("sum 1\n", 1));
}

#[test]
#[ignore = "needs MPICH"]
fn under_env_ranks_that_cannot_see_the_command_run_with_one_message() {
    assert_untraced_with_one_message(":", "No such file");
    assert_untraced_with_one_message("touch $link", "Permission denied");
}

#[test]
#[cfg(target_arch = "x86_64")]
#[ignore = "needs MPICH and conda-forge's glibc 2.28"]
fn under_env_ranks_whose_glibc_is_too_old_for_the_command_run_with_one_message() {
    let old = installed("glibc-2.28").join("x86_64-conda-linux-gnu/sysroot/lib64");
    let old = old.display();
    let start =
        format!("exec {old}/ld-linux-x86-64.so.2 --library-path {old}:/lib/x86_64-linux-gnu $0");
    let replace = format!(r#"printf '#!/bin/sh\n%s\n' "{start}" >$link; chmod +x $link"#);
    assert_untraced_with_one_message(&replace, "needs a newer glibc");
}

#[test]
#[ignore = "needs MPICH"]
fn a_program_with_address_sanitizer_and_its_own_options_is_traced() {
    let (sandbox, mpi) = (Sandbox::new(), Mpi::Mpich);
    mpi.compile(&sandbox, &source("ends.c"), "-fsanitize=address");
    let (telemetry, _) = mpi.trace(&sandbox, "-n 1 env ASAN_OPTIONS=detect_leaks=0 ./app");
    assert_eq!(telemetry.count("MPI_Allreduce"), 5);
}

#[test]
fn the_probe_asks_for_no_version_of_glibc_after_2_28() {
    let sandbox = Sandbox::new();
    let probe = format!("{}/librankspan.so", libs(&sandbox, "folder"));
    let listed =
        Finished::of(sandbox.command("objdump").args(["-p", &probe])).expect_code(0).stdout;
    let versions =
        Vec::from_iter(listed.split_whitespace().filter_map(|it| it.strip_prefix("GLIBC_")));
    let is_old = |version: &&str| {
        version.split('.').nth(1).is_some_and(|it| it.parse::<u32>().unwrap() <= 28)
    };
    assert!(!versions.is_empty() && versions.iter().all(is_old), "{versions:?}");
}

/// Intel's is the MPI here that is built for so old a system.
#[test]
#[cfg(target_arch = "x86_64")]
#[ignore = "needs Intel MPI and conda-forge's glibc 2.28"]
fn a_program_is_traced_under_glibc_2_28() {
    let (sandbox, mpi) = (Sandbox::new(), Mpi::Intel);
    let root = installed("glibc-2.28").join("x86_64-conda-linux-gnu/sysroot").display().to_string();
    let old = format!(
        "--sysroot={root} -B{root}/usr/lib64 -L{root}/usr/lib64 -L{root}/lib64 -Wl,--allow-shlib-undefined \
         -Wl,--dynamic-linker={root}/lib64/ld-linux-x86-64.so.2,--disable-new-dtags,-rpath,{root}/lib64"
    );
    mpi.compile(&sandbox, &source("ends.c"), &old);
    // The system's `libgcc_s` needs a newer glibc.
    let under =
        format!("-n 2 env LD_LIBRARY_PATH={root}/lib64:{}/lib", installed("mvapich").display());
    let (_, loaded) = sandbox.export("run", |run| {
        mpi.launch(run.arg("--"), &format!("{under} LD_TRACE_LOADED_OBJECTS=1 ./app"))
    });
    assert!(loaded.stdout.contains(&format!("{root}/lib64/libc.so.6")), "{}", loaded.stdout);
    let (telemetry, finished) = mpi.trace(&sandbox, &format!("{under} ./app"));
    assert_eq!((&*finished.stdout, telemetry.count("MPI_Allreduce")), ("sum 1\n", 10));
}

mod as_root {
    use super::*;

    #[test]
    #[ignore = "needs MPICH"]
    fn under_env_the_first_process_of_a_pid_namespace_waits_only_for_its_own_children() {
        assert_rank_has_no_child_of_ours("unshare --pid --fork --mount-proc", "");
    }

    #[test]
    #[ignore = "needs Apptainer and Open MPI"]
    fn ranks_in_apptainer_are_traced() {
        let (sandbox, mpi, apptainer) = (Sandbox::new(), Mpi::OpenMpi, installed("apptainer"));
        mpi.compile(&sandbox, &source("ends.c"), "");
        // An image that has nothing but places for this machine's files.
        let make = "mkdir -p image/usr image/etc/alternatives image/tmp image/proc image/sys image/dev image/var/tmp
                    for name in bin lib lib64; do ln -s usr/$name image/$name; done";
        Finished::of(sandbox.command("sh").args(["-ec", make])).expect_code(0);
        let (here, probes) = (sandbox.path(""), env!("CARGO_TARGET_TMPDIR"));
        let words = format!(
            "--mca btl self,tcp --mca btl_tcp_if_include lo -n 2 {} -q \
             exec --pid --no-privs --no-home -B /usr,/etc/alternatives,{probes},{} image ./app",
            apptainer.join("bin/apptainer").display(),
            here.display()
        );
        let (telemetry, finished) = mpi.trace(&sandbox, &words);
        assert_eq!((&*finished.stdout, telemetry.count("MPI_Allreduce")), ("sum 1\n", 10));
        assert!(
            telemetry.named("MPI_Send").len() == 10 && telemetry.spans.iter().all(|it| !it.failed)
        );
    }
}
