//! What each thread of a process has used, and what it is doing now.

use super::resources::{CpuUse, IoUse, cpu_by_thread, field, number};
use std::fs;
use std::path::PathBuf;

/// A thread, by its names in `/proc`.
#[derive(Clone, Copy, PartialEq)]
pub struct ThreadId {
    pub process: u32,
    pub thread: u32,
}

#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Hash,
    PartialOrd,
    Ord,
    serde::Serialize,
    serde::Deserialize,
)]
#[serde(rename_all = "snake_case")]
pub enum ThreadState {
    #[default]
    Runnable,
    /// It waits for a disk or a file server.
    InFiles,
    /// It waits for anything else, such as a timer, a lock or a pipe.
    Asleep,
}

#[derive(Clone, Copy, Default)]
pub struct ThreadUse {
    pub cpu: CpuUse,
    pub state: ThreadState,
    /// The part of its time on a core that was in the kernel.
    pub system_seconds: f64,
    /// How often it gave its core up.
    pub voluntary_switches: u64,
    /// Reading and writing together.
    pub io: IoUse,
}

/// How long ago a process was started.
pub fn age_seconds(process: u32) -> Option<f64> {
    let started = ThreadId { process, thread: process }.stat(|fields| seconds(fields.get(19)?))?;
    let uptime = fs::read_to_string("/proc/uptime").ok()?;
    Some(uptime.split(' ').next()?.parse::<f64>().ok()? - started)
}

fn seconds(clock_ticks: &str) -> Option<f64> {
    Some(clock_ticks.parse::<f64>().ok()? / rustix::param::clock_ticks_per_second() as f64)
}

impl ThreadState {
    fn of(letter: &str) -> Self {
        match letter {
            "R" => Self::Runnable,
            "D" => Self::InFiles,
            _ => Self::Asleep,
        }
    }
}

impl ThreadId {
    /// The thread that knows itself as `own_id`, which in a PID namespace is not its name in `/proc`.
    pub fn find(process: u32, own_id: u32) -> Option<Self> {
        let is_it = |id: &Self| {
            let ids = super::pid::ids(format_args!("{}/task/{}", id.process, id.thread));
            ids.is_some_and(|ids| ids.last() == Some(&own_id))
        };
        let named = |thread| Self { process, thread };
        let likely = [own_id, process].map(named).into_iter().find(is_it);
        likely.or_else(|| cpu_by_thread(process).into_keys().map(named).find(is_it))
    }

    pub fn folder(self) -> PathBuf {
        format!("/proc/{}/task/{}", self.process, self.thread).into()
    }

    fn read(self, file: &str) -> Option<String> {
        super::read(self.folder().join(file)).ok()
    }

    /// `parse` gets the fields after the program's name, which is in brackets and may hold anything.
    fn stat<T>(self, parse: impl FnOnce(&[&str]) -> Option<T>) -> Option<T> {
        parse(&Vec::from_iter(self.read("stat")?.rsplit_once(") ")?.1.split(' ')))
    }

    pub fn state(self) -> Option<ThreadState> {
        self.stat(|fields| Some(ThreadState::of(fields.first()?)))
    }

    /// A thread that a signal or a debugger has stopped has none.
    pub fn state_unless_stopped(self) -> Option<ThreadState> {
        self.stat(|fields| {
            Some(ThreadState::of(fields.first().filter(|it| !["T", "t"].contains(it))?))
        })
    }

    /// False once its process has begun to exit.
    pub fn has_memory(self) -> bool {
        self.read("status").is_some_and(|status| field(&status, "VmRSS:").is_some())
    }

    /// Its time on a core in the kernel.
    pub fn system_seconds(self) -> Option<f64> {
        self.stat(|fields| seconds(fields.get(12)?))
    }

    /// Writing, and then reading.
    pub fn io(self) -> [IoUse; 2] {
        IoUse::of(self.folder().join("io"))
    }

    pub fn usage(self) -> Option<ThreadUse> {
        let cpu = CpuUse::in_folder(&self.folder())?;
        let (state, system_seconds) = self
            .stat(|fields| Some((ThreadState::of(fields.first()?), seconds(fields.get(12)?)?)))?;
        let [mut io, reading] = self.io();
        io.add(reading);
        let voluntary_switches = number(&self.read("status")?, "voluntary_ctxt_switches:");
        Some(ThreadUse { cpu, state, system_seconds, voluntary_switches, io })
    }
}
