//! What the kernel says of other processes.

pub mod exits;
pub mod pid;
pub mod resources;
pub mod scheduling;
pub mod threads;
pub mod topology;

use std::io::{self, Read};

/// A file of the kernel's as text. Those state no size, and `fs::read` would take many small reads.
pub fn read(path: impl AsRef<std::path::Path>) -> io::Result<String> {
    let mut bytes = Vec::with_capacity(4096);
    std::fs::File::open(path)?.take(u64::MAX).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into())
}
