//! What the kernel says of other processes.

pub mod pid;
pub mod resources;
pub mod scheduling;
