//! A lock that costs no atomic operation for as long as only one thread has made MPI calls.
//!
//! It is a biased lock. Each thread has a [`Key`]. The first key opens every [`Guarded`] value
//! directly, until a second is made. From then on all keys take the value's mutex.

use std::cell::UnsafeCell;
use std::ffi::c_long;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering, compiler_fence};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

unsafe extern "C" {
    fn syscall(number: c_long, ...) -> c_long;
}

/// Set once there is a second key.
static IS_SHARED: AtomicBool = AtomicBool::new(false);
/// Set while the first key is using a value without its mutex.
static IS_BYPASSING: AtomicBool = AtomicBool::new(false);

/// Using a value borrows the key mutably, so a thread cannot come back to a value that it is using.
pub struct Key {
    is_first: bool,
}

impl Key {
    pub fn new() -> Self {
        static HAS_FIRST: AtomicBool = AtomicBool::new(false);
        static REVOKED: std::sync::Once = std::sync::Once::new();
        let is_first = !HAS_FIRST.swap(true, Ordering::Relaxed);
        if !is_first {
            REVOKED.call_once(revoke_bias);
        }
        Self { is_first }
    }
}

/// Returns once the first key has left any value that it was using, and will see `IS_SHARED`.
fn revoke_bias() {
    const MEMBARRIER: c_long = if cfg!(target_arch = "x86_64") { 324 } else { 283 };
    const ON_OWN_THREADS: c_long = 1 << 3;
    const REGISTER: c_long = 1 << 4;
    IS_SHARED.store(true, Ordering::SeqCst);
    // This puts a full fence into every thread, where `Guarded::with` has only the compiler's.
    // SAFETY: the system call takes no pointer.
    let fence =
        |command: c_long| unsafe { syscall(MEMBARRIER, command, 0 as c_long, 0 as c_long) } == 0;
    if !(fence(REGISTER) && fence(ON_OWN_THREADS)) {
        // Where that is forbidden: every core has drained its stores long before this has passed.
        std::thread::sleep(Duration::from_millis(10));
    }
    // Answers the release store in `Guarded::with`.
    while IS_BYPASSING.load(Ordering::Acquire) {
        std::thread::yield_now();
    }
}

pub struct Guarded<T> {
    mutex: Mutex<()>,
    value: UnsafeCell<T>,
}

// SAFETY: `with` lets one thread at a time reach the value.
unsafe impl<T: Send> Sync for Guarded<T> {}

/// Ends a bypass, also when `work` panics.
struct Bypass;

impl Drop for Bypass {
    #[inline(always)]
    fn drop(&mut self) {
        IS_BYPASSING.store(false, Ordering::Release);
    }
}

impl<T> Guarded<T> {
    pub const fn new(value: T) -> Self {
        Self { mutex: Mutex::new(()), value: UnsafeCell::new(value) }
    }

    #[inline(always)]
    pub fn with<R>(&self, key: &mut Key, work: impl FnOnce(&mut T) -> R) -> R {
        let _bypass = key.is_first.then(|| {
            IS_BYPASSING.store(true, Ordering::Relaxed);
            compiler_fence(Ordering::SeqCst);
            Bypass
        });
        let is_shared = IS_SHARED.load(Ordering::Relaxed);
        let _held = is_shared.then(|| self.mutex.lock().unwrap_or_else(PoisonError::into_inner));
        // SAFETY: this spares two atomic operations a use. Either the mutex is held, or this is the
        // first key and it has announced its bypass, for whose end the maker of a second key waits.
        work(unsafe { &mut *self.value.get() })
    }
}

/// Adds one to a count, and gives what it was. One addition may be lost at the moment when a second
/// thread makes its first MPI call.
#[inline(always)]
pub fn count_up(count: &AtomicU32) -> u32 {
    if IS_SHARED.load(Ordering::Relaxed) {
        return count.fetch_add(1, Ordering::Relaxed);
    }
    let before = count.load(Ordering::Relaxed);
    count.store(before.wrapping_add(1), Ordering::Relaxed);
    before
}
