//! Aligns the clocks of a recording's ranks, which each count from their own start, by their collectives.

use super::pending::PendingStep;
use crate::agent::time::Nanos;
use std::collections::BTreeMap;

#[derive(Default)]
pub struct Alignment {
    /// What is added to each rank's times.
    offsets: BTreeMap<u32, Offset>,
    /// The first collective that any rank was seen to leave: the step's number, and the time.
    first_exit: Option<(u64, Nanos)>,
}

#[derive(Default)]
struct Offset {
    ns: i64,
    is_measured: bool,
}

impl Alignment {
    /// At first, all ranks are taken to leave one collective at the same time.
    pub fn note_exit(&mut self, rank: u32, step: u64, time: Nanos) {
        let (first, exit) = *self.first_exit.get_or_insert((step, time));
        let offset = self.offsets.entry(rank).or_default();
        if !offset.is_measured && first == step {
            *offset = Offset { ns: exit.0.wrapping_sub(time.0) as i64, is_measured: true };
        }
    }

    /// Ranks wake at different times and clocks drift. So wherever a rank seems to leave a collective
    /// before another has entered it, its clock is moved forward.
    pub fn correct(&mut self, step: &PendingStep) {
        let closings = step.ranks.iter().filter_map(|(rank, calls)| {
            let end = calls.end.as_ref()?;
            Some((*rank, end.closing.as_ref()?.1..end.time.end))
        });
        let last_entry = closings.clone().map(|(rank, time)| self.aligned(rank, time.start)).max();
        for (rank, time) in closings {
            let too_early =
                last_entry.unwrap_or_default().0.saturating_sub(self.aligned(rank, time.end).0);
            let offset = &mut self.offsets.entry(rank).or_default().ns;
            *offset = offset.saturating_add_unsigned(too_early);
        }
    }

    pub fn offset(&self, rank: u32) -> i64 {
        self.offsets.get(&rank).map_or(0, |offset| offset.ns)
    }

    pub fn aligned(&self, rank: u32, time: Nanos) -> Nanos {
        time.shifted(self.offset(rank))
    }
}
