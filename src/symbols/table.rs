//! A file's function symbols. A name is read only when it is asked for.

use super::{files::with_elf, names::demangle};
use object::read::elf::{SectionHeader, Sym};
use rustc_hash::FxHashMap;
use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::Path;

const LONGEST_NAME: u64 = 1 << 14;

pub struct SymbolTable {
    file: File,
    /// Where the names begin in the file.
    names_offset: u64,
    /// By their addresses.
    functions: Vec<Function>,
    /// By the function's address.
    names: FxHashMap<u64, String>,
}

struct Function {
    address: u64,
    size: u32,
    name: u32,
}

impl SymbolTable {
    /// The full table, or in a stripped file the exported functions.
    pub fn read(path: &Path) -> Option<Self> {
        let (names_offset, mut functions) = with_elf(path, |elf| {
            let (endian, tables) =
                (elf.endian(), [elf.elf_symbol_table(), elf.elf_dynamic_symbol_table()]);
            let table = tables.into_iter().find(|table| !table.is_empty())?;
            let names = elf.elf_section_table().section(table.string_section()).ok()?;
            let is_function = |symbol: &&_| Sym::st_type(*symbol) == object::elf::STT_FUNC;
            let functions = table.iter().filter(is_function).map(|symbol| Function {
                address: symbol.st_value(endian),
                size: symbol.st_size(endian) as u32,
                name: symbol.st_name(endian),
            });
            Some((names.sh_offset(endian), Vec::from_iter(functions.filter(|it| it.size > 0))))
        })?;
        functions.sort_unstable_by_key(|function| function.address);
        Some(Self {
            file: File::open(path).ok()?,
            names_offset,
            functions,
            names: FxHashMap::default(),
        })
    }

    pub fn function_at(&mut self, address: u64) -> Option<String> {
        let before = &self.functions[..self.functions.partition_point(|it| it.address <= address)];
        let start = before.last().filter(|it| address - it.address < it.size.into())?.address;
        if !self.names.contains_key(&start) {
            let aliases = before.iter().rev().take_while(|it| it.address == start);
            // Of `write`, `__write` and `__libc_write`, the first is the one that people know.
            let plainness = |name: &String| (name.starts_with('_'), name.len(), name.clone());
            let name = aliases.filter_map(|it| self.read_name(it)).min_by_key(plainness)?;
            let unversioned = name.split('@').next().unwrap_or(&name);
            self.names.insert(start, demangle(unversioned, None));
        }
        self.names.get(&start).cloned()
    }

    fn read_name(&self, function: &Function) -> Option<String> {
        let (mut file, mut name) = (&self.file, Vec::new());
        file.seek(SeekFrom::Start(self.names_offset.checked_add(function.name.into())?)).ok()?;
        BufReader::with_capacity(256, file.take(LONGEST_NAME)).read_until(0, &mut name).ok()?;
        Some(String::from_utf8_lossy(name.strip_suffix(&[0])?).into())
    }
}
