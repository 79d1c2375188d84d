//! A step that waits for the rest of its ranks.

use crate::agent::data::{Call, RankStep, RankStepEnd, StepKey, Threshold};
use crate::agent::time::Nanos;
use std::collections::BTreeMap;

pub struct PendingStep {
    pub key: StepKey,
    pub threshold: Option<Threshold>,
    pub ranks: BTreeMap<u32, RankCalls>,
    /// When its first calls came, and when the first of its ranks that are still here ended it.
    pub opened: Nanos,
    pub first_end: Option<Nanos>,
}

/// All that has come of one rank's step.
#[derive(Default)]
pub struct RankCalls {
    pub calls: Vec<Call>,
    pub dropped: u64,
    /// Its earlier calls have been exported already.
    pub is_partial: bool,
    pub end: Option<RankStepEnd>,
}

impl PendingStep {
    pub fn add(&mut self, rank: u32, mut more: RankStep, now: Nanos) {
        if more.end.is_some() {
            self.first_end.get_or_insert(now);
        }
        let own = self.ranks.entry(rank).or_default();
        match own.calls.is_empty() {
            true => own.calls = more.calls,
            false => own.calls.append(&mut more.calls),
        }
        own.dropped = own.dropped.saturating_add(more.overwritten).saturating_add(more.over_budget);
        own.end = more.end.or(own.end.take());
    }

    pub fn spans(&self) -> usize {
        self.ranks.values().map(|rank| rank.calls.len() + usize::from(rank.end.is_some())).sum()
    }

    /// Takes out the bulk of a large step. Each rank's last calls stay, with its end.
    pub fn take_early_calls(&mut self) -> Option<Self> {
        const STAYING_CALLS: usize = 32;
        const LEAST_WORTH_TAKING: usize = 4096;
        let early = |rank: &RankCalls| rank.calls.len().saturating_sub(STAYING_CALLS);
        (self.ranks.values().map(early).sum::<usize>() >= LEAST_WORTH_TAKING).then(|| {
            let take = |(number, rank): (&u32, &mut RankCalls)| {
                let calls = rank.calls.drain(..early(rank)).collect();
                rank.calls.shrink_to_fit();
                rank.is_partial = true;
                (*number, RankCalls { calls, ..RankCalls::default() })
            };
            Self { ranks: self.ranks.iter_mut().map(take).collect(), first_end: None, ..*self }
        })
    }

    /// Takes out the ranks that have ended the step.
    pub fn take_ended_ranks(&mut self) -> Self {
        let ranks = self.ranks.extract_if(.., |_, rank| rank.end.is_some()).collect();
        Self { ranks, first_end: self.first_end.take(), ..*self }
    }

    /// What follows a program's last step, or a pause, is not worth a trace unless something happened in it.
    pub fn is_blank(&self) -> bool {
        let is_blank = |rank: &RankCalls| {
            rank.calls.is_empty()
                && rank.dropped == 0
                && rank.end.as_ref().is_none_or(|end| end.is_silent)
        };
        self.ranks.values().all(is_blank)
    }
}
