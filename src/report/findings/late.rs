//! The ranks that the others wait for.
//!
//! Waiting is time in communication, so the late rank is the one with the most time outside of it.
//! The dashboards and the alert in `deploy/` use nearly the same measure.

use super::{Basis, Diagnosis, Finding, Topic, places, waits};
use crate::report::account::{Account, RankTime};
use crate::report::figures::{Figures, distinct};
use crate::report::numbers::{largest, mean, median, share};
use crate::report::site::Site;
use crate::report::steps::{LATE_LEAD, Sampled};
use crate::report::words::{self, capitalized, counted, percent, seconds};
use std::collections::BTreeMap;

/// A late rank's lead is also this much of the run, start-up included. Less is a short job's noise.
const SHARE_OF_RUN: f64 = 0.03;
/// Programs of one launch need not be equally busy, so they may waste this many times more than ranks.
const PROGRAMS_TOLERANCE: f64 = 2.5;
/// With fewer steps, a mean over them says nothing.
const SEVERAL_STEPS: u64 = 5;

pub struct Balance {
    basis: Basis,
    longest: RankTime,
    /// The median time at work of the other ranks.
    usual_seconds: f64,
    /// The smallest lead that makes a rank late.
    least_lead: f64,
}

impl Balance {
    /// `None` for fewer than two ranks.
    pub fn of(account: &Account, figures: &Figures) -> Option<Self> {
        let (longest, _) = largest(account.ranks.iter().map(|time| (time, time.busy())))?;
        let others = account.ranks.iter().filter(|time| time.rank != longest.rank);
        let usual_seconds = median(others.map(RankTime::busy))?;
        let run = figures.ranks.values().map(|rank| rank.lifetime_seconds()).fold(0.0, f64::max);
        let least_lead = (LATE_LEAD * usual_seconds).max(SHARE_OF_RUN * run);
        Some(Self { basis: account.basis, longest: longest.clone(), usual_seconds, least_lead })
    }

    pub fn late_rank(&self) -> Option<u32> {
        (self.longest.busy() - self.usual_seconds > self.least_lead).then_some(self.longest.rank)
    }

    fn spread(&self) -> String {
        let (rank, longest, usual) =
            (self.longest.rank, seconds(self.longest.busy()), seconds(self.usual_seconds));
        format!(
            "Computing took longest on rank {rank}, {longest}; the median of the others is {usual}."
        )
    }

    pub fn none_is_late(&self) -> Option<Finding> {
        let finding =
            Finding::new("no_late_rank", self.basis, "No rank stands out as late.".into());
        self.late_rank()
            .is_none()
            .then(|| Finding { topic: Topic::Unshown, ..finding.because([self.spread()]) })
    }
}

/// What makes up a rank's lead over the punctual ranks.
#[derive(Clone, Copy, PartialEq)]
enum Reason {
    Code,
    Packing,
    Files,
    Blocked,
}

impl Reason {
    fn seconds(self, time: &RankTime) -> f64 {
        match self {
            Self::Code => time.code,
            Self::Packing => time.packing,
            Self::Files => time.files,
            Self::Blocked => time.blocked,
        }
    }

    fn evidence_and_advice(self) -> (&'static str, &'static str) {
        match self {
            Self::Code => (
                "It was running during that time, so it has more work, or a slower core.",
                "Spread the work more evenly. If it is even, try other cores.",
            ),
            Self::Packing => (
                "It spends that time packing or reducing data.",
                "Pack less on that rank, or send the data without copying it.",
            ),
            Self::Files => {
                ("It spends that time on files.", "Spread the reading and writing over all ranks.")
            }
            Self::Blocked => (
                "It was not running during that time, and not for lack of a core: it sleeps, or waits for a lock, a pipe or a device.",
                "Find the call that waits, for example with `strace -c -w -p PID`.",
            ),
        }
    }
}

pub fn within_program(diagnosis: &mut Diagnosis<'_>) -> Option<Finding> {
    let Diagnosis { figures, sampled, account, .. } = &*diagnosis;
    let balance = Balance::of(account, figures)?;
    let (longest, even) = (&balance.longest, mean(account.ranks.iter().map(RankTime::busy)));
    let lighter = median(account.ranks.iter().map(RankTime::busy).filter(|busy| *busy < even))?;
    let (late, punctual): (Vec<_>, Vec<_>) =
        account.ranks.iter().partition(|time| time.busy() > longest.busy().midpoint(lighter));
    let is_notable = diagnosis.notable(longest.busy() - even).is_some();
    // Where the late rank changes with each step, one is ahead in the end by chance.
    let is_by_chance = super::communication::parts(diagnosis).moving > longest.busy() - even;
    if (is_by_chance || balance.late_rank().is_none()) && !is_notable {
        return None;
    }

    let lead = |reason: Reason| {
        reason.seconds(longest) - mean(punctual.iter().map(|time| reason.seconds(time)))
    };
    let (reason, _) = largest(
        [Reason::Code, Reason::Packing, Reason::Files, Reason::Blocked].map(|it| (it, lead(it))),
    )?;
    let lost = longest.busy() - mean(punctual.iter().map(|time| time.busy()));
    let rank = figures.ranks.get(&longest.rank);
    // Work can be spread over all ranks. A sleep or a packing that the others do not have can simply go.
    let others_have_it =
        mean(punctual.iter().map(|time| reason.seconds(time))) > lead(reason) / 10.0;
    let gain = if reason == Reason::Code || others_have_it || late.len() > 1 {
        longest.busy() - even
    } else {
        lost
    };
    let (why, advice) = reason.evidence_and_advice();
    let packing = rank.filter(|_| reason == Reason::Packing).and_then(|rank| {
        let (operation, _) = largest(
            rank.operations
                .iter()
                .filter(|(site, _)| site.is_local())
                .map(|(site, stats)| (site, stats.seconds)),
        )?;
        Some(figures.main_site(operation))
    });
    let why = packing
        .map(|site| format!("It spends that time in {site}."))
        .or_else(|| rank.is_some_and(|it| it.has_kernel_times()).then(|| why.into()));

    let function = places::of_lateness(figures, &late, &punctual);
    let advice = match (&function, reason) {
        (Some(place), Reason::Code) => {
            format!("Spread the work of `{}` more evenly over the ranks.", place.frame.function)
        }
        (Some(place), Reason::Blocked) => format!(
            "Take the wait out of `{}`, or let the rank compute meanwhile.",
            place.frame.function
        ),
        _ => advice.into(),
    };
    let [late, punctual] =
        [late, punctual].map(|times| Vec::from_iter(times.iter().map(|time| time.rank)));
    let host = figures.host(longest.rank).map(|host| format!(" on {host}")).unwrap_or_default();
    let (kind, subject, them) = match late.len() {
        1 => ("late_rank", format!("Rank {}{host} is late", longest.rank), "it"),
        _ => (
            "imbalance",
            format!(
                "{}, most of all rank {}{host}, are late",
                capitalized(&words::ranks(late.iter().copied())),
                longest.rank
            ),
            "them",
        ),
    };
    let (how_often, in_steps) = how_often(sampled, &late).unzip();
    let place = where_others_wait(figures, longest.rank, &punctual, lost);
    let loss = format!(
        "others lose {} of their time waiting for {them}{}.",
        percent(share(lost, figures.working_seconds().max(longest.busy()))),
        place.map(|(site, _)| format!(", above all in {site}")).unwrap_or_default(),
    );
    let text = match &function {
        Some(place) => format!(
            "{subject} by {}, {}. The {loss}",
            lead_a_step(lost, rank.and_then(|it| it.steps)),
            place.phrase()
        ),
        None => format!("{subject}{}; the {loss}", how_often.unwrap_or_default()),
    };
    let finding = Finding::new(kind, account.basis, text)
        .because([balance.spread()])
        .because(in_steps)
        .because(why)
        .at(packing)
        .at_departure(function.as_ref());
    let finding = finding.because(waits::evidence(sampled)).on(late).saves(gain).advise(advice);
    let (before, critical) =
        (account.critical(), account.others.iter().map(RankTime::busy).fold(even, f64::max));
    let own = Vec::from_iter(account.ranks.iter().map(|time| time.rank));
    diagnosis.account.take_out(before - critical, |time| {
        if own.binary_search(&time.rank).is_ok() {
            *time = RankTime { rank: time.rank, code: even, ..RankTime::default() };
        }
    });
    Some(finding)
}

fn lead_a_step(lead_seconds: f64, steps: Option<u64>) -> String {
    match steps.filter(|steps| *steps >= SEVERAL_STEPS) {
        Some(steps) => format!("{} a step", seconds(lead_seconds / steps as f64)),
        None => format!("{} in all", seconds(lead_seconds)),
    }
}

/// The words for the finding's text, and a sentence of evidence.
fn how_often(sampled: &Sampled, late: &[u32]) -> Option<(String, String)> {
    let lateness = Some(&sampled.lateness).filter(|it| it.steps > 1)?;
    let late_steps: u64 = late.iter().filter_map(|rank| lateness.by_rank.get(rank)).sum();
    // Ranks that are late together do not stand out from each other, and a step's compute time lacks packing.
    if late_steps == 0 || late.len() > 1 {
        return None;
    }
    let are_all_kept = sampled.last_number.is_some_and(|last| last < sampled.steps);
    let part = percent(share(late_steps as f64, lateness.steps as f64));
    let (count, all) = (indicatif::HumanCount(late_steps), counted(lateness.steps, "kept step"));
    Some((
        format!(" in {part} of {}", if are_all_kept { "steps" } else { "kept steps" }),
        format!("It computed clearly the longest in {count} of {all} like \"{}\".", lateness.name),
    ))
}

pub fn between_programs(diagnosis: &mut Diagnosis<'_>) -> Option<Finding> {
    let Diagnosis { figures, account, .. } = &*diagnosis;
    let program = |time: &RankTime| figures.ranks.get(&time.rank)?.program.clone();
    let (busiest, other) = (program(account.ranks.first()?)?, program(account.others.first()?)?);
    let [own, others] =
        [&account.ranks, &account.others].map(|times| mean(times.iter().map(RankTime::busy)));
    let gain = own - mean(account.all().map(RankTime::busy));
    diagnosis.notable(gain / PROGRAMS_TOLERANCE)?;
    let text = format!(
        "The ranks of {busiest} have more work than those of {other}, which wait for them."
    );
    let evidence = format!(
        "A rank of {busiest} is at work for {}, and one of the others for {}.",
        seconds(own),
        seconds(others)
    );
    let finding = Finding::new("imbalance", account.basis, text)
        .because([evidence])
        .on(account.ranks.iter().map(|time| time.rank));
    Some(finding.saves(gain).advise(format!("Give {busiest} a larger share of the ranks.")))
}

/// The site at which the others spend most time beyond the late rank's own, if that is a good part
/// of what they lose. Where no line is known it is an operation.
fn where_others_wait<'a>(
    figures: &'a Figures,
    late: u32,
    others: &[u32],
    lost_seconds: f64,
) -> Option<(&'a Site, f64)> {
    let (mut by_line, mut by_operation) = (BTreeMap::new(), BTreeMap::new());
    for (numbers, weight) in [(others, 1.0 / others.len() as f64), (&[late], -1.0)] {
        let ranks: Vec<_> =
            numbers.iter().map(|it| figures.ranks.get(it)).collect::<Option<_>>()?;
        for (table, count) in distinct(ranks.iter().map(|rank| rank.seconds_by_caller())) {
            for (site, seconds) in table {
                *by_line.entry(&**site).or_default() += weight * count as f64 * seconds;
            }
        }
        for (table, count) in distinct(ranks.iter().map(|rank| &rank.operations)) {
            for (operation, stats) in table {
                *by_operation.entry(&**operation).or_default() +=
                    weight * count as f64 * stats.seconds;
            }
        }
    }
    let is_wait = |(site, _): &(&Site, f64)| site.operation.is_runtime();
    let most = |sums: BTreeMap<_, f64>| {
        largest(sums.into_iter().filter(is_wait)).filter(|(_, more)| *more >= lost_seconds / 4.0)
    };
    most(by_line).or_else(|| most(by_operation))
}
