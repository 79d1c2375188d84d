//! Which program or library an address of code belongs to, and which file that was loaded from.

use crate::buffer::{local, thread_state};
use crate::loader::{self, Object, Scope};
use crate::model::{Module, Place, hash};
use std::ffi::{OsStr, c_int, c_void};
use std::io::{BufRead, BufReader};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};

/// Bounds a thread's memory in a program that generates code.
const MAX_MODULES: usize = 256;
const PAGE: usize = 4096;

static UNLOADS: AtomicU64 = AtomicU64::new(0);

/// How often the program has closed a library.
fn unloads() -> u64 {
    UNLOADS.load(Ordering::Relaxed)
}

/// Counts the call, and passes it on. The loader offers no other notice of an unloading.
#[unsafe(no_mangle)]
unsafe extern "C" fn dlclose(library: *mut c_void) -> c_int {
    static NEXT: AtomicUsize = AtomicUsize::new(0);
    if NEXT.load(Ordering::Relaxed) == 0 {
        let Some(next) = Scope::NEXT.find(c"dlclose") else { return -1 };
        NEXT.store(next.get(), Ordering::Relaxed);
    }
    // SAFETY: it is the next definition of this very function.
    let result = unsafe {
        let next: unsafe extern "C" fn(*mut c_void) -> c_int =
            std::mem::transmute(NEXT.load(Ordering::Relaxed));
        next(library)
    };
    UNLOADS.fetch_add(1, Ordering::Relaxed);
    local::begin_epoch();
    result
}

/// The modules that one thread has called from.
#[derive(Default)]
pub struct Modules(Vec<Loaded>);

struct Loaded {
    addresses: Range<usize>,
    /// The load bias: what was added to the addresses in the module's file.
    bias: usize,
    /// The value of [`unloads`] when the module was last known to be at these addresses.
    unloads: u64,
    /// Recognises the same library again without reading the process's mappings.
    name_and_build_id: Option<u64>,
    /// `None` for generated code.
    module: Option<Module>,
    key: u64,
}

/// An address of code within its module.
pub struct Code<'a> {
    loaded: &'a Loaded,
    offset: u64,
}

impl Code<'_> {
    /// A key that is the same wherever and however often the module is loaded.
    pub fn key(&self) -> u64 {
        self.loaded.key.wrapping_add(self.offset)
    }

    pub fn place(&self) -> Place {
        let place = |module| Place::Code { module, address: self.offset };
        self.loaded.module.clone().map(place).unwrap_or_default()
    }
}

impl Modules {
    pub fn locate(&mut self, address: usize) -> Code<'_> {
        let unloads = unloads();
        let is_there = |it: &Loaded| it.addresses.contains(&address) && it.unloads == unloads;
        let place = self
            .0
            .iter()
            .position(is_there)
            .unwrap_or_else(|| thread_state::preserve(|| self.add(address, unloads)));
        let loaded = &self.0[place];
        Code { loaded, offset: address.wrapping_sub(loaded.bias) as u64 }
    }

    fn add(&mut self, address: usize, unloads: u64) -> usize {
        let (object, page) = (loader::object_at(address), address / PAGE * PAGE);
        let name_and_build_id = object.as_ref().and_then(|object| {
            Some(hash::mix(
                hash::bytes(object.name.as_bytes()),
                hash::bytes(object.build_id.as_ref()?),
            ))
        });
        let is_same =
            |it: &Loaded| it.name_and_build_id.is_some_and(|id| Some(id) == name_and_build_id);
        let module = match self.0.iter().position(is_same) {
            Some(place) => self.0.swap_remove(place).module,
            None => object.as_ref().and_then(|object| module_of(object, address)),
        };
        self.0.truncate(MAX_MODULES - 1);
        self.0.insert(
            0,
            Loaded {
                addresses: object.as_ref().map_or(page..page + PAGE, Object::addresses),
                bias: object.map_or(0, |object| object.bias),
                unloads,
                name_and_build_id,
                key: module.as_ref().map_or(0, |module| hash::bytes(&module.to_bytes())),
                module,
            },
        );
        0
    }
}

fn module_of(object: &Object, address: usize) -> Option<Module> {
    let loaders_name = || Some((object.path()?.into(), false));
    let (path, is_deleted) = mapped_file(address).or_else(loaders_name)?;
    let file = || match is_deleted {
        false => path.metadata().ok(),
        true if object.name.is_empty() => std::fs::metadata("/proc/self/exe").ok(),
        true => None,
    };
    Some(Module { fingerprint: Module::fingerprint_of(object.build_id.as_deref(), file), path })
}

/// The file that is mapped at an address, and whether it has been deleted. The loader's name for it
/// may be relative to a folder that the program has left since.
fn mapped_file(address: usize) -> Option<(PathBuf, bool)> {
    let lines = BufReader::new(std::fs::File::open("/proc/self/maps").ok()?).split(b'\n');
    let line = lines.map_while(Result::ok).find(|line| {
        let mut bounds = line.split(|byte| b"- ".contains(byte)).map(|digits| {
            usize::from_str_radix(str::from_utf8(digits).unwrap_or_default(), 16).unwrap_or(0)
        });
        bounds.next().zip(bounds.next()).is_some_and(|(start, end)| (start..end).contains(&address))
    })?;
    let name = &line[line.iter().position(|byte| *byte == b'/')?..];
    let deleted = name.strip_suffix(b" (deleted)");
    Some((OsStr::from_bytes(deleted.unwrap_or(name)).into(), deleted.is_some()))
}
