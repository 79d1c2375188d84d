//! Turns return addresses into source lines, from DWARF. Without that, into functions.

use crate::model::{Module, attributes::Location};
use addr2line::{Loader, gimli};
use object::{Object, ObjectSymbol, ReadCache, SymbolKind};
use std::fs::File;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// Where distributions install separate debug files.
const DEBUG_ROOT: &str = "/usr/lib/debug";

/// Parts of paths that show a language binding of MPI, or MPI itself. They are not the user's program.
const RUNTIME_MODULES: [&str; 7] =
    ["/mpi4py/", "/libmpi.", "/libmpi_", "/libmpich", "/libmpifort", "/libmpicxx", "/libboost_mpi"];
const RUNTIME_SOURCES: [&str; 5] =
    ["/ompi/mpi/cxx/", "/mpicxx.h", "/boost/mpi/", "/rustc/", "/library/core/"];

pub struct DebugInfo {
    dwarf: Option<Loader>,
    functions: Vec<(Range<u64>, String)>,
}

type Elf<'a> = object::File<'a, &'a ReadCache<File>>;

/// Whether a module is MPI or one of its language bindings, whose lines are not the user's.
pub fn is_runtime(module: &Module) -> bool {
    RUNTIME_MODULES.iter().any(|part| module.path.to_string_lossy().contains(part))
}

impl DebugInfo {
    /// Looks for the very file that was loaded: at its path, at that path in the process's container,
    /// and as the process's program, which stays readable when it has been deleted.
    pub fn of(module: &Module, process: Option<u32>) -> Option<Self> {
        let process = process.map(|pid| PathBuf::from(format!("/proc/{pid}")));
        let inside = process.iter().flat_map(|process| {
            let path = module.path.strip_prefix("/").unwrap_or(&module.path);
            [process.join("root").join(path), process.join("exe")]
        });
        [module.path.clone()].into_iter().chain(inside).find_map(|path| {
            let found = with_elf(&path, |elf| {
                Module::fingerprint_of(elf.build_id().ok()?, || path.metadata().ok())
            });
            let near =
                if path.file_name() == module.path.file_name() { &path } else { &module.path };
            (found? == module.fingerprint?).then(|| Self::open(&path, near))?
        })
    }

    /// A separate debug file is looked for beside `near`.
    fn open(path: &Path, near: &Path) -> Option<Self> {
        let (own, separate) = with_elf(path, |elf| Some((functions(elf), debug_file(near, elf))))?;
        let source = separate.as_deref().unwrap_or(path);
        let (more, supplement) = with_elf(source, |elf| {
            Some((separate.as_ref().map(|_| functions(elf)), supplement(source, elf)))
        })?;
        let dwarf = Loader::new_with_sup(source, supplement).ok();
        Some(Self { dwarf, functions: own.into_iter().chain(more.into_iter().flatten()).collect() })
    }

    /// Where functions were inlined at the address, it gives the innermost that is the user's own.
    pub fn locate(&self, address: u64) -> Location {
        let by_symbol = || {
            self.functions
                .iter()
                .find(|(range, _)| range.contains(&address))
                .map(|(_, name)| demangle(name, None))
        };
        let mut inlined = Vec::new();
        if let Some(mut frames) =
            self.dwarf.as_ref().and_then(|dwarf| dwarf.find_frames(address).ok())
        {
            while let Ok(Some(frame)) = frames.next() {
                let function = frame
                    .function
                    .and_then(|name| Some(demangle(&name.raw_name().ok()?, name.language)));
                let (file, line) = frame
                    .location
                    .map_or((None, None), |place| (place.file.map(Into::into), place.line));
                inlined.push(Location { file, line: line.filter(|line| *line != 0), function });
            }
        }
        if inlined.is_empty() {
            inlined.push(Location::default());
        }
        if let Some(outermost) = inlined.last_mut() {
            outermost.function = outermost.function.take().or_else(by_symbol);
        }
        inlined.into_iter().find(|location| !is_binding(location)).unwrap_or_default()
    }
}

fn is_binding(location: &Location) -> bool {
    let (file, function) =
        (location.file.as_deref().unwrap_or(""), location.function.as_deref().unwrap_or(""));
    // Rust's `mpi` crate, by the folder that Cargo unpacks it to, or else by its own paths.
    let is_crate =
        |folder: &str| folder.strip_prefix("mpi-").is_some_and(|version| version.starts_with("0."));
    RUNTIME_SOURCES.iter().any(|part| file.contains(part))
        || (file.ends_with(".rs") && file.split('/').any(is_crate))
        || (file.is_empty()
            && (function.trim_start_matches('<').starts_with("mpi::")
                || function.starts_with("MPI::")))
}

fn demangle(name: &str, language: Option<gimli::DwLang>) -> String {
    // gfortran writes a module's procedure as `__module_MOD_name`, and appends `_` to any other.
    if let Some((module, procedure)) =
        name.strip_prefix("__").and_then(|rest| rest.split_once("_MOD_"))
    {
        return format!("{module}::{procedure}");
    }
    match language {
        Some(language) if language.static_string().is_some_and(|name| name.contains("Fortran")) => {
            name.strip_suffix('_').unwrap_or(name).into()
        }
        // A C function may have any name, such as `f`, which would pass for a mangled type.
        _ if name.starts_with("_Z") || name.starts_with("_R") => {
            addr2line::demangle_auto(name.into(), None).into()
        }
        _ => name.into(),
    }
}

/// A path comes from a rank's buffer, so it may name anything, even a pipe that would block us.
fn with_elf<T>(path: &Path, read: impl FnOnce(&Elf<'_>) -> Option<T>) -> Option<T> {
    let cache = ReadCache::new(path.is_file().then(|| File::open(path).ok())??);
    read(&object::File::parse(&cache).ok()?)
}

fn functions(elf: &Elf<'_>) -> Vec<(Range<u64>, String)> {
    let symbols = elf
        .symbols()
        .chain(elf.dynamic_symbols())
        .filter(|symbol| symbol.kind() == SymbolKind::Text);
    symbols
        .filter_map(|symbol| {
            Some((
                symbol.address()..symbol.address().checked_add(symbol.size())?,
                symbol.name().ok()?.into(),
            ))
        })
        .collect()
}

fn by_build_id(id: &[u8]) -> Option<PathBuf> {
    let (first, rest) = id.split_first()?;
    let rest: String = rest.iter().map(|byte| format!("{byte:02x}")).collect();
    Some(format!("{DEBUG_ROOT}/.build-id/{first:02x}/{rest}.debug").into())
}

/// Looks where GDB does. A file from another build would give wrong lines, so its id must agree.
fn debug_file(path: &Path, elf: &Elf<'_>) -> Option<PathBuf> {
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
fn supplement(path: &Path, elf: &Elf<'_>) -> Option<PathBuf> {
    let (name, id) = elf.gnu_debugaltlink().ok()??;
    let linked = path.parent()?.join(std::ffi::OsStr::from_bytes(name));
    [Some(linked), by_build_id(id)].into_iter().flatten().find(|file| file.is_file())
}
