//! How often one node may ask a shared file system, so that all nodes together stay within a budget.
//!
//! The rates add up to 165 metadata operations a second. The rest of 200 is for what happens rarely.

use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

/// The threads that ask belong to several modules, and a process serves only one job.
static NODES: AtomicU32 = AtomicU32::new(1);

/// Something that is repeated for each node.
#[derive(Clone, Copy)]
pub enum Access {
    Relay,
    SettingsFile,
    /// The leader reads that node's digest.
    Digest,
    /// These two are of the output folder, and for one signal.
    FreeSpace,
    FolderSize,
    Stacks,
}

pub fn nodes() -> u32 {
    NODES.load(Ordering::Relaxed)
}

pub fn set_nodes(nodes: u32) {
    NODES.store(nodes.max(1), Ordering::Relaxed);
}

impl Access {
    /// The least time from one access to the next.
    pub fn interval(self) -> Duration {
        // The operations of one access, and those a second that all nodes together may make.
        let (operations, rate) = match self {
            Self::Relay => (3, 45),
            Self::SettingsFile => (3, 20),
            Self::Digest => (1, 60),
            Self::FreeSpace => (3, 8),
            Self::FolderSize => (12, 4),
            Self::Stacks => (10, 16),
        };
        Duration::from_secs(u64::from(nodes()) * operations) / rate
    }
}
