//! Says why a program is out of the probe's reach.

use super::remote;
use object::{Object, ObjectSymbol, ReadCache};
use std::ffi::OsString;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

/// Explains why nothing was traced. With a launcher, any argument may be the program.
pub fn reason(command: &[OsString]) -> String {
    let mut programs = command.iter().filter_map(|word| which::which(word).ok());
    match programs.find_map(|path| obstacle(&path)) {
        Some(obstacle) => format!("nothing was traced: {obstacle}"),
        None if remote::may_use_other_nodes(remote::launcher_of(command)) => {
            "no rank was traced on this node; any on other nodes were exported from there".into()
        }
        None => "nothing was traced: no process on this node called MPI, another runtime that rankspan knows, or rankspan's own library. \
                 If one did, LD_PRELOAD may not have reached it: put `rankspan run --` directly before the program, \
                 inside the launcher"
            .into(),
    }
}

pub fn obstacle(path: &Path) -> Option<String> {
    let (file, name) = (std::fs::File::open(path).ok()?, path.display());
    let changes_user = file.metadata().ok()?.mode() & 0o6000 != 0;
    let cache = ReadCache::new(file);
    let elf = object::File::parse(&cache).ok()?;
    let is_init = |name: &str| {
        ["MPI_Init", "MPI_Init_thread", "mpi_init_"].contains(&name.trim_start_matches(['P', 'p']))
    };
    let inits: Vec<_> = elf
        .symbols()
        .chain(elf.dynamic_symbols())
        .filter(|symbol| symbol.name().is_ok_and(is_init))
        .collect();
    if inits.iter().any(ObjectSymbol::is_definition) {
        Some(format!(
            "{name} has MPI linked in statically, where no preloaded library can reach it; link it with MPI's shared library"
        ))
    } else if elf.section_by_name(".interp").is_none() && elf.section_by_name(".text").is_some() {
        Some(format!(
            "{name} is linked statically, so it loads no probe; link it with shared libraries"
        ))
    } else if changes_user && !inits.is_empty() {
        Some(format!(
            "{name} is set-uid or set-gid, so it ignores LD_PRELOAD; run a copy without that bit"
        ))
    } else {
        None
    }
}
