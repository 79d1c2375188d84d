//! Whether a process's main thread runs, is stopped or frozen, or has ended, as the kernel tells it.

use super::pid::ProcessId;
use std::fs;

#[derive(Clone, Copy)]
pub struct Scheduling {
    pub state: State,
    pub cpu_seconds: f64,
}

#[derive(Clone, Copy, PartialEq)]
pub enum State {
    Runnable,
    /// It sleeps, or its control group is frozen.
    Blocked,
    /// By a signal, or by a debugger.
    Stopped,
    /// It waits for its parent to collect it.
    Ended,
}

impl Scheduling {
    pub fn of(process: ProcessId) -> Option<Self> {
        let stat = super::read(format!("/proc/{0}/task/{0}/stat", process.in_proc)).ok()?;
        // The program's name, in brackets, may hold anything. User and system time are the 12th and 13th after it.
        let mut fields = stat.rsplit_once(") ")?.1.split(' ');
        let state = match fields.next()? {
            "R" => State::Runnable,
            "T" | "t" => State::Stopped,
            "Z" | "X" => State::Ended,
            _ => State::Blocked,
        };
        let ticks: u64 = fields.skip(10).take(2).filter_map(|time| time.parse::<u64>().ok()).sum();
        let cpu_seconds = ticks as f64 / rustix::param::clock_ticks_per_second() as f64;
        Some(Self { state, cpu_seconds })
    }

    pub fn is_suspended(self, process: ProcessId) -> bool {
        self.state == State::Stopped || (self.state == State::Blocked && is_frozen(process))
    }
}

/// In either version of control groups, at the places where systems mount them.
fn is_frozen(process: ProcessId) -> bool {
    let holds = |path: String, text| fs::read_to_string(path).is_ok_and(|all| all.contains(text));
    let is_frozen = |(controllers, group): (&str, &str)| match controllers {
        "" => ["", "/unified"]
            .iter()
            .any(|mount| holds(format!("/sys/fs/cgroup{mount}{group}/cgroup.events"), "frozen 1")),
        "freezer" => holds(format!("/sys/fs/cgroup/freezer{group}/freezer.state"), "FROZEN"),
        _ => false,
    };
    let groups = fs::read_to_string(format!("/proc/{}/cgroup", process.in_proc));
    let groups = groups.unwrap_or_default();
    groups.lines().filter_map(|line| line.split_once(':')?.1.split_once(':')).any(is_frozen)
}
