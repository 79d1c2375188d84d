//! Decides how long the last member to leave a run waits for its agent.

use crate::procfs::{pid::ProcessId, resources::Resources, scheduling::Scheduling};
use rustix::process::Signal;
use std::time::{Duration, Instant};

/// The limit for an agent that is working.
const TIMEOUT: Duration = Duration::from_secs(60);
/// The limit for an agent that uses no CPU time, as when its file system hangs.
const IDLE_TIMEOUT: Duration = Duration::from_secs(10);
/// The limit for an agent that stays suspended although it was sent SIGCONT.
const SUSPENDED_TIMEOUT: Duration = Duration::from_secs(1);

/// What the last member has seen of the agent, each with the time at which it first saw that.
#[derive(Default)]
pub struct AgentProgress {
    began: Option<Instant>,
    cpu_seconds: Option<(f64, Instant)>,
    suspended: Option<Instant>,
}

impl AgentProgress {
    /// Whether the agent is still within the timeouts. A stopped agent is sent SIGCONT, because the job
    /// that it was stopped with has ended.
    pub fn is_worth_waiting_for(&mut self, agent: Option<ProcessId>, now: Instant) -> bool {
        let suspended =
            agent.filter(|id| Scheduling::of(*id).is_some_and(|it| it.is_suspended(*id)));
        suspended.inspect(|id| id.signal(Signal::CONT));
        self.suspended = suspended.map(|_| self.suspended.unwrap_or(now));
        // All threads count, because the main one sleeps while others write a backlog.
        let cpu_seconds = agent.and_then(|id| Resources::of(id.in_proc)).map(|it| it.cpu_seconds);
        self.cpu_seconds = cpu_seconds.map(|seconds| {
            self.cpu_seconds.filter(|(before, _)| *before == seconds).unwrap_or((seconds, now))
        });
        now - *self.began.get_or_insert(now) < TIMEOUT
            && self.cpu_seconds.is_none_or(|(_, since)| now - since < IDLE_TIMEOUT)
            && self.suspended.is_none_or(|since| now - since < SUSPENDED_TIMEOUT)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::procfs::pid::own_namespace;
    use std::process::{Command, Stdio};

    fn compute_on_another_thread() {
        let used = || Resources::of(ProcessId::own().unwrap().in_proc).unwrap().cpu_seconds;
        let before = used();
        std::thread::spawn(move || while used() == before {}).join().unwrap();
    }

    #[test]
    fn an_agent_that_works_on_any_thread_is_awaited_for_a_minute() {
        let (mut progress, began) = (AgentProgress::default(), Instant::now());
        let answers = [0, 11, 22, 33, 44, 55, 66].map(|second| {
            compute_on_another_thread();
            progress.is_worth_waiting_for(ProcessId::own(), began + Duration::from_secs(second))
        });
        assert_eq!(answers, [true, true, true, true, true, true, false]);
    }

    #[test]
    fn an_idle_agent_is_left_behind_long_before_that() {
        let mut idle = Command::new("cat").stdin(Stdio::piped()).spawn().unwrap();
        let agent = ProcessId::in_namespace(idle.id(), own_namespace());
        let (mut progress, began) = (AgentProgress::default(), Instant::now());
        // Its start may still be charged to it between two looks, so there are several.
        let answers = [0, 11, 22, 33, 44].map(|second| {
            progress.is_worth_waiting_for(agent, began + Duration::from_secs(second))
        });
        idle.wait().unwrap();
        assert!(answers[0] && answers.contains(&false), "{answers:?}");
    }
}
