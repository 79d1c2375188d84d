//! Finds out whether a command's program has a runtime that can trace itself. Such a runtime ignores
//! its variables where that is not built in, so only the texts in its file tell.

use crate::launch::remote::may_use_other_nodes;
use object::{Object, ObjectSection, ReadCache};
use std::ffi::OsString;
use std::fs::File;
use std::path::Path;
use std::process::{Command, Stdio};

const GASNET: &str = "$GASNetCoreLibraryName: ";
const GASNET_TRACING: &str = "$GASNetTracingEnabled: 1 $";
const GASNET_STATISTICS: &str = "$GASNetStatisticsEnabled: 1 $";
const MPICH_LOGGING: &str = "MPICH_DBG_FILENAME";
/// Intel MPI has the options of that logging, but writes no log of its calls.
const INTEL_MPI: &str = "I_MPI_DEBUG";

#[derive(Clone, Copy, PartialEq)]
pub enum Runtime {
    Gasnet {
        traces: bool,
        counts: bool,
    },
    /// The probe can wrap MPICH only if that is a shared library.
    Mpich {
        is_shared: bool,
    },
}

pub struct Program {
    pub name: String,
    pub runtime: Runtime,
    /// Whether the ranks may start on other nodes, which do not have this node's folder.
    pub may_use_other_nodes: bool,
}

/// Finds the program in a command line. With a launcher, any argument may be the program.
pub fn program(command: &[OsString]) -> Option<Program> {
    command.iter().enumerate().find_map(|(place, word)| {
        let name = Path::new(word).file_name()?.to_string_lossy().into_owned();
        // MPICH's launcher is built with the same logging code.
        let path = which::which(word)
            .ok()
            .filter(|_| !name.starts_with("mpiexec") && !name.starts_with("mpirun"))?;
        let runtime = runtime_in(&path, false).or_else(|| of_libraries(&path))?;
        Some(Program { name, runtime, may_use_other_nodes: may_use_other_nodes(&command[..place]) })
    })
}

fn runtime_in(path: &Path, is_shared: bool) -> Option<Runtime> {
    let [gasnet, traces, counts, logs, is_intel] = contains_strings(
        path,
        &[".rodata", ".data"],
        [GASNET, GASNET_TRACING, GASNET_STATISTICS, MPICH_LOGGING, INTEL_MPI],
    )?;
    if gasnet || traces || counts {
        return Some(Runtime::Gasnet { traces, counts });
    }
    (logs && !is_intel).then_some(Runtime::Mpich { is_shared })
}

/// Only the loader knows which libraries a program gets.
fn of_libraries(program: &Path) -> Option<Runtime> {
    const NAMES: [&str; 2] = ["libmpi", "libgasnet"];
    contains_strings(program, &[".dynstr"], NAMES).filter(|found| found.contains(&true))?;
    let listed = Command::new("ldd").arg(program).stdin(Stdio::null()).output().ok()?;
    String::from_utf8_lossy(&listed.stdout)
        .lines()
        .filter(|line| NAMES.iter().any(|name| line.trim_start().starts_with(name)))
        .filter_map(|line| Some(line.split_once(" => ")?.1.rsplit_once(" (")?.0))
        .find_map(|path| runtime_in(Path::new(path), true))
}

fn contains_strings<const N: usize>(
    path: &Path,
    sections: &[&str],
    texts: [&str; N],
) -> Option<[bool; N]> {
    let cache = ReadCache::new(File::open(path).ok()?);
    let elf = object::File::parse(&cache).ok()?;
    let parts: Vec<_> =
        sections.iter().filter_map(|name| elf.section_by_name(name)?.data().ok()).collect();
    Some(
        texts.map(|text| {
            parts.iter().any(|part| memchr::memmem::find(part, text.as_bytes()).is_some())
        }),
    )
}
