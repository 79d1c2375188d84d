//! Turns an address in a program or library into functions and source lines.

mod files;
mod names;
mod origin;
mod table;

pub use files::{Elf, with_elf};
pub use origin::Origin;

use crate::model::{Module, attributes::Location};
use crate::procfs::resources::own_resident_bytes;
use addr2line::Loader;
use object::{Object, ObjectSection};
use std::fs::File;
use std::os::{fd::AsRawFd, unix::fs::MetadataExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use table::SymbolTable;

/// A file's parsed debug information is dropped, and read again on demand, once it has grown by this much.
const MOST_PARSED_BYTES: u64 = 96 << 20;
/// Compressed debug information has to be unpacked whole. Beyond this size only the symbols are used.
const MOST_UNPACKED_BYTES: u64 = 256 << 20;
/// A lookup that is quicker than this has parsed nothing new.
const QUICK_LOOKUP: Duration = Duration::from_micros(300);

pub struct DebugInfo {
    symbols: Option<SymbolTable>,
    lines: Option<Lines>,
}

struct Lines {
    /// It is kept open, because the path may lead to another build by the time it is loaded again.
    file: File,
    supplement: Option<PathBuf>,
    loader: Loader,
    /// The process's memory just after the last loading.
    resident_bytes: u64,
}

impl DebugInfo {
    /// Looks for the very file that a process has loaded, by its fingerprint.
    pub fn of(module: &Module, process: Option<u32>) -> Option<Self> {
        let is_it = |path: &PathBuf| {
            let found = with_elf(path, |elf| {
                Module::fingerprint_of(elf.build_id().ok()?, || path.metadata().ok())
            });
            found.is_some() && found == module.fingerprint
        };
        Self::open(&files::candidates(&module.path, process).find(is_it)?, &module.path, true)
    }

    /// The file that a process has mapped, by its inode.
    pub fn find_mapped(path: &Path, inode: u64, process: u32) -> Option<PathBuf> {
        let is_it = |path: &PathBuf| path.metadata().is_ok_and(|found| found.ino() == inode);
        files::candidates(path, Some(process)).find(is_it)
    }

    /// `path` is where the file can be read, and `original` is the path that its process knows.
    pub fn open(path: &Path, original: &Path, wants_lines: bool) -> Option<Self> {
        let near = if path.file_name() == original.file_name() { path } else { original };
        let separate = with_elf(path, |elf| Some(files::debug_file(near, elf)))?;
        let source = separate.as_deref().unwrap_or(path);
        Some(Self {
            symbols: SymbolTable::read(source).or_else(|| SymbolTable::read(path)),
            lines: wants_lines.then(|| Lines::open(source)).flatten(),
        })
    }

    /// The function at the address and those that it is inlined into, innermost first. There is always one.
    pub fn frames(&mut self, address: u64) -> Vec<Location> {
        let mut frames = self.lines.as_mut().map(|it| it.frames(address)).unwrap_or_default();
        let mut outermost = frames.pop().unwrap_or_default();
        if outermost.function.is_none() {
            outermost.function = self.symbols.as_mut().and_then(|it| it.function_at(address));
        }
        frames.push(outermost);
        frames
    }
}

impl Lines {
    fn open(path: &Path) -> Option<Self> {
        let supplement = with_elf(path, |elf| {
            let ranges = elf.sections().filter_map(|it| it.compressed_file_range().ok());
            let packed = ranges.filter(|it| it.format != object::CompressionFormat::None);
            let bytes = packed.map(|it| it.uncompressed_size).fold(0, u64::saturating_add);
            (elf.has_debug_symbols() && bytes <= MOST_UNPACKED_BYTES)
                .then(|| files::supplement(path, elf))
        })?;
        let loader = Loader::new_with_sup(path, supplement.as_ref()).ok()?;
        Some(Self {
            file: File::open(path).ok()?,
            supplement,
            loader,
            resident_bytes: own_resident_bytes(),
        })
    }

    fn frames(&mut self, address: u64) -> Vec<Location> {
        let (began, mut found) = (Instant::now(), Vec::new());
        if let Ok(mut frames) = self.loader.find_frames(address) {
            while let Ok(Some(frame)) = frames.next() {
                let function = frame
                    .function
                    .and_then(|name| Some(names::demangle(&name.raw_name().ok()?, name.language)));
                let (file, line) = frame
                    .location
                    .map_or((None, None), |place| (place.file.map(Into::into), place.line));
                found.push(Location { file, line: line.filter(|line| *line != 0), function });
            }
        }
        if began.elapsed() > QUICK_LOOKUP {
            self.limit_memory();
        }
        found
    }

    /// The loader does not say how much it holds, so the whole process's growth stands in for that.
    fn limit_memory(&mut self) {
        if own_resident_bytes() > self.resident_bytes + MOST_PARSED_BYTES
            && let Ok(fresh) = Loader::new_with_sup(open_path(&self.file), self.supplement.as_ref())
        {
            self.loader = fresh;
            self.resident_bytes = own_resident_bytes();
        }
    }
}

fn open_path(file: &File) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}
