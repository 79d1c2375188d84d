//! A few numbers from a digest, which tell whether the whole of it is worth analysing again.

use super::CURRENT_SHARE;
use crate::report::figures::Figures;
use crate::report::steps::LATE_LEAD;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Outline {
    pub ranks: u64,
    pub world_size: u64,
    pub stuck_ranks: u64,
    pub dead_ranks: u64,
    pub working_seconds: f64,
    /// The shortest work of any node whose ranks were still running.
    running_seconds: Option<f64>,
    /// The longest computing with its rank, and that of all ranks together.
    longest: (f64, u32),
    compute_seconds: f64,
}

impl Outline {
    pub(super) fn of(figures: &Figures, running_seconds: Option<f64>) -> Self {
        let of_ranks = figures.ranks.iter().map(|(number, rank)| Self {
            ranks: 1,
            world_size: figures.world_size.unwrap_or(0).into(),
            stuck_ranks: rank.stuck.as_ref().is_some_and(|stuck| !stuck.has_recovered).into(),
            dead_ranks: rank.death.is_some().into(),
            working_seconds: rank.working_seconds(),
            running_seconds,
            longest: (rank.compute_seconds, *number),
            compute_seconds: rank.compute_seconds,
        });
        of_ranks.fold(Self::default(), Self::merge)
    }

    pub fn merge(self, other: Self) -> Self {
        Self {
            ranks: self.ranks + other.ranks,
            world_size: self.world_size.max(other.world_size),
            stuck_ranks: self.stuck_ranks + other.stuck_ranks,
            dead_ranks: self.dead_ranks + other.dead_ranks,
            working_seconds: self.working_seconds.max(other.working_seconds),
            running_seconds: self
                .running_seconds
                .into_iter()
                .chain(other.running_seconds)
                .reduce(f64::min),
            longest: if other.longest > self.longest { other.longest } else { self.longest },
            compute_seconds: self.compute_seconds + other.compute_seconds,
        }
    }

    /// Whether all nodes' figures are of nearly the same moment.
    pub fn is_current(&self) -> bool {
        self.running_seconds.is_none_or(|it| it >= CURRENT_SHARE * self.working_seconds)
    }

    pub fn has_news(&self, before: Self) -> bool {
        self.suspect() != before.suspect() || self.dead_ranks != before.dead_ranks
    }

    /// The rank that the analysis may well find late.
    fn suspect(&self) -> Option<u32> {
        let (longest, rank) = self.longest;
        let others = (self.compute_seconds - longest) / (self.ranks.max(2) - 1) as f64;
        (longest > (1.0 + LATE_LEAD) * others).then_some(rank)
    }
}
