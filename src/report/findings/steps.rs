//! Steps that take longer than others of their kind: a few of them, or all from some time on.

use super::{Basis, Diagnosis, Finding, places};
use crate::report::steps::{Difference, Grown, SlowStep};
use crate::report::words::{counted, seconds};
use std::fmt;

/// A step is slow at this many times the usual one, if there are this many to say what is usual.
const SLOW: f64 = 3.0;
const ENOUGH_STEPS: u64 = 4;
/// Causes that show as longer steps.
const CAUSES: [&str; 5] = ["cpu_starved", "shared_cores", "file_io", "tiny_writes", "slowdown"];

pub fn slowdown(diagnosis: &mut Diagnosis<'_>) -> Option<Finding> {
    let (name, found) = diagnosis.sampled.slowdown.as_ref()?;
    let gain = diagnosis.notable(found.share * diagnosis.figures.working_seconds());
    let gain = gain.filter(|gain| !diagnosis.is_explained(*gain, &CAUSES))?;
    // What a rank has become late by is explained now. Without such a rank, all times shrink alike.
    diagnosis.account.take_out(gain, |time| match found.rank {
        Some(rank) => time.shorten(if rank == time.rank { gain } else { 0.0 }),
        None => time.shorten(found.share * time.busy()),
    });
    let (first, last) = (seconds(found.first_seconds), seconds(found.last_seconds));
    let text =
        format!("The job slows down: a step took {first} at first, and takes {last} at the end.");
    let evidence = [
        format!(
            "Half of the slowdown has happened by step {}. These are steps like \"{name}\".",
            found.since_step
        ),
        found.rank.map_or("No single rank causes it.".into(), |rank| {
            format!("Rank {rank} has become late.")
        }),
    ];
    let advice = match found.rank {
        Some(_) => {
            "Balance the work again as the job runs, or see whether that rank's core slows down."
        }
        None => "Look for data that grows with each step, such as a list that is never emptied.",
    };
    Some(
        Finding::new("slowdown", Basis::Sampled, text)
            .because(evidence)
            .in_function(places::of_slowdown(diagnosis.figures, found).as_ref())
            .on(found.rank)
            .saves(gain)
            .advise(advice),
    )
}

pub fn slow_step(diagnosis: &mut Diagnosis<'_>) -> Option<Finding> {
    let is_slow = |step: &&SlowStep| {
        step.is_isolated
            && step.compared_with >= ENOUGH_STEPS
            && step.seconds >= SLOW * step.usual_seconds
    };
    let all = Vec::from_iter(diagnosis.sampled.slowest.iter().filter(is_slow));
    let extra = |step: &SlowStep| step.seconds - step.usual_seconds;
    let gain = all.iter().map(|step| extra(step)).sum::<f64>();
    // One slow step matters more than its share says, because it may come again.
    diagnosis
        .notable(2.0 * extra(all.first()?))
        .filter(|_| !diagnosis.is_explained(gain, &CAUSES))?;
    let late_rank = |step: &SlowStep| {
        step.lead.filter(|(_, lead)| *lead >= extra(step) / 2.0).map(|(rank, _)| rank)
    };
    diagnosis.account.take_out(gain, |time| {
        let is_own = |step: &&&SlowStep| {
            late_rank(step).map_or(
                !matches!(step.difference, Some(Difference { part: Grown::Call(_), .. })),
                |rank| rank == time.rank,
            )
        };
        time.shorten(all.iter().filter(is_own).map(|step| extra(step)).sum());
    });
    let mut slow = all.iter().copied();
    let sentence = |step: &SlowStep| {
        format!(
            "{} took {} where {} is usual{}.",
            step.number.map_or("A step".into(), |number| format!("Step {number}")),
            seconds(step.seconds),
            seconds(step.usual_seconds),
            step.difference.as_ref().map(|what| format!(": {what}")).unwrap_or_default()
        )
    };
    let slowest = slow.next()?;
    let comparison = format!(
        "The usual step is the median of {} like \"{}\".",
        counted(slowest.compared_with, "kept step"),
        slowest.name
    );
    let finding = Finding::new("slow_step", Basis::Sampled, sentence(slowest))
        .because([comparison])
        .in_function(places::of_slow_step(diagnosis.figures, slowest, late_rank(slowest)).as_ref())
        .because(slowest.trace_id.as_ref().map(|id| format!("Its trace is {id}.")))
        .because(slow.map(sentence))
        .on(all.iter().filter_map(|step| late_rank(step)))
        .saves(gain)
        .advise("Compare that step with the usual one in the page that --html writes.");
    Some(finding)
}

impl fmt::Display for Difference {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (now, usual) = (seconds(self.seconds), seconds(self.usual_seconds));
        match &self.part {
            Grown::ComputingRank(rank) => {
                write!(out, "rank {rank} computed for {now}, not {usual}")
            }
            Grown::Call(site) => write!(out, "a rank spent {now} in {site}, not {usual}"),
        }
    }
}
