//! A member's place at a meeting. While it sits there, it passes the agent's words on, and sees to it
//! that there is an agent.

use super::meeting::{FINISHED, Meeting, TRACED_NOTHING};
use super::orders::Orders;
use super::{daemon, rescue};
use crate::model::say;
use anyhow::{Context, Result};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::OFlags;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{Builder, JoinHandle};
use std::time::{Duration, Instant};

const LOOK_EVERY: Duration = Duration::from_millis(250);
/// How long the last to leave waits for an agent that has stopped answering.
const PATIENCE: Duration = Duration::from_secs(60);

pub struct Seat {
    members: File,
    stop: Sender<()>,
    minding: JoinHandle<Minder>,
    rescue: Option<JoinHandle<()>>,
}

/// What the last to leave learns.
pub struct Departure {
    pub traced_nothing: bool,
}

struct Minder {
    meeting: Meeting,
    orders: Orders,
    log: File,
}

impl Seat {
    /// `task` is the process whose end the launcher waits for.
    pub fn take(meeting: &Meeting, orders: Orders, task: u32) -> Result<Self> {
        let context = || {
            format!(
                "cannot use {}; name another folder in memory in RANKSPAN_SHM",
                meeting.folder().display()
            )
        };
        let members = meeting.become_member(task).with_context(context)?;
        let log = meeting.open_log(OFlags::RDONLY).with_context(context)?;
        let mut minder = Minder { meeting: meeting.clone(), orders: orders.clone(), log };
        let earlier_agents = minder
            .start_agent()
            .inspect_err(|_| drop(fs::remove_dir_all(meeting.folder())))
            .context("cannot start the agent")?;
        // A run's first member on a node also looks after the runs that have died there.
        let rescue = (earlier_agents == Some(0))
            .then(|| Builder::new().spawn(move || rescue::dead_runs(&orders)).ok());
        let (stop, stopped) = mpsc::channel();
        let minding = Builder::new().spawn(move || {
            while stopped.recv_timeout(LOOK_EVERY) == Err(RecvTimeoutError::Timeout) {
                if minder.relay().1 {
                    minder.replace_agent();
                }
            }
            minder
        })?;
        Ok(Self { members, stop, minding, rescue: rescue.flatten() })
    }

    /// The last to leave waits for the agent, so that the output is complete when the job ends.
    pub fn leave(self, exit_code: Option<u8>) -> Option<Departure> {
        drop(self.stop);
        let mut minder = self.minding.join().ok()?;
        let is_last = minder.meeting.is_last_to_leave(self.members, exit_code);
        let departure = is_last.then(|| minder.await_agent());
        let _ = self.rescue.map(JoinHandle::join);
        departure
    }
}

impl Minder {
    /// If it falls to us to start one, gives the number of those before it.
    fn start_agent(&self) -> io::Result<Option<u64>> {
        let Some((lock, earlier)) = self.meeting.elect_agent()? else { return Ok(None) };
        // It reads too, so that writing never fails for want of a reader.
        let log = self.meeting.open_log(OFlags::RDWR)?;
        daemon::start(&self.meeting, &self.orders, lock, log).map(|()| Some(earlier))
    }

    fn replace_agent(&self) {
        if let Ok(Some(1..)) = self.start_agent() {
            say(
                "the agent has died, and a new one takes over its buffers; the job is not affected",
            );
        }
    }

    fn await_agent(&mut self) -> Departure {
        let (deadline, mut last) = (Instant::now() + PATIENCE, None);
        let has_finished = |last| matches!(last, Some(FINISHED | TRACED_NOTHING));
        while Instant::now() < deadline {
            let (byte, has_exited) = self.relay();
            last = byte.or(last);
            if has_exited && !has_finished(last) {
                self.replace_agent();
            }
            if has_exited && (has_finished(last) || !self.meeting.is_held()) {
                break;
            }
            let _ = poll(
                &mut [PollFd::new(&self.log, PollFlags::IN)],
                Some(&Timespec { tv_sec: 0, tv_nsec: 100_000_000 }),
            );
        }
        if !has_finished(last) {
            self.give_up();
        }
        Departure { traced_nothing: last == Some(TRACED_NOTHING) }
    }

    /// If another member has come meanwhile, the agent is theirs to wait for.
    fn give_up(&self) {
        if let Some(_closed) = self.meeting.try_close() {
            let _ = fs::remove_dir_all(self.meeting.folder());
            say("the agent did not finish, so the output is incomplete; the job was not affected");
        } else if self.meeting.is_closing() {
            say(
                "the agent is still exporting, so the output is not yet complete; it ends by itself",
            );
        }
    }

    /// Copies what the agent has said to standard error. Gives its last byte, and whether it has exited.
    fn relay(&mut self) -> (Option<u8>, bool) {
        let mut bytes = Vec::new();
        let has_exited = self.log.read_to_end(&mut bytes).is_ok();
        let last = bytes.last().copied();
        bytes.pop_if(|byte| matches!(*byte, FINISHED | TRACED_NOTHING));
        let _ = io::stderr().write_all(&bytes);
        (last, has_exited)
    }
}
