//! Call sites as the agent knows them, shared between all ranks.

use super::{symbols::Symbols, thread::KnownSite};
use crate::buffer::layout::Buffer;
use crate::model::{Operation, Place, attributes::Location};
use rustc_hash::FxHashSet;
use std::sync::Arc;

#[derive(Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Site {
    pub operation: Operation,
    pub location: Location,
}

#[derive(Default)]
pub struct Sites {
    known: FxHashSet<Arc<Site>>,
    symbols: Symbols,
}

impl Sites {
    /// `process` is the folder in `/proc` of the buffer's writer.
    pub fn read(&mut self, buffer: Buffer<'_>, id: u16, process: Option<u32>) -> Option<KnownSite> {
        let (number, place, level) = buffer.site(id)?;
        let location = match place {
            Place::Code { module, address } => self.symbols.locate(module, address, process),
            other => Location::of(other),
        };
        let site = Arc::new(Site { operation: buffer.operation(number)?, location });
        self.known.insert(site.clone());
        Some(KnownSite { site: self.known.get(&site)?.clone(), operation: number, level })
    }
}
