//! GASP's five functions, as C calls them.

use super::variadic::VaList;
use super::{Context, Notification};
use crate::buffer::thread_state;
use crate::foreign::{bytes, guarded};
use std::arch::naked_asm;
use std::cell::RefCell;
use std::ffi::{c_char, c_int, c_uint};

/// GASP gives a context to one thread. It is borrowed during an event, so that the events which the
/// adapter or a signal handler may raise meanwhile are passed over.
type Handle = Option<&'static RefCell<Context>>;

/// Exports each function under a second name too, for `overrides.rs`.
macro_rules! export {
    ($($($name:ident)* => $target:path;)*) => {$($(
        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        extern "C" fn $name() {
            #[cfg(target_arch = "x86_64")]
            naked_asm!("jmp {}", sym $target);
            #[cfg(target_arch = "aarch64")]
            naked_asm!("b {}", sym $target);
        }
    )*)*};
}

export! {
    gasp_init rankspan_gasp_init => init;
    gasp_event_notify rankspan_gasp_event_notify => notify_variadic;
    gasp_event_notifyVA rankspan_gasp_event_notifyVA => notify;
    gasp_control rankspan_gasp_control => control;
    gasp_create_event rankspan_gasp_create_event => create_event;
}

#[inline(always)]
fn with<T>(handle: Handle, work: impl FnOnce(&mut Context) -> T) -> Option<T> {
    guarded(
        #[inline(always)]
        || Some(work(&mut *handle?.try_borrow_mut().ok()?)),
    )
}

/// `gasp_init`. Its further arguments, the program's `argc` and `argv`, are left as they are.
extern "C" fn init(model: c_int) -> Handle {
    guarded(|| {
        Some(&*Box::leak(Box::new(RefCell::new(thread_state::preserve(|| Context::new(model))))))
    })
}

unsafe extern "C" fn notify(
    handle: Handle,
    tag: c_uint,
    kind: c_int,
    file: *const c_char,
    line: c_int,
    _column: c_int,
    arguments: &VaList,
) {
    with(
        handle,
        #[inline(always)]
        |context| context.notify(tag, kind, &Notification { file, line, arguments }),
    );
}

extern "C" fn control(handle: Handle, on: c_int) -> c_int {
    with(handle, |context| std::mem::replace(&mut context.is_on, on != 0)).unwrap_or(false).into()
}

unsafe extern "C" fn create_event(
    handle: Handle,
    name: *const c_char,
    format: *const c_char,
) -> c_uint {
    // SAFETY: GASP passes strings or null, and they are copied.
    let (name, format) = unsafe { (bytes(name), bytes(format)) };
    with(handle, |context| thread_state::preserve(|| context.user_events.create(name, format)))
        .unwrap_or(0)
}

/// Does `va_start` after six integer arguments, and passes the list on as a seventh.
#[unsafe(naked)]
extern "C" fn notify_variadic() {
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
        sym notify,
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
        sym notify,
    );
}
