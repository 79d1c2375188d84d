//! What a program is compiled and linked with to call rankspan: unpacks it, and gives the flags.

use super::embedded::{LIBRARIES, SOURCES};
use super::{private, probe};
use crate::model::hash;
use anyhow::{Context, Result};
use std::path::Path;

/// The folder with the libraries and the sources that go with them.
pub fn unpack() -> Result<String> {
    let library = probe::unpack()?;
    let folder = library.parent().context("the probe has no folder")?;
    let write = || -> Result<()> {
        for (name, content) in LIBRARIES.iter().chain(&SOURCES) {
            private::install(&folder.join(name), content)?;
        }
        link_command(folder)
    };
    write().with_context(|| {
        format!("cannot write in {}; name another folder in RANKSPAN_PROBE_DIR", folder.display())
    })?;
    Ok(folder.display().to_string())
}

/// Lets a program that has no `rankspan run` on its node find this command, to start its agent.
pub(super) fn link_command(folder: &Path) -> Result<()> {
    let (link, command) = (folder.join("rankspan"), std::env::current_exe()?);
    if link.read_link().is_ok_and(|target| target == command) {
        return Ok(());
    }
    // The link is made under another name first, because a parallel build does this many times at once.
    let fresh = folder.join(format!(".{:016x}", hash::text(&crate::model::launcher::new_run_id())));
    std::os::unix::fs::symlink(command, &fresh)?;
    Ok(std::fs::rename(fresh, link)?)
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
