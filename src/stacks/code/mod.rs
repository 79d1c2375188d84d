//! The code that a process has loaded. What is known of a file is shared by all processes that have it.

mod binary;
mod call_frames;

pub use binary::{Binary, Call};

use crate::symbols::DebugInfo;
use std::cell::OnceCell;
use std::collections::VecDeque;
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

/// The files that stay loaded when no process has them any more.
const KEPT_BINARIES: usize = 32;

/// A path, an inode and a time of change. A rebuilt program often has its predecessor's path and inode.
type FileIdentity = (PathBuf, u64, [i64; 2]);

#[derive(Default)]
pub struct Binaries(VecDeque<(FileIdentity, Rc<Binary>)>);

pub struct AddressSpace {
    process: u32,
    /// The executable mappings, by address.
    mappings: Vec<CodeMapping>,
}

struct CodeMapping {
    addresses: Range<u64>,
    file_offset: u64,
    inode: u64,
    path: PathBuf,
    /// With the number that turns an address of the process into one of the file. It is loaded on first use.
    binary: OnceCell<(Rc<Binary>, u64)>,
}

impl Binaries {
    fn load(&mut self, path: &Path, inode: u64, process: u32) -> Rc<Binary> {
        let readable = DebugInfo::find_mapped(path, inode, process).filter(|_| inode != 0);
        let changed = readable.as_ref().and_then(|it| it.metadata().ok());
        let identity =
            (path.into(), inode, changed.map_or([0; 2], |it| [it.ctime(), it.ctime_nsec()]));
        if let Some((_, known)) = self.0.iter().find(|(known, _)| *known == identity) {
            return known.clone();
        }
        let unused = self.0.iter().position(|(_, binary)| Rc::strong_count(binary) == 1);
        unused.filter(|_| self.0.len() >= KEPT_BINARIES).and_then(|oldest| self.0.remove(oldest));
        let binary = Rc::new(Binary::open(path, readable));
        self.0.push_back((identity, binary.clone()));
        binary
    }
}

impl AddressSpace {
    pub fn of(process: u32) -> Self {
        let mut space = Self { process, mappings: Vec::new() };
        space.update();
        space
    }

    /// A process that has ended keeps the mappings that it had.
    pub fn update(&mut self) {
        let all = proc_maps::get_process_maps(self.process as i32).unwrap_or_default();
        if all.is_empty() {
            return;
        }
        let mut old = std::mem::take(&mut self.mappings);
        for found in all.iter().filter(|mapping| mapping.is_exec()) {
            let addresses = found.start() as u64..(found.start() + found.size()) as u64;
            let (inode, file_offset) = (found.inode as u64, found.offset as u64);
            let path = found.filename().unwrap_or("[generated code]".as_ref()).to_string_lossy();
            let path = path.trim_end_matches(" (deleted)").into();
            let same = old.iter_mut().find(|it| (&it.addresses, it.inode) == (&addresses, inode));
            let binary = same.map(|it| std::mem::take(&mut it.binary)).unwrap_or_default();
            self.mappings.push(CodeMapping { addresses, file_offset, inode, path, binary });
        }
    }

    fn mapping(&self, address: u64) -> Option<&CodeMapping> {
        let place = self.mappings.partition_point(|mapping| mapping.addresses.end <= address);
        self.mappings.get(place).filter(|mapping| mapping.addresses.contains(&address))
    }

    fn load<'a>(&self, mapping: &'a CodeMapping, binaries: &mut Binaries) -> &'a (Rc<Binary>, u64) {
        mapping.binary.get_or_init(|| {
            let binary = binaries.load(&mapping.path, mapping.inode, self.process);
            let bias =
                mapping.addresses.start.wrapping_sub(binary.address_of_offset(mapping.file_offset));
            (binary, bias)
        })
    }

    /// The file that holds an address of the process, and that address within the file.
    pub fn locate(&self, address: u64, binaries: &mut Binaries) -> Option<(&Binary, u64)> {
        let (binary, bias) = self.load(self.mapping(address)?, binaries);
        Some((binary, address.wrapping_sub(*bias)))
    }

    /// Whether the process's program is a Python interpreter. The program's code comes first in memory.
    pub fn is_python(&self) -> bool {
        self.mappings.first().is_some_and(|mapping| binary::is_python(&mapping.path))
    }

    /// The address of one of the C library's functions.
    pub fn c_function(&self, name: &str, binaries: &mut Binaries) -> Option<u64> {
        let is_libc = |path: &Path| {
            ["/libc.so", "/libc-2."].iter().any(|it| path.to_string_lossy().contains(it))
        };
        let (binary, bias) =
            self.load(self.mappings.iter().find(|it| is_libc(&it.path))?, binaries);
        Some(binary.export(name)?.wrapping_add(*bias))
    }
}
