//! C's variable arguments, which stable Rust can neither take nor read.
//!
//! In both calling conventions a `va_list` is passed as the address of a small structure, and a
//! plain copy of that is a `va_copy`.

use std::arch::naked_asm;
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

    /// As much of the text as fits.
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

/// Does `va_start` after six integer arguments, and passes the list on as a seventh.
#[unsafe(naked)]
pub extern "C" fn notify() {
    // From the stack pointer up: the seventh argument, the list at 8, and the registers at 32. The
    // named arguments have taken all six integer registers, so their 48 bytes stay unused.
    #[cfg(target_arch = "x86_64")]
    naked_asm!(
        ".cfi_startproc",
        "sub rsp, 216",
        ".cfi_adjust_cfa_offset 216",
        "test al, al",
        "jz 2f",
        ".irp n, 0, 1, 2, 3, 4, 5, 6, 7",
        "movups [rsp + 80 + 16 * \\n], xmm\\n",
        ".endr",
        "2:",
        "movabs rax, 0x3000000030",
        "mov [rsp + 8], rax",
        "lea rax, [rsp + 224]",
        "mov [rsp + 16], rax",
        "lea rax, [rsp + 32]",
        "mov [rsp + 24], rax",
        "lea rax, [rsp + 8]",
        "mov [rsp], rax",
        "call {}",
        "add rsp, 216",
        ".cfi_adjust_cfa_offset -216",
        "ret",
        ".cfi_endproc",
        sym super::entry::notify,
    );
    // The frame record, the list at 16, the float registers at 48, and two integer ones at 176.
    #[cfg(target_arch = "aarch64")]
    naked_asm!(
        ".cfi_startproc",
        "stp x29, x30, [sp, -192]!",
        ".cfi_def_cfa_offset 192",
        ".cfi_offset x29, -192",
        ".cfi_offset x30, -184",
        "mov x29, sp",
        "stp q0, q1, [sp, 48]",
        "stp q2, q3, [sp, 80]",
        "stp q4, q5, [sp, 112]",
        "stp q6, q7, [sp, 144]",
        "stp x6, x7, [sp, 176]",
        "add x9, sp, 192",
        "stp x9, x9, [sp, 16]",
        "add x9, sp, 176",
        "str x9, [sp, 32]",
        "mov w9, -16",
        "mov w10, -128",
        "stp w9, w10, [sp, 40]",
        "add x6, sp, 16",
        "bl {}",
        "ldp x29, x30, [sp], 192",
        ".cfi_def_cfa_offset 0",
        ".cfi_restore x29",
        ".cfi_restore x30",
        "ret",
        ".cfi_endproc",
        sym super::entry::notify,
    );
}
