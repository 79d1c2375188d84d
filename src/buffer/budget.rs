//! Keeps a node's buffers within a modest share of the free memory, since the job needs memory too.
//!
//! A buffer's file has its size in its name. A thread adds those up, chooses a size and makes its
//! file while it holds the folder's lock, so that ranks which start together do not all take the same room.

use super::{Capacity, headroom, system};
use crate::model::launcher;
use std::fs::{File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

pub const FILE_EXTENSION: &str = "buffer";

/// The buffers may take the free shared memory divided by this.
const FREE_MEMORY_DIVISOR: u64 = 8;
/// The divisor for what a memory limit leaves. It is larger, because a job asks its scheduler for
/// little more than it needs.
const LIMIT_DIVISOR: u64 = 32;
/// The holder of the lock may have been stopped, and the job must not wait for it.
const LOCK_TIMEOUT: Duration = Duration::from_secs(2);

/// An empty file that reserves the budget for a buffer of this capacity.
pub struct Claim {
    pub path: PathBuf,
    pub capacity: Capacity,
}

#[derive(Clone, Copy)]
pub struct Budget {
    /// The bytes that all buffers in the folder may take, and those that they have.
    total: u64,
    claimed: u64,
    /// How many buffers have claimed those bytes.
    claims: u64,
    /// The bytes that one buffer may add to this process's address space.
    mappable: u64,
}

impl Budget {
    pub fn of(folder: &Path) -> io::Result<Self> {
        let sizes = folder.read_dir()?.flatten().filter_map(|entry| claimed_bytes(&entry.path()));
        let add = |(sum, count): (u64, u64), bytes| (sum.saturating_add(bytes), count + 1);
        let ((claimed, claims), folder) = (sizes.fold((0, 0), add), File::open(folder)?);
        let share = |free: u64| free.saturating_add(claimed) / FREE_MEMORY_DIVISOR;
        let free = [system::free_space(&folder), system::free_quota(&folder), headroom::of_node()];
        let of_limit = |left: Option<u64>| left.map_or(u64::MAX, |left| left / LIMIT_DIVISOR);
        let shares = free.into_iter().flatten().map(share);
        let total = shares.fold(of_limit(headroom::of_control_groups()), u64::min);
        Ok(Self { total, claimed, claims, mappable: of_limit(headroom::of_address_space()) })
    }

    /// The largest capacity up to `wanted` of which the budget has room for `expected` buffers. Once
    /// there are more than that, as many again are expected, so that the last do not get tiny ones.
    ///
    /// If not even the smallest fits, it may exceed the budget up to twice, so that the metrics stay
    /// complete.
    pub fn choose(self, wanted: Capacity, expected: u64) -> Option<Capacity> {
        let buffers = if self.claims < expected { expected } else { 2 * self.claims };
        let left = self.total.saturating_sub(self.claimed);
        let fits = |capacity: &Capacity| {
            capacity.used_bytes() <= left.min(self.total / buffers.max(1))
                && capacity.bytes() as u64 <= self.mappable
        };
        let smallest = wanted.and_smaller().last().filter(|smallest| {
            self.claimed.saturating_add(smallest.used_bytes()) <= self.total.saturating_mul(2)
        });
        wanted.and_smaller().find(fits).or(smallest)
    }

    /// The budget for threads after a process's first. The rest is left for ranks that have yet to
    /// start.
    fn half_of_the_rest(self) -> Self {
        Self { total: self.total.midpoint(self.claimed), ..self }
    }
}

/// Claims room in the agent's folder for a process's buffer with this number.
pub fn claim(
    folder: &Path,
    process: u64,
    thread_index: u64,
    wanted: Capacity,
) -> io::Result<Claim> {
    let lock = File::open(folder)?;
    let deadline = Instant::now() + LOCK_TIMEOUT;
    while matches!(lock.try_lock(), Err(TryLockError::WouldBlock)) && Instant::now() < deadline {
        std::thread::sleep(Duration::from_micros(200));
    }
    let claim = Budget::of(folder).and_then(|budget| {
        let budget = if thread_index == 0 { budget } else { budget.half_of_the_rest() };
        let capacity = budget.choose(wanted, expected_ranks());
        let capacity = capacity.ok_or(io::ErrorKind::StorageFull)?;
        let bytes = capacity.used_bytes();
        let path = folder.join(format!("{process:016x}-{thread_index}-{bytes}.{FILE_EXTENSION}"));
        super::mapping::create_file(&path).map(|()| Claim { path, capacity })
    });
    // Closing would not release the lock if another thread has forked meanwhile.
    let _ = lock.unlock();
    claim
}

fn claimed_bytes(path: &Path) -> Option<u64> {
    let name = path.file_name()?.to_str()?.strip_suffix(FILE_EXTENSION)?.strip_suffix('.')?;
    name.rsplit('-').next()?.parse().ok()
}

/// How many ranks will want a buffer on this node. If the launcher does not say, one for each core.
fn expected_ranks() -> u64 {
    let cores = || system::online_cores().max(4).min(launcher::world_size().unwrap_or(u32::MAX));
    launcher::ranks_on_node().unwrap_or_else(cores).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: u64 = 1 << 20;

    /// The bytes that each of these ranks gets, one after another.
    fn sizes(total: u64, expected: u64, ranks: usize) -> Vec<u64> {
        let mut budget = Budget { total, claimed: 0, claims: 0, mappable: u64::MAX };
        let next = || {
            let bytes = budget.choose(Capacity::FIRST, expected)?.used_bytes();
            (budget.claimed, budget.claims) = (budget.claimed + bytes, budget.claims + 1);
            Some(bytes)
        };
        std::iter::from_fn(next).take(ranks).collect()
    }

    #[test]
    fn ranks_share_the_budget_evenly_and_take_no_more_than_they_want() {
        assert_eq!(sizes(1024 * MIB, 4, 4), [Capacity::FIRST.bytes() as u64; 4]);
        let tight = sizes(8 * MIB, 4, 4);
        assert!(tight == [tight[0]; 4] && (MIB..=2 * MIB).contains(&tight[0]), "{tight:?}");
    }

    #[test]
    fn more_ranks_than_expected_never_take_over_twice_the_budget() {
        let all = sizes(8 * MIB, 2, 1_000);
        assert!(all.len() > 16 && all.iter().sum::<u64>() <= 16 * MIB, "{all:?}");
        assert!(sizes(3_000 * MIB, 4, 256).iter().all(|bytes| *bytes > 2 * MIB));
    }
}
