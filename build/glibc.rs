//! Makes the probe load under glibc 2.28, whichever glibc it was linked with.
//!
//! The linker ties each function to its newest version. Those above 2.28 are, with few exceptions,
//! functions that only moved into `libc` from `libpthread` and `libdl`. Such a reference loses its
//! version here, and then binds to the oldest one in any of the three. All others keep theirs, since
//! the oldest `posix_spawn` or `realpath` behaves differently. `src/probe/old_glibc.rs` has the exceptions.

use std::error::Error;
use std::path::Path;

const OLDEST: u32 = 28;

/// The first keeps the two libraries although a new glibc has nothing in them. The second avoids a
/// kind of relocation that needs 2.36.
pub const LINKER_OPTIONS: [&str; 2] = [
    "-Clink-arg=-Wl,--push-state,--no-as-needed,-l:libpthread.so.0,-l:libdl.so.2,--pop-state",
    "-Clink-arg=-Wl,-z,nopack-relative-relocs",
];

const SHT_GNU_VERNEED: usize = 0x6fff_fffe;
const SHT_GNU_VERSYM: usize = 0x6fff_ffff;
const UNVERSIONED: usize = 1;

/// A 64-bit little-endian ELF file.
struct Elf(Vec<u8>);

struct Section {
    start: usize,
    size: usize,
    link: usize,
    entries: usize,
}

impl Elf {
    fn get(&self, at: usize, bytes: usize) -> usize {
        self.0[at..at + bytes].iter().rev().fold(0, |sum, byte| sum << 8 | usize::from(*byte))
    }

    fn set(&mut self, at: usize, bytes: usize, value: usize) {
        self.0[at..at + bytes].copy_from_slice(&value.to_le_bytes()[..bytes]);
    }

    fn section_header(&self, number: usize) -> usize {
        self.get(0x28, 8) + number * self.get(0x3a, 2)
    }

    fn section(&self, number: usize) -> Section {
        let field = |offset, bytes| self.get(self.section_header(number) + offset, bytes);
        Section {
            start: field(24, 8),
            size: field(32, 8),
            link: field(40, 4),
            entries: field(44, 4),
        }
    }

    fn section_of_type(&self, kind: usize) -> Option<Section> {
        let is_it = |number: &usize| self.get(self.section_header(*number) + 4, 4) == kind;
        (0..self.get(0x3c, 2)).find(is_it).map(|number| self.section(number))
    }

    fn is_too_new(&self, name: usize) -> bool {
        let name = self.0[name..].split(|byte| *byte == 0).next().unwrap_or_default();
        let name = String::from_utf8_lossy(name);
        let minor = name.strip_prefix("GLIBC_2.").and_then(|it| it.split('.').next()?.parse().ok());
        minor > Some(OLDEST)
    }

    /// The places of `count` entries that each give the distance to the next.
    fn chain(&self, first: usize, count: usize) -> Vec<usize> {
        std::iter::successors(Some(first), |at| Some(at + self.get(at + 12, 4)))
            .take(count)
            .collect()
    }
}

/// Rewrites the library's tables of versions in place.
pub fn drop_newer_versions(library: &Path) -> Result<(), Box<dyn Error>> {
    let mut elf = Elf(std::fs::read(library)?);
    let needs = elf.section_of_type(SHT_GNU_VERNEED).ok_or("the probe needs no versions")?;
    let symbols = elf.section_of_type(SHT_GNU_VERSYM).ok_or("the probe has no versions")?;
    let (names, mut dropped) = (elf.section(needs.link).start, Vec::new());
    for file in elf.chain(needs.start, needs.entries) {
        let versions = elf.chain(file + elf.get(file + 8, 4), elf.get(file + 2, 2));
        let (new, kept): (Vec<_>, Vec<_>) =
            versions.into_iter().partition(|at| elf.is_too_new(names + elf.get(at + 8, 4)));
        dropped.extend(new.iter().map(|at| elf.get(at + 6, 2)));
        let first = kept.first().ok_or("all that the probe takes from one library is newer than glibc 2.28, as `exp` and `log` are; do without it")?;
        elf.set(file + 2, 2, kept.len());
        elf.set(file + 8, 4, first - file);
        for (place, at) in kept.iter().enumerate() {
            elf.set(at + 12, 4, kept.get(place + 1).map_or(0, |next| next - at));
        }
    }
    for at in (symbols.start..symbols.start + symbols.size).step_by(2) {
        if dropped.contains(&elf.get(at, 2)) {
            elf.set(at, 2, UNVERSIONED);
        }
    }
    Ok(std::fs::write(library, elf.0)?)
}
