//! A set of periods of time.

use super::Ticks;
use crate::model::ranges::hull;
use std::collections::VecDeque;
use std::ops::Range;

/// The oldest periods are forgotten beyond this many.
const MOST_PERIODS: usize = 4096;

/// The periods are in order, and do not touch each other.
#[derive(Default)]
pub struct Periods(VecDeque<Range<Ticks>>);

impl Periods {
    /// No period may end before one that was added earlier has begun.
    pub fn add(&mut self, mut new: Range<Ticks>) {
        while let Some(last) = self.0.pop_back_if(|last| last.end >= new.start) {
            new = hull(&new, &last);
        }
        if self.0.len() == MOST_PERIODS {
            self.0.pop_front();
        }
        self.0.push_back(new);
    }

    /// How much of `time` lies in the periods.
    pub fn overlap(&self, time: Range<Ticks>) -> Ticks {
        let later = self.0.iter().rev().take_while(|period| period.end > time.start);
        let shared = later.map(|it| it.end.min(time.end).since(it.start.max(time.start)));
        shared.fold(Ticks(0), |sum, ticks| sum + ticks)
    }

    /// How much of `time` lies outside the periods.
    pub fn outside(&self, time: Range<Ticks>) -> Ticks {
        time.end.since(time.start).since(self.overlap(time))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn periods_that_touch_count_once() {
        let (mut periods, ticks) =
            (Periods::default(), |it: Range<u64>| Ticks(it.start)..Ticks(it.end));
        [10..20, 15..30, 50..60, 60..70].into_iter().for_each(|period| periods.add(ticks(period)));
        let overlaps = [0..100, 25..55, 30..50, 65..66].map(|time| periods.overlap(ticks(time)).0);
        assert_eq!(overlaps, [40, 10, 0, 1]);
    }
}
