//! Switches a runtime's own tracing on, and has it read while the job runs.
//!
//! ```text
//! GASNet ─► a pipe for each rank ───┐
//!                                   ├─► bridge: drain ─► parser ─► layer ─► buffers ─► agent
//! MPICH ──► a file for each thread ─┘
//! ```
//!
//! A pipe that nobody reads stalls the job, and one that nobody holds kills it. So the bridge never
//! waits for the agent, and it and `run` both hold the pipes: each drains them if the other is gone.

mod detect;
mod drain;
mod serve;
mod variables;

pub use serve::serve;

use super::{private, run_dir};
use crate::model::{launcher, say, settings::Settings, variable};
use anyhow::{Context, Result, bail, ensure};
use detect::{Program, Runtime};
use drain::Drain;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{CWD, FileType, Mode, mknodat};
use rustix::process::{Resource, getrlimit};
use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::ops::Range;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdin, Command, Stdio};
use std::sync::mpsc::{self, Receiver, Sender, TryRecvError};
use std::thread::JoinHandle;

/// Control bytes among the bridge's messages: it is still draining, and it has written everything into
/// the buffers.
const HEARTBEAT: u8 = 1;
const FINISHED: u8 = 0;
/// In tenths of a second: how long the bridge may be silent during the job, and after its end.
const SILENT_POLLS_ALLOWED: (u32, u32) = (50, 600);
/// Ranks from this number on get regular files in place of pipes.
const MAX_PIPES: u32 = 512;

pub struct Bridge {
    folder: PathBuf,
    job_end: ChildStdin,
    running: Sender<()>,
    supervise: JoinHandle<()>,
}

/// Prints a message once, also when each rank has a `run` of its own.
fn say_once(message: impl std::fmt::Display) {
    if !launcher::is_one_of_many() || launcher::rank() == 0 {
        say(message);
    }
}

impl Bridge {
    /// `job` has rankspan's variables already, and gets the runtime's. `None` if there is nothing to bridge.
    pub fn start(words: &[OsString], settings: &Settings, job: &mut Command) -> Option<Self> {
        let program = detect::program(words)?;
        let folder = run_dir::shared_memory().join(format!(
            "rankspan-{}-{}.traces",
            private::user_id(),
            launcher::new_run_id()
        ));
        let (variables, runtime, cost) = match program.runtime {
            Runtime::Gasnet { traces: false, counts: false } => {
                say_once(format_args!(
                    "{}'s GASNet has no tracing built in; configure it with --enable-trace --enable-stats",
                    program.name
                ));
                return None;
            }
            Runtime::Gasnet { traces, .. } => {
                let cost = match traces {
                    true => {
                        "each traced operation costs the job a system call, and its exit takes a second longer"
                    }
                    false => {
                        "it was built without --enable-trace, so it only counts, and reports when the job ends"
                    }
                };
                (variables::gasnet(settings, traces, &folder)?, "gasnet", cost)
            }
            Runtime::Mpich { .. } => {
                let cost =
                    "each routine inside MPI costs the job two system calls, and a call has dozens";
                (variables::mpich(settings, &folder)?, "mpich", cost)
            }
        };
        let started = check(&program, &folder)
            .and_then(|()| Self::spawn(words, &program, runtime, &folder, job));
        let bridge = started
            .inspect_err(|error| {
                let _ = std::fs::remove_dir_all(&folder);
                say_once(format_args!("{runtime}'s own trace is not bridged: {error:#}"));
            })
            .ok()?;
        // MPICH reads each of its variables under two names.
        let is_users = |name: &str| {
            [name.into(), name.replace("MPICH_", "MPL_")]
                .iter()
                .any(|name| variable(name).is_some())
        };
        job.envs(variables.into_iter().filter(|(name, _)| !is_users(name)));
        say_once(format_args!(
            "{runtime}'s own tracing is on: {cost}. --mask=-{runtime} --stats-mask=-{runtime} leaves it off"
        ));
        Some(bridge)
    }

    fn spawn(
        words: &[OsString],
        program: &Program,
        format: &str,
        folder: &Path,
        job: &Command,
    ) -> Result<Self> {
        private::folder(folder).with_context(|| format!("cannot make {}", folder.display()))?;
        if matches!(program.runtime, Runtime::Gasnet { .. }) {
            for rank in likely_ranks(words) {
                let path = folder.join(format!("{}{rank}", variables::GASNET_FILES));
                mknodat(CWD, &path, FileType::Fifo, Mode::RUSR | Mode::WUSR, 0)
                    .context("cannot make a pipe")?;
            }
        }
        let drain = Drain::open(folder.into()).context("cannot open the pipes")?;
        let ours = job.get_envs().filter_map(|(name, value)| Some((name, value?)));
        let has_probe = job.get_envs().any(|(name, _)| name == "LD_PRELOAD");
        let is_beside_probe = has_probe && program.runtime == Runtime::Mpich { is_shared: true };
        let mut command = Command::new(std::env::current_exe()?);
        command
            .args(["bridge", "--", format, &is_beside_probe.to_string(), &program.name])
            .arg(folder);
        command.envs(ours).env_remove("LD_PRELOAD").process_group(0);
        let mut child =
            command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped()).spawn()?;
        let (job_end, (running, is_running)) =
            (child.stdin.take().context("bug: no pipe")?, mpsc::channel());
        let supervise =
            std::thread::Builder::new().spawn(move || supervise(child, drain, &is_running))?;
        Ok(Self { folder: folder.into(), job_end, running, supervise })
    }

    /// Waits until all that the job wrote is in the buffers.
    pub fn finish(mut self) {
        drop(self.running);
        let _ = self.job_end.write_all(b"\n");
        let _ = self.supervise.join();
        let _ = std::fs::remove_dir_all(self.folder);
    }
}

/// Refuses where switching the tracing on could change what the job does.
fn check(program: &Program, folder: &Path) -> Result<()> {
    let destinations: &[&str] = match program.runtime {
        Runtime::Gasnet { traces: true, .. } => &["GASNET_TRACEFILE"],
        Runtime::Gasnet { .. } => &["GASNET_STATSFILE"],
        Runtime::Mpich { .. } => {
            &["MPICH_DBG_FILENAME", "MPL_DBG_FILENAME", "MPICH_DBG", "MPL_DBG"]
        }
    };
    if let Some(name) = destinations.iter().find(|name| variable(name).is_some()) {
        bail!(
            "{name} sends it to a file of your own; read that file with `rankspan import --follow`"
        );
    }
    ensure!(
        !program.may_use_other_nodes,
        "its ranks may run on other nodes; put `rankspan run --` inside the launcher"
    );
    ensure!(
        getrlimit(Resource::Fsize).current.is_none(),
        "its files could pass `ulimit -f`, which kills the job; lift that limit"
    );
    // Both runtimes expand these characters, in a buffer of 255 bytes.
    let path = folder.as_os_str().as_encoded_bytes();
    ensure!(
        path.len() < 200 && !path.iter().any(|byte| b"%@".contains(byte)),
        "the path {} is too long for the runtime, or has % or @; name another folder in RANKSPAN_SHM",
        folder.display()
    );
    Ok(())
}

/// Pipes must be there before the job says how many ranks it has, so any number near it counts.
fn likely_ranks(words: &[OsString]) -> Range<u32> {
    if launcher::is_one_of_many() {
        return launcher::rank()..launcher::rank().saturating_add(1);
    }
    let words = words.iter().map(|word| word.to_string_lossy().into_owned());
    let numbers = words.chain(variable("GASNET_PSHM_NODES")).filter_map(|word| word.parse().ok());
    0..numbers.filter(|number| *number <= MAX_PIPES).fold(16, u32::max)
}

/// Relays the bridge's messages. If the bridge dies or stops, this thread drains the pipes.
fn supervise(mut bridge: Child, mut drain: Drain, job: &Receiver<()>) {
    let is_running = || job.try_recv() == Err(TryRecvError::Empty);
    let Some(mut log) = bridge.stderr.take() else { return };
    // Counted in polls and not by the clock, so that a job that was suspended as a whole goes on.
    let (mut silent, mut has_finished, mut bytes) = (0, false, [0; 4096]);
    while silent < if is_running() { SILENT_POLLS_ALLOWED.0 } else { SILENT_POLLS_ALLOWED.1 } {
        let tenth = Timespec { tv_sec: 0, tv_nsec: 100_000_000 };
        if poll(&mut [PollFd::new(&log, PollFlags::IN)], Some(&tenth)) != Ok(1) {
            silent += 1;
            continue;
        }
        let Ok(count @ 1..) = log.read(&mut bytes) else { break };
        let words: Vec<_> =
            bytes[..count].iter().copied().filter(|byte| *byte > HEARTBEAT).collect();
        let _ = io::stderr().write_all(&words);
        silent = 0;
        has_finished |= bytes[..count].contains(&FINISHED);
        if has_finished && !is_running() {
            return;
        }
    }
    let _ = (bridge.kill(), bridge.wait());
    if !has_finished {
        say(
            "the runtime's own trace ends here, because its reader has stopped; the job is not affected",
        );
    }
    while is_running() {
        let bytes = drain.round(None);
        drain.wait_for_input(bytes);
    }
}
