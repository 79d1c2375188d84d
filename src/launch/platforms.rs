//! Keeps the probe away from programs that cannot load it: those of musl, and 32-bit ones.
//!
//! `LD_PRELOAD` reaches them all, so its path has `$PLATFORM` in it. glibc puts the processor's name
//! there, which leads to the probe or to an empty library. musl looks for that very name, and skips
//! in silence what it does not find. A shell that expands it to nothing leads to the probe too.

use super::private;
use std::io;
use std::path::{Path, PathBuf};

/// What glibc calls the 64-bit processors, and the 32-bit ones with their ELF machine and flags.
#[cfg(target_arch = "x86_64")]
const PLATFORMS: (&[&str], &[&str], u16, u32) =
    (&["x86_64", "haswell", "xeon_phi"], &["i686", "i586"], 3, 0);
#[cfg(target_arch = "aarch64")]
const PLATFORMS: (&[&str], &[&str], u16, u32) = (&["aarch64"], &["v8l", "v7l"], 40, 0x0500_0000);

/// A link to the probe's own folder, through which `LD_PRELOAD` names the probe.
///
/// AddressSanitizer refuses to start unless the path of the first library contains its own name. A
/// program can replace both ways of switching that check off. The probe hides none of the
/// sanitizer's functions, so it may safely come first. The real path must not contain the name, or a
/// program with the static sanitizer would take the probe for a second one.
const ASAN_LINK: &str = "before-libasan.so";

/// Makes a folder for each platform beside the probe.
pub fn install(folder: &Path, name: &str) -> io::Result<()> {
    let (own, narrow, machine, flags) = PLATFORMS;
    for name in own.iter().chain([&ASAN_LINK]) {
        match std::os::unix::fs::symlink(".", folder.join(name)) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
            made => made?,
        }
    }
    narrow.iter().map(|platform| folder.join(platform)).try_for_each(|folder| {
        private::folder(&folder)?;
        private::install(&folder.join(name), &empty_library(machine, flags))
    })
}

/// What stands for the probe in `LD_PRELOAD`.
pub fn preload_path(probe: &Path) -> PathBuf {
    probe.with_file_name(ASAN_LINK).join("$PLATFORM").join(probe.file_name().unwrap_or_default())
}

/// A little-endian 32-bit ELF library that defines and needs nothing.
fn empty_library(machine: u16, flags: u32) -> Vec<u8> {
    const HEADER: u32 = 52;
    const DYNAMIC: u32 = HEADER + 3 * 32;
    const SYMBOLS: u32 = DYNAMIC + 6 * 8;
    const HASH: u32 = SYMBOLS + 16;
    const STRINGS: u32 = HASH + 16;
    const END: u32 = STRINGS + 4;
    const READ_WRITE: u32 = 6;
    let halves = |low: u16, high: u16| u32::from(low) | u32::from(high) << 16;
    let segment = |kind, start, size, alignment| {
        [kind, start, start, start, size, size, READ_WRITE, alignment]
    };
    let words = [
        // The magic number, the class, the byte order and the version.
        &[u32::from_le_bytes(*b"\x7fELF"), 0x01_01_01, 0, 0][..],
        // A shared object, whose three program headers follow. It has no sections.
        &[halves(3, machine), 1, 0, HEADER, 0, flags, halves(HEADER as u16, 32), 3, 0],
        // PT_LOAD, PT_DYNAMIC, and PT_GNU_STACK, without which the program's stack would become executable.
        &segment(1, 0, END, 0x1_0000),
        &segment(2, DYNAMIC, SYMBOLS - DYNAMIC, 4),
        &segment(0x6474_e551, 0, 0, 16),
        // DT_HASH, DT_STRTAB, DT_SYMTAB, DT_STRSZ, DT_SYMENT and DT_NULL.
        &[4, HASH, 5, STRINGS, 6, SYMBOLS, 10, 1, 11, 16, 0, 0],
        // The null symbol, a hash table with one empty bucket, and the empty string.
        &[0, 0, 0, 0, 1, 1, 0, 0, 0],
    ];
    words.concat().into_iter().flat_map(u32::to_le_bytes).collect()
}
