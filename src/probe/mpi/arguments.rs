//! A call's arguments by their meaning, whatever the language and the interface.

use super::Handle;
use super::abi::Family;
use super::library::{Kind, Library};
use crate::entry::{Binding, Frame, Symbol};
use crate::model::mpi::{Function, Mode, Shape};
use std::sync::OnceLock;

#[derive(Clone, Copy)]
pub struct Arguments {
    pub frame: Frame,
    pub symbol: &'static Symbol,
    pub library: &'static Library,
    /// A function like the symbol's, where that is a constant and the call is C's with `int` counts.
    in_plain_c: Option<&'static Function>,
}

/// Reads element `index` of what the program, or MPI, has passed by address. Null gives the default.
#[inline(always)]
pub fn read<T: Default>(address: usize, index: usize) -> T {
    if address == 0 {
        return T::default();
    }
    // SAFETY: this is the probe's one read of the program's memory. It is used only for what the
    // standard has MPI itself read or write in the same call, and `T` is a plain number.
    unsafe { (address as *const T).add(index).read_unaligned() }
}

/// Fortran's special values are addresses of variables. Some MPIs export the variable, and others a
/// pointer to it that they set later.
struct Special {
    addresses: Vec<usize>,
    pointers: Vec<usize>,
}

impl Special {
    fn find(
        library: &Library,
        variables: &[&std::ffi::CStr],
        pointers: &[&std::ffi::CStr],
    ) -> Self {
        let find = |names: &[&std::ffi::CStr]| {
            names.iter().filter_map(|name| library.variable(name)).collect()
        };
        Self { addresses: find(variables), pointers: find(pointers) }
    }

    fn is(&self, address: usize) -> bool {
        self.addresses.contains(&address)
            || self.pointers.iter().any(|pointer| read::<usize>(*pointer, 0) == address)
    }
}

impl Arguments {
    #[inline(always)]
    pub fn new(
        frame: Frame,
        symbol: &'static Symbol,
        library: &'static Library,
        in_plain_c: Option<&'static Function>,
    ) -> Self {
        Self { frame, symbol, library, in_plain_c }
    }

    /// A copy for a function that is not inlined. The original then never has to be in memory, where
    /// its constants would be lost to the compiler.
    #[inline(always)]
    pub fn in_general(self) -> Self {
        Self { in_plain_c: None, ..self }
    }

    #[inline(always)]
    pub fn shape(self) -> Shape {
        self.function().shape
    }

    #[inline(always)]
    pub fn mode(self) -> Mode {
        self.function().mode
    }

    #[inline(always)]
    pub fn function(self) -> &'static Function {
        self.in_plain_c.unwrap_or(self.symbol.function)
    }

    #[inline(always)]
    pub fn is_fortran(self) -> bool {
        self.in_plain_c.is_none() && self.symbol.binding != Binding::C
    }

    /// How many words to pass on. Fortran adds its error code, and the lengths of up to two strings.
    #[inline(always)]
    pub fn words(self) -> usize {
        usize::from(self.function().arguments) + if self.is_fortran() { 3 } else { 0 }
    }

    #[inline(always)]
    pub fn last(self) -> u8 {
        self.function().arguments - 1
    }

    #[inline(always)]
    pub fn address(self, place: u8) -> usize {
        self.frame.word(place.into())
    }

    #[inline(always)]
    pub fn int(self, place: u8) -> i32 {
        if self.is_fortran() { self.int_at(place, 0) } else { self.address(place) as i32 }
    }

    /// An element of an array, or what MPI has put in a result.
    #[inline(always)]
    pub fn int_at(self, place: u8, index: usize) -> i32 {
        read(self.address(place), index)
    }

    #[inline(always)]
    pub fn count(self, place: u8) -> u64 {
        if self.in_plain_c.is_none() && self.symbol.has_large_counts {
            self.large_count(place)
        } else {
            self.int(place).max(0) as u64
        }
    }

    #[inline(always)]
    pub fn large_count(self, place: u8) -> u64 {
        (if self.is_fortran() { read(self.address(place), 0) } else { self.address(place) as i64 })
            .max(0) as u64
    }

    #[inline]
    pub fn count_at(self, place: u8, index: usize) -> u64 {
        let count = if self.symbol.has_large_counts {
            read(self.address(place), index)
        } else {
            i64::from(self.int_at(place, index))
        };
        count.max(0) as u64
    }

    #[inline(always)]
    pub fn handle(self, place: u8, kind: Kind) -> Handle {
        match self.library.abi.family {
            _ if self.is_fortran() => self.handle_at(place, 0, kind),
            Family::Mpich => self.address(place) as u32 as Handle,
            _ => self.address(place),
        }
    }

    #[inline(always)]
    pub fn handle_at(self, place: u8, index: usize, kind: Kind) -> Handle {
        match self.library.abi.family {
            Family::Mpich => self.int_at(place, index) as u32 as Handle,
            _ if self.is_fortran() => {
                self.library.handle_from_fortran(kind, self.int_at(place, index))
            }
            _ => read(self.address(place), index),
        }
    }

    /// Enough of a request's handle to see whether it changes, without asking MPI about it.
    #[inline]
    pub fn request_word(self, place: u8, index: usize) -> i32 {
        let is_pointer = !self.is_fortran() && self.library.abi.family != Family::Mpich;
        self.int_at(place, if is_pointer { 2 * index } else { index })
    }

    /// The handle that the call has put in its last argument.
    #[inline(always)]
    pub fn new_handle(self, kind: Kind) -> Handle {
        self.handle_at(self.last(), 0, kind)
    }

    pub fn is_in_place(self, place: u8) -> bool {
        static IN_PLACE: OnceLock<Special> = OnceLock::new();
        let find = || {
            Special::find(
                self.library,
                &[c"mpi_fortran_in_place_", c"MPIR_F08_MPI_IN_PLACE"],
                &[c"MPIR_F_MPI_IN_PLACE"],
            )
        };
        match self.symbol.binding {
            Binding::C => self.address(place) == self.library.abi.in_place,
            Binding::Fortran2008Descriptors => {
                IN_PLACE.get_or_init(find).is(read(self.address(place), 0))
            }
            _ => IN_PLACE.get_or_init(find).is(self.address(place)),
        }
    }

    #[inline(always)]
    pub fn ignores_status(self, place: u8) -> bool {
        static IGNORE: OnceLock<Special> = OnceLock::new();
        if !self.is_fortran() {
            return self.address(place) == self.library.abi.ignored_status;
        }
        let variables = [c"MPIR_F08_MPI_STATUS_IGNORE_OBJ", c"MPIR_F08_MPI_STATUSES_IGNORE_OBJ"];
        let pointers = [
            c"MPI_F_STATUS_IGNORE",
            c"MPI_F_STATUSES_IGNORE",
            c"MPI_F08_STATUS_IGNORE",
            c"MPI_F08_STATUSES_IGNORE",
        ];
        IGNORE
            .get_or_init(|| Special::find(self.library, &variables, &pointers))
            .is(self.address(place))
    }

    /// Fortran's `MPI_Init` has no `argc` and `argv`.
    #[inline(always)]
    fn error_place(self) -> u8 {
        self.function().arguments - if matches!(self.shape(), Shape::Init) { 2 } else { 0 }
    }

    #[inline(always)]
    fn has_error_argument(self) -> bool {
        self.is_fortran() && !matches!(self.shape(), Shape::Control)
    }

    /// `mpi_f08` lets a program leave the error code out.
    #[inline(always)]
    pub fn ask_for_error_code(self, spare: &mut i32) {
        if self.has_error_argument() && self.address(self.error_place()) == 0 {
            *spare = 0;
            self.frame.replace(self.error_place().into(), std::ptr::from_mut(spare) as usize);
        }
    }

    #[inline(always)]
    pub fn error_code(self, returned: usize) -> i32 {
        match self.is_fortran() {
            _ if self.has_error_argument() => self.int_at(self.error_place(), 0),
            true => 0,
            false => returned as i32,
        }
    }
}
