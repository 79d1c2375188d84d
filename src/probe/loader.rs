//! Asks the dynamic loader about symbols and addresses.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::num::NonZeroUsize;
use std::ops::Range;

const LAZY: c_int = 1;

/// The start of `struct dl_phdr_info`.
#[repr(C)]
struct ObjectInfo {
    bias: usize,
    name: *const c_char,
    headers: *const ProgramHeader,
    header_count: u16,
}

#[repr(C)]
struct ProgramHeader {
    kind: u32,
    flags: u32,
    offset: usize,
    address: usize,
    physical_address: usize,
    file_size: usize,
    memory_size: usize,
    alignment: usize,
}

unsafe extern "C" {
    fn dlopen(name: *const c_char, flags: c_int) -> *mut c_void;
    fn dlclose(library: *mut c_void) -> c_int;
    fn dlsym(library: *mut c_void, name: *const c_char) -> *mut c_void;
    fn dladdr1(address: usize, info: &mut [usize; 4], extra: &mut usize, what: c_int) -> c_int;
    safe fn dlerror() -> *const c_char;
    #[allow(improper_ctypes, reason = "the loader only passes the vector's address on")]
    fn dl_iterate_phdr(
        visit: extern "C" fn(&ObjectInfo, usize, &mut Vec<Object>) -> c_int,
        found: &mut Vec<Object>,
    ) -> c_int;
}

/// The program, or a library.
pub struct Object {
    /// The loader's name for the object. It is empty for the program.
    pub name: CString,
    /// The load bias: what was added to the addresses in the object's file.
    pub bias: usize,
    segments: Vec<Range<usize>>,
    writable: Vec<Range<usize>>,
    /// The RELRO segment, which the loader protects once it has relocated it.
    pub read_only_later: Range<usize>,
    /// The address of the object's dynamic section.
    pub dynamic: Option<usize>,
    pub build_id: Option<Vec<u8>>,
}

/// Where symbols are looked up: a `dlopen` handle, or one of the two special ones.
#[derive(Clone, Copy)]
pub struct Scope(usize);

pub fn objects() -> Vec<Object> {
    extern "C" fn visit(info: &ObjectInfo, _size: usize, found: &mut Vec<Object>) -> c_int {
        const LOADED: u32 = 1;
        const DYNAMIC: u32 = 2;
        const NOTES: u32 = 4;
        const READ_ONLY_LATER: u32 = 0x6474_e552;
        const WRITABLE: u32 = 2;
        // SAFETY: the loader gives a name that ends in a NUL, and this many program headers.
        let (name, headers) = unsafe {
            (
                CStr::from_ptr(info.name),
                std::slice::from_raw_parts(info.headers, info.header_count.into()),
            )
        };
        let range = |header: &ProgramHeader| {
            let start = info.bias.wrapping_add(header.address);
            start..start.wrapping_add(header.memory_size)
        };
        let of_kind = |kind| headers.iter().filter(move |header| header.kind == kind);
        let is_loaded = |notes: &&ProgramHeader| {
            let Range { start, end } = range(notes);
            of_kind(LOADED).map(range).any(|segment| segment.start <= start && end <= segment.end)
        };
        let build_id = of_kind(NOTES).filter(is_loaded).find_map(|header| {
            let start = range(header).start as *const u8;
            // SAFETY: the notes lie within a loaded segment, and the loader's lock keeps that mapped.
            build_id_in(unsafe { std::slice::from_raw_parts(start, header.memory_size) })
        });
        found.push(Object {
            build_id: build_id.map(Into::into),
            name: name.into(),
            bias: info.bias,
            segments: of_kind(LOADED).map(range).collect(),
            writable: of_kind(LOADED)
                .filter(|header| header.flags & WRITABLE != 0)
                .map(range)
                .collect(),
            read_only_later: of_kind(READ_ONLY_LATER).map(range).next().unwrap_or(0..0),
            dynamic: of_kind(DYNAMIC).map(|header| range(header).start).next(),
        });
        0
    }
    let mut found = Vec::new();
    // SAFETY: the loader passes `found` back to `visit` unchanged, and only during this call.
    unsafe { dl_iterate_phdr(visit, &mut found) };
    found
}

/// Each note is the lengths of its name and its content, its kind, and then those two.
fn build_id_in(mut notes: &[u8]) -> Option<&[u8]> {
    const BUILD_ID: usize = 3;
    loop {
        let (head, rest) = notes.split_first_chunk::<12>()?;
        let [name, content, kind] =
            [0, 1, 2].map(|place| u32::from_ne_bytes(head.as_chunks().0[place]) as usize);
        let (name, rest) = rest.split_at_checked(name.next_multiple_of(4))?;
        if kind == BUILD_ID && name == b"GNU\0" {
            return rest.get(..content);
        }
        notes = rest.get(content.next_multiple_of(4)..)?;
    }
}

/// Whether the path of a loaded library contains this text. It allocates nothing.
pub fn has_library_named(part: &[u8]) -> bool {
    /// The public start of `struct link_map`.
    #[repr(C)]
    struct LinkMap {
        bias: usize,
        name: *const c_char,
        dynamic: usize,
        next: *const LinkMap,
    }
    // SAFETY: the program's handle is the first entry of the loader's list, in which each name ends in a NUL.
    unsafe {
        let first = dlopen(std::ptr::null(), LAZY).cast::<LinkMap>().as_ref();
        std::iter::successors(first, |entry| entry.next.as_ref())
            .any(|entry| crate::foreign::bytes(entry.name).windows(part.len()).any(|it| it == part))
    }
}

/// The name of the object that defines the function at this address. A program that takes the address
/// of a library's function may have a stub for it, which is no definition.
pub fn definer_of(address: usize) -> Option<CString> {
    const SYMBOL_ENTRY: c_int = 1;
    let (mut info, mut symbol) = ([0; 4], 0);
    // SAFETY: `Dl_info` is four words, the first a name that ends in a NUL. The fourth 16-bit part of
    // a symbol's entry is its section, or zero if it is undefined.
    unsafe {
        let is_found = dladdr1(address, &mut info, &mut symbol, SYMBOL_ENTRY) != 0 && symbol != 0;
        (is_found && (symbol as *const u16).add(3).read() != 0)
            .then(|| CStr::from_ptr(info[0] as *const c_char).into())
    }
}

pub fn object_at(address: usize) -> Option<Object> {
    objects().into_iter().find(|object| object.contains(address))
}

impl Object {
    pub fn is_writable(&self, address: usize) -> bool {
        self.writable.iter().any(|segment| segment.contains(&address))
    }

    pub fn contains(&self, address: usize) -> bool {
        self.segments.iter().any(|segment| segment.contains(&address))
    }

    /// The addresses from the start of the object's first segment to the end of its last.
    pub fn addresses(&self) -> Range<usize> {
        let (first, last) = (self.segments.first(), self.segments.last());
        first.zip(last).map_or(0..0, |(first, last)| first.start..last.end)
    }

    /// A path that the agent can open, whatever its own working folder.
    pub fn path(&self) -> Option<String> {
        let name = self.name.to_str().ok()?;
        let path = std::fs::canonicalize(if name.is_empty() { "/proc/self/exe" } else { name });
        path.ok()?.into_os_string().into_string().ok()
    }
}

impl Scope {
    pub const GLOBAL: Self = Self(0);
    /// The objects that were loaded after the probe.
    pub const NEXT: Self = Self(usize::MAX);

    /// `self` if it has `name`. Otherwise the first library that has it, other than the probe:
    /// Python loads MPI into a scope of its own.
    pub fn or_any_with(self, name: &CStr) -> Option<Self> {
        const LAZY_IF_LOADED: c_int = LAZY | 0x4;
        if self.find(name).is_some() {
            return Some(self);
        }
        let objects = objects();
        let probe =
            objects.iter().find(|object| object.contains(Self::find as *const () as usize))?;
        objects.iter().filter(|object| !object.name.is_empty()).find_map(|object| {
            // SAFETY: the name ends in a NUL, and with these flags nothing new is loaded.
            let library = unsafe { dlopen(object.name.as_ptr(), LAZY_IF_LOADED) };
            let scope = Self(NonZeroUsize::new(library as usize)?.get());
            if scope.find(name).is_some_and(|address| !probe.contains(address.get())) {
                return Some(scope);
            }
            // SAFETY: it was opened just above, and is not used again.
            unsafe { dlclose(library) };
            None
        })
    }

    /// Loads a library for good, without adding its symbols to the global scope.
    pub fn load(library: &CStr) -> Option<Self> {
        // SAFETY: the name ends in a NUL.
        NonZeroUsize::new(unsafe { dlopen(library.as_ptr(), LAZY) } as usize)
            .map(|handle| Self(handle.get()))
    }

    pub fn find(self, name: &CStr) -> Option<NonZeroUsize> {
        // SAFETY: a scope is a special handle or one that stays open, and the name ends in a NUL.
        let address = unsafe { dlsym(self.0 as *mut c_void, name.as_ptr()) };
        if address.is_null() {
            // The program must not take our failure for its own.
            dlerror();
        }
        NonZeroUsize::new(address as usize)
    }
}

/// Whether an address is in the program or in a library that was loaded when this was first asked.
pub fn is_static(address: usize) -> bool {
    static SEGMENTS: std::sync::LazyLock<Vec<Range<usize>>> = std::sync::LazyLock::new(|| {
        let mut segments: Vec<_> =
            objects().into_iter().flat_map(|object| object.segments).collect();
        segments.sort_by_key(|segment| segment.start);
        segments
    });
    SEGMENTS
        .get(SEGMENTS.partition_point(|segment| segment.end <= address))
        .is_some_and(|segment| segment.contains(&address))
}
