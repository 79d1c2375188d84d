//! The probe reaches programs of other C libraries, word sizes and sanitizers, and those in containers.

use crate::support::linked::libs;
use crate::support::mpi::{Mpi, installed, source};
use crate::support::{Finished, Sandbox};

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
