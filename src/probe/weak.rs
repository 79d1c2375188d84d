//! Unbinds weak references to functions that the probe exports and the MPI in use lacks.
//!
//! A program that serves several releases of MPI, as mpi4py does, refers to `MPI_Send_c` weakly, and
//! uses it if its address is not null. The loader has bound that reference to the probe. So it is
//! set to null here, as the loader would have done without us.

use crate::loader::{self, Object, Scope};
use std::ffi::{CStr, c_char, c_int};
use std::sync::Mutex;

#[repr(C)]
struct Relocation {
    offset: usize,
    kind: u32,
    symbol: u32,
    addend: isize,
}

#[repr(C)]
struct ElfSymbol {
    name: u32,
    info: u8,
    other: u8,
    section: u16,
    value: usize,
    size: usize,
}

unsafe extern "C" {
    fn mprotect(start: usize, size: usize, rights: c_int) -> c_int;
    safe fn getpagesize() -> c_int;
}

/// Clears those references in each loaded object that has not been examined yet.
pub fn unbind_missing() {
    static SEEN: Mutex<Vec<usize>> = Mutex::new(Vec::new());
    let objects = loader::objects();
    let Some(probe) =
        objects.iter().find(|object| object.contains(unbind_missing as *const () as usize))
    else {
        return;
    };
    // No waiting: we take the loader's lock next, and the thread that waited might hold that.
    let Ok(mut seen) = SEEN.try_lock() else { return };
    for object in &objects {
        if let Some(dynamic) = object.dynamic.filter(|dynamic| !seen.contains(dynamic)) {
            seen.push(dynamic);
            for (slot, name) in weak_references(object, dynamic).unwrap_or_default() {
                // SAFETY: the loader has written a word there, in a mapped segment.
                let target = unsafe { (slot as *const usize).read_unaligned() };
                if probe.contains(target) && Scope::NEXT.or_any_with(name).is_none() {
                    clear(slot, object);
                }
            }
        }
    }
}

/// The words that hold addresses of weakly referenced functions of a wrapped runtime, with the functions' names.
fn weak_references(object: &Object, dynamic: usize) -> Option<Vec<(usize, &CStr)>> {
    const STRINGS: usize = 5;
    const SYMBOLS: usize = 6;
    const RELOCATIONS: usize = 7;
    const RELOCATION_BYTES: usize = 8;
    const WEAK: u8 = 2;
    // SAFETY: a dynamic section is pairs of a tag and a value, up to the tag 0, where reading stops.
    let entry = |place| unsafe { (dynamic as *const [usize; 2]).add(place).read() };
    let entries = || (0..).map(entry).take_while(|[tag, _]| *tag != 0);
    let value = |wanted| entries().find(|[tag, _]| *tag == wanted).map(|[_, value]| value);
    // The loader makes these addresses absolute only where the section is writable.
    let table = |tag| {
        [value(tag)?, value(tag)?.wrapping_add(object.bias)]
            .into_iter()
            .find(|address| object.contains(*address))
    };
    let (strings, symbols) =
        (table(STRINGS)? as *const c_char, table(SYMBOLS)? as *const ElfSymbol);
    let count = value(RELOCATION_BYTES)? / size_of::<Relocation>();
    // SAFETY: these are the tables that the loader itself has just gone through, and they stay mapped.
    let references = unsafe {
        let relocations =
            std::slice::from_raw_parts(table(RELOCATIONS)? as *const Relocation, count);
        relocations.iter().filter(|relocation| relocation.symbol != 0).filter_map(
            move |relocation| {
                let symbol = &*symbols.add(relocation.symbol as usize);
                let is_weak = symbol.info >> 4 == WEAK && symbol.section == 0;
                is_weak.then(|| {
                    (
                        object.bias.wrapping_add(relocation.offset),
                        CStr::from_ptr(strings.add(symbol.name as usize)),
                    )
                })
            },
        )
    };
    let is_wrapped = |name: &CStr| {
        let begins_with = |prefix: &str| {
            name.to_bytes()
                .get(..prefix.len())
                .is_some_and(|it| it.eq_ignore_ascii_case(prefix.as_bytes()))
        };
        ["mpi", "shmem_", "_gfortran_caf_"].into_iter().any(begins_with)
    };
    Some(references.filter(|(slot, name)| is_wrapped(name) && object.contains(*slot)).collect())
}

fn clear(slot: usize, object: &Object) {
    const READ: c_int = 1;
    const READ_WRITE: c_int = 3;
    let size = getpagesize() as usize;
    let page = slot / size * size;
    // The loader protects only the pages that end within this range.
    let is_protected = (object.read_only_later.start / size..object.read_only_later.end / size)
        .contains(&(slot / size));
    if !object.is_writable(slot) {
        return;
    }
    // SAFETY: the word is the loader's, in a segment of data, and the page gets its rights back.
    unsafe {
        if !is_protected || mprotect(page, size, READ_WRITE) == 0 {
            (slot as *mut usize).write_unaligned(0);
        }
        if is_protected {
            mprotect(page, size, READ);
        }
    }
}
