//! What a program is compiled and linked with to call rankspan: unpacks it, and gives the flags.

use super::probe;
use crate::model::hash;
use anyhow::{Context, Result};
use std::io::Write;
use std::path::Path;

macro_rules! files {
    ($folder:expr, $($name:literal),*) => {
        [$(($name, include_bytes!(concat!($folder, "/", $name)))),*]
    };
}

const LIBRARIES: [(&str, &[u8]); 3] =
    files!(env!("OUT_DIR"), "librankspan.a", "librankspan_gasp.a", "librankspan_link.so");
const SOURCES: [(&str, &[u8]); 3] =
    files!("../../include", "rankspan.h", "rankspan.f90", "rankspan_upc.upc");

/// Adds the sources to the hash that names the folder. The libraries change only with the probe.
pub(super) fn with_sources(probe: u64) -> u64 {
    SOURCES.iter().fold(probe, |state, (_, content)| hash::mix(state, hash::bytes(content)))
}

/// The folder with the libraries and the sources that go with them.
pub fn unpack() -> Result<String> {
    let library = probe::unpack()?;
    let folder = library.parent().context("the probe has no folder")?;
    let write = || -> Result<()> {
        for (name, content) in LIBRARIES.iter().chain(&SOURCES) {
            if std::fs::read(folder.join(name)).ok().as_deref() != Some(content) {
                let mut file = tempfile::NamedTempFile::new_in(folder)?;
                file.write_all(content)?;
                file.persist(folder.join(name))?;
            }
        }
        link_command(folder)
    };
    write().with_context(|| {
        format!("cannot write in {}; name another folder in RANKSPAN_PROBE_DIR", folder.display())
    })?;
    Ok(folder.display().to_string())
}

/// Lets a program that runs without `rankspan run` find this command, to start its agent.
fn link_command(folder: &Path) -> Result<()> {
    // Made under another name first, because a parallel build does this many times at once.
    let fresh = folder.join(format!(".{:016x}", hash::text(&crate::model::launcher::new_run_id())));
    std::os::unix::fs::symlink(std::env::current_exe()?, &fresh)?;
    Ok(std::fs::rename(fresh, folder.join("rankspan"))?)
}

/// `-u` draws in our GASP functions before a runtime's stubs can be taken for them.
pub fn flags(folder: &str, is_static: bool) -> String {
    let libraries = if is_static {
        "-l:librankspan.a -lpthread -ldl -lrt -lm".into()
    } else {
        format!("-Wl,-rpath,{folder} -lrankspan_gasp -lrankspan_link")
    };
    format!("-I{folder} -L{folder} -Wl,-u,gasp_init {libraries}")
}
