//! Call sites, by return address.

use super::library::Library;
use crate::buffer::{Site, SiteDescription, local, writer::Writer};
use crate::entry::Symbol;
use crate::loader;
use crate::model::{Level, Operation, Place, Runtime};
use std::ptr;

const CACHED: usize = 128;

/// All that a call needs to be recorded, in one cache line.
#[repr(align(64))]
pub struct Caller {
    address: usize,
    /// A call through a pointer may reach several functions from one place.
    symbol: &'static Symbol,
    /// After a fork the thread has another.
    pub writer: &'static Writer<'static>,
    pub library: &'static Library,
    pub site: Site<'static>,
}

/// One thread's last callers.
pub struct Cache([Option<Caller>; CACHED]);

impl Cache {
    pub const fn new() -> Self {
        Self([const { None }; CACHED])
    }

    /// `None` if the thread cannot have a buffer.
    #[inline(always)]
    pub fn find(&mut self, symbol: &'static Symbol, address: usize) -> Option<&Caller> {
        let entry = &mut self.0[(address >> 2) % CACHED];
        let is_current = |known: &Caller| {
            known.address == address
                && ptr::eq(known.symbol, symbol)
                && local::writer_so_far().is_some_and(|writer| ptr::eq(known.writer, writer))
        };
        if !entry.as_ref().is_some_and(is_current) {
            look_up(entry, symbol, address);
        }
        entry.as_ref()
    }
}

#[cold]
#[inline(never)]
fn look_up(entry: &mut Option<Caller>, symbol: &'static Symbol, address: usize) {
    *entry = local::writer_in_place().zip(Library::loaded()).map(|(writer, library)| {
        // Addresses have 48 bits.
        let key = address ^ (ptr::from_ref(symbol) as usize) << 45;
        let site = writer.site(key as u64, || describe(symbol, address));
        Caller { address, symbol, writer, library, site }
    });
}

fn describe(symbol: &Symbol, caller: usize) -> SiteDescription {
    let (name, category) = (symbol.function.name.into(), symbol.function.category);
    // The return address may be on the next line already. The byte before it is in the call.
    let place = loader::object_at(caller).and_then(|object| {
        Some(Place::Code {
            module: object.path()?,
            address: (caller - 1).wrapping_sub(object.bias) as u64,
        })
    });
    let operation = Operation { name, runtime: Runtime::Mpi, category, class: None };
    SiteDescription::new(operation, place.unwrap_or_default(), Level::Terse)
}
