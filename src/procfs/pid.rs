//! Finds a process whose id comes from another PID namespace, as that of a rank in a container does.
//! Here the same number may name another process, or none.

use rustix::process::{Pid, Signal, kill_process};
use std::fs::{self, File, TryLockError};
use std::os::unix::{ffi::OsStrExt, fs::MetadataExt};
use std::path::Path;
use std::sync::LazyLock;

#[derive(Clone, Copy)]
pub struct ProcessId {
    /// The name of its folder in `/proc`.
    pub in_proc: u32,
    /// Its id for system calls. A process in a sibling namespace has none, though `/proc` may show it.
    local: Option<Pid>,
}

/// The process's id in each namespace, from that of `/proc` down to its own.
pub(super) fn ids(process: impl std::fmt::Display) -> Option<Vec<u32>> {
    let status = super::read(format!("/proc/{process}/status")).ok()?;
    let field = |name| status.lines().find_map(|line| line.strip_prefix(name));
    let ids = field("NSpid:").or(field("Pid:"))?;
    ids.split_whitespace().map(|id| id.parse().ok()).collect()
}

fn namespace(process: impl std::fmt::Display) -> Option<u64> {
    Some(fs::metadata(format!("/proc/{process}/ns/pid")).ok()?.ino())
}

/// The inode that names this process's PID namespace.
pub fn own_namespace() -> u64 {
    static OWN: LazyLock<u64> = LazyLock::new(|| namespace("self").unwrap_or(0));
    *OWN
}

/// False in a namespace that has not mounted a `/proc` of its own.
fn is_proc_ours() -> bool {
    static IS_OURS: LazyLock<bool> = LazyLock::new(|| ids("self").is_none_or(|ids| ids.len() == 1));
    *IS_OURS
}

/// A buffer's writer holds its lock until it ends, in whichever namespace it runs.
pub fn has_writer(buffer: &File) -> bool {
    let result = buffer.try_lock();
    let _ = buffer.unlock();
    matches!(result, Err(TryLockError::WouldBlock))
}

impl ProcessId {
    pub fn own() -> Option<Self> {
        Self::named(*ids("self")?.first()?, std::process::id())
    }

    /// The process in this folder of `/proc`, if it knows itself as `pid`.
    fn named(in_proc: u32, pid: u32) -> Option<Self> {
        ids(in_proc).filter(|ids| ids.last() == Some(&pid))?;
        let local = match is_proc_ours() {
            true => Some(in_proc),
            false => (namespace(in_proc) == Some(own_namespace())).then_some(pid),
        };
        Some(Self { in_proc, local: local.and_then(|pid| Pid::from_raw(pid.try_into().ok()?)) })
    }

    /// The process that has this id in the namespace with this inode.
    pub fn in_namespace(pid: u32, inode: u64) -> Option<Self> {
        let is_there = |in_proc: &u32| namespace(in_proc).unwrap_or(0) == inode;
        if inode == own_namespace() && is_proc_ours() {
            return Self::named(pid, pid).filter(|_| is_there(&pid));
        }
        let entries = fs::read_dir("/proc").ok()?.flatten();
        let all = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
        all.filter(is_there).find_map(|in_proc| Self::named(in_proc, pid))
    }

    /// The process that writes a buffer, and has put `pid` into it.
    pub fn of_writer(pid: u32, path: &Path, buffer: &File) -> Option<Self> {
        let maps = fs::read(format!("/proc/{pid}/maps")).unwrap_or_default();
        // The agent has every buffer mapped too.
        let is_own = Self::own().is_some_and(|own| own.in_proc == pid);
        if memchr::memmem::find(&maps, path.file_name()?.as_bytes()).is_some() && !is_own {
            return Self::named(pid, pid);
        }
        let inode = format!(":{}", buffer.metadata().ok().filter(|_| has_writer(buffer))?.ino());
        let holder = |line: &str| {
            let mut fields = line.split_whitespace().skip(4);
            let (holder, file) = (fields.next()?, fields.next()?);
            Self::named(holder.parse().ok().filter(|_| file.ends_with(&inode))?, pid)
        };
        // The kernel may skip a line while others take and drop locks.
        (0..3).find_map(|_| fs::read_to_string("/proc/locks").ok()?.lines().find_map(holder))
    }

    pub fn local(self) -> Option<Pid> {
        self.local
    }

    pub fn signal(self, signal: Signal) {
        let _ = self.local.map(|pid| kill_process(pid, signal));
    }
}
