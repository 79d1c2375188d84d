//! Learns in which order processes end, and how, without being their parent.

use rustix::event::{Timespec, epoll};
use rustix::process::{Pid, PidfdFlags, Resource, getrlimit, pidfd_open};
use std::collections::BTreeMap;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

/// It needs Linux 5.3 for the order, and 6.15 for the status. Before that it learns nothing.
pub struct ExitWatcher {
    /// The kernel lists descriptors in the order in which they became ready.
    ready: Option<OwnedFd>,
    watched: BTreeMap<u64, OwnedFd>,
}

impl ExitWatcher {
    pub fn new() -> Self {
        Self { ready: epoll::create(epoll::CreateFlags::CLOEXEC).ok(), watched: BTreeMap::new() }
    }

    /// `key` is the caller's name for the process. Most descriptors are left for other work.
    pub fn watch(&mut self, key: u64, pid: Pid) -> Option<()> {
        let limit = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
        let ready = self.ready.as_ref().filter(|_| (self.watched.len() as u64) < limit / 3)?;
        let process = pidfd_open(pid, PidfdFlags::empty()).ok()?;
        let flags = epoll::EventFlags::IN | epoll::EventFlags::ONESHOT;
        epoll::add(ready, &process, epoll::EventData::new_u64(key), flags).ok()?;
        self.watched.insert(key, process);
        Some(())
    }

    /// The keys of the processes that have ended since the last call, the first to end first.
    pub fn newly_ended(&mut self) -> Vec<u64> {
        let mut events = Vec::with_capacity(self.watched.len().max(1));
        if let Some(ready) = &self.ready {
            let room = rustix::buffer::spare_capacity(&mut events);
            let _ = epoll::wait(ready, room, Some(&Timespec::default()));
        }
        events.iter().map(|event: &epoll::Event| { event.data }.u64()).collect()
    }

    /// Stops watching a process that its parent has collected, and gives its status.
    pub fn take_status(&mut self, key: u64) -> Option<ExitStatus> {
        let (process, wanted) = (self.watched.remove(&key)?, u64::from(libc::PIDFD_INFO_EXIT));
        // SAFETY: all zeros is a valid `pidfd_info`, and the request writes no more than one of them.
        let (result, info) = unsafe {
            let mut info: libc::pidfd_info = std::mem::zeroed();
            info.mask = wanted;
            (libc::ioctl(process.as_raw_fd(), libc::PIDFD_GET_INFO, &raw mut info), info)
        };
        (result == 0 && info.mask & wanted != 0).then(|| ExitStatus::from_raw(info.exit_code))
    }
}
