//! How much may still be written to the file system that an open folder is on.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;

/// Quota limits are counted in blocks of this size.
const QUOTA_BLOCK: u64 = 1024;
const USER_QUOTA: i32 = 0;
const GROUP_QUOTA: i32 = 1;

/// The least of the free space and of what the user's and the group's quotas leave. `None` if the
/// file system does not tell. A project's quota shows as the size of the file system.
pub fn free_bytes(folder: &File) -> Option<u64> {
    let figures = rustix::fs::fstatvfs(folder).ok().filter(|figures| figures.f_blocks > 0);
    let free = figures.map(|figures| figures.f_bavail.saturating_mul(figures.f_frsize));
    let (user, group) = (rustix::process::geteuid().as_raw(), rustix::process::getegid().as_raw());
    // A folder with the set-group-id bit gives new files its own group.
    let inherited = folder.metadata().ok().filter(|it| it.mode() & libc::S_ISGID != 0);
    let owners =
        [(USER_QUOTA, user), (GROUP_QUOTA, inherited.map_or(group, |it| it.gid()))].into_iter();
    owners.filter_map(|(kind, id)| left_of_quota(folder, kind, id)).chain(free).min()
}

/// `None` without a quota, before Linux 5.14, and on network file systems, which keep their own.
fn left_of_quota(file: &File, kind: i32, id: u32) -> Option<u64> {
    // SAFETY: `dqblk` consists of integers, so zeros are a valid one. `Q_GETQUOTA` writes one `dqblk`
    // through the pointer, which is not kept. No safe crate offers this system call.
    let (status, quota) = unsafe {
        let mut quota: libc::dqblk = std::mem::zeroed();
        let command = libc::QCMD(libc::Q_GETQUOTA, kind);
        (libc::syscall(libc::SYS_quotactl_fd, file.as_raw_fd(), command, id, &raw mut quota), quota)
    };
    let limits = [quota.dqb_bsoftlimit, quota.dqb_bhardlimit].into_iter();
    let blocks = limits.filter(|blocks| status == 0 && *blocks > 0).min()?;
    Some(blocks.saturating_mul(QUOTA_BLOCK).saturating_sub(quota.dqb_curspace))
}
