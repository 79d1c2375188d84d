//! Folders that are ours alone, in places that other users can write to.

use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::Path;

pub fn user_id() -> u32 {
    rustix::process::geteuid().as_raw()
}

/// Makes the folder, or checks that the one that is there was not prepared by someone else.
pub fn folder(path: &Path) -> io::Result<()> {
    match std::fs::DirBuilder::new().mode(0o700).create(path) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
        made => return made,
    }
    let found = path.symlink_metadata()?;
    if found.is_dir() && found.uid() == user_id() && found.mode() & 0o022 == 0 {
        return Ok(());
    }
    Err(io::Error::other("it is a link, another user's, or writable by others"))
}
