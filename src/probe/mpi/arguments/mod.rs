//! A call's arguments by their meaning, whatever the language and the interface.
//!
//! This is the only module that reads the program's memory. A safe method takes the place and the
//! length of what it reads from the function's shape, and panics if the shape has no such thing. So it
//! reads only what the standard has MPI itself read or write in the same call.

mod results;
mod special;
mod status;

pub use status::Status;

use super::Handle;
use super::abi::Family;
use super::library::{Kind, Library};
use crate::frame::Frame;
use crate::model::mpi::{Function, Mode, Shape};
use crate::mpi::symbol::{Binding, Symbol};

#[derive(Clone, Copy)]
pub struct Arguments {
    frame: Frame,
    pub symbol: &'static Symbol,
    pub library: &'static Library,
    /// In a specialized interceptor: a constant function with the same shape as the symbol's. The call
    /// is then C's, with `int` counts.
    specialized_for: Option<&'static Function>,
}

/// Reads element `index` of what the program, or MPI, has passed by address. Null gives the default.
///
/// # Safety
/// `address` is null or has that many elements of `T`, which is a plain number or an array of those.
#[inline(always)]
unsafe fn read<T: Default>(address: usize, index: usize) -> T {
    if address == 0 {
        return T::default();
    }
    // SAFETY: the caller's promise.
    unsafe { (address as *const T).add(index).read_unaligned() }
}

impl Arguments {
    /// # Safety
    /// `frame` is that of a call of `symbol` under `library`, which outlasts this value and its copies.
    #[inline(always)]
    pub unsafe fn new(
        frame: Frame,
        symbol: &'static Symbol,
        library: &'static Library,
        specialized_for: Option<&'static Function>,
    ) -> Self {
        Self { frame, symbol, library, specialized_for }
    }

    /// A copy for a function that is not inlined. The original then never has to be in memory, where
    /// its constants would be lost to the compiler.
    #[inline(always)]
    pub fn unspecialized(self) -> Self {
        Self { specialized_for: None, ..self }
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
        self.specialized_for.unwrap_or(self.symbol.function)
    }

    #[inline(always)]
    pub fn is_fortran(self) -> bool {
        self.specialized_for.is_none() && self.symbol.binding != Binding::C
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
    fn word(self, position: u8) -> usize {
        self.frame.word(position.into())
    }

    /// An argument that C passes by value and Fortran by reference. `T` is no wider than it is.
    #[inline(always)]
    fn by_reference<T: Default>(self, position: u8) -> T {
        assert!(self.symbol.scalars >> position & 1 != 0, "bug: argument {position} is no scalar");
        // SAFETY: the table says that the argument is one number.
        unsafe { read(self.word(position), 0) }
    }

    #[inline(always)]
    pub fn int(self, position: u8) -> i32 {
        if self.is_fortran() { self.by_reference(position) } else { self.word(position) as i32 }
    }

    /// A count of elements, which a large-count function takes in 64 bits.
    #[inline(always)]
    pub fn count(self, position: u8) -> u64 {
        let is_large = self.specialized_for.is_none() && self.symbol.has_large_counts;
        // The elements of a partition are always counted in 64 bits.
        let is_large = is_large || (matches!(self.shape(), Shape::Partitioned(_)) && position == 2);
        let count = match (is_large, self.is_fortran()) {
            (true, true) => self.by_reference(position),
            (true, false) => self.word(position) as i64,
            (false, _) => self.int(position).into(),
        };
        count.max(0) as u64
    }

    #[inline(always)]
    pub fn handle(self, position: u8, kind: Kind) -> Handle {
        match self.library.abi.family {
            _ if self.is_fortran() => self.library.handle_from_fortran(kind, self.int(position)),
            Family::Mpich => self.word(position) as u32 as Handle,
            _ => self.word(position),
        }
    }

    /// # Safety
    /// The argument is an array of counts with more than `index` elements.
    #[inline]
    pub unsafe fn count_at(self, position: u8, index: usize) -> u64 {
        // SAFETY: the caller's promise, and the symbol says how wide a count is.
        let count = unsafe {
            match self.symbol.has_large_counts {
                true => read(self.word(position), index),
                false => i64::from(read::<i32>(self.word(position), index)),
            }
        };
        count.max(0) as u64
    }

    /// # Safety
    /// The argument is an array of handles of this kind with more than `index` elements.
    #[inline(always)]
    pub unsafe fn handle_at(self, position: u8, index: usize, kind: Kind) -> Handle {
        // SAFETY: the caller's promise. A handle is a pointer in C, except with MPICH's interface.
        unsafe {
            match self.has_pointer_handles() {
                true => read(self.word(position), index),
                false => self.library.handle_from_fortran(kind, read(self.word(position), index)),
            }
        }
    }

    #[inline(always)]
    fn has_pointer_handles(self) -> bool {
        !self.is_fortran() && self.library.abi.family != Family::Mpich
    }

    /// Fortran's `MPI_Init` has no `argc` and `argv`.
    #[inline(always)]
    fn error_position(self) -> u8 {
        self.function().arguments - if matches!(self.shape(), Shape::Init) { 2 } else { 0 }
    }

    #[inline(always)]
    fn has_error_argument(self) -> bool {
        self.is_fortran() && !matches!(self.shape(), Shape::Control)
    }

    /// Gives the call `spare` for its error code, which `mpi_f08` lets a program leave out.
    ///
    /// # Safety
    /// `spare` stays where it is, and is not used otherwise, for as long as these arguments are.
    #[inline(always)]
    pub unsafe fn provide_error_code(self, spare: &mut i32) {
        if self.has_error_argument() && self.word(self.error_position()) == 0 {
            *spare = 0;
            // SAFETY: that argument is the address of one integer, and the caller keeps `spare` valid.
            unsafe {
                self.frame.replace(self.error_position().into(), std::ptr::from_mut(spare) as usize)
            };
        }
    }

    #[inline(always)]
    pub fn error_code(self, returned: usize) -> i32 {
        match self.is_fortran() {
            // SAFETY: that argument is the address of one integer.
            _ if self.has_error_argument() => unsafe { read(self.word(self.error_position()), 0) },
            true => 0,
            false => returned as i32,
        }
    }
}
