//! Tail sampling: remembers the steps of a world in which something went wrong, to keep them after the fact.

use crate::agent::data::{StepKey, TailReason};
use std::collections::BTreeMap;
use std::ops::RangeInclusive;

const REMEMBERED_STEPS: usize = 256;
/// With the step in which a rank dies, this many before it are kept.
pub const STEPS_BEFORE_CRASH: u64 = 2;
pub const ALL_PARTS: RangeInclusive<u64> = 0..=u64::MAX;

#[derive(Default)]
pub struct TailSampler {
    by_number: BTreeMap<u64, TailStep>,
    /// Grows whenever a step is kept, so that a rank can tell whether it has to look again.
    kept_count: u64,
}

struct TailStep {
    reason: TailReason,
    /// The parts of a long step that tell of the reason. The first part always does.
    parts: RangeInclusive<u64>,
    is_kept: bool,
}

impl TailSampler {
    /// The first rank to report a step has it kept, if `reserve` finds room. Says whether it is kept.
    pub fn report(
        &mut self,
        number: u64,
        parts: RangeInclusive<u64>,
        reason: TailReason,
        reserve: impl FnOnce() -> bool,
    ) -> bool {
        let is_kept = self.add(number, parts, reason, reserve);
        if is_kept && reason == TailReason::Crash {
            for earlier in number.saturating_sub(STEPS_BEFORE_CRASH)..number {
                self.add(earlier, ALL_PARTS, reason, || true);
            }
        }
        is_kept
    }

    fn add(
        &mut self,
        number: u64,
        parts: RangeInclusive<u64>,
        reason: TailReason,
        reserve: impl FnOnce() -> bool,
    ) -> bool {
        let is_settled = |known: &&mut TailStep| {
            known.parts.contains(parts.end())
                && (known.is_kept || known.reason.name() == reason.name())
        };
        if let Some(known) = self.by_number.get_mut(&number).filter(is_settled) {
            known.reason = if reason > known.reason { reason } else { known.reason };
            return known.is_kept;
        }
        let is_kept = reserve();
        self.kept_count += u64::from(is_kept);
        self.by_number.insert(number, TailStep { reason, parts, is_kept });
        if self.by_number.len() > REMEMBERED_STEPS {
            self.by_number.pop_first();
        }
        is_kept
    }

    pub fn kept_count(&self) -> u64 {
        self.kept_count
    }

    fn find(&self, key: StepKey) -> Option<&TailStep> {
        self.by_number
            .get(&key.number)
            .filter(|step| key.part == 0 || step.parts.contains(&key.part))
    }

    pub fn reason(&self, key: StepKey) -> Option<TailReason> {
        self.find(key).map(|step| step.reason)
    }

    pub fn keeps(&self, key: StepKey) -> bool {
        self.find(key).is_some_and(|step| step.is_kept)
    }

    /// The numbers of the kept steps within a range.
    pub fn kept_among(&self, numbers: RangeInclusive<u64>) -> impl Iterator<Item = u64> {
        self.by_number.range(numbers).filter(|(_, step)| step.is_kept).map(|(number, _)| *number)
    }
}
