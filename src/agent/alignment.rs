//! A recording's ranks each count from their own start. Collectives tell how those clocks relate.

use super::step::Step;
use std::collections::BTreeMap;

#[derive(Default)]
pub struct Clocks {
    of_ranks: BTreeMap<u32, Clock>,
    /// The first collective that any rank was seen to leave: the step's number, and when.
    first_exit: Option<(u64, u64)>,
}

#[derive(Default)]
struct Clock {
    start: Option<u64>,
    offset: i64,
    is_aligned: bool,
}

impl Clocks {
    pub fn note_start(&mut self, rank: u32, ns: u64) {
        self.of_ranks.entry(rank).or_default().start = Some(ns);
    }

    /// The ranks are first aligned by leaving one collective at the same time.
    pub fn note_exit(&mut self, rank: u32, step: u64, ns: impl Fn() -> u64) {
        let clock = self.of_ranks.entry(rank).or_default();
        if !clock.is_aligned
            && let (first, exit) = *self.first_exit.get_or_insert((step, ns()))
            && first == step
        {
            (clock.offset, clock.is_aligned) = (exit.wrapping_sub(ns()) as i64, true);
        }
    }

    /// Wake-ups spread and clocks drift, so the first alignment is mended wherever a rank seems to
    /// leave a collective before another has reached it. Clocks only move forward.
    pub fn mend(&mut self, step: &Step) {
        let endings =
            || step.shares.iter().filter_map(|(rank, share)| Some((*rank, share.ending.as_ref()?)));
        let arrivals =
            endings().filter_map(|(rank, ending)| Some(self.aligned(rank, ending.arrival?)));
        let Some(last_arrival) = arrivals.max() else { return };
        for (rank, ending) in endings().filter(|(_, ending)| ending.arrival.is_some()) {
            let early = last_arrival.saturating_sub(self.aligned(rank, ending.end));
            let offset = &mut self.of_ranks.entry(rank).or_default().offset;
            *offset = offset.saturating_add_unsigned(early);
        }
    }

    pub fn offset(&self, rank: u32) -> i64 {
        self.of_ranks.get(&rank).map_or(0, |clock| clock.offset)
    }

    pub fn aligned(&self, rank: u32, ns: u64) -> u64 {
        ns.saturating_add_signed(self.offset(rank))
    }

    /// When the first rank started.
    pub fn start(&self) -> Option<u64> {
        let starts = self.of_ranks.iter();
        starts.filter_map(|(rank, clock)| Some(self.aligned(*rank, clock.start?))).min()
    }
}
