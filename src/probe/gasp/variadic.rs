//! C's variable arguments, which stable Rust can neither take nor read.
//!
//! In both calling conventions a `va_list` is passed as the address of a small structure, and a
//! plain copy of that is a `va_copy`.

use std::ffi::{CStr, c_char, c_int};

#[cfg(target_arch = "x86_64")]
#[derive(Clone)]
#[repr(C)]
pub struct VaList {
    integer_offset: u32,
    float_offset: u32,
    stack: *const usize,
    registers: *const usize,
}

#[cfg(target_arch = "aarch64")]
#[derive(Clone)]
#[repr(C)]
pub struct VaList {
    stack: *const usize,
    integers_end: *const usize,
    floats_end: *const u8,
    integer_offset: i32,
    float_offset: i32,
}

unsafe extern "C" {
    fn vsnprintf(out: *mut u8, size: usize, format: *const c_char, list: &mut VaList) -> c_int;
}

impl VaList {
    /// The next argument. Of an `int`, only the lower half means anything.
    ///
    /// # Safety
    /// There is one, and it is an integer or a pointer.
    #[inline(always)]
    pub unsafe fn word(&mut self) -> usize {
        let offset = self.integer_offset as isize;
        #[cfg(target_arch = "x86_64")]
        let saved = (offset < 48).then(|| self.registers.wrapping_byte_offset(offset));
        #[cfg(target_arch = "aarch64")]
        let saved = (offset < 0).then(|| self.integers_end.wrapping_byte_offset(offset));
        let place = saved.unwrap_or(self.stack);
        match saved {
            Some(_) => self.integer_offset += 8,
            None => self.stack = self.stack.wrapping_add(1),
        }
        // SAFETY: this is where the calling convention has the argument.
        unsafe { place.read() }
    }

    /// Formats the arguments, and returns as much of the text as fits.
    ///
    /// # Safety
    /// The arguments are those that `format` names.
    pub unsafe fn format<'a>(mut self, format: &CStr, room: &'a mut [u8]) -> Option<&'a [u8]> {
        // SAFETY: the caller's promise, and it writes no more than `room` holds.
        let length =
            unsafe { vsnprintf(room.as_mut_ptr(), room.len(), format.as_ptr(), &mut self) };
        room.get(..usize::try_from(length).ok()?.min(room.len().checked_sub(1)?))
    }
}
