//! What a person should know about a run, in plain words and with the evidence.

mod cores;
mod faults;
mod gaps;
mod late;
mod overhead;
mod steps;
mod stuck;

pub use late::Balance;
pub use stuck::StuckGroups;

use super::basis::Basis;
use super::figures::Figures;
use super::read::UnreadableLines;
use super::steps::{ClockOffset, Sampled};
use serde::Serialize;

#[derive(Serialize)]
pub struct Finding {
    /// Names the sort of finding for programs, and never changes.
    pub kind: &'static str,
    pub basis: Basis,
    pub text: String,
    pub evidence: Vec<String>,
}

/// All that findings are drawn from.
pub struct Facts<'a> {
    pub figures: &'a Figures,
    pub sampled: &'a Sampled,
    pub balance: Option<&'a Balance>,
    pub stuck_groups: &'a StuckGroups<'a>,
    pub offsets: &'a [ClockOffset],
    /// `None` for the summary of a node, which has read no folder and expects no other ranks.
    pub unreadable: Option<&'a UnreadableLines>,
}

impl Finding {
    fn new(kind: &'static str, basis: Basis, text: String) -> Self {
        Self { kind, basis, text, evidence: Vec::new() }
    }

    fn because<T: Into<String>>(mut self, evidence: impl IntoIterator<Item = T>) -> Self {
        self.evidence.extend(evidence.into_iter().map(Into::into));
        self
    }
}

/// What stopped the job comes first, then what slows it, then what the data lacks.
pub fn all(facts: &Facts<'_>) -> Vec<Finding> {
    let Facts { figures, sampled, .. } = facts;
    let mut found = facts.stuck_groups.findings();
    found.extend(stuck::suspended(figures));
    found.extend(faults::failed_calls(sampled));
    found.extend(facts.balance.map(|balance| balance.finding(figures, sampled)));
    found.extend(cores::shared(figures));
    found.extend(steps::waits(sampled));
    found.extend(steps::slow(figures, sampled));
    found.extend(overhead::tiny_messages(figures, sampled));
    found.extend(overhead::locks(figures));
    found.extend(faults::unhandled_messages(figures, sampled));
    found.extend(gaps::clocks(facts.offsets));
    found.extend(gaps::unseen_libraries(figures));
    found.extend(gaps::dropped_spans(figures));
    found.extend(gaps::dropped_links(figures));
    found.extend(
        facts.unreadable.into_iter().flat_map(|unreadable| gaps::in_folder(facts, unreadable)),
    );
    found
}
