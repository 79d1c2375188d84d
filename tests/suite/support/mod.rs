//! What the tests share.

pub mod backends;
pub mod cluster;
pub mod folder;
pub mod imports;
pub mod job;
pub mod linked;
pub mod mpi;
pub mod receiver;
mod sandbox;
pub mod scenario;
pub mod tcp_proxy;
mod telemetry;
mod watchdog;

pub use sandbox::{Finished, Sandbox, example_program, example_traces, repository};
pub use telemetry::{Span, Telemetry};

use std::time::{Duration, Instant};

/// Polls until `attempt` gives something. The limit is generous: it only turns a hang into a failure.
pub fn eventually<T>(what: &str, mut attempt: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + Duration::from_secs(120);
    loop {
        if let Some(found) = attempt() {
            return found;
        }
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(50));
    }
}

pub fn unix_ns() -> u64 {
    std::time::UNIX_EPOCH.elapsed().unwrap().as_nanos() as u64
}
