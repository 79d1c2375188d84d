//! The counters that make metrics exact.

use super::Writer;
use crate::buffer::Site;
use crate::buffer::layout::{Extremes, PEERS, Peer};
use crate::model::{Direction, histogram};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

/// How many entries of the peer table are tried before a peer's bytes go to the overflow entry.
const PEER_PROBES: usize = 4;
/// A larger table would cost real programs more cache misses than it saves.
const SHORT_TICKS: usize = 496;

struct ShortDurations {
    seconds_per_tick: u64,
    buckets: [u8; SHORT_TICKS],
}

static SHORT_DURATIONS: OnceLock<ShortDurations> = OnceLock::new();
static HAS_TABLE: AtomicBool = AtomicBool::new(false);

impl<'a> Writer<'a> {
    /// Counts a completed call. `ticks` is its duration, which an instant does not have.
    #[inline(always)]
    pub fn count(&self, site: Site<'_>, ticks: Option<u64>, own_ticks: u64, bytes: Option<u64>) {
        if !site.is_counted() {
            return;
        }
        let Site { entry, operation, .. } = site;
        entry.count.add(1);
        if let Some(ticks) = ticks {
            entry.ticks.add(ticks);
            if own_ticks != ticks {
                entry.nested_ticks.add(ticks.wrapping_sub(own_ticks));
            }
            let bucket = duration_bucket(ticks, operation.seconds_per_tick.get());
            operation.durations.get(bucket).inspect(|count| count.add(1));
            widen(&operation.ticks, ticks);
        }
        if let Some(bytes) = bytes {
            operation.byte_sum.add(bytes);
            operation.sizes[histogram::size_bucket(bytes)].add(1);
            widen(&operation.bytes, bytes);
        }
    }

    /// Counts payload, for its site and for its peer.
    #[inline(always)]
    pub fn count_payload(
        &self,
        site: Site<'_>,
        direction: Direction,
        peer: Option<u32>,
        bytes: u64,
    ) {
        if !site.is_counted() {
            return;
        }
        site.entry.bytes[direction as usize].add(bytes);
        if let Some(peer) = peer {
            let first = &self.buffer.tables.peers[peer as usize % PEERS];
            let is_there = first.rank.get() == u64::from(peer) + 1;
            if is_there { first } else { self.find_peer(peer) }.bytes[direction as usize]
                .add(bytes);
        }
    }

    #[cold]
    fn find_peer(&self, peer: u32) -> &'a Peer {
        let (peers, key) = (&self.buffer.tables.peers, u64::from(peer) + 1);
        let mut tried = (0..PEER_PROBES).map(|probe| &peers[(peer as usize + probe * 509) % PEERS]);
        let found = tried.find(|entry| [0, key].contains(&entry.rank.get()));
        found.inspect(|entry| entry.rank.set(key)).unwrap_or(&peers[PEERS])
    }

    /// Stores a runtime's own totals. They are cumulative, so the largest count seen stands.
    pub fn count_totals(&self, site: Site<'_>, count: u64, ticks: u64, bytes: u64) {
        if site.is_counted() && count > site.entry.count.get() {
            site.entry.count.set(count);
            site.entry.ticks.set(ticks);
            if let Some(direction) = site.direction() {
                site.entry.bytes[direction as usize].set(bytes);
            }
        }
    }
}

/// The bucket of a duration. For the shortest calls, computing it would be a sixth of their cost.
#[inline(always)]
fn duration_bucket(ticks: u64, seconds_per_tick: u64) -> usize {
    match (ticks < SHORT_TICKS as u64).then(|| SHORT_DURATIONS.get()).flatten() {
        Some(table) if table.seconds_per_tick == seconds_per_tick => {
            table.buckets[ticks as usize].into()
        }
        _ => histogram::duration_bucket(ticks, seconds_per_tick),
    }
}

/// Call it with the rate of this node's clock, as the bits of an `f64`.
pub fn tabulate_short_durations(seconds_per_tick: u64) {
    let bucket = |ticks| histogram::duration_bucket(ticks as u64, seconds_per_tick) as u8;
    // It never waits for another thread, which in a forked child may not exist.
    if !HAS_TABLE.swap(true, Ordering::Relaxed) {
        let _ = SHORT_DURATIONS
            .set(ShortDurations { seconds_per_tick, buckets: std::array::from_fn(bucket) });
    }
}

#[inline(always)]
fn widen(extremes: &Extremes, value: u64) {
    if !value > extremes.min.get() || value > extremes.max.get() {
        std::hint::cold_path();
        extremes.min.raise(!value);
        extremes.max.raise(value);
    }
}
