//! The folder in shared memory where a run's processes on one node find each other.
//!
//! All that it knows of who is alive is file locks, which the kernel drops however a process ends.
//!
//! | File | Use |
//! | --- | --- |
//! | `members` | Each `run` holds a shared lock. The agent takes the exclusive one to close the meeting |
//! | `agent` | The agent holds its lock. A `run` that can take it starts one |
//! | `log` | A pipe with the agent's words. It has no standard error of its own, because launchers wait for that to close |
//! | `exit` | The exit code that the last `run` to leave has seen |
//! | `*.buffer` | The ranks' buffers |

use super::private;
use crate::model::{say, variable};
use anyhow::{Context, Result};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{CWD, FileType, Mode, OFlags};
use std::fs::{self, File, TryLockError};
use std::io::{self, Read, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Sender, TryRecvError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

/// The agent's last byte in the log: it has finished, having traced something or not.
const TRACED: u8 = 0;
const TRACED_NOTHING: u8 = 1;
/// How long the last `run` waits for an agent that has stopped answering.
const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub struct Meeting {
    folder: PathBuf,
}

/// One `run`'s place at the meeting. Meanwhile it passes the agent's words on.
pub struct Seat {
    meeting: Meeting,
    members: File,
    stop: Sender<()>,
    relay: JoinHandle<File>,
}

/// What the last to leave learns.
pub struct Departure {
    pub traced_nothing: bool,
}

/// While the agent holds this, nobody can join.
pub struct Closed {
    meeting: Meeting,
    _members: File,
}

pub fn shared_memory() -> PathBuf {
    let named = variable("RANKSPAN_SHM").and_then(|path| std::path::absolute(path).ok());
    named.unwrap_or_else(|| "/dev/shm".into())
}

impl Meeting {
    pub fn of_run(id: &str) -> Self {
        Self { folder: shared_memory().join(format!("rankspan-{}-{id}", private::user_id())) }
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    fn open(&self, name: &str) -> io::Result<File> {
        File::options().create(true).append(true).open(self.folder.join(name))
    }

    fn open_log(&self, access: OFlags) -> io::Result<File> {
        let flags = access | OFlags::NONBLOCK | OFlags::CLOEXEC;
        Ok(rustix::fs::open(self.folder.join("log"), flags, Mode::empty())?.into())
    }

    /// `start_agent` gets the agent's lock and its end of the log, if there is no agent yet.
    pub fn join(&self, start_agent: impl FnOnce(File, File) -> io::Result<()>) -> Result<Seat> {
        let context = || {
            format!(
                "cannot use {}; name another folder in memory in RANKSPAN_SHM",
                self.folder.display()
            )
        };
        let members = self.become_member().with_context(context)?;
        match rustix::fs::mknodat(
            CWD,
            self.folder.join("log"),
            FileType::Fifo,
            Mode::RUSR | Mode::WUSR,
            0,
        ) {
            Ok(()) | Err(rustix::io::Errno::EXIST) => {}
            Err(error) => return Err(error).with_context(context),
        }
        let (mut log, agent) = (self.open_log(OFlags::RDONLY)?, self.open("agent")?);
        if agent.try_lock().is_ok() {
            // It reads too, so that writing never fails for want of a reader.
            let started = start_agent(agent, self.open_log(OFlags::RDWR)?);
            started
                .inspect_err(|_| drop(fs::remove_dir_all(&self.folder)))
                .context("cannot start the agent")?;
        }
        let (stop, stopped) = mpsc::channel();
        let relay = std::thread::Builder::new().spawn(move || {
            while stopped.try_recv() == Err(TryRecvError::Empty) {
                relay(&mut log);
                std::thread::park_timeout(Duration::from_millis(250));
            }
            log
        })?;
        Ok(Seat { meeting: self.clone(), members, stop, relay })
    }

    /// An agent that is closing the meeting removes the folder, and then a new one begins.
    fn become_member(&self) -> io::Result<File> {
        let attempt = || {
            private::folder(&self.folder)?;
            let members = self.open("members")?;
            members.lock_shared()?;
            let is_current =
                fs::metadata(self.folder.join("members"))?.ino() == members.metadata()?.ino();
            if is_current { Ok(members) } else { Err(io::ErrorKind::NotFound.into()) }
        };
        let is_settled = |result: &io::Result<File>| {
            !result.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::NotFound)
        };
        (0..3).map(|_| attempt()).find(is_settled).unwrap_or_else(attempt)
    }

    /// For the agent. Succeeds once every `run` has left or been killed.
    pub fn try_close(&self) -> Option<Closed> {
        let members = File::open(self.folder.join("members")).ok()?;
        members.try_lock().ok().map(|()| Closed { meeting: self.clone(), _members: members })
    }

    /// `None` if no `run` left in order.
    pub fn exit_code(&self) -> Option<i32> {
        fs::read_to_string(self.folder.join("exit")).ok()?.lines().last()?.parse().ok()
    }
}

impl Closed {
    /// Gives the memory back, and then lets the last `run` go.
    pub fn finish(self, traced_nothing: bool) {
        // Renamed first, so that a latecomer never finds half a folder.
        let doomed = self.meeting.folder.with_extension(std::process::id().to_string());
        let _ = fs::rename(&self.meeting.folder, &doomed).and_then(|()| fs::remove_dir_all(doomed));
        let _ = io::stderr().write_all(&[if traced_nothing { TRACED_NOTHING } else { TRACED }]);
    }
}

impl Seat {
    /// The last to leave waits for the agent, so that the output is complete when the job ends.
    pub fn leave(self, exit_code: u8) -> Option<Departure> {
        drop(self.stop);
        self.relay.thread().unpark();
        let mut log = self.relay.join().ok()?;
        if !self.meeting.is_last_to_leave(self.members, exit_code) {
            return None;
        }
        let deadline = Instant::now() + PATIENCE;
        let mut last = None;
        while Instant::now() < deadline {
            let _ = poll(
                &mut [PollFd::new(&log, PollFlags::IN)],
                Some(&Timespec { tv_sec: 1, tv_nsec: 0 }),
            );
            let (byte, has_exited) = relay(&mut log);
            last = byte.or(last);
            if has_exited {
                break;
            }
        }
        if !matches!(last, Some(TRACED | TRACED_NOTHING)) {
            say("the agent did not finish, so the output is incomplete; the job was not affected");
            let _ = fs::remove_dir_all(&self.meeting.folder);
        }
        Some(Departure { traced_nothing: last == Some(TRACED_NOTHING) })
    }
}

impl Meeting {
    fn is_last_to_leave(&self, members: File, exit_code: u8) -> bool {
        // One at a time, or two might each see the other's lock.
        let _turn = File::open(&self.folder).and_then(|folder| folder.lock().map(|()| folder));
        let _ = self
            .open("exit")
            .and_then(|mut file| file.write_all(format!("{exit_code}\n").as_bytes()));
        let _ = members.unlock();
        // If the exclusive lock is taken, another member has a shared one, or else the agent is closing.
        members.try_lock().is_ok()
            || matches!(members.try_lock_shared(), Err(TryLockError::WouldBlock))
    }
}

/// Copies what the agent has said to standard error. Gives its last byte, and whether it has exited.
fn relay(log: &mut File) -> (Option<u8>, bool) {
    let mut bytes = Vec::new();
    let has_exited = log.read_to_end(&mut bytes).is_ok();
    let last = bytes.last().copied();
    bytes.pop_if(|byte| matches!(*byte, TRACED | TRACED_NOTHING));
    let _ = io::stderr().write_all(&bytes);
    (last, has_exited)
}
