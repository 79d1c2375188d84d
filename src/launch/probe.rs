//! The probe that this binary carries: unpacks it, and has a command load it.

use super::private;
use crate::model::{hash, variable};
use anyhow::{Context, Result, bail};
use rustix::fs::StatVfsMountFlags;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;

const LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/librankspan.so"));

/// The probe's path. It is named by its content, so a running job's copy is never replaced.
///
/// It goes to the home folder, which all nodes see. Where that cannot serve, the temporary one does.
pub fn unpack() -> Result<PathBuf> {
    let advice = "name another folder in RANKSPAN_PROBE_DIR";
    if let Some(named) = variable("RANKSPAN_PROBE_DIR") {
        return unpack_in(&std::path::absolute(named)?).context(advice);
    }
    let data = variable("XDG_DATA_HOME")
        .map(PathBuf::from)
        .or_else(|| Some(std::env::home_dir()?.join(".local/share")));
    let at_home = data
        .filter(|path| path.is_absolute())
        .context("there is no home folder")
        .and_then(|data| unpack_in(&data.join("rankspan")));
    at_home.or_else(|error| {
        let temporary = std::path::absolute(std::env::temp_dir())?
            .join(format!("rankspan-{}", private::user_id()));
        unpack_in(&temporary).map_err(|_| error.context(advice))
    })
}

fn unpack_in(base: &Path) -> Result<PathBuf> {
    if base.as_os_str().as_bytes().iter().any(|byte| b" :$".contains(byte)) {
        bail!(
            "{} has a space, a colon or a dollar sign, which LD_PRELOAD cannot take",
            base.display()
        );
    }
    let folder = base.join(format!("{:016x}", super::linking::with_sources(hash::bytes(LIBRARY))));
    let path = folder.join("librankspan.so");
    let write = || -> Result<()> {
        std::fs::create_dir_all(base.parent().unwrap_or(base))?;
        private::folder(base)?;
        private::folder(&folder)?;
        if rustix::fs::statvfs(&folder)?.f_flag.contains(StatVfsMountFlags::NOEXEC) {
            bail!("its file system is mounted noexec");
        }
        if std::fs::read(&path).ok().as_deref() != Some(LIBRARY) {
            let mut file = tempfile::NamedTempFile::new_in(&folder)?;
            file.write_all(LIBRARY)?;
            file.persist(&path)?;
        }
        Ok(())
    };
    write().with_context(|| format!("cannot unpack the probe in {}", base.display()))?;
    Ok(path)
}

/// The probe goes first. It calls the next definition of each function, so other tools still see them.
pub fn preload(command: &mut Command, library: &Path) {
    let mut before = |name: &str, ours: &std::ffi::OsStr| {
        let theirs = std::env::var_os(name).filter(|value| !value.is_empty());
        command.env(
            name,
            Vec::from_iter([ours].into_iter().chain(theirs.as_deref())).join(":".as_ref()),
        );
    };
    before("LD_PRELOAD", library.as_os_str());
    // AddressSanitizer refuses to start behind any preloaded library. Ours replaces none of its functions.
    before("ASAN_OPTIONS", "verify_asan_link_order=0".as_ref());
}
