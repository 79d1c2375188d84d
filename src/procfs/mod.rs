//! What the kernel says of other processes.

pub mod exits;
pub mod pid;
pub mod resources;
pub mod scheduling;
pub mod threads;
pub mod topology;
