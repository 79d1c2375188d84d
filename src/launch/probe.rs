//! The probe that this binary carries: unpacks it, and has a command load it.

use super::{embedded, platforms, private};
use crate::model::variable;
use anyhow::{Context, Result, bail};
use rustix::fs::StatVfsMountFlags;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;

const NAME: &str = "librankspan.so";
const ADVICE: &str = "name another folder in RANKSPAN_PROBE_DIR";

/// The probe's path, in a folder that all nodes see. It is named by its content, so a running job's
/// copy is never replaced.
pub fn unpack_for_all_nodes() -> Result<PathBuf> {
    in_shared_base(unpack_in)
}

fn in_shared_base(work: impl Fn(&Path) -> Result<PathBuf>) -> Result<PathBuf> {
    let data = || {
        let named = variable("XDG_DATA_HOME").map(PathBuf::from);
        named
            .or_else(|| Some(std::env::home_dir()?.join(".local/share")))
            .filter(|path| path.is_absolute())
    };
    let base = match variable("RANKSPAN_PROBE_DIR") {
        Some(named) => Ok(std::path::absolute(named)?),
        None => data().map(|data| data.join("rankspan")).context("there is no home folder"),
    };
    base.and_then(|base| work(&base)).context(ADVICE)
}

/// The probe's path for a job on this node alone. The temporary folder will do for that; on another
/// node, anyone could put a library at the same path.
pub fn unpack() -> Result<PathBuf> {
    in_any_base(unpack_in)
}

fn in_any_base(work: impl Fn(&Path) -> Result<PathBuf>) -> Result<PathBuf> {
    in_shared_base(&work).or_else(|error| {
        if variable("RANKSPAN_PROBE_DIR").is_some() {
            return Err(error);
        }
        let temporary = std::path::absolute(std::env::temp_dir())?;
        work(&temporary.join(format!("rankspan-{}", private::user_id()))).map_err(|_| error)
    })
}

/// Where agents leave files for each other: beside the probes, which a job's nodes share too.
///
/// The folders are made at the start, because NFS remembers for a minute that something was missing.
pub fn shared_folders<const N: usize>(names: [&str; N]) -> [Option<PathBuf>; N] {
    let base = in_any_base(|base| make_base(base).map(|()| base.into())).ok();
    names.map(|name| {
        let folder = base.as_ref()?.join(name);
        private::folder(&folder).ok().map(|()| folder)
    })
}

fn make_base(base: &Path) -> Result<()> {
    if base.as_os_str().as_bytes().iter().any(|byte| b" :$".contains(byte)) {
        bail!(
            "{} has a space, a colon or a dollar sign, which LD_PRELOAD cannot take",
            base.display()
        );
    }
    let make = || -> Result<()> {
        private::folder_with_parents(base)?;
        if rustix::fs::statvfs(base)?.f_flag.contains(StatVfsMountFlags::NOEXEC) {
            bail!("its file system is mounted noexec");
        }
        Ok(())
    };
    make().with_context(|| cannot_unpack(base))
}

fn cannot_unpack(base: &Path) -> String {
    format!("cannot unpack the probe in {}", base.display())
}

fn unpack_in(base: &Path) -> Result<PathBuf> {
    make_base(base)?;
    let folder = base.join(format!("{:016x}", embedded::content_hash()));
    let path = folder.join(NAME);
    let write = || -> Result<()> {
        private::folder(&folder)?;
        platforms::install(&folder, NAME)?;
        Ok(private::install(&path, embedded::PROBE)?)
    };
    write().with_context(|| cannot_unpack(base))?;
    Ok(path)
}

/// Puts the probe first in `LD_PRELOAD`. It calls the next definition of each function, so other tools
/// still see the calls.
pub fn preload(command: &mut Command, library: &Path) {
    let mut before = |name: &str, ours: &OsStr| {
        let inherited = std::env::var_os(name).unwrap_or_default();
        // A second probe, as from `rankspan env`, would count every call again.
        let is_theirs = |item: &&[u8]| {
            !item.is_empty() && *item != ours.as_bytes() && !item.ends_with(NAME.as_bytes())
        };
        let theirs = inherited.as_bytes().split(|byte| *byte == b':').filter(is_theirs);
        command.env(
            name,
            Vec::from_iter([ours].into_iter().chain(theirs.map(OsStr::from_bytes)))
                .join(":".as_ref()),
        );
    };
    before("LD_PRELOAD", platforms::preload_path(library).as_os_str());
    // This is AddressSanitizer's documented way to allow a preloaded library. See also
    // `platforms::ASAN_LINK`.
    before("ASAN_OPTIONS", "verify_asan_link_order=0".as_ref());
}
