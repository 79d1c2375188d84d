//! A crate of its own: `librankspan_gasp.a`, five jumps into the shared library.
//!
//! A runtime's weak stub that is linked into the program beats any shared library's definition.
//! These are linked into the program too, and beat the stubs.

#![no_std]

macro_rules! overrides {
    ($($name:ident)*) => {$(
        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        extern "C" fn $name() {
            #[cfg(target_arch = "x86_64")]
            core::arch::naked_asm!(concat!("jmp [rip + rankspan_", stringify!($name), "@GOTPCREL]"));
            #[cfg(target_arch = "aarch64")]
            core::arch::naked_asm!(concat!("b rankspan_", stringify!($name)));
        }
    )*};
}

overrides!(gasp_init gasp_event_notify gasp_event_notifyVA gasp_control gasp_create_event);
