//! Remembers what the masks say of one use of a macro. A layer's `enabled` would cost twice as much.

use crate::buffer::{SiteDescription, local, masks};
use crate::layer;
use crate::model::{Operation, Place, Runtime, table};
use std::sync::atomic::{AtomicPtr, AtomicU64, Ordering};

/// The layer's targets, so that any other is an error when the macro is compiled.
#[allow(non_upper_case_globals, missing_docs, reason = "they are spelt as targets are")]
pub mod runtimes {
    use super::Runtime;

    pub const gasnet: Runtime = Runtime::Gasnet;
    pub const mpich: Runtime = Runtime::Mpich;
    pub const gasp: Runtime = Runtime::Upc;
    pub const picl: Runtime = Runtime::Picl;
    pub const mpi: Runtime = Runtime::Mpi;
}

/// See [`masks::generation`]. It is the buffer's, if there is one, before any gate has an answer.
static GENERATION: AtomicPtr<AtomicU64> =
    AtomicPtr::new((&raw const masks::EARLY_GENERATION).cast_mut());

/// Caches whether the masks admit one use of a macro.
pub struct Gate {
    /// The last generation of the masks that excluded the event.
    shut_in: AtomicU64,
    open_in: AtomicU64,
    runtime: Runtime,
    class: &'static str,
    name: &'static str,
    level: tracing::Level,
    counted: bool,
}

impl Gate {
    /// A gate that has not looked at the masks yet.
    pub const fn new(
        runtime: Runtime,
        class: &'static str,
        name: &'static str,
        level: tracing::Level,
        counted: bool,
    ) -> Self {
        Self {
            shut_in: AtomicU64::new(0),
            open_in: AtomicU64::new(0),
            runtime,
            class,
            name,
            level,
            counted,
        }
    }

    /// Whether either mask admits the event.
    #[inline(always)]
    pub fn is_open(&self) -> bool {
        // SAFETY: it only ever holds the address of a static.
        let now = unsafe { &*GENERATION.load(Ordering::Relaxed) }.load(Ordering::Relaxed);
        self.shut_in.load(Ordering::Relaxed) != now
            && (self.open_in.load(Ordering::Relaxed) == now || self.ask())
    }

    #[cold]
    fn ask(&self) -> bool {
        local::writer();
        let generation = masks::generation();
        GENERATION.store(std::ptr::from_ref(generation).cast_mut(), Ordering::Relaxed);
        // The generation is read before the masks, so that a mask that changes meanwhile is not missed.
        let now = generation.load(Ordering::Acquire);
        let Self { runtime, class, name, counted, .. } = *self;
        let category = table::category(runtime, Some(class), name);
        let operation =
            Operation { name: name.into(), runtime, category, class: Some(class.into()) };
        let level = layer::level_of(self.level);
        let site =
            SiteDescription { counted, ..SiteDescription::new(operation, Place::Unknown, level) };
        let is_open = masks::selection().wants(&site);
        if is_open { &self.open_in } else { &self.shut_in }.store(now, Ordering::Relaxed);
        is_open
    }
}
