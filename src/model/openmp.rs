//! The names of OpenMP's operations.

/// A parallel region, on the thread that has started it.
#[allow(dead_code, reason = "only the probe needs it")]
pub const PARALLEL: &str = "omp parallel";
/// The mean time for which the threads of one parallel region have waited.
pub const BARRIER: &str = "omp barrier";
/// The time on one thread, and outside the runtime, before a parallel region.
pub const SERIAL: &str = "omp serial";
