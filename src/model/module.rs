//! A program or library that a process has loaded, and how to tell whether a file is that very one.

use super::hash;
use std::ffi::OsStr;
use std::fs::Metadata;
use std::os::unix::{ffi::OsStrExt, fs::MetadataExt};
use std::path::PathBuf;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Module {
    /// The path as the process sees it, which may be inside a container. The file may have been
    /// replaced since.
    pub path: PathBuf,
    /// See [`Module::fingerprint_of`]. It is `None` if the file had no build id, and was gone.
    pub fingerprint: Option<u64>,
}

impl Module {
    /// A hash of the build id. Of a file that has none, a hash of its size and its time of modification.
    pub fn fingerprint_of(
        build_id: Option<&[u8]>,
        file: impl FnOnce() -> Option<Metadata>,
    ) -> Option<u64> {
        let of_file = |file: Metadata| {
            hash::words(&[file.len(), file.mtime() as u64, file.mtime_nsec() as u64])
        };
        build_id.map(hash::bytes).or_else(|| file().map(of_file))
    }

    /// Encodes the module for a buffer: the path, a NUL, and the fingerprint.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = self.path.as_os_str().as_bytes().to_vec();
        if let Some(fingerprint) = self.fingerprint {
            bytes.push(0);
            bytes.extend(fingerprint.to_le_bytes());
        }
        bytes
    }

    pub fn from_bytes(bytes: &[u8]) -> Self {
        let mut parts = bytes.splitn(2, |byte| *byte == 0);
        let path = OsStr::from_bytes(parts.next().unwrap_or_default()).into();
        let fingerprint = parts.next().and_then(|rest| rest.try_into().ok());
        Self { path, fingerprint: fingerprint.map(u64::from_le_bytes) }
    }
}
