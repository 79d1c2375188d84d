//! The functions of `include/rankspan_upc.upc`, if the program was linked with it.
//!
//! The references are weak, which stable Rust cannot say. Unlike `dlsym`, they make the linker export
//! the functions from the program, so it needs no `-rdynamic`.

use crate::buffer::local::ThreadRank;
use std::ffi::c_int;

type Number = extern "C" fn() -> c_int;
type ThreadOf = unsafe extern "C" fn(usize) -> c_int;

macro_rules! weak {
    ($($name:ident: $type:ty;)*) => {$(
        #[unsafe(naked)]
        extern "C" fn $name() -> Option<$type> {
            #[cfg(target_arch = "x86_64")]
            std::arch::naked_asm!(
                concat!(".weak ", stringify!($name)),
                concat!("mov rax, [rip + ", stringify!($name), "@GOTPCREL]"),
                "ret",
            );
            #[cfg(target_arch = "aarch64")]
            std::arch::naked_asm!(
                concat!(".weak ", stringify!($name)),
                concat!("adrp x0, :got:", stringify!($name)),
                concat!("ldr x0, [x0, :got_lo12:", stringify!($name), "]"),
                "ret",
            );
        }
    )*};
}

weak! {
    rankspan_upc_mythread: Number;
    rankspan_upc_threads: Number;
    rankspan_upc_threadof: ThreadOf;
}

#[derive(Clone, Copy)]
pub struct Adapter {
    pub thread_rank: ThreadRank,
    thread_of: ThreadOf,
}

impl Adapter {
    pub fn of_this_thread() -> Option<Self> {
        let rank = rankspan_upc_mythread()?().try_into().ok()?;
        let world_size = rankspan_upc_threads()?().try_into().ok()?;
        Some(Self {
            thread_rank: ThreadRank { rank, world_size },
            thread_of: rankspan_upc_threadof()?,
        })
    }

    /// # Safety
    /// `address` is null, or that of a pointer-to-shared.
    #[inline]
    pub unsafe fn thread_of(self, address: usize) -> Option<u32> {
        // SAFETY: the caller's promise.
        let thread = (address != 0).then(|| unsafe { (self.thread_of)(address) })?;
        thread.try_into().ok().filter(|thread| *thread < self.thread_rank.world_size)
    }
}
