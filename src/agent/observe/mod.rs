//! Reads what does not pass through the rings: counters, open calls, and the kernel's view of a process.

pub mod counters;
mod deductions;
mod polling;
pub mod resources;
pub mod suspension;
pub mod waits;
