//! What a process has used, and may use.

use crate::model::ranges::Ranges;
use std::collections::{BTreeMap, BTreeSet};
use std::fs;

/// Libraries that move data between ranks without MPI, by a part of their files' names.
const UNTRACED_LIBRARIES: [(&str, &str); 7] = [
    ("/libnccl.so", "NCCL"),
    ("/librccl.so", "RCCL"),
    ("/libccl.so", "oneCCL"),
    ("/libgloo.so", "Gloo"),
    ("/libnvshmem", "NVSHMEM"),
    ("/liboshmem.so", OPENSHMEM),
    ("/libsma.so", OPENSHMEM),
];
pub const OPENSHMEM: &str = "OpenSHMEM";
/// Upper bounds on the kernel's time for a read or a write, and for each of its bytes.
const SECONDS_A_CALL: f64 = 20e-6;
const SECONDS_A_BYTE: f64 = 5e-9;
const OPENMP_LIBRARIES: [&str; 5] = ["/libgomp", "/libomp", "/libiomp", "/libnvomp", "/libcraymp"];

#[derive(Clone, Default)]
pub struct Resources {
    pub cpu_seconds: f64,
    pub resident_bytes: u64,
    /// How often the main thread was forced off its core.
    pub forced_switches: u64,
    pub allowed_cores: Option<Ranges>,
    pub untraced_libraries: BTreeSet<&'static str>,
    pub peak_bytes: u64,
    /// The resident memory that no file and no buffer of ours accounts for.
    pub anonymous_bytes: u64,
    pub threads: u64,
    /// Writing, and then reading, as in [`crate::model::Direction`].
    pub io: [IoUse; 2],
}

/// System calls such as `write`, on sockets and pipes too.
#[derive(Clone, Copy, Default, serde::Serialize, serde::Deserialize)]
pub struct IoUse {
    pub calls: u64,
    pub bytes: u64,
    /// The bytes that went to or from a disk or a file server.
    pub storage_bytes: u64,
}

/// What the files that a process has loaded say of it.
#[derive(Clone, Default)]
pub struct Libraries {
    /// The names of those whose communication rankspan does not see.
    pub untraced: BTreeSet<&'static str>,
    pub has_openmp: bool,
}

/// The scheduler's figures for one thread, or their sum for several.
#[derive(Clone, Copy, Default)]
pub struct CpuUse {
    pub seconds: f64,
    /// The time in which it was ready to run, and waited for a core.
    pub waiting_seconds: f64,
    /// How often it was given a core.
    pub time_slices: u64,
}

impl Resources {
    /// It leaves the libraries out, since reading a process's mappings holds up its page faults.
    pub fn of(in_proc: u32) -> Option<Self> {
        let read = |file| super::read(format!("/proc/{in_proc}/{file}")).ok();
        let (stat, status) = (read("stat")?, read("status")?);
        // The program's name, in brackets, may hold anything. User and system time are the 12th and 13th after it.
        let times = stat.rsplit_once(") ")?.1.split(' ').skip(11).take(2);
        let ticks: u64 = times.filter_map(|field| field.parse::<u64>().ok()).sum();
        let number = |name| number(&status, name);
        Some(Self {
            cpu_seconds: ticks as f64 / rustix::param::clock_ticks_per_second() as f64,
            resident_bytes: number("VmRSS:") * 1024,
            forced_switches: number("nonvoluntary_ctxt_switches:"),
            allowed_cores: field(&status, "Cpus_allowed_list:").and_then(|list| list.parse().ok()),
            untraced_libraries: BTreeSet::new(),
            peak_bytes: number("VmHWM:") * 1024,
            anonymous_bytes: number("RssAnon:") * 1024,
            threads: number("Threads:"),
            io: IoUse::of(format!("/proc/{in_proc}/io")),
        })
    }

    /// Adds the figures of a later process of the same rank.
    pub fn add(&mut self, later: Self) {
        self.cpu_seconds += later.cpu_seconds;
        self.forced_switches += later.forced_switches;
        self.allowed_cores = later.allowed_cores.or(self.allowed_cores.take());
        self.untraced_libraries.extend(later.untraced_libraries);
        self.resident_bytes += later.resident_bytes;
        self.peak_bytes = self.peak_bytes.max(later.peak_bytes);
        self.threads = self.threads.max(later.threads);
        self.io.iter_mut().zip(later.io).for_each(|(sum, more)| sum.add(more));
    }
}

pub fn own_resident_bytes() -> u64 {
    number(&super::read("/proc/self/status").unwrap_or_default(), "VmRSS:") * 1024
}

/// The first word after `name` on its line of a kernel's file.
pub(super) fn field<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    text.lines().find_map(|line| line.strip_prefix(name)?.split_whitespace().next())
}

pub(super) fn number(text: &str, name: &str) -> u64 {
    field(text, name).and_then(|word| word.parse().ok()).unwrap_or(0)
}

impl IoUse {
    /// From the `io` file of a process or a thread.
    pub(super) fn of(path: impl AsRef<std::path::Path>) -> [Self; 2] {
        let text = super::read(path).unwrap_or_default();
        [["syscw:", "wchar:", "write_bytes:"], ["syscr:", "rchar:", "read_bytes:"]].map(|names| {
            let [calls, bytes, storage_bytes] = names.map(|name| number(&text, name));
            Self { calls, bytes, storage_bytes }
        })
    }

    pub fn since(self, earlier: Self) -> Self {
        Self {
            calls: self.calls.saturating_sub(earlier.calls),
            bytes: self.bytes.saturating_sub(earlier.bytes),
            storage_bytes: self.storage_bytes.saturating_sub(earlier.storage_bytes),
        }
    }

    /// The most time in the kernel that these calls are taken to cost.
    pub fn most_kernel_seconds(self) -> f64 {
        self.calls as f64 * SECONDS_A_CALL + self.bytes as f64 * SECONDS_A_BYTE
    }

    pub fn add(&mut self, more: Self) {
        self.calls = self.calls.saturating_add(more.calls);
        self.bytes = self.bytes.saturating_add(more.bytes);
        self.storage_bytes = self.storage_bytes.saturating_add(more.storage_bytes);
    }
}

impl Libraries {
    /// Adds those that the process has loaded now.
    pub fn update(&mut self, in_proc: u32) {
        let maps = super::read(format!("/proc/{in_proc}/maps")).unwrap_or_default();
        let is_loaded =
            |file: &str| memchr::memmem::find(maps.as_bytes(), file.as_bytes()).is_some();
        let untraced = UNTRACED_LIBRARIES.into_iter().filter(|(file, _)| is_loaded(file));
        self.untraced.extend(untraced.map(|(_, name)| name));
        self.has_openmp |= OPENMP_LIBRARIES.into_iter().any(is_loaded);
    }
}

/// The scheduler's figures for each of a process's threads.
pub fn cpu_by_thread(process: u32) -> BTreeMap<u32, CpuUse> {
    let entries = fs::read_dir(format!("/proc/{process}/task")).into_iter().flatten().flatten();
    let of_entry = |entry: fs::DirEntry| {
        Some((entry.file_name().to_str()?.parse().ok()?, CpuUse::in_folder(&entry.path())?))
    };
    entries.filter_map(of_entry).collect()
}

impl CpuUse {
    pub fn of_process(in_proc: u32) -> Option<Self> {
        cpu_by_thread(in_proc).into_values().reduce(|a, b| Self {
            seconds: a.seconds + b.seconds,
            waiting_seconds: a.waiting_seconds + b.waiting_seconds,
            time_slices: a.time_slices + b.time_slices,
        })
    }

    pub fn of_this_thread() -> Option<Self> {
        Self::in_folder("/proc/thread-self".as_ref())
    }

    pub(super) fn in_folder(thread: &std::path::Path) -> Option<Self> {
        let text = super::read(thread.join("schedstat")).ok()?;
        let mut numbers = text.split_whitespace().map_while(|number| number.parse::<u64>().ok());
        let [seconds, waiting_seconds] =
            [numbers.next()?, numbers.next()?].map(|ns| ns as f64 * 1e-9);
        Some(Self { seconds, waiting_seconds, time_slices: numbers.next()? })
    }
}
