//! The rank that the others wait for.
//!
//! Waiting is time inside the runtime, so the late rank is the one with the most time outside it.
//! The dashboards and the alert in `deploy/` use the same measure.

use super::{Basis, Finding, cores};
use crate::model::Category;
use crate::report::figures::Figures;
use crate::report::numbers::{largest, mean, median, share};
use crate::report::site::Site;
use crate::report::steps::{LATE_LEAD, Sampled};
use crate::report::words::{self, capitalized, counted, percent, seconds};
use std::collections::BTreeMap;

/// A late rank's lead is also this much of the run, start-up included. Less is a short job's noise.
const SHARE_OF_RUN: f64 = 0.03;

pub struct Balance {
    basis: Basis,
    compute_seconds: BTreeMap<u32, f64>,
    longest: (u32, f64),
    /// The median compute time of the other ranks.
    usual_seconds: f64,
    /// The smallest lead in compute time that makes a rank late.
    least_lead: f64,
}

impl Balance {
    /// `None` for fewer than two ranks.
    pub fn of(figures: &Figures, sampled: &Sampled) -> Option<Self> {
        let (basis, compute_seconds) = if figures.has_metrics {
            let ranks = figures.ranks.iter().filter(|(_, rank)| rank.elapsed_seconds > 0.0);
            (Basis::Exact, ranks.map(|(number, rank)| (*number, rank.compute_seconds)).collect())
        } else {
            (Basis::Sampled, sampled.compute_seconds.clone())
        };
        let longest = largest(compute_seconds.clone())?;
        let others = compute_seconds.iter().filter(|(rank, _)| **rank != longest.0);
        let usual_seconds = median(others.map(|(_, seconds)| *seconds))?;
        let run = figures.ranks.values().map(|rank| rank.lifetime_seconds()).fold(0.0, f64::max);
        let least_lead = (LATE_LEAD * usual_seconds).max(SHARE_OF_RUN * run);
        Some(Self { basis, compute_seconds, longest, usual_seconds, least_lead })
    }

    pub fn late_rank(&self) -> Option<u32> {
        let (rank, seconds) = self.longest;
        (seconds - self.usual_seconds > self.least_lead).then_some(rank)
    }

    fn ranks_where(&self, holds: impl Fn(f64) -> bool) -> Vec<u32> {
        let ranks = self.compute_seconds.iter().filter(|(_, seconds)| holds(**seconds));
        ranks.map(|(rank, _)| *rank).collect()
    }

    pub fn finding(&self, figures: &Figures, sampled: &Sampled) -> Finding {
        let (rank, longest) = self.longest;
        let spread = format!(
            "Computing took longest on rank {rank}, {}; the median of the others is {}.",
            seconds(longest),
            seconds(self.usual_seconds)
        );
        if self.late_rank().is_none() {
            let idle = self.ranks_where(|seconds| self.usual_seconds - seconds > self.least_lead);
            let idle = (!idle.is_empty()).then(|| {
                let least = self.compute_seconds.values().copied().fold(longest, f64::min);
                format!("There is less work on {}, down to {}.", words::ranks(idle), seconds(least))
            });
            let finding =
                Finding::new("no_late_rank", self.basis, "No rank stands out as late.".into());
            return finding.because([spread]).because(idle);
        }

        let late = self.ranks_where(|seconds| seconds > longest.midpoint(self.usual_seconds));
        let (lateness, punctual) =
            (&sampled.lateness, |other: &u32| late.binary_search(other).is_err());
        let late_steps: u64 = late.iter().filter_map(|rank| lateness.by_rank.get(rank)).sum();
        let others = Vec::from_iter(self.compute_seconds.keys().copied().filter(punctual));
        let host = figures.host(rank).map(|host| format!(" on {host}")).unwrap_or_default();
        let (subject, them) = match late.len() {
            1 => (format!("Rank {rank}{host} is late"), "it"),
            _ => {
                let all = capitalized(&words::ranks(late.iter().copied()));
                (format!("{all}, most of all rank {rank}{host}, are late"), "them")
            }
        };
        let are_all_kept = sampled.last_number.is_some_and(|last| last < sampled.steps);
        let how_often = (lateness.steps > 1).then(|| {
            let part = percent(share(late_steps as f64, lateness.steps as f64));
            format!(" in {part} of {}", if are_all_kept { "steps" } else { "kept steps" })
        });
        let lost = longest - mean(others.iter().map(|other| self.compute_seconds[other]));
        let place = where_others_wait(figures, rank, &others, lost);
        let text = format!(
            "{subject}{}; the others lose {} of their time waiting for {them}{}.",
            how_often.as_deref().unwrap_or_default(),
            percent(share(lost, figures.working_seconds().max(longest))),
            place.map(|(site, _)| format!(", above all in {site}")).unwrap_or_default(),
        );
        let in_steps = how_often.map(|_| {
            format!(
                "{} computed clearly longest in {} of {} like \"{}\".",
                if late.len() == 1 { "It" } else { "One of them" },
                indicatif::HumanCount(late_steps),
                counted(lateness.steps, "kept step"),
                lateness.name
            )
        });
        let finding = Finding::new("late_rank", self.basis, text).because([spread]);
        finding.because(in_steps).because(cores::why_late(figures, rank))
    }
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
    let weights = others.iter().map(|other| (other, 1.0 / others.len() as f64));
    for (number, weight) in weights.chain([(&late, -1.0)]) {
        let rank = figures.ranks.get(number)?;
        for (site, seconds) in &rank.site_seconds {
            *by_line.entry(&**site).or_default() += weight * seconds;
        }
        for (operation, stats) in &rank.operations {
            *by_operation.entry(&**operation).or_default() += weight * stats.seconds;
        }
    }
    let is_wait = |(site, _): &(&Site, f64)| site.operation.category != Category::User;
    let most = |sums: BTreeMap<_, f64>| {
        largest(sums.into_iter().filter(is_wait)).filter(|(_, more)| *more >= lost_seconds / 4.0)
    };
    most(by_line).or_else(|| most(by_operation))
}
