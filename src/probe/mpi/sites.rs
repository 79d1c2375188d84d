//! Call sites, by return address.

use super::symbol::Symbol;
use super::{library::Library, wide_fortran, world, yama};
use crate::buffer::{Site, SiteDescription, local, writer::Writer};
use crate::model::{Level, Operation, Runtime, hash};
use crate::modules::{self, Modules};
use std::ptr;

const CACHED: usize = 128;

/// All that a call needs to be recorded, in one cache line.
#[repr(align(64))]
pub struct Caller {
    address: usize,
    /// A call through a pointer may reach several functions from one place.
    symbol: &'static Symbol,
    /// Another library may be at the address once one was unloaded.
    unloads: u64,
    /// The thread's writer, which changes after a fork.
    pub writer: &'static Writer<'static>,
    pub library: &'static Library,
    pub site: Site<'static>,
}

/// One thread's last callers.
pub struct Cache {
    callers: Box<[Option<Caller>; CACHED]>,
    modules: Modules,
}

impl Cache {
    pub fn new() -> Self {
        // The array is built on the heap, since a thread's whole stack may be smaller.
        let callers = Box::<[_]>::from_iter((0..CACHED).map(|_| None)).try_into();
        Self { callers: callers.unwrap_or_else(|_| unreachable!()), modules: Modules::default() }
    }

    /// `None` if the thread cannot have a buffer.
    #[inline(always)]
    pub fn find(&mut self, symbol: &'static Symbol, address: usize) -> Option<&Caller> {
        let entry = &mut self.callers[(address >> 2) % CACHED];
        let is_current = |known: &Caller| {
            known.address == address
                && ptr::eq(known.symbol, symbol)
                && known.unloads == modules::unloads()
                && local::existing_writer().is_some_and(|writer| ptr::eq(known.writer, writer))
        };
        if !entry.as_ref().is_some_and(is_current) {
            look_up(entry, &mut self.modules, symbol, address);
        }
        entry.as_ref()
    }
}

#[cold]
#[inline(never)]
fn look_up(
    entry: &mut Option<Caller>,
    modules: &mut Modules,
    symbol: &'static Symbol,
    address: usize,
) {
    // An entry with another address is never found again, so each call from Fortran comes here.
    let address = wide_fortran::take_caller(symbol).unwrap_or(address);
    *entry = local::writer_ref().zip(Library::loaded()).map(|(writer, library)| {
        if symbol.is_init() && world::known().is_none() && !library.has_world() {
            yama::allow_agent();
        }
        // The return address may be on the next line already. The byte before it is in the call.
        let (unloads, code) = (modules::unloads(), modules.locate(address - 1));
        let site = writer.site(hash::mix(code.key(), ptr::from_ref(symbol) as u64), || {
            let (name, category) = (symbol.function.name.into(), symbol.function.category);
            let operation = Operation { name, runtime: Runtime::Mpi, category, class: None };
            SiteDescription::new(operation, code.place(), Level::Terse)
        });
        Caller { address, symbol, unloads, writer, library, site }
    });
}
