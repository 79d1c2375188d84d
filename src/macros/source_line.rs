//! The line of the user's program on whose behalf a thread is in the runtime.

use super::expansion::ON;
use std::cell::Cell;
use std::marker::PhantomData;

thread_local! {
    static LINE: Cell<Option<(&'static str, u32)>> = const { Cell::new(None) };
    static FREEZES: Cell<usize> = const { Cell::new(0) };
}

/// Keeps its thread's source line as it is, until it is dropped.
#[must_use = "dropping it at once thaws the source line"]
pub struct FrozenSourceLine(PhantomData<*const ()>);

/// The file and line that this thread last gave to [`set_source_line!`](crate::set_source_line).
#[inline]
pub fn source_line() -> Option<(&'static str, u32)> {
    LINE.get()
}

/// Sets the line unless it is frozen.
#[inline]
pub fn set(file: &'static str, line: u32) {
    if FREEZES.get() == 0 {
        LINE.set(Some((file, line)));
    }
}

/// Freezes may nest.
#[inline]
pub fn freeze() -> FrozenSourceLine {
    if ON {
        FREEZES.set(FREEZES.get() + 1);
    }
    FrozenSourceLine(PhantomData)
}

impl Drop for FrozenSourceLine {
    #[inline]
    fn drop(&mut self) {
        if ON {
            FREEZES.set(FREEZES.get() - 1);
        }
    }
}
