//! Call sites, by return address.

use crate::buffer::{Site, SiteDescription, writer::Writer};
use crate::entry::Symbol;
use crate::loader;
use crate::model::{Level, Operation, Place, Runtime};

const CACHED: usize = 64;

/// One thread's last sites, each with its key. It takes a third of the steps that the buffer's index does.
pub struct Cache([Option<(usize, Site<'static>)>; CACHED]);

impl Cache {
    pub const fn new() -> Self {
        Self([None; CACHED])
    }

    #[inline(always)]
    pub fn find(
        &mut self,
        writer: &'static Writer<'static>,
        symbol: &'static Symbol,
        caller: usize,
    ) -> Site<'static> {
        // Addresses have 48 bits. A call through a pointer may reach several functions from one place,
        // and after a fork the thread has another writer.
        let key = caller
            ^ (std::ptr::from_ref(symbol) as usize) << 45
            ^ (std::ptr::from_ref(writer) as usize) << 20;
        let entry = &mut self.0[(caller >> 2) % CACHED];
        loop {
            match *entry {
                Some((known, site)) if known == key => return site.refreshed(),
                _ => look_up(entry, key, writer, symbol, caller),
            }
        }
    }
}

#[inline(never)]
fn look_up(
    entry: &mut Option<(usize, Site<'static>)>,
    key: usize,
    writer: &Writer<'static>,
    symbol: &Symbol,
    caller: usize,
) {
    *entry = Some((key, writer.site(key as u64, || describe(symbol, caller))));
}

#[cold]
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
