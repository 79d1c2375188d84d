//! Finds out whether a command's program has a runtime that can trace itself. Such a runtime ignores
//! its variables where that is not built in, so only the texts in its file tell.

use crate::model::{launcher, variable};
use object::{Object, ObjectSection, ReadCache};
use std::ffi::OsString;
use std::fs::File;
use std::path::Path;
use std::process::{Command, Stdio};

const GASNET: &str = "$GASNetCoreLibraryName: ";
const GASNET_TRACING: &str = "$GASNetTracingEnabled: 1 $";
const GASNET_STATISTICS: &str = "$GASNetStatisticsEnabled: 1 $";
const MPICH_LOGGING: &str = "MPICH_DBG_FILENAME";

#[derive(Clone, Copy, PartialEq)]
pub enum Runtime {
    Gasnet {
        traces: bool,
        counts: bool,
    },
    /// The probe reaches only one that is a shared library.
    Mpich {
        is_shared: bool,
    },
}

pub struct Program {
    pub name: String,
    pub runtime: Runtime,
    /// Whether its ranks may start on other nodes, where our folder is not.
    pub may_spread: bool,
}

/// Any word of a launcher's line may be the program.
pub fn program(command: &[OsString]) -> Option<Program> {
    command.iter().enumerate().find_map(|(place, word)| {
        let name = Path::new(word).file_name()?.to_string_lossy().into_owned();
        // MPICH's launcher is built with the same logging code.
        let path = which::which(word)
            .ok()
            .filter(|_| !name.starts_with("mpiexec") && !name.starts_with("mpirun"))?;
        let runtime = runtime_in(&path, false).or_else(|| of_libraries(&path))?;
        Some(Program { name, runtime, may_spread: may_spread(&command[..place]) })
    })
}

fn runtime_in(path: &Path, is_shared: bool) -> Option<Runtime> {
    let [gasnet, traces, counts, logs] = holds(
        path,
        &[".rodata", ".data"],
        [GASNET, GASNET_TRACING, GASNET_STATISTICS, MPICH_LOGGING],
    )?;
    if gasnet || traces || counts {
        return Some(Runtime::Gasnet { traces, counts });
    }
    logs.then_some(Runtime::Mpich { is_shared })
}

/// Only the loader knows which libraries a program gets.
fn of_libraries(program: &Path) -> Option<Runtime> {
    const NAMES: [&str; 2] = ["libmpi", "libgasnet"];
    holds(program, &[".dynstr"], NAMES).filter(|found| found.contains(&true))?;
    let listed = Command::new("ldd").arg(program).stdin(Stdio::null()).output().ok()?;
    String::from_utf8_lossy(&listed.stdout)
        .lines()
        .filter(|line| NAMES.iter().any(|name| line.trim_start().starts_with(name)))
        .filter_map(|line| Some(line.split_once(" => ")?.1.rsplit_once(" (")?.0))
        .find_map(|path| runtime_in(Path::new(path), true))
}

fn holds<const N: usize>(path: &Path, sections: &[&str], texts: [&str; N]) -> Option<[bool; N]> {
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

/// `launcher` is what stands before the program.
fn may_spread(launcher: &[OsString]) -> bool {
    const SPAWNERS: [&str; 4] =
        ["GASNET_SSH_SERVERS", "SSH_SERVERS", "GASNET_SSH_NODEFILE", "GASNET_NODEFILE"];
    const HOST_LISTS: [&str; 5] = [
        "HYDRA_HOST_FILE",
        "I_MPI_HYDRA_HOST_FILE",
        "PBS_NODEFILE",
        "LSB_DJOB_HOSTFILE",
        "PE_HOSTFILE",
    ];
    const REMOTE: [&str; 12] = [
        "srun",
        "aprun",
        "jsrun",
        "flux",
        "ssh",
        "H",
        "f",
        "host",
        "hosts",
        "hostfile",
        "machinefile",
        "configfile",
    ];
    let is_set = |names: &[&str]| names.iter().any(|name| variable(name).is_some());
    let is_remote = |word: &OsString| {
        let word = word.to_string_lossy();
        let bare = word.split('=').next().and_then(|word| word.rsplit('/').next());
        bare.is_some_and(|bare| REMOTE.contains(&bare.trim_start_matches('-')))
    };
    let has_nodes =
        is_set(&HOST_LISTS) || variable("SLURM_JOB_NUM_NODES").is_some_and(|nodes| nodes != "1");
    !launcher::is_one_of_many()
        && (is_set(&SPAWNERS)
            || launcher.iter().any(is_remote)
            || (has_nodes && !launcher.is_empty()))
}
