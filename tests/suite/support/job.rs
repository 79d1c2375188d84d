//! A job that a test watches while it runs.

use super::linked::{build, libs};
use super::watchdog::{COMMAND_LIMIT, ProcessTag, Watchdog};
use super::{Finished, Sandbox};
use std::io::{BufRead, BufReader, Read};
use std::process::{Child, ChildStdout, Command, Stdio};
use tempfile::NamedTempFile;

pub struct Job {
    child: Child,
    tag: ProcessTag,
    output: BufReader<ChildStdout>,
    errors: NamedTempFile,
    /// What the job printed after the word `ready`.
    pub said: String,
}

/// A sandbox whose `app` is `steady.c`.
pub fn steady() -> Sandbox {
    let sandbox = Sandbox::new();
    build(&sandbox, "cc", &format!("@api/steady.c {}", libs(&sandbox, "shared")));
    sandbox
}

/// `/proc`'s `file` of each process that is alive, with its id.
pub fn processes(file: &str) -> Vec<(u32, String)> {
    let entries = std::fs::read_dir("/proc").unwrap().flatten();
    let read = entries.filter_map(|entry| {
        let text = std::fs::read(entry.path().join(file)).ok()?;
        Some((
            entry.file_name().to_str()?.parse().ok()?,
            String::from_utf8_lossy(&text).replace('\0', " "),
        ))
    });
    read.collect()
}

/// The agents that work in a sandbox.
pub fn agents(sandbox: &Sandbox) -> Vec<u32> {
    let is_here = |pid: &u32| {
        std::fs::read_link(format!("/proc/{pid}/cwd")).is_ok_and(|cwd| cwd == sandbox.path(""))
    };
    let all = processes("cmdline").into_iter().filter(|(_, line)| line.contains("rankspan agent "));
    all.map(|(pid, _)| pid).filter(is_here).collect()
}

impl Job {
    /// Starts the job, and waits until it prints `ready`.
    pub fn start(command: &mut Command) -> Self {
        let (errors, tag) = (NamedTempFile::new().unwrap(), ProcessTag::of(command));
        let watchdog = Watchdog::start(&tag, COMMAND_LIMIT);
        let appending = std::fs::File::options().append(true).open(&errors).unwrap();
        let mut child = command.stdout(Stdio::piped()).stderr(appending).spawn().unwrap();
        let output = BufReader::new(child.stdout.take().unwrap());
        let mut job = Self { child, tag, output, errors, said: String::new() };
        let said = (&mut job.output)
            .lines()
            .find_map(|line| Some(line.unwrap().strip_prefix("ready")?.trim().to_owned()));
        watchdog.stop(|| job.stderr());
        job.said = said.unwrap_or_else(|| panic!("the job never got ready:\n{}", job.stderr()));
        job
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// The job's standard error so far.
    pub fn stderr(&self) -> String {
        std::fs::read_to_string(&self.errors).unwrap()
    }

    /// Tells the job to end, and expects status 0.
    pub fn stop(self, sandbox: &Sandbox) -> Finished {
        let stop = sandbox.write("stop", "");
        let finished = self.wait().expect_code(0);
        std::fs::remove_file(stop).unwrap();
        finished
    }

    pub fn wait(mut self) -> Finished {
        let (mut stdout, watchdog) = (String::new(), Watchdog::start(&self.tag, COMMAND_LIMIT));
        self.output.read_to_string(&mut stdout).unwrap();
        let status = self.child.wait().unwrap();
        watchdog.stop(|| stdout.clone() + &self.stderr());
        Finished { status, stdout, stderr: self.stderr() }
    }
}

/// Ends the job of a test that fails. `run` passes the signal on.
impl Drop for Job {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("The job's standard error was:\n{}", self.stderr());
        }
        if let Ok(None) = self.child.try_wait() {
            let pid = rustix::process::Pid::from_child(&self.child);
            let _ = rustix::process::kill_process(pid, rustix::process::Signal::TERM);
        }
    }
}
