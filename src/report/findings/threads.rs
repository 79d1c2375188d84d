//! Within ranks, threads that wait for each other or for serial code.

use super::{Basis, Diagnosis, Finding, places, subject};
use crate::model::{Runtime, openmp};
use crate::report::account::{RankTime, shares_its_core};
use crate::report::figures::{Figures, Rank};
use crate::report::numbers::{largest, share};
use crate::report::words::percent;
use crate::report::{site::Site, stacks};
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

/// What OMPT has measured of a rank: the mean time of its threads at barriers, and its time in serial code.
fn measured(rank: &Rank) -> [f64; 2] {
    [openmp::BARRIER, openmp::SERIAL].map(|name| rank.seconds_in(|site| is_openmp(site, name)))
}

fn is_openmp(site: &Site, name: &str) -> bool {
    site.operation.runtime == Runtime::OpenMp && site.operation.name == name
}

/// The parallel region whose threads wait most, and for how long.
fn most_uneven_region(rank: &Rank) -> Option<(&Site, f64)> {
    let regions = rank.site_seconds.iter().filter(|(site, _)| is_openmp(site, openmp::BARRIER));
    largest(regions.map(|(site, seconds)| (&**site, *seconds)))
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
        let by_stacks = time.code + time.blocked.min(workers.seconds) - even;
        let [at_barriers, serial] = measured(&figures.ranks[&time.rank]);
        // Threads also wait for one that has no core. Serial code also sleeps, and reads files.
        let uneven = (at_barriers - workers.cpu_wait_seconds - time.cpu_wait).max(0.0);
        let computed = (serial - time.blocked - time.files - time.cpu_wait).max(0.0);
        let by_ompt = uneven + computed * workers.count as f64 / (workers.count as f64 + 1.0);
        by_stacks.max(by_ompt.min(time.code + time.blocked)).max(0.0)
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
    let rank = &figures.ranks[&worst.rank];
    let [at_barriers, serial] = measured(rank);
    let region = most_uneven_region(rank).filter(|(_, seconds)| *seconds >= lost(&worst) / 3.0);
    let evidence = if at_barriers + serial >= lost(&worst) / 2.0 {
        format!(
            "On rank {}, the threads wait at barriers for {} of the time, and only one runs for {}.",
            worst.rank,
            of_work(at_barriers),
            of_work(serial)
        )
    } else {
        format!(
            "On rank {}, the main thread computes {} of the time, and the {} {}.",
            worst.rank,
            of_work(main),
            if workers.count == 1 {
                "other".into()
            } else {
                format!("{} others on average", workers.count)
            },
            of_work(others / workers.count as f64),
        )
    };
    diagnosis.account.take_out(gain, |time| {
        let (lost, blocked) =
            (lost(time), time.blocked.min(team(time).map_or(0.0, |it| it.seconds)));
        let blocked = blocked.max(lost - time.code);
        (time.code, time.blocked) = (time.code + blocked - lost, time.blocked - blocked);
    });
    let (who, s) = subject(&ranks);
    let text = format!(
        "{who} leave{s} OpenMP threads idle: they wait for each other, or for serial code."
    );
    let advice =
        "Use more ranks with fewer threads each, or try schedule(dynamic) on the largest loops.";
    let mut finding = Finding::new("thread_imbalance", Basis::Exact, text).because([evidence]);
    finding = match region.and_then(|(site, _)| Some((site, site.place()?))) {
        Some((site, line)) => {
            finding.text += &format!(" They wait most in the parallel region at {line}.");
            finding.at(site)
        }
        None => finding.in_function(place.as_ref()),
    };
    Some(finding.on(ranks).saves(gain).advise(advice))
}
