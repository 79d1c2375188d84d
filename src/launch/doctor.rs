//! Checks what a trace needs on this machine.

use super::{probe, run_dir, untraced};
use crate::buffer::{Capacity, Mapping, budget, clock::Clock};
use crate::export::{
    Signal, check_endpoint,
    endpoint::{Endpoint, Endpoints},
};
use indicatif::BinaryBytes;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

const LAUNCHERS: [&str; 4] = ["mpiexec", "mpirun", "mpiexec.mpich", "mpiexec.openmpi"];

/// A shared library's name, and the interface that it has.
const LIBRARIES: [(&str, &str); 6] = [
    ("libmpi.so.40", "Open MPI's"),
    ("libmpi.so.80", "Open MPI's"),
    ("libmpi.so.12", "MPICH's"),
    ("libmpich.so.12", "MPICH's"),
    ("libmpi_abi.so.0", "MPI 5's"),
    ("libmpi_abi.so.1", "MPI 5's"),
];

#[derive(Clone, Copy, PartialEq)]
pub enum Verdict {
    Fine,
    /// Tracing works, but there is something to know.
    Note,
    Problem,
}

/// The text says what was found, and what to do about it.
pub type Finding = (Verdict, String);

pub fn examine(program: Option<&Path>, endpoints: Endpoints) -> Vec<(&'static str, Finding)> {
    let mut findings: Vec<_> = mpi().into_iter().map(|finding| ("MPI", finding)).collect();
    findings.extend(program.map(|path| ("program", check_program(path))));
    findings.extend([
        ("shared memory", shared_memory()),
        ("clock", clock()),
        ("probe", probe_loads()),
    ]);
    findings.extend(stacks().into_iter().map(|finding| ("stacks", finding)));
    findings.extend(
        endpoints
            .iter()
            .filter(|(signal, endpoint)| {
                signal.is_stored() || endpoint.as_ref().is_some_and(|it| !it.is_optional)
            })
            .map(|(signal, endpoint)| (signal.name(), receiver(signal, endpoint.clone()))),
    );
    findings
}

fn mpi() -> Vec<Finding> {
    let launchers: BTreeSet<_> =
        LAUNCHERS.iter().filter_map(|name| which::which(name).ok()).collect();
    let output = |command: &mut Command| {
        Some(
            String::from_utf8_lossy(&command.stdin(Stdio::null()).output().ok()?.stdout)
                .into_owned(),
        )
    };
    let cached = output(Command::new("/sbin/ldconfig").arg("-p")).unwrap_or_default();
    let beside_launchers = launchers
        .iter()
        .filter_map(|path| path.parent()?.parent())
        .flat_map(|prefix| ["lib", "lib64"].map(|name| prefix.join(name)));
    let searched = std::env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    let folders: Vec<_> = std::env::split_paths(&searched).chain(beside_launchers).collect();
    let found = LIBRARIES.iter().filter_map(|(name, interface)| {
        let in_cache = cached
            .lines()
            .filter_map(|line| line.split_once(" => "))
            .map(|(_, path)| PathBuf::from(path));
        let path = folders
            .iter()
            .map(|folder| folder.join(name))
            .chain(in_cache)
            .find(|path| path.ends_with(name) && path.exists())?;
        Some((Verdict::Fine, format!("{} has {interface} interface", path.display())))
    });
    let mut findings: Vec<_> = found.collect();
    if findings.is_empty() {
        findings.push((Verdict::Note, match launchers.first() {
            Some(launcher) => format!(
                "found {}, but no shared library that rankspan knows; check the program itself with `rankspan doctor PROGRAM`",
                launcher.display()
            ),
            None => "none found; load your MPI's module first. `import` and Rust programs need none".into(),
        }));
    }
    findings
}

fn check_program(name: &Path) -> Finding {
    match which::which(name).map(|path| untraced::obstacle(&path)) {
        Ok(None) => (Verdict::Fine, format!("nothing keeps the probe out of {}", name.display())),
        Ok(Some(obstacle)) => (Verdict::Problem, obstacle),
        Err(_) => (
            Verdict::Problem,
            format!("{} is not an executable file; check its path", name.display()),
        ),
    }
}

fn shared_memory() -> Finding {
    let cores = std::thread::available_parallelism().map_or(1, |cores| cores.get() as u64);
    let folder = run_dir::shared_memory();
    let chosen = tempfile::tempdir_in(&folder).and_then(|trial| {
        let claim = budget::claim(trial.path(), 0, 0, Capacity::FIRST)?;
        Mapping::create(Some(&claim.path), claim.capacity).map(|_| claim.capacity)
    });
    let (place, advice) = (folder.display(), "name a larger folder in memory in RANKSPAN_SHM");
    match chosen.map(|capacity| (capacity, BinaryBytes(capacity.used_bytes()))) {
        Ok((Capacity::FIRST, each)) => {
            (Verdict::Fine, format!("{place} has room for {cores} ranks of {each} each"))
        }
        Ok((_, each)) => (
            Verdict::Note,
            format!(
                "{place} has room for small buffers only, of {each} each, so more spans may be dropped; {advice}"
            ),
        ),
        Err(error) => {
            (Verdict::Problem, format!("cannot make a buffer in {place} ({error}); {advice}"))
        }
    }
}

fn clock() -> Finding {
    let clock = Clock::of_this_node();
    if clock.is_cycle_counter() {
        return (
            Verdict::Fine,
            format!("the cycle counter is steady, at {:.0} MHz", 1e-6 / clock.seconds_per_tick()),
        );
    }
    let text = "the cycle counter is not invariant, or RANKSPAN_CLOCK rules it out, so the slower system clock is used; a virtual machine may have to expose invtsc";
    (Verdict::Note, text.into())
}

fn stacks() -> Vec<Finding> {
    let notes =
        Vec::from_iter(crate::stacks::obstacles().into_iter().map(|text| (Verdict::Note, text)));
    if notes.is_empty() {
        vec![(Verdict::Fine, "perf_event_open works, so functions can be named".into())]
    } else {
        notes
    }
}

fn probe_loads() -> Finding {
    let library = match probe::unpack() {
        Ok(library) => library,
        Err(error) => return (Verdict::Problem, format!("{error:#}")),
    };
    let mut command = Command::new("/bin/sh");
    probe::preload(command.args(["-c", ":"]).stdin(Stdio::null()), &library);
    let complaint = command.output().map_or_else(
        |error| error.to_string(),
        |output| String::from_utf8_lossy(&output.stderr).into_owned(),
    );
    match complaint.trim() {
        "" if probe::unpack_for_all_nodes().is_err() => (
            Verdict::Note,
            format!(
                "{} loads, but serves this node only; name a folder that all nodes see in RANKSPAN_PROBE_DIR",
                library.display()
            ),
        ),
        "" => (Verdict::Fine, format!("{} loads", library.display())),
        complaint => (
            Verdict::Problem,
            format!(
                "{} does not load ({complaint}); build rankspan on this system",
                library.display()
            ),
        ),
    }
}

fn receiver(signal: Signal, endpoint: Option<Endpoint>) -> Finding {
    let Some(endpoint) = endpoint else {
        return (
            Verdict::Note,
            format!(
                "no endpoint, so they go to a folder; name one with --endpoint or --{}-endpoint",
                signal.name()
            ),
        );
    };
    match check_endpoint(endpoint.clone()) {
        Ok(()) => (Verdict::Fine, format!("{endpoint} takes them")),
        Err(problem) => (Verdict::Problem, problem),
    }
}
