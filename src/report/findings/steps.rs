//! Waiting and slow steps, as the kept steps show them.

use super::{Basis, Finding};
use crate::report::figures::Figures;
use crate::report::steps::{Activity, Difference, Grown, Sampled, SlowStep, Wait, WaitKind};
use crate::report::words::{counted, percent, seconds};
use std::fmt;

/// Waiting at a site is worth a finding from this share of the ranks' time on.
const NOTABLE_WAIT: f64 = 0.05;
const MOST_WAITS: usize = 3;
/// A step is slow at this many times the usual one, if it cost this share of the run...
const SLOW: f64 = 3.0;
const NOTABLE_STEP: f64 = 0.02;
/// ...and if there are this many to say what is usual.
const ENOUGH_STEPS: u64 = 4;

pub fn waits(sampled: &Sampled) -> impl Iterator<Item = Finding> {
    let notable = sampled.waits.iter().filter(|wait| wait.share >= NOTABLE_WAIT);
    notable.take(MOST_WAITS).map(|wait| {
        let Wait { site, rank, cause, origin, meanwhile, .. } = wait;
        let (kind, awaited, late_for) = match wait.kind {
            WaitKind::LateSender => ("late_sender", "a late sender", "sends late, in"),
            WaitKind::LateReceiver => ("late_receiver", "a late receiver", "receives late, in"),
            WaitKind::Collective => {
                ("collective_wait", "the last to arrive", "is the last to call")
            }
        };
        let text = format!(
            "The ranks spend {} of their time waiting for {awaited} in {site}.",
            percent(wait.share)
        );
        Finding::new(kind, Basis::Sampled, text).because([
            format!("For {} of that, rank {rank} {late_for} {cause}.", percent(wait.rank_share)),
            match origin == rank {
                true => format!("Meanwhile it is mostly {meanwhile}."),
                false => {
                    format!("It waits in turn, for rank {origin}, which is mostly {meanwhile}.")
                }
            },
            format!(
                "The waits add up to {} in {}.",
                seconds(wait.seconds),
                counted(sampled.steps, "kept step")
            ),
        ])
    })
}

pub fn slow(figures: &Figures, sampled: &Sampled) -> Option<Finding> {
    let is_slow = |step: &&SlowStep| {
        step.compared_with >= ENOUGH_STEPS
            && step.seconds >= SLOW * step.usual_seconds
            && step.seconds - step.usual_seconds >= NOTABLE_STEP * figures.working_seconds()
    };
    let mut slow = sampled.slowest.iter().filter(is_slow);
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
        "The usual one is the median of {} like \"{}\".",
        counted(slowest.compared_with, "kept step"),
        slowest.name
    );
    let finding = Finding::new("slow_step", Basis::Sampled, sentence(slowest))
        .because([comparison])
        .because(slowest.trace_id.as_ref().map(|id| format!("Its trace is {id}.")))
        .because(slow.map(sentence));
    Some(finding)
}

impl<S: fmt::Display> fmt::Display for Activity<S> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::ComputingBefore(site) => write!(out, "computing, before {site}"),
            Self::In(site) => write!(out, "in {site}"),
        }
    }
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
