//! The ranks of one launch.

use super::{SourceKind, StepKey};
use crate::model::hash;
use std::collections::BTreeSet;

/// A job with more ranks, on several nodes, is too large to keep all calls of a step.
const MOST_RANKS_IN_DETAIL: u64 = 1_024;

pub struct World {
    pub launch: u64,
    /// Goes into every id of its traces.
    pub salt: u64,
    pub source: SourceKind,
    /// It has ranks on other nodes, with agents of their own.
    pub spans_nodes: bool,
    pub size: Option<u32>,
    /// The ranks that this node has had, dead or alive.
    pub ranks: BTreeSet<u32>,
}

impl World {
    /// The ranks of a group share a trace.
    pub const RANKS_A_GROUP: u32 = 64;

    pub fn group_of(rank: u32) -> u32 {
        rank / Self::RANKS_A_GROUP
    }

    pub fn is_very_large(&self) -> bool {
        self.spans_nodes && self.least_size() > MOST_RANKS_IN_DETAIL
    }

    /// The group whose calls a very large job keeps of a step. All nodes derive the same.
    pub fn group_in_detail(&self, key: StepKey) -> u32 {
        let groups = self.least_size().div_ceil(Self::RANKS_A_GROUP.into()).max(1);
        (hash::words(&[self.salt, key.id]) % groups) as u32
    }

    pub fn has_rank(&self, rank: u32) -> bool {
        self.ranks.contains(&rank)
    }

    /// Whether all of its ranks are on this node.
    pub fn is_complete(&self) -> bool {
        self.size.is_some_and(|size| self.ranks.len() >= size as usize)
    }

    /// The size that it states, or else the least that it has shown.
    pub fn least_size(&self) -> u64 {
        (self.ranks.len() as u64).max(self.size.unwrap_or(0).into())
    }

    /// The ranks on this node, with those that have yet to start, as far as that is known.
    pub fn expected_ranks(&self) -> u64 {
        if self.spans_nodes { self.ranks.len() as u64 } else { self.least_size() }
    }

    /// Whether this agent exports what a group of ranks share, given the group's first rank.
    pub fn exports_for(&self, first_rank: u32) -> bool {
        !self.spans_nodes || self.has_rank(first_rank)
    }

    /// The low half of the step's trace ids, which is what sampling looks at.
    pub fn randomness(&self, key: StepKey) -> u64 {
        hash::words(&[self.salt, key.id, key.part])
    }
}

#[cfg(test)]
impl World {
    pub fn of_size(size: u32) -> Self {
        let (source, ranks) = (SourceKind::Rank, (0..size).collect());
        Self { launch: 0, salt: 6, source, spans_nodes: false, size: Some(size), ranks }
    }
}
