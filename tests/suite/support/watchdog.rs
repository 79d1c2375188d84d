//! Turns a hang into a failure, and ends the processes that a test has left.
//!
//! A sandbox gives each of its commands a variable, which their descendants inherit. That finds an
//! agent too, which has neither the command's process group nor the command as its parent.

use super::job::processes;
use rustix::process::{Pid, Signal, kill_process};
use std::collections::BTreeSet;
use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::JoinHandle;
use std::time::Duration;

/// The time limit for one command. It is generous, because no test judges how long anything takes.
pub const COMMAND_LIMIT: Duration = Duration::from_secs(600);
const VARIABLE: &str = "SUITE_PROCESS_TAG";

/// Tells one test's processes from all others on the machine.
#[derive(Clone)]
pub struct ProcessTag(String);

/// Kills the tagged processes if it is not stopped in time, which ends any wait for them.
pub struct Watchdog {
    stop: Sender<()>,
    killed: JoinHandle<Option<String>>,
}

impl ProcessTag {
    pub fn new() -> Self {
        static NEXT: AtomicU32 = AtomicU32::new(0);
        Self(format!("{}-{}", std::process::id(), NEXT.fetch_add(1, Ordering::Relaxed)))
    }

    /// The tag of a sandbox's command. Any other command is given one of its own.
    pub fn of(command: &mut Command) -> Self {
        let given = command.get_envs().find(|(name, _)| *name == VARIABLE);
        let given = given.and_then(|(_, value)| Some(Self(value?.to_str()?.into())));
        let tag = given.unwrap_or_else(Self::new);
        tag.apply(command);
        tag
    }

    pub fn apply(&self, command: &mut Command) {
        command.env(VARIABLE, &self.0);
    }

    /// The living processes with the tag, and their descendants, which may have cleared their variables.
    pub fn processes(&self) -> BTreeSet<u32> {
        let entry = format!("{VARIABLE}={} ", self.0);
        let tagged = processes("environ").into_iter().filter(|(_, all)| all.contains(&entry));
        let mut found = BTreeSet::from_iter(tagged.map(|(pid, _)| pid));
        let parents = Vec::from_iter(processes("stat").into_iter().filter_map(|(pid, status)| {
            let mut fields = status.rsplit_once(") ")?.1.split(' ');
            fields.next().filter(|state| *state != "Z")?;
            Some((pid, fields.next()?.parse::<u32>().ok()?))
        }));
        while parents.iter().any(|(pid, parent)| found.contains(parent) && found.insert(*pid)) {}
        found
    }

    /// Gives the command lines of those that were killed.
    pub fn kill_all(&self) -> String {
        let mut lines = BTreeSet::new();
        // One may start another just before it is killed. One that is stuck in the kernel never goes.
        for _ in 0..100 {
            let found = self.processes();
            if found.is_empty() {
                break;
            }
            for pid in found {
                let line = std::fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default();
                lines.insert(String::from_utf8_lossy(&line).replace('\0', " ") + "\n");
                let _ = kill_process(Pid::from_raw(pid as i32).unwrap(), Signal::KILL);
            }
            std::thread::sleep(Duration::from_millis(20));
        }
        String::from_iter(lines)
    }
}

impl Watchdog {
    pub fn start(tag: &ProcessTag, limit: Duration) -> Self {
        let (tag, (stop, stopped)) = (tag.clone(), mpsc::channel());
        let watch = move || {
            let is_late = stopped.recv_timeout(limit) == Err(RecvTimeoutError::Timeout);
            is_late
                .then(|| format!("hung for {limit:?}, so these were killed:\n{}", tag.kill_all()))
        };
        Self { stop, killed: std::thread::spawn(watch) }
    }

    /// Fails the test if the time had run out. `output` is shown then.
    #[track_caller]
    pub fn stop(self, output: impl FnOnce() -> String) {
        drop(self.stop);
        if let Some(killed) = self.killed.join().unwrap().filter(|_| !std::thread::panicking()) {
            panic!("{killed}The output was:\n{}", output());
        }
    }
}

#[test]
fn a_hung_command_fails_with_its_output_and_leaves_no_process() {
    let sandbox = super::Sandbox::new();
    let mut command = sandbox.command("sh");
    // It can never end, so the short limit judges nothing. The first sleep stands for an agent.
    let line = "echo working; echo stuck >&2; setsid -f sleep 100000; env -i sleep 100001 & touch ready; wait";
    let (tag, ready) = (ProcessTag::of(command.args(["-c", line])), sandbox.path("ready"));
    let child = command.stdout(std::process::Stdio::piped()).stderr(std::process::Stdio::piped());
    let child = child.spawn().unwrap();
    super::eventually("the command to start", || ready.exists().then_some(()));
    let started = tag.processes();
    let wait =
        || super::Finished::within(&tag, Duration::ZERO, || child.wait_with_output().unwrap());
    let failure = std::panic::catch_unwind(std::panic::AssertUnwindSafe(wait)).err().unwrap();
    let message = failure.downcast_ref::<String>().unwrap();
    assert!(["hung", "working", "stuck"].iter().all(|word| message.contains(word)), "{message}");
    assert!(started.len() >= 3, "{started:?}");
    assert!(started.iter().all(|pid| std::fs::read_link(format!("/proc/{pid}/cwd")).is_err()));
}

#[test]
fn a_sandbox_ends_its_own_processes_and_no_others() {
    let [first, second] = [(); 2].map(|()| super::Sandbox::new());
    let [mut own, mut other] =
        [&first, &second].map(|sandbox| sandbox.command("sleep").arg("100000").spawn().unwrap());
    super::eventually("both to start", || {
        [&first, &second].iter().all(|sandbox| !sandbox.tag.processes().is_empty()).then_some(())
    });
    drop(first);
    assert!(!own.wait().unwrap().success() && other.try_wait().unwrap().is_none());
    drop(second);
    other.wait().unwrap();
}
