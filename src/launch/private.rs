//! Files and folders that are ours alone, whatever the umask, in places that other users can write to.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::Path;

const OWNER_ONLY: u32 = 0o700;

pub fn user_id() -> u32 {
    rustix::process::geteuid().as_raw()
}

/// Makes the folder, or checks that the one that is there was not prepared by someone else.
pub fn folder(path: &Path) -> io::Result<()> {
    match DirBuilder::new().mode(OWNER_ONLY).create(path) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => check(path),
        made => made.and_then(|()| fs::set_permissions(path, Permissions::from_mode(OWNER_ONLY))),
    }
}

/// Like [`folder`], and also makes missing parents private. Whoever could write to a parent could
/// replace the folder.
pub fn folder_with_parents(path: &Path) -> io::Result<()> {
    if let Some(parent) = path.parent().filter(|parent| !parent.exists()) {
        folder_with_parents(parent)?;
    }
    folder(path)
}

pub fn check(folder: &Path) -> io::Result<()> {
    let found = folder.symlink_metadata()?;
    if found.is_dir() && found.uid() == user_id() && found.mode() & 0o022 == 0 {
        return Ok(());
    }
    Err(io::Error::other("it is a link, belongs to another user, or is writable by others"))
}

pub fn restrict(file: &File) -> io::Result<()> {
    file.set_permissions(Permissions::from_mode(0o600))
}

/// Writes a file atomically, unless it has this content already. Its owner may execute it.
pub fn install(path: &Path, content: &[u8]) -> io::Result<()> {
    if fs::read(path).ok().as_deref() != Some(content) {
        let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
        file.write_all(content)?;
        file.as_file().set_permissions(Permissions::from_mode(OWNER_ONLY))?;
        file.persist(path)?;
    }
    Ok(())
}
