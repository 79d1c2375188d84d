//! Finds a module's file and its separate debug files.

use object::{Endianness, Object, ReadCache, read::elf::ElfFile64};
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// Where distributions install separate debug files.
const DEBUG_ROOT: &str = "/usr/lib/debug";

pub type Elf<'a> = ElfFile64<'a, Endianness, &'a ReadCache<File>>;

/// A path comes from a rank, so it may name anything, even a pipe that would block the reader.
pub fn with_elf<T>(path: &Path, read: impl FnOnce(&Elf<'_>) -> Option<T>) -> Option<T> {
    let cache = ReadCache::new(path.is_file().then(|| File::open(path).ok())??);
    read(&Elf::parse(&cache).ok()?)
}

/// Where a loaded file may be: at its path, at that path in the process's container, and as the
/// process's program, which stays readable when it has been deleted.
pub fn candidates(path: &Path, process: Option<u32>) -> impl Iterator<Item = PathBuf> {
    let process = process.map(|pid| PathBuf::from(format!("/proc/{pid}")));
    let inside = process.into_iter().flat_map(move |process| {
        [process.join("root").join(path.strip_prefix("/").unwrap_or(path)), process.join("exe")]
    });
    [path.into()].into_iter().chain(inside)
}

fn by_build_id(id: &[u8]) -> Option<PathBuf> {
    let (first, rest) = id.split_first()?;
    let rest: String = rest.iter().map(|byte| format!("{byte:02x}")).collect();
    Some(format!("{DEBUG_ROOT}/.build-id/{first:02x}/{rest}.debug").into())
}

/// Looks where GDB does. A file from another build would give wrong lines, so its id must agree.
pub fn debug_file(path: &Path, elf: &Elf<'_>) -> Option<PathBuf> {
    if elf.has_debug_symbols() {
        return None;
    }
    let (id, folder) = (elf.build_id().ok()?, path.parent()?);
    let linked = elf.gnu_debuglink().ok()?.map(|(name, _)| {
        let mirrored = Path::new(DEBUG_ROOT).join(folder.strip_prefix("/").unwrap_or(folder));
        [folder.into(), folder.join(".debug"), mirrored]
            .map(|folder| folder.join(std::ffi::OsStr::from_bytes(name)))
    });
    let belongs = |other: &Elf<'_>| Some(other.has_debug_symbols() && other.build_id().ok()? == id);
    id.and_then(by_build_id)
        .into_iter()
        .chain(linked.into_iter().flatten())
        .find(|file| with_elf(file, belongs) == Some(true))
}

/// What `dwz` has moved out of a package's debug files.
pub fn supplement(path: &Path, elf: &Elf<'_>) -> Option<PathBuf> {
    let (name, id) = elf.gnu_debugaltlink().ok()??;
    let linked = path.parent()?.join(std::ffi::OsStr::from_bytes(name));
    [Some(linked), by_build_id(id)].into_iter().flatten().find(|file| file.is_file())
}
