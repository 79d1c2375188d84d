//! Defines the functions that `std` takes from a new glibc and that 2.28 lacks, for this library alone.
//! `build/glibc.rs` sees to those that 2.28 has under an older version.

use std::ffi::{c_int, c_long, c_void};

unsafe extern "C" {
    fn syscall(number: c_long, ...) -> c_long;
}

const NEWFSTATAT: c_long = if cfg!(target_arch = "x86_64") { 262 } else { 79 };
const WORKING_FOLDER: c_int = -100;
const NO_FOLLOW: c_int = 0x100;
const EMPTY_PATH: c_int = 0x1000;

/// # Safety
/// `path` ends in a NUL, and `out` has room for a `struct stat`. The same holds for the others here.
unsafe extern "C" fn fstatat64(
    folder: c_int,
    path: *const c_void,
    out: *mut c_void,
    flags: c_int,
) -> c_int {
    // SAFETY: the caller's promise. On both supported machines glibc's structure is the kernel's.
    unsafe { syscall(NEWFSTATAT, c_long::from(folder), path, out, c_long::from(flags)) as c_int }
}

unsafe extern "C" fn stat64(path: *const c_void, out: *mut c_void) -> c_int {
    // SAFETY: the caller's promise.
    unsafe { fstatat64(WORKING_FOLDER, path, out, 0) }
}

unsafe extern "C" fn lstat64(path: *const c_void, out: *mut c_void) -> c_int {
    // SAFETY: the caller's promise.
    unsafe { fstatat64(WORKING_FOLDER, path, out, NO_FOLLOW) }
}

unsafe extern "C" fn fstat64(descriptor: c_int, out: *mut c_void) -> c_int {
    // SAFETY: the caller's promise.
    unsafe { fstatat64(descriptor, c"".as_ptr().cast(), out, EMPTY_PATH) }
}

macro_rules! define_hidden {
    ($jump:literal: $($name:ident)*) => {$(
        std::arch::global_asm!(
            ".pushsection .text",
            ".balign 4",
            concat!(".globl ", stringify!($name)),
            concat!(".hidden ", stringify!($name)),
            concat!(stringify!($name), ": ", $jump, " {}"),
            ".popsection",
            sym $name,
        );
    )*};
}

#[cfg(target_arch = "x86_64")]
define_hidden!("jmp": fstatat64 stat64 lstat64 fstat64);
#[cfg(target_arch = "aarch64")]
define_hidden!("b": fstatat64 stat64 lstat64 fstat64);
