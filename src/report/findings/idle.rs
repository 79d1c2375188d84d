//! Cores that the job has, and does not use.

use super::{Basis, Diagnosis, Finding, places, subject};
use crate::report::account::RankTime;
use crate::report::numbers::mean;
use crate::report::words::counted;

/// Cores are unused if the job's threads number less than this share of them.
const LEAST_USE: f64 = 0.75;

pub fn sleeping(diagnosis: &mut Diagnosis<'_>) -> Option<Finding> {
    let (figures, account) = (diagnosis.figures, &diagnosis.account);
    let least_busy = account.ranks.iter().map(RankTime::busy).reduce(f64::min)?;
    // A sleep that makes a rank late is that rank's lateness, and one beside a running thread leaves no core idle.
    let idle = |time: &RankTime| {
        let workers = figures.ranks.get(&time.rank).map_or(0.0, |rank| rank.usage.workers.seconds);
        (time.blocked - workers - (time.busy() - least_busy).max(0.0)).max(0.0)
    };
    let gain = diagnosis.notable(mean(account.ranks.iter().map(idle)))?;
    let (ranks, most) =
        (account.ranks_with(idle), account.ranks.iter().map(idle).fold(0.0, f64::max));
    let (who, s) = subject(&ranks);
    let text = format!(
        "{who} leave{s} the cores idle for {} of the time, outside the runtime.",
        diagnosis.percent(most)
    );
    let causes = "That is a sleep, or a wait for a lock, a pipe, a device or another process.";
    let place = places::of_sleep(figures, &ranks);
    let advice = match place {
        Some(_) => "Take that wait out, or compute meanwhile, or ask for fewer cores.",
        None => {
            "Find the call that waits, for example with `strace -c -w -p PID`, or ask for fewer cores."
        }
    };
    Some(
        Finding::new("idle_cores", Basis::Exact, text)
            .because([causes])
            .in_function(place.as_ref())
            .on(ranks)
            .saves(gain)
            .advise(advice),
    )
}

pub fn unused_cores(diagnosis: &mut Diagnosis<'_>) -> Option<Finding> {
    let ranks = || diagnosis.figures.measured().map(|(_, rank)| &rank.usage);
    let cores: f64 = ranks().map(|usage| usage.allocated_cores).sum::<Option<_>>()?;
    let threads =
        ranks().map(|usage| usage.workers.count.saturating_add(1)).fold(0, u64::saturating_add);
    let unused = Some(1.0 - threads as f64 / cores).filter(|unused| *unused > 1.0 - LEAST_USE)?;
    let gain =
        diagnosis.notable(unused * mean(diagnosis.account.ranks.iter().map(|time| time.code)))?;
    let text = format!(
        "The scheduler gave the job {cores:.0} cores, and it computes on {}.",
        counted(threads, "thread")
    );
    let finding = Finding::new("idle_cores", Basis::Exact, text)
        .because(["The saving holds if the work divides evenly over all of them."]);
    Some(
        finding
            .saves(gain)
            .advise("Start more ranks, raise OMP_NUM_THREADS, or ask for fewer cores."),
    )
}
