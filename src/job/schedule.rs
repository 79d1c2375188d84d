//! When digests are made and read.

use crate::buffer::clock::unix_ns;
use crate::export::pacing::Access;
use std::time::Duration;

const SHORTEST_PERIOD: Duration = Duration::from_secs(4);
/// A small job's digests are looked at this often, so that a stuck rank is seen at once.
const SHORTEST_LOOK: Duration = Duration::from_secs(1);
/// A job waits whenever a node's rank loses its core. So what is costly is repeated only after this
/// many times its cost. News is analysed at once, and further news after a shorter pause.
pub const PAUSE_FACTOR: u32 = 1_000;
pub const NEWS_PAUSE_FACTOR: u32 = 20;

/// It is a power of two, so that nodes which count the job's nodes differently still agree at times.
pub fn period() -> Duration {
    let multiple = Access::Digest.interval().div_duration_f64(SHORTEST_PERIOD).ceil() as u32;
    SHORTEST_PERIOD * multiple.next_power_of_two()
}

/// Counts the periods on the wall clock. All nodes make their digests when it changes, so that their
/// figures compare.
pub fn tick() -> u128 {
    u128::from(unix_ns()) / period().as_nanos()
}

/// The time until the digests should be read next. That is a while after they have been written.
pub fn until_next_look() -> Duration {
    let (interval, delay) = match Access::Digest.interval() <= SHORTEST_LOOK {
        true => (SHORTEST_LOOK, SHORTEST_LOOK / 2),
        false => (period(), period() / 4),
    };
    let passed = (u128::from(unix_ns()) - delay.as_nanos()) % interval.as_nanos();
    interval - Duration::from_nanos(passed as u64)
}
