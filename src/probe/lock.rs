//! A lock that costs nothing unless MPI lets several threads in at once.

use std::cell::UnsafeCell;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{Mutex, PoisonError};

static CONCURRENT: AtomicBool = AtomicBool::new(true);

/// Says whether MPI calls may overlap. Until this is called they may.
pub fn set_concurrent(concurrent: bool) {
    CONCURRENT.store(concurrent, Ordering::Relaxed);
}

/// State that is used only within MPI calls.
pub struct Guarded<T> {
    mutex: Mutex<()>,
    value: UnsafeCell<T>,
}

// SAFETY: see `with`.
unsafe impl<T: Send> Sync for Guarded<T> {}

impl<T> Guarded<T> {
    pub const fn new(value: T) -> Self {
        Self { mutex: Mutex::new(()), value: UnsafeCell::new(value) }
    }

    /// `work` must not come back to the same value.
    #[inline(always)]
    pub fn with<R>(&self, work: impl FnOnce(&mut T) -> R) -> R {
        let concurrent = CONCURRENT.load(Ordering::Relaxed);
        let _held = concurrent.then(|| self.mutex.lock().unwrap_or_else(PoisonError::into_inner));
        // SAFETY: this spares two atomic operations a use. Either the mutex is held, or the program
        // has promised MPI to make one call at a time, and we are within that call.
        work(unsafe { &mut *self.value.get() })
    }
}

/// Adds one to a count that is used only within MPI calls, and gives what it was.
#[inline(always)]
pub fn count_up(count: &AtomicU32) -> u32 {
    if CONCURRENT.load(Ordering::Relaxed) {
        return count.fetch_add(1, Ordering::Relaxed);
    }
    let before = count.load(Ordering::Relaxed);
    count.store(before.wrapping_add(1), Ordering::Relaxed);
    before
}
