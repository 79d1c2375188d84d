//! The folder in shared memory where a run's processes on one node find each other.
//!
//! File locks show who is alive, because the kernel drops them however a process ends.
//!
//! | File | Use |
//! | --- | --- |
//! | `members` | Each `run` or host holds a shared lock, and adds its task's process id and PID namespace. The agent takes the exclusive lock to close the folder |
//! | `agent` | The agent holds its lock. A member that can take it starts one. Its size counts those starts |
//! | `agents` | Whoever starts an agent adds its process id and PID namespace |
//! | `log` | A pipe with the agent's messages. It has no standard error of its own, because launchers wait for that to close |
//! | `exit` | A line for each member that has left, with its exit code if it knows one |
//! | `run-command` | A `run` is here, so the ranks need no host |
//! | `config` | What the agent was started with, for whoever finds the job dead |
//! | `explained`, `small-buffers` | A rank has said why it is not traced, or that memory is short |
//! | `*.buffer` | The ranks' buffers |

use super::private;
use crate::buffer::local;
use crate::model::variable;
use crate::procfs::pid;
use rustix::fs::{CWD, FileType, Mode, OFlags};
use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// The agent's last byte in the log. `TRACED_NOTHING` asks the last member to explain why no rank was
/// traced.
pub const FINISHED: u8 = 0;
pub const TRACED_NOTHING: u8 = 1;
/// An agent that dies this often will die again.
const MAX_AGENT_STARTS: u64 = 6;

#[derive(Clone)]
pub struct NodeRunDir {
    folder: PathBuf,
    run_id: String,
}

/// The exclusive lock on a run's folder. While it is held, nobody can join the run.
pub struct ClosedRunDir {
    run_dir: NodeRunDir,
    _members: File,
}

pub fn shared_memory() -> PathBuf {
    let named = variable("RANKSPAN_SHM").and_then(|path| std::path::absolute(path).ok());
    named.unwrap_or_else(|| "/dev/shm".into())
}

fn prefix() -> String {
    format!("rankspan-{}-", private::user_id())
}

/// This user's folders in shared memory, each with what follows the user in its name.
pub fn own_folders() -> Vec<(PathBuf, String)> {
    let entries = shared_memory().read_dir().into_iter().flatten().flatten();
    let named = entries.filter_map(|entry| {
        Some((entry.path(), entry.file_name().to_str()?.strip_prefix(&prefix())?.to_owned()))
    });
    named.filter(|(path, _)| private::check(path).is_ok()).collect()
}

fn parse_process(line: &str) -> Option<(u32, u64)> {
    let (pid, namespace) = line.split_once(' ')?;
    Some((pid.parse().ok()?, namespace.parse().ok()?))
}

/// Whether someone else holds the file's exclusive lock.
fn is_exclusive(file: &File) -> bool {
    matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock))
}

impl NodeRunDir {
    pub fn of_run(id: &str) -> Self {
        Self { folder: shared_memory().join(prefix() + id), run_id: id.into() }
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn run_id(&self) -> &str {
        &self.run_id
    }

    /// Makes the file if need be, and opens it to append.
    pub(super) fn open(&self, name: &str) -> io::Result<File> {
        let file = File::options().create(true).append(true).open(self.folder.join(name))?;
        private::restrict(&file).map(|()| file)
    }

    pub(super) fn open_log(&self, access: OFlags) -> io::Result<File> {
        let (path, owner) = (self.folder.join("log"), Mode::RUSR | Mode::WUSR);
        match rustix::fs::mknodat(CWD, &path, FileType::Fifo, owner, 0) {
            Ok(()) => rustix::fs::chmod(&path, owner)?,
            Err(rustix::io::Errno::EXIST) => {}
            Err(error) => return Err(error.into()),
        }
        Ok(rustix::fs::open(path, access | OFlags::NONBLOCK | OFlags::CLOEXEC, owner)?.into())
    }

    /// Takes a member's shared lock. It retries, because an agent that is finishing may remove the
    /// folder meanwhile.
    pub(super) fn become_member(&self, task: u32) -> io::Result<File> {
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
        let mut members = (0..3).map(|_| attempt()).find(is_settled).unwrap_or_else(attempt)?;
        // If memory is full, the ranks will say so.
        let _ = members.write_all(format!("{task} {}\n", pid::own_namespace()).as_bytes());
        Ok(members)
    }

    /// The tasks of all present and past members, each with its PID namespace.
    pub(super) fn tasks(&self) -> Vec<(u32, u64)> {
        self.read("members").lines().filter_map(parse_process).collect()
    }

    /// Takes the agent's lock if an agent should be started. Also returns how many were started before.
    pub(super) fn elect_agent(&self) -> io::Result<Option<(File, u64)>> {
        let lock = self.open("agent")?;
        if lock.try_lock().is_err() {
            return Ok(None);
        }
        let earlier = lock.metadata()?.len();
        lock.set_len(MAX_AGENT_STARTS.min(earlier + 1))?;
        Ok((earlier < MAX_AGENT_STARTS).then_some((lock, earlier)))
    }

    /// Records the agent's process id, so that the members can see whether it runs.
    pub(super) fn announce_agent(&self, agent: u32) -> io::Result<()> {
        let line = format!("{agent} {}\n", pid::own_namespace());
        self.open(local::AGENTS_FILE)?.write_all(line.as_bytes())
    }

    /// The latest agent's process id and PID namespace.
    pub(super) fn agent(&self) -> Option<(u32, u64)> {
        parse_process(self.read(local::AGENTS_FILE).lines().next_back()?)
    }

    pub(super) fn has_agent(&self) -> bool {
        File::open(self.folder.join("agent")).is_ok_and(|lock| is_exclusive(&lock))
    }

    pub(super) fn has_run_command(&self) -> bool {
        self.folder.join(local::RUN_COMMAND_FILE).exists()
    }

    pub(super) fn stop_electing(&self) {
        let _ = self.open("agent").and_then(|lock| lock.set_len(MAX_AGENT_STARTS));
    }

    /// Whether an agent or a member holds a lock in the folder.
    pub(super) fn is_locked(&self) -> bool {
        ["agent", "members"].iter().any(|name| {
            File::open(self.folder.join(name)).is_ok_and(|file| file.try_lock().is_err())
        })
    }

    pub(super) fn is_last_to_leave(&self, members: File, exit_code: Option<u8>) -> bool {
        // Members leave one at a time, or two might each see the other's lock.
        let _turn = File::open(&self.folder).and_then(|folder| folder.lock().map(|()| folder));
        let line = exit_code.map_or("unknown\n".into(), |code| format!("{code}\n"));
        let _ = self.open("exit").and_then(|mut file| file.write_all(line.as_bytes()));
        let _ = members.unlock();
        // If the exclusive lock is taken, another member has a shared one, or else the agent is closing.
        let is_last = members.try_lock().is_ok() || is_exclusive(&members);
        // The lock is dropped before the next member's turn, or that member would see it.
        drop(members);
        is_last
    }

    /// Locks the folder against new members. It succeeds once every member has left or been killed.
    pub fn try_close(&self) -> Option<ClosedRunDir> {
        let members = File::open(self.folder.join("members")).ok()?;
        members.try_lock().ok().map(|()| ClosedRunDir { run_dir: self.clone(), _members: members })
    }

    /// Whether a member has seen its task end.
    pub fn has_task_ended(&self) -> bool {
        self.folder.join("exit").exists()
    }

    /// The members' first exit code other than 0, or else 0. `None` if that code is unknown.
    pub fn exit_code(&self) -> Option<i32> {
        let lines = self.read("exit");
        lines.lines().find(|line| *line != "0").or(lines.lines().next())?.parse().ok()
    }

    pub(super) fn read(&self, name: &str) -> String {
        fs::read_to_string(self.folder.join(name)).unwrap_or_default()
    }
}

impl ClosedRunDir {
    /// Removes the folder, which frees its shared memory.
    pub fn remove(self) {
        // The folder is renamed first, so that a late member never finds half of it.
        let renamed = self.run_dir.folder.with_extension(std::process::id().to_string());
        let _ =
            fs::rename(&self.run_dir.folder, &renamed).and_then(|()| fs::remove_dir_all(renamed));
    }

    /// Removes the folder, and tells the last member that the agent has finished.
    pub fn finish(self, traced_nothing: bool) {
        let is_unexplained =
            traced_nothing && !self.run_dir.folder.join(local::EXPLAINED_FILE).exists();
        self.remove();
        let _ = io::stderr().write_all(&[if is_unexplained { TRACED_NOTHING } else { FINISHED }]);
    }
}
