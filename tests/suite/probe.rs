//! The probe where there is no MPI to trace, and `doctor`.

use crate::support::backends::free_address;
use crate::support::receiver::Receiver;
use crate::support::{Finished, Sandbox};

fn compile(sandbox: &Sandbox, text: &str, flags: &str) {
    sandbox.write("program.c", text);
    Finished::of(
        sandbox
            .command("cc")
            .args(["-Wall", "-Wextra", "-Werror", "program.c"])
            .args(flags.split(' ')),
    )
    .expect_code(0);
}

#[test]
fn a_library_that_only_shares_mpis_names_is_left_alone() {
    let sandbox = Sandbox::new();
    let library =
        "long mpi_init(long a, long b) { return a * b; }\nint MPI_Barrier(int c) { return c + 1; }";
    compile(&sandbox, library, "-shared -fPIC -o libother.so");
    let program = "long mpi_init(long, long); int MPI_Barrier(int);\nint main(void) { return mpi_init(6, 7) + MPI_Barrier(2); }";
    compile(&sandbox, program, "-o app -L. -lother -Wl,-rpath,.");
    Finished::of(&mut sandbox.rankspan("run -- ./app"))
        .expect_code(45)
        .says("no process on this node called MPI");
}

#[test]
fn a_weak_reference_to_a_function_that_mpi_lacks_stays_null() {
    let sandbox = Sandbox::new();
    compile(
        &sandbox,
        "int MPI_Init(void) { return 0; }\nint MPI_Send(void) { return 0; }",
        "-shared -fPIC -o libolder.so",
    );
    let program = "int MPI_Init(void);\n__attribute__((weak)) int MPI_Send(void), MPI_Send_c(void);\n\
                   int main(void) { MPI_Init(); return 10 * !!MPI_Send + !!MPI_Send_c; }";
    for protection in ["-Wl,-z,now", "-Wl,-z,norelro"] {
        compile(&sandbox, program, &format!("-o app -L. -lolder -Wl,-rpath,. {protection}"));
        Finished::of(&mut sandbox.rankspan("run -- ./app")).expect_code(10);
    }
}

#[test]
fn a_static_mpi_is_named_as_the_reason() {
    let sandbox = Sandbox::new();
    compile(
        &sandbox,
        "int PMPI_Init(void) { return 0; }\nint main(void) { return PMPI_Init(); }",
        "-o app",
    );
    Finished::of(&mut sandbox.rankspan("run -- env ./app"))
        .expect_code(0)
        .says("app has MPI linked in statically");
    assert!(
        Finished::of(&mut sandbox.rankspan("doctor ./app"))
            .expect_code(1)
            .stdout
            .contains("statically")
    );
}

#[test]
fn a_program_built_with_address_sanitizer_still_starts() {
    let sandbox = Sandbox::new();
    compile(&sandbox, "int main(void) { return 4; }", "-fsanitize=address -o app");
    Finished::of(sandbox.rankspan("run -- ./app").env("ASAN_OPTIONS", "detect_leaks=0"))
        .expect_code(4);
}

#[test]
fn the_probe_is_unpacked_elsewhere_when_home_cannot_serve_and_mended_when_damaged() {
    let sandbox = Sandbox::new();
    let preload = || {
        let mut run = sandbox.rankspan("run -- printenv LD_PRELOAD");
        let finished = Finished::of(
            run.env("XDG_DATA_HOME", sandbox.path("my files")).env("TMPDIR", sandbox.path("")),
        );
        std::path::PathBuf::from(finished.expect_code(0).stdout.trim().replace("$PLATFORM", "."))
    };
    let path = preload();
    let whole = std::fs::read(&path).unwrap();
    std::fs::write(&path, "damaged").unwrap();
    assert!(path.starts_with(sandbox.path("")) && std::fs::read(preload()).unwrap() == whole);
}

#[test]
fn doctor_says_what_is_wrong_and_what_to_do() {
    let (sandbox, receiver) = (Sandbox::new(), Receiver::accepting());
    let well = Finished::of(&mut sandbox.rankspan(&format!("doctor --endpoint {}", receiver.url)))
        .expect_code(0)
        .stdout;
    assert!(
        ["MPI", "room for", "clock", "librankspan.so loads", "v1/metrics takes them"]
            .iter()
            .all(|words| well.contains(words)),
        "{well}"
    );

    let mut doctor =
        sandbox.rankspan(&format!("doctor --traces-endpoint http://{}", free_address()));
    let ill = Finished::of(doctor.env("RANKSPAN_SHM", "missing").env("RANKSPAN_PROBE_DIR", "a:b"))
        .expect_code(1)
        .stdout;
    assert_eq!(ill.matches("PROBLEM").count(), 3, "{ill}");
    assert!(
        ["RANKSPAN_SHM", "RANKSPAN_PROBE_DIR", "Connection refused"]
            .iter()
            .all(|words| ill.contains(words)),
        "{ill}"
    );
}
