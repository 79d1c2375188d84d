//! The call sites of MPI's functions.

use super::symbol::Symbol;
use super::{library::Library, wide_fortran, world};
use crate::model::{Operation, Runtime};
use crate::{callers, yama};

pub type Caller = callers::Caller<&'static Library>;
pub type Cache = callers::Cache<&'static Library>;

/// `None` if the thread cannot have a buffer.
#[inline(always)]
pub fn find<'a>(
    cache: &'a mut Cache,
    symbol: &'static Symbol,
    address: usize,
) -> Option<&'a Caller> {
    let function = std::ptr::from_ref(symbol) as usize;
    let found = cache.find(function, address, move |modules| {
        // An entry with another address is never found again, so each call from Fortran comes here.
        let address = wide_fortran::take_caller(symbol).unwrap_or(address);
        let library = Library::loaded()?;
        if symbol.is_init() && world::known().is_none() && !library.has_world() {
            yama::allow_agent();
        }
        Caller::new(modules, (function, address), library, || {
            let (name, category) = (symbol.function.name.into(), symbol.function.category);
            Operation { name, runtime: Runtime::Mpi, category, class: None }
        })
    });
    found.map(|caller| &*caller)
}
