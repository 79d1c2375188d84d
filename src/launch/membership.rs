//! Registers a process with its node's run, relays the agent's messages, and restarts the agent if it
//! dies.

use super::agent_config::AgentConfig;
use super::agent_progress::AgentProgress;
use super::daemon;
use super::run_dir::{ClosedRunDir, FINISHED, NodeRunDir, TRACED_NOTHING};
use crate::model::say;
use crate::procfs::pid::{self, ProcessId};
use anyhow::{Context, Result};
use rustix::event::{EventfdFlags, PollFd, PollFlags, Timespec, eventfd, poll};
use rustix::fs::OFlags;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::thread::{Builder, JoinHandle};
use std::time::{Duration, Instant};

/// The agent's log tells of its messages and its end. It is silent of an agent that ended before it was opened.
const POLL_INTERVAL: Duration = Duration::from_secs(2);
/// How often another agent is tried for, while there is none.
const ELECTION_INTERVAL: Duration = Duration::from_millis(250);
const EXIT_POLL_INTERVAL: Duration = Duration::from_millis(100);

pub struct RunMembership {
    members: File,
    /// An event that ends the supervisor's thread.
    stop: Arc<OwnedFd>,
    supervisor_thread: JoinHandle<AgentSupervisor>,
    recovery: Option<JoinHandle<()>>,
}

/// What the last member to leave learns from the agent.
pub struct AgentOutcome {
    pub traced_nothing: bool,
}

struct AgentSupervisor {
    run_dir: NodeRunDir,
    config: AgentConfig,
    log: File,
}

impl RunMembership {
    /// `task` is the process whose end the launcher waits for. The first member of a run on a node
    /// also calls `recover`, on a thread of its own.
    pub fn join(
        run_dir: &NodeRunDir,
        config: AgentConfig,
        task: u32,
        recover: fn(&AgentConfig),
    ) -> Result<Self> {
        let context = || {
            format!(
                "cannot use {}; name another folder in memory in RANKSPAN_SHM",
                run_dir.folder().display()
            )
        };
        let stop = Arc::new(eventfd(0, EventfdFlags::CLOEXEC)?);
        let members = run_dir.become_member(task).with_context(context)?;
        let log = run_dir.open_log(OFlags::RDONLY).with_context(context)?;
        let mut supervisor =
            AgentSupervisor { run_dir: run_dir.clone(), config: config.clone(), log };
        let earlier_agents = match supervisor.start_agent() {
            Ok(earlier) => earlier,
            Err(error) => {
                // Another member may have better luck, and its ranks need the folder.
                drop(members);
                run_dir.try_close().into_iter().for_each(ClosedRunDir::remove);
                return Err(error).context("cannot start the agent");
            }
        };

        let recovery = (earlier_agents == Some(0))
            .then(|| Builder::new().spawn(move || recover(&config)).ok());
        let stopped = stop.clone();
        let supervisor_thread = Builder::new().spawn(move || {
            supervisor.supervise(&stopped);
            supervisor
        })?;
        Ok(Self { members, stop, supervisor_thread, recovery: recovery.flatten() })
    }

    /// Leaves the run. The last member waits for the agent, so that the output is complete when the job
    /// ends.
    pub fn leave(self, exit_code: Option<u8>) -> Option<AgentOutcome> {
        rustix::io::write(&self.stop, &1_u64.to_ne_bytes()).ok()?;
        let mut supervisor = self.supervisor_thread.join().ok()?;
        let shares_namespace_with_agent = supervisor.shares_namespace_with_agent();
        let is_last = supervisor.run_dir.is_last_to_leave(self.members, exit_code);
        let outcome = (is_last || shares_namespace_with_agent).then(|| supervisor.await_agent());
        let _ = self.recovery.map(JoinHandle::join);
        outcome
    }
}

impl AgentSupervisor {
    /// Starts an agent if the run has none. Returns how many were started before it.
    fn start_agent(&self) -> io::Result<Option<u64>> {
        let Some((lock, earlier)) = self.run_dir.elect_agent()? else { return Ok(None) };
        // The agent opens the pipe for reading too, so that writing never fails for want of a reader.
        let log = self.run_dir.open_log(OFlags::RDWR)?;
        daemon::start(&self.run_dir, &self.config, lock, log).map(|()| Some(earlier))
    }

    fn supervise(&mut self, stop: &OwnedFd) {
        let mut has_exited = false;
        loop {
            let mut waited =
                [PollFd::new(stop, PollFlags::IN), PollFd::new(&self.log, PollFlags::IN)];
            // A pipe without a writer is always ready.
            let (count, pause) =
                if has_exited { (1, ELECTION_INTERVAL) } else { (2, POLL_INTERVAL) };
            let _ = poll(&mut waited[..count], Timespec::try_from(pause).ok().as_ref());
            if !waited[0].revents().is_empty() {
                return;
            }
            has_exited = self.relay().1;
            if has_exited {
                self.replace_agent();
            }
        }
    }

    fn replace_agent(&self) {
        if let Ok(Some(1..)) = self.start_agent() {
            say(
                "the agent has died, and a new one takes over its buffers; the job is not affected",
            );
        }
    }

    fn await_agent(&mut self) -> AgentOutcome {
        let (mut last, mut progress) = (None, AgentProgress::default());
        let has_finished = |last| matches!(last, Some(FINISHED | TRACED_NOTHING));
        while progress.is_worth_waiting_for(self.agent(), Instant::now()) {
            let (byte, has_exited) = self.relay();
            last = byte.or(last);
            if has_finished(last) {
                break;
            }
            if has_exited {
                self.replace_agent();
                if !self.run_dir.is_locked() {
                    break;
                }
                // A pipe without a writer is always ready.
                std::thread::sleep(EXIT_POLL_INTERVAL);
            }
            let pause = Timespec::try_from(EXIT_POLL_INTERVAL).ok();
            let _ = poll(&mut [PollFd::new(&self.log, PollFlags::IN)], pause.as_ref());
        }
        if !has_finished(last) {
            self.give_up();
        }
        AgentOutcome { traced_nothing: last == Some(TRACED_NOTHING) }
    }

    fn agent(&self) -> Option<ProcessId> {
        let (pid, namespace) = self.run_dir.agent()?;
        ProcessId::in_namespace(pid, namespace)
    }

    fn give_up(&self) {
        if self.run_dir.has_agent() {
            say(
                "the agent is still exporting, so the output is not yet complete; it ends by itself. \
                 If it is killed, your next run on this node exports the rest",
            );
        } else if let Some(closed) = self.run_dir.try_close() {
            closed.remove();
            say("the agent did not finish, so the output is incomplete; the job was not affected");
        }
    }

    /// Whether this member must outlast the agent: its PID namespace ends with its first process, which
    /// would kill an agent that members in other namespaces still need.
    fn shares_namespace_with_agent(&self) -> bool {
        let own = pid::own_namespace();
        self.run_dir.agent().is_some_and(|(_, namespace)| namespace == own)
            && self.run_dir.tasks().iter().any(|(_, namespace)| *namespace != own)
    }

    /// Copies the agent's messages to standard error. Returns the last byte, and whether the agent has
    /// exited.
    fn relay(&mut self) -> (Option<u8>, bool) {
        let mut bytes = Vec::new();
        let has_exited = self.log.read_to_end(&mut bytes).is_ok();
        let last = bytes.last().copied();
        bytes.pop_if(|byte| matches!(*byte, FINISHED | TRACED_NOTHING));
        let _ = io::stderr().write_all(&bytes);
        (last, has_exited)
    }
}
