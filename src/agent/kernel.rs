//! What the kernel says of a process, which may explain why its rank is late.

use crate::model::ranges::Ranges;
use std::collections::BTreeSet;
use std::time::{Duration, Instant};

/// Looks are an eighth of the process's age apart, so that its last one misses little of a short job.
const SHORTEST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// Reading its mappings holds up its page faults, so that is done ever more seldom.
const LONGEST_LIBRARY_PAUSE: Duration = Duration::from_secs(300);

/// Libraries that move data between ranks behind MPI's back, by their files' names.
const UNSEEN: [(&str, &str); 7] = [
    ("/libnccl.so", "NCCL"),
    ("/librccl.so", "RCCL"),
    ("/libccl.so", "oneCCL"),
    ("/libgloo.so", "Gloo"),
    ("/libnvshmem", "NVSHMEM"),
    ("/liboshmem.so", "OpenSHMEM"),
    ("/libsma.so", "OpenSHMEM"),
];

#[derive(Clone, Default)]
pub struct Figures {
    pub cpu_seconds: f64,
    pub resident_bytes: u64,
    /// Of its main thread.
    pub forced_switches: u64,
    pub cores: Option<Ranges>,
    pub unseen_libraries: BTreeSet<&'static str>,
}

impl Figures {
    pub fn of(pid: u32) -> Option<Self> {
        let read = |file| std::fs::read(format!("/proc/{pid}/{file}")).ok();
        let (stat, status) = (read("stat")?, read("status")?);
        let (stat, status) = (String::from_utf8_lossy(&stat), String::from_utf8_lossy(&status));
        // The program's name, in brackets, may hold anything. User and system time are the 12th and 13th after it.
        let times = stat.rsplit_once(") ")?.1.split(' ').skip(11).take(2);
        let ticks: u64 = times.filter_map(|field| field.parse::<u64>().ok()).sum();
        let field = |name| {
            status.lines().find_map(|line| line.strip_prefix(name)?.split_whitespace().next())
        };
        let number = |name| field(name).and_then(|text| text.parse().ok()).unwrap_or(0);
        Some(Self {
            cpu_seconds: ticks as f64 / rustix::param::clock_ticks_per_second() as f64,
            resident_bytes: number("VmRSS:") * 1024,
            forced_switches: number("nonvoluntary_ctxt_switches:"),
            cores: field("Cpus_allowed_list:").and_then(|list| list.parse().ok()),
            unseen_libraries: BTreeSet::new(),
        })
    }

    /// Adds those of a later process.
    pub fn add(&mut self, other: Self) {
        self.cpu_seconds += other.cpu_seconds;
        self.forced_switches += other.forced_switches;
        self.cores = other.cores.or(self.cores.take());
        self.unseen_libraries.extend(other.unseen_libraries);
    }
}

pub struct Observer {
    pid: u32,
    began: Instant,
    due: Instant,
    libraries_due: Instant,
    figures: Option<Figures>,
    libraries: BTreeSet<&'static str>,
}

impl Observer {
    pub fn new(pid: u32) -> Self {
        let now = Instant::now();
        Self {
            pid,
            began: now,
            due: now,
            libraries_due: now,
            figures: None,
            libraries: BTreeSet::new(),
        }
    }

    pub fn look_if_due(&mut self) {
        let now = Instant::now();
        if now < self.due {
            return;
        }
        let age = now - self.began;
        self.due = now + (age / 8).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
        self.figures = Figures::of(self.pid).or(self.figures.take());
        if now >= self.libraries_due {
            self.libraries_due = now + age.min(LONGEST_LIBRARY_PAUSE);
            let maps = std::fs::read(format!("/proc/{}/maps", self.pid)).unwrap_or_default();
            let loaded = UNSEEN
                .iter()
                .filter(|(file, _)| memchr::memmem::find(&maps, file.as_bytes()).is_some());
            self.libraries.extend(loaded.map(|(_, name)| name));
        }
    }

    pub fn figures(&self) -> Option<Figures> {
        Some(Figures { unseen_libraries: self.libraries.clone(), ..self.figures.clone()? })
    }
}
