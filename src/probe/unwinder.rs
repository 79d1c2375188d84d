//! Finds the unwinder when it is first needed, as glibc does, so that the probe links to libc alone.
//!
//! A preloaded library that named `libgcc_s` would bring the system's in ahead of a newer one that the
//! program's libraries need. A copy of our own could not take part in a C++ exception's unwinding.

use crate::loader::Scope;
use std::ffi::CStr;

fn find(name: &CStr) -> extern "C-unwind" fn(usize, usize, usize) -> usize {
    let found = Scope::GLOBAL.find(name).or_else(|| Scope::load(c"libgcc_s.so.1")?.find(name));
    // Only a panic of ours can come here without an unwinder, and that cannot be caught then.
    let address = found.unwrap_or_else(|| std::process::abort());
    // SAFETY: each of these functions takes at most three words, and gives at most one. In both
    // calling conventions, surplus ones are harmless.
    unsafe { std::mem::transmute(address) }
}

/// Gives each function a definition that only this library sees.
macro_rules! forward {
    ($($name:ident)*) => {$(
        #[allow(non_snake_case)]
        extern "C-unwind" fn $name(first: usize, second: usize, third: usize) -> usize {
            const NAME: &CStr = match CStr::from_bytes_with_nul(concat!(stringify!($name), "\0").as_bytes()) {
                Ok(name) => name,
                Err(_) => unreachable!(),
            };
            find(NAME)(first, second, third)
        }

        std::arch::global_asm!(
            ".pushsection .text",
            ".balign 4",
            concat!(".globl ", stringify!($name)),
            concat!(".hidden ", stringify!($name)),
            concat!(stringify!($name), ": ", jump!(), " {}"),
            ".popsection",
            sym $name,
        );
    )*};
}

#[cfg(target_arch = "x86_64")]
macro_rules! jump {
    () => {
        "jmp"
    };
}
#[cfg(target_arch = "aarch64")]
macro_rules! jump {
    () => {
        "b"
    };
}

forward! {
    _Unwind_Backtrace _Unwind_DeleteException _Unwind_FindEnclosingFunction _Unwind_GetCFA
    _Unwind_GetDataRelBase _Unwind_GetIP _Unwind_GetIPInfo _Unwind_GetLanguageSpecificData
    _Unwind_GetRegionStart _Unwind_GetTextRelBase _Unwind_RaiseException _Unwind_Resume
    _Unwind_SetGR _Unwind_SetIP
}
