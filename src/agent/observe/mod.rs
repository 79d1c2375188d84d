//! Reads what does not pass through the rings: counters, open calls, and the kernel's view of a process.

pub mod allocation;
pub mod counters;
mod deductions;
mod memory;
mod polling;
pub mod resources;
pub mod suspension;
mod time_classes;
pub mod waits;
pub mod work;
mod workers;
