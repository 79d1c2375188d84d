//! Within ranks, threads that wait for each other or for serial code.

use super::{Basis, Diagnosis, Finding, subject};
use crate::report::account::{RankTime, shares_its_core};
use crate::report::numbers::{largest, share};
use crate::report::words::percent;

/// Only OpenMP's threads are meant to share work evenly. Others may each have a job of their own.
pub fn imbalance(diagnosis: &mut Diagnosis<'_>) -> Option<Finding> {
    let figures = diagnosis.figures;
    let team = |time: &RankTime| {
        let rank = figures.ranks.get(&time.rank).filter(|rank| !shares_its_core(rank))?;
        Some(rank.usage.workers).filter(|workers| workers.is_openmp && workers.count > 0)
    };
    let lost = |time: &RankTime| {
        let Some(workers) = team(time) else { return 0.0 };
        let even = (time.code + workers.seconds) / (workers.count as f64 + 1.0);
        (time.code + time.blocked.min(workers.seconds) - even).max(0.0)
    };
    let account = &diagnosis.account;
    let gain = diagnosis.notable(account.critical() - account.critical_without(lost))?;
    let (ranks, (worst, _)) = (
        account.ranks_with(lost),
        largest(account.ranks.iter().map(|time| (time.clone(), lost(time))))?,
    );
    let workers = team(&worst)?;
    let of_work = |seconds| percent(share(seconds, figures.working_seconds()).min(1.0));
    let evidence = format!(
        "On rank {}, the main thread computes {} of the time, and the {} {}.",
        worst.rank,
        of_work(worst.code),
        if workers.count == 1 {
            "other".into()
        } else {
            format!("{} others on average", workers.count)
        },
        of_work(workers.seconds / workers.count as f64),
    );
    diagnosis.account.take_out(gain, |time| {
        let (lost, blocked) =
            (lost(time), time.blocked.min(team(time).map_or(0.0, |it| it.seconds)));
        (time.code, time.blocked) = (time.code + blocked - lost, time.blocked - blocked);
    });
    let (who, s) = subject(&ranks);
    let text = format!(
        "{who} leave{s} OpenMP threads idle: they wait for each other, or for serial code."
    );
    let advice =
        "Use more ranks with fewer threads each, or try schedule(dynamic) on the largest loops.";
    Some(
        Finding::new("thread_imbalance", Basis::Exact, text)
            .because([evidence])
            .on(ranks)
            .saves(gain)
            .advise(advice),
    )
}
