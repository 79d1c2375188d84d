//! Decides when the job's owner is told of stuck ranks, and when `--on-stuck` acts.

use super::messages::{describe, named, with_verb};
use crate::agent::data::{RankActivity, Stall};
use crate::agent::time::Nanos;
use crate::model::{ranges::Ranges, settings::OnStuck};
use std::collections::BTreeSet;
use std::time::Duration;

/// A job that is often slow must not fill its log.
const MOST_REPORTS: u32 = 20;
/// The time between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_secs(5);

#[derive(Debug, PartialEq)]
pub enum AlarmEvent {
    Message(String),
    /// The set of stuck ranks has changed, which the metrics should show at once.
    Changed,
    /// These two are for all ranks of the node.
    Terminate,
    Kill,
    RunCommand {
        line: String,
        ranks: StuckRanks,
    },
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct StuckRanks {
    pub stuck: Ranges,
    pub deadlocked: Ranges,
}

#[derive(Default)]
pub struct Alarm {
    /// The stuck ranks at the last look, and in the last report.
    seen: StuckRanks,
    reported: StuckRanks,
    reports: u32,
    /// The ranks in a cycle across nodes, which only the analysis of the whole job can find.
    pub job_deadlock: Ranges,
    /// The ranks that have been reported as suspended for long.
    suspended: Ranges,
    /// Whether `--on-stuck` has acted since the ranks got stuck.
    has_acted: bool,
    terminated_at: Option<Nanos>,
}

impl Alarm {
    /// `running` are all processes that are alive on this node.
    pub fn look(
        &mut self,
        stalls: &[Stall],
        running: &[RankActivity],
        (stuck_after, on_stuck): (Option<Duration>, &OnStuck),
        now: Nanos,
    ) -> Vec<AlarmEvent> {
        if let Some(since) = self.terminated_at {
            return Vec::from_iter((now.since(since) > GRACE).then_some(AlarmEvent::Kill));
        }
        let limit = stuck_after.map_or(f64::INFINITY, |limit| limit.as_secs_f64());
        let mut events =
            Vec::from_iter(self.report_suspended(running, limit).map(AlarmEvent::Message));
        let ranks = |is: fn(&Stall) -> bool| {
            let here = stalls.iter().filter(|stall| is(stall)).map(|stall| stall.rank);
            here.chain(self.job_deadlock.runs().iter().cloned().flatten()).collect()
        };
        let seen = StuckRanks {
            stuck: ranks(|stall| stall.is_stuck),
            deadlocked: ranks(|stall| stall.is_deadlocked),
        };
        // Ranks get stuck a moment apart, so a state counts once it has held for two looks.
        if std::mem::replace(&mut self.seen, seen) != self.seen {
            return events;
        }
        if self.seen != self.reported {
            events.extend(self.report(stalls, running).into_iter().map(AlarmEvent::Message));
            events.push(AlarmEvent::Changed);
        }
        // Ranks may wait long for others that still make calls, and that is no reason to end the job.
        let is_hung =
            self.seen.deadlocked.count() > 0 || running.iter().all(|it| it.idle_seconds >= limit);
        self.has_acted &= self.seen.stuck.count() > 0;
        if self.seen.stuck.count() > 0 && is_hung && !std::mem::replace(&mut self.has_acted, true) {
            match on_stuck {
                OnStuck::Abort => {
                    let message = "ending the job's ranks on this node, as --on-stuck says";
                    events.extend([AlarmEvent::Message(message.into()), AlarmEvent::Terminate]);
                    self.terminated_at = Some(now);
                }
                OnStuck::Command(line) => events
                    .push(AlarmEvent::RunCommand { line: line.clone(), ranks: self.seen.clone() }),
                _ => {}
            }
        }
        events
    }

    /// Whether it has reported so often that it says no more.
    pub fn is_silenced(&self) -> bool {
        self.reports > MOST_REPORTS
    }

    fn report(&mut self, stalls: &[Stall], running: &[RankActivity]) -> Vec<String> {
        let earlier = std::mem::replace(&mut self.reported, self.seen.clone()).deadlocked;
        self.reports += 1;
        if self.is_silenced() {
            let last = "further stuck ranks show only in `rankspan top` and the metrics";
            return Vec::from_iter((self.reports == MOST_REPORTS + 1).then(|| last.into()));
        }
        let has_gone_on =
            |rank| running.iter().any(|it| it.rank == rank) && !self.seen.stuck.contains(rank);
        let was_false =
            earlier.count() > 0 && earlier.runs().iter().cloned().flatten().all(has_gone_on);
        let correction = was_false.then(|| {
            format!("{} went on, and had only been waiting for a long time", named(&earlier))
        });
        correction.into_iter().chain(describe(stalls, &self.seen.deadlocked)).collect()
    }

    /// A job that hangs for a rank which somebody has stopped and forgotten raises no other alarm.
    fn report_suspended(&mut self, running: &[RankActivity], limit: f64) -> Option<String> {
        let suspended = running.iter().filter_map(|it| Some((it.rank, it.suspended_seconds?)));
        if suspended.clone().any(|(_, seconds)| seconds < limit) {
            return None;
        }
        let ranks = Ranges::from_iter(BTreeSet::from_iter(suspended.map(|(rank, _)| rank)));
        let has_grown = ranks.count() > std::mem::replace(&mut self.suspended, ranks).count();
        has_grown.then(|| {
            format!(
                "{} suspended; the time is not counted",
                with_verb(&self.suspended, ["is", "are"])
            )
        })
    }
}
