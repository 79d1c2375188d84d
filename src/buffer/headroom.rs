//! How much memory the node, the job's control group and this process have left.

use super::system;
use std::fs;
use std::path::Path;

/// The number on the line of a kernel's file that begins with `key`.
fn read_number(path: impl AsRef<Path>, key: &str) -> Option<u64> {
    let text = fs::read_to_string(path).ok()?;
    text.lines().find_map(|line| line.strip_prefix(key)?.split_whitespace().next()?.parse().ok())
}

pub fn of_node() -> Option<u64> {
    Some(read_number("/proc/meminfo", "MemAvailable:")?.saturating_mul(1024))
}

/// What `ulimit -v` leaves this process, if that is set.
pub fn of_address_space() -> Option<u64> {
    let limit = system::address_space_limit()?;
    Some(limit.saturating_sub(read_number("/proc/self/status", "VmSize:")?.saturating_mul(1024)))
}

/// What the tightest memory limit among this process's control groups leaves. Shared memory is
/// charged to the group. Cached files do not count, since the kernel gives them up.
pub fn of_control_groups() -> Option<u64> {
    let groups = fs::read_to_string("/proc/self/cgroup").ok()?;
    let groups = groups.lines().filter_map(|line| line.split_once(':')?.1.split_once(':'));
    groups.filter_map(|group| of_control_group(Path::new("/sys/fs/cgroup"), group)).min()
}

fn of_control_group(mount: &Path, (controllers, group): (&str, &str)) -> Option<u64> {
    let (root, limit, used) = match controllers {
        "" => (mount.into(), "memory.max", "anon "),
        "memory" => (mount.join("memory"), "memory.limit_in_bytes", "total_rss "),
        _ => return None,
    };
    // A container may have its own group as the root, and then only the last of these exists.
    let folders = Path::new(group.trim_start_matches('/')).ancestors().map(|path| root.join(path));
    let left = |folder: std::path::PathBuf| {
        let limit = read_number(folder.join(limit), "")?;
        Some(limit.saturating_sub(read_number(folder.join("memory.stat"), used).unwrap_or(0)))
    };
    folders.filter_map(left).min()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tightest_limit_above_a_control_group_counts() {
        let mount = std::env::temp_dir().join(crate::model::launcher::new_run_id());
        fs::create_dir_all(mount.join("job/step/task")).unwrap();
        for (file, text) in [
            ("job/memory.max", "1000\n"),
            ("job/memory.stat", "anon 300\nfile 600\nanon_thp 0\n"),
            ("job/step/memory.max", "900\n"),
            ("job/step/task/memory.max", "max\n"),
        ] {
            fs::write(mount.join(file), text).unwrap();
        }
        let found = ["/job/step/task", "/other"].map(|group| of_control_group(&mount, ("", group)));
        fs::remove_dir_all(mount).unwrap();
        assert_eq!(found, [Some(700), None]);
    }
}
