//! Within ranks, threads that wait for each other or for serial code.

use super::{Basis, Diagnosis, Finding, places, subject};
use crate::report::account::{RankTime, shares_its_core};
use crate::report::numbers::{largest, share};
use crate::report::words::percent;
use crate::report::{figures::Figures, stacks};
use crate::{agent::data::Workers, procfs::threads::ThreadState};
use std::collections::BTreeMap;

/// The share of the time on a core in which OpenMP only spins: for the main thread, and for the others.
fn spinning_shares(figures: &Figures, rank: u32) -> [f64; 2] {
    let all = stacks::of_ranks(&figures.stacks, &[rank]);
    [true, false].map(|is_driver| {
        let on_core = all.iter().filter(|it| {
            (it.tag.is_driver, it.tag.in_runtime, it.tag.state)
                == (is_driver, false, ThreadState::Runnable)
        });
        let spinning = on_core.clone().filter(|it| it.waits_in_openmp());
        share(spinning.map(|it| it.seconds).sum(), on_core.map(|it| it.seconds).sum())
    })
}

/// Only OpenMP's threads are meant to share work evenly. Others may each have a job of their own.
pub fn imbalance(diagnosis: &mut Diagnosis<'_>) -> Option<Finding> {
    let figures = diagnosis.figures;
    let team = |time: &RankTime| {
        let rank = figures.ranks.get(&time.rank).filter(|rank| !shares_its_core(rank))?;
        Some(rank.usage.workers).filter(|workers| workers.is_openmp && workers.count > 0)
    };
    let spinning = BTreeMap::from_iter(
        diagnosis
            .account
            .ranks
            .iter()
            .filter(|time| team(time).is_some())
            .map(|time| (time.rank, spinning_shares(figures, time.rank))),
    );
    let computing = |time: &RankTime, workers: Workers| {
        let [main, others] = spinning.get(&time.rank).copied().unwrap_or_default();
        [time.code * (1.0 - main), workers.seconds * (1.0 - others)]
    };
    let lost = |time: &RankTime| {
        let Some(workers) = team(time) else { return 0.0 };
        let [main, others] = computing(time, workers);
        let even = (main + others) / (workers.count as f64 + 1.0);
        (time.code + time.blocked.min(workers.seconds) - even).max(0.0)
    };
    let account = &diagnosis.account;
    let gain = diagnosis.notable(account.critical() - account.critical_without(lost))?;
    let (ranks, (worst, _)) = (
        account.ranks_with(lost),
        largest(account.ranks.iter().map(|time| (time.clone(), lost(time))))?,
    );
    let workers = team(&worst)?;
    let [main, others] = computing(&worst, workers);
    let place = places::of_threads(figures, worst.rank, [main, others / workers.count as f64]);
    let of_work = |seconds| percent(share(seconds, figures.working_seconds()).min(1.0));
    let evidence = format!(
        "On rank {}, the main thread computes {} of the time, and the {} {}.",
        worst.rank,
        of_work(main),
        if workers.count == 1 {
            "other".into()
        } else {
            format!("{} others on average", workers.count)
        },
        of_work(others / workers.count as f64),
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
            .in_function(place.as_ref())
            .on(ranks)
            .saves(gain)
            .advise(advice),
    )
}
