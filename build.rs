//! Generates the probe's entry points from the tables of functions, and compiles the probe, which the binary
//! then carries. So `cargo install` is the whole installation, and it needs no MPI and no `protoc`.

#[allow(unused, reason = "only the tables of functions are needed here")]
#[path = "src/model/mod.rs"]
mod model;

#[path = "build/coarrays.rs"]
mod coarrays;
#[path = "build/glibc.rs"]
mod glibc;
#[path = "build/shmem.rs"]
mod shmem;
#[path = "build/wrapper.rs"]
mod wrapper;

use model::mpi::{FUNCTIONS, Function, Mode, Shape};
use std::env;
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};

/// Each name that some MPI exports a function by, with its binding and whether its counts are large.
fn spellings(function: &Function) -> Vec<(String, &'static str, bool)> {
    let mut names = Vec::new();
    let mut add = |name: &str, is_large: bool| {
        let lower = name.to_lowercase();
        let endings = if is_large { &["_c_f08#_", "_f08#_large_"][..] } else { &["_f08#_"] };
        for ending in endings {
            for (mark, binding) in [("", "Fortran2008"), ("ts", "Fortran2008Descriptors")] {
                names.push((lower.clone() + &ending.replace('#', mark), binding, is_large));
            }
        }
        names.push((if is_large { format!("{name}_c") } else { name.into() }, "C", is_large));
        let with_pointer = lower.contains("alloc").then(|| format!("{lower}_cptr"));
        for base in [lower].into_iter().chain(with_pointer).filter(|_| !is_large) {
            let forms = [base.to_uppercase(), format!("{base}_"), format!("{base}__"), base];
            names.extend(forms.map(|form| (form, "Fortran", false)));
        }
    };
    add(function.name, false);
    if function.has_large_form {
        add(function.name, true);
    }
    // Open MPI 4 has the persistent collectives as an extension.
    if function.mode == Mode::Persistent && matches!(function.shape, Shape::Collective { .. }) {
        add(&function.name.replace("MPI_", "MPIX_"), false);
    }
    names
}

fn entry_points() -> Result<String, std::fmt::Error> {
    let (mut source, mut number) = (String::from("entry_points! {\n"), 0);
    for (place, function) in FUNCTIONS.iter().enumerate() {
        for (name, binding, large) in spellings(function) {
            writeln!(source, "{number}, {name}, {place}, {binding}, {large};")?;
            number += 1;
        }
    }
    Ok(source + "}\n")
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    for folder in ["build", "src/model", "src/buffer", "src/probe"] {
        println!("cargo::rerun-if-changed={folder}");
    }
    println!("cargo::rustc-check-cfg=cfg(archive)");
    if env::var_os("CARGO_FEATURE_CLI").is_none() {
        return Ok(());
    }
    let out = PathBuf::from(env::var("OUT_DIR")?);
    std::fs::write(out.join("entry_points.rs"), entry_points()?)?;
    let pgas = Vec::from_iter(shmem::wrappers().into_iter().chain(coarrays::wrappers()));
    std::fs::write(out.join("pgas_entry_points.rs"), wrapper::entry_points(&pgas)?)?;

    let shared =
        ["--crate-type=cdylib", "-Clto=fat", "-Clink-arg=-Wl,-soname,librankspan.so,-z,nodelete"];
    let archive = ["--crate-type=staticlib", "-Clto=fat", "--cfg=archive"];
    // Programs link against this and load the probe, which has the same SONAME. A linker that saw
    // the probe's MPI functions would take them for MPI's, and leave the real library out.
    let stand_in = [shared[0], shared[2], "--cfg=archive", "-Copt-level=0", "-Cstrip=symbols"];
    let compilers = [
        compile("src/probe/lib.rs", &stand_in, &out, "librankspan_link.so")?,
        compile(
            "src/probe/lib.rs",
            &[&shared[..], &glibc::LINKER_OPTIONS].concat(),
            &out,
            "librankspan.so",
        )?,
        compile("src/probe/lib.rs", &archive, &out, "librankspan.a")?,
        compile("src/probe/gasp/overrides.rs", &["--crate-type=rlib"], &out, "librankspan_gasp.a")?,
    ];
    for mut compiler in compilers {
        if !compiler.wait()?.success() {
            return Err("the probe did not compile".into());
        }
    }
    glibc::drop_newer_versions(&out.join("librankspan.so"))
}

fn compile(
    root: &str,
    options: &[&str],
    out: &Path,
    name: &str,
) -> Result<Child, Box<dyn std::error::Error>> {
    // Each library has a folder of its own, or their intermediate files would have the same names.
    let folder = out.join(name.replace('.', "-"));
    std::fs::create_dir_all(&folder)?;
    let mut rustc = Command::new(env::var("RUSTC")?);
    rustc.args([root, "--crate-name=rankspan", "--edition=2024", "--cap-lints=allow"]);
    // Optimised in every profile, because it runs inside other people's jobs.
    rustc.args(["-Copt-level=3", "-Ccodegen-units=1", "-Cstrip=debuginfo"]).args(options);
    rustc.args(["--target", &env::var("TARGET")?]);
    rustc.args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    let mut emit = std::ffi::OsString::from("--emit=link=");
    emit.push(out.join(name));
    Ok(rustc.arg("--out-dir").arg(folder).arg(emit).spawn()?)
}
