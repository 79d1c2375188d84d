//! One thread's call sites, by return address.

use crate::buffer::{Site, SiteDescription, local, writer::Writer};
use crate::model::{Level, Operation, hash};
use crate::modules::Modules;

const CACHED: usize = 128;

/// All that a call needs to be recorded, in one cache line.
#[repr(align(64))]
pub struct Caller<T> {
    address: usize,
    /// Stands for the called function. A call through a pointer may reach several from one place.
    function: usize,
    /// The value of [`local::epoch`] when the entry was made.
    epoch: u64,
    pub writer: &'static Writer<'static>,
    pub site: Site<'static>,
    /// What the runtime's wrappers keep for the site.
    pub context: T,
}

pub struct Cache<T> {
    callers: Box<[Option<Caller<T>>; CACHED]>,
    modules: Modules,
}

impl<T> Cache<T> {
    pub fn new() -> Self {
        // The array is built on the heap, since a thread's whole stack may be smaller.
        let callers = Box::<[_]>::from_iter((0..CACHED).map(|_| None)).try_into();
        Self { callers: callers.unwrap_or_else(|_| unreachable!()), modules: Modules::default() }
    }

    /// `look_up` makes the entry if the cache has none. It gives `None` if the thread cannot have a buffer.
    #[inline(always)]
    pub fn find(
        &mut self,
        function: usize,
        address: usize,
        look_up: impl FnOnce(&mut Modules) -> Option<Caller<T>>,
    ) -> Option<&mut Caller<T>> {
        #[cold]
        #[inline(never)]
        fn replace<T>(entry: &mut T, make: impl FnOnce() -> T) {
            *entry = make();
        }
        let entry = &mut self.callers[(address >> 2) % CACHED];
        let is_current = |known: &Caller<T>| {
            known.address == address && known.function == function && known.epoch == local::epoch()
        };
        if !entry.as_ref().is_some_and(is_current) {
            let modules = &mut self.modules;
            replace(entry, move || look_up(modules));
        }
        entry.as_mut()
    }
}

impl<T> Caller<T> {
    pub fn new(
        modules: &mut Modules,
        (function, address): (usize, usize),
        context: T,
        operation: impl FnOnce() -> Operation,
    ) -> Option<Self> {
        let (writer, epoch) = (local::writer_ref()?, local::epoch());
        let site = site_at(writer, modules, (function, address), operation);
        Some(Self { address, function, epoch, writer, site, context })
    }
}

/// Finds or adds the site of a call, given its function and its return address.
pub fn site_at(
    writer: &Writer<'static>,
    modules: &mut Modules,
    (function, address): (usize, usize),
    operation: impl FnOnce() -> Operation,
) -> Site<'static> {
    // The return address may be on the next line already. The byte before it is in the call.
    let code = modules.locate(address.wrapping_sub(1));
    writer.site(hash::mix(code.key(), function as u64), || {
        SiteDescription::new(operation(), code.place(), Level::Terse)
    })
}
