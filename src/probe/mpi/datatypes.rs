//! Sizes of datatypes.

use super::Handle;
use super::abi::Family;
use super::arguments::Arguments;
use super::library::{Kind, Library};
use crate::loader;

const PLACES: usize = 16;
/// A derived type's handle may come back with another size, so MPI is asked each time.
const DERIVED: u64 = u64::MAX;

/// The sizes of predefined types, which never change.
pub struct Cache([(Handle, u64); PLACES]);

impl Cache {
    pub const fn new() -> Self {
        Self([(0, DERIVED); PLACES])
    }

    /// The bytes of the count at `position` and the type that follows it.
    #[inline(always)]
    pub fn bytes_at(&mut self, arguments: Arguments, position: u8) -> u64 {
        self.bytes(arguments.library, arguments.count(position), || {
            arguments.handle(position + 1, Kind::Datatype)
        })
    }

    /// The bytes of `count` elements. With a count of zero the type may be null, so it is not looked
    /// at.
    #[inline(always)]
    pub fn bytes(
        &mut self,
        library: &Library,
        count: u64,
        datatype: impl FnOnce() -> Handle,
    ) -> u64 {
        if count == 0 {
            return 0;
        }
        let datatype = datatype();
        let entry = &mut self.0[(datatype.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 60) % PLACES];
        let size = match *entry {
            (known, size) if known == datatype && size != DERIVED => size,
            _ => query(library, datatype, entry),
        };
        count.saturating_mul(size)
    }
}

#[inline(never)]
fn query(library: &Library, datatype: Handle, entry: &mut (Handle, u64)) -> u64 {
    let size = library.type_size(datatype);
    if is_predefined(library, datatype) {
        *entry = (datatype, size);
    }
    size
}

/// `MPI_Type_get_envelope` would tell, but it is an error on a type with large counts.
#[inline]
fn is_predefined(library: &Library, datatype: Handle) -> bool {
    match library.abi.family {
        Family::Mpich => datatype >> 30 == 1,
        Family::Standard => datatype < 4096,
        // Open MPI's predefined types are variables, in the library or copied into the program. Derived
        // ones are on the heap.
        Family::OpenMpi => loader::is_static(datatype),
    }
}
