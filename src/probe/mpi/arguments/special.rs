//! The special addresses that stand for a buffer in place, or for a status that is not wanted.

use super::{Arguments, read};
use crate::model::mpi::Shape;
use crate::mpi::library::Library;
use crate::mpi::symbol::Binding;
use std::ffi::CStr;
use std::sync::OnceLock;

/// In Fortran they are addresses of variables. Some MPIs export the variable, and others a pointer
/// to it that they set later.
struct Special {
    addresses: Vec<usize>,
    pointers: Vec<usize>,
}

impl Special {
    fn find(library: &Library, variables: &[&CStr], pointers: &[&CStr]) -> Self {
        let find =
            |names: &[&CStr]| names.iter().filter_map(|name| library.variable(name)).collect();
        Self { addresses: find(variables), pointers: find(pointers) }
    }

    fn is(&self, address: usize) -> bool {
        // SAFETY: each is a variable of MPI's that holds one pointer.
        let points_there = |pointer: &usize| unsafe { read::<usize>(*pointer, 0) } == address;
        self.addresses.contains(&address) || self.pointers.iter().any(points_there)
    }
}

impl Arguments {
    /// Whether a collective's first buffer is `MPI_IN_PLACE`.
    pub fn is_in_place(self) -> bool {
        static IN_PLACE: OnceLock<Special> = OnceLock::new();
        assert!(matches!(self.shape(), Shape::Collective { .. }));
        let variables = [c"mpi_fortran_in_place_", c"MPIR_F08_MPI_IN_PLACE"];
        let find = || Special::find(self.library, &variables, &[c"MPIR_F_MPI_IN_PLACE"]);
        match self.symbol.binding {
            Binding::C => self.word(0) == self.library.abi.in_place,
            Binding::Fortran2008Descriptors => {
                // SAFETY: the buffer comes as a descriptor, which begins with its address.
                IN_PLACE.get_or_init(find).is(unsafe { read(self.word(0), 0) })
            }
            _ => IN_PLACE.get_or_init(find).is(self.word(0)),
        }
    }

    #[inline(always)]
    pub(super) fn ignores_status(self) -> bool {
        static IGNORE: OnceLock<Special> = OnceLock::new();
        if !self.is_fortran() {
            return self.word(self.last()) == self.library.abi.ignored_status;
        }
        let variables = [c"MPIR_F08_MPI_STATUS_IGNORE_OBJ", c"MPIR_F08_MPI_STATUSES_IGNORE_OBJ"];
        let pointers = [
            c"MPI_F_STATUS_IGNORE",
            c"MPI_F_STATUSES_IGNORE",
            c"MPI_F08_STATUS_IGNORE",
            c"MPI_F08_STATUSES_IGNORE",
        ];
        let special = IGNORE.get_or_init(|| Special::find(self.library, &variables, &pointers));
        special.is(self.word(self.last()))
    }
}
