//! `--when-full wait`: the writer keeps within half a ring of the agent, for as long as there is one.

use super::Writer;
use crate::buffer::{layout::Word, ring::Ring, system, thread_state::Errno};
use std::time::Duration;

/// The writer stops waiting for an agent whose heartbeat is older than this.
const HEARTBEAT_TIMEOUT: Duration = Duration::from_secs(3);
const POLL_INTERVAL: Duration = Duration::from_micros(200);

impl Writer<'_> {
    /// Waits for room for a record. Returns the head at which the writer must check again.
    #[inline]
    pub(super) fn wait_for_record(&self) -> u64 {
        self.wait_for_room(self.buffer.record_ring(), &self.buffer.tables.checkpoint.free_records)
    }

    pub(super) fn wait_for_mark(&self) {
        self.wait_for_room(self.buffer.mark_ring(), &self.buffer.tables.checkpoint.free_marks);
    }

    #[inline]
    fn wait_for_room(&self, ring: Ring<'_>, free: &Word) -> u64 {
        let tables = self.buffer.tables;
        if tables.settings.waits.get() == 0 {
            return u64::MAX;
        }
        let (head, half) = (ring.head.get(), ring.slots.len() as u64 / 2);
        loop {
            // Pairs with the agent's release store, which follows its reading of the slots before that
            // position.
            let limit = free.acquire().saturating_add(half);
            if head < limit {
                return limit;
            }
            // A heartbeat in the future is corrupt, and must not hold up the job either.
            let silence = system::monotonic_ns().abs_diff(tables.checkpoint.heartbeat.get());
            if Duration::from_nanos(silence) > HEARTBEAT_TIMEOUT {
                return head.saturating_add(half / 8);
            }
            Errno::of_this_thread().preserve(|| std::thread::sleep(POLL_INTERVAL));
        }
    }
}
