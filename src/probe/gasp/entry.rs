//! GASP's five functions, as C calls them.

use super::variadic::{self, VaList};
use super::{Context, Notification};
use crate::buffer::thread_state;
use crate::foreign::{bytes, guarded};
use std::arch::naked_asm;
use std::cell::RefCell;
use std::ffi::{c_char, c_int, c_uint};

/// GASP gives a context to one thread. It is borrowed during an event, so that the events which the
/// adapter or a signal handler may raise meanwhile are passed over.
type Handle = Option<&'static RefCell<Context>>;

/// Each is exported under a second name too, for `overrides.rs`.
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
    gasp_event_notify rankspan_gasp_event_notify => variadic::notify;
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

/// The program's arguments follow, and are left as they are.
extern "C" fn init(model: c_int) -> Handle {
    guarded(|| {
        Some(&*Box::leak(Box::new(RefCell::new(thread_state::preserve(|| Context::new(model))))))
    })
}

pub(super) unsafe extern "C" fn notify(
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
