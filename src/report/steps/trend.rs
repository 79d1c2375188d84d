//! Finds steps that take longer than the same steps did earlier in the run.

use crate::report::numbers::{largest_first, median, share, to_seconds};

/// The first and the last this much of the time are compared. Each needs this many kept steps.
const WINDOW: f64 = 0.2;
const LEAST_STEPS: usize = 3;
/// The late steps take this many times as long, both each of them and by the count of all steps.
const SLOWER: f64 = 1.35;
/// A step that is this many times shorter than the early ones is a part of the set-up.
const SET_UP: f64 = 3.0;
/// The first steps of the main loop, which show how fast it can be.
const FIRST_STEPS: usize = 7;

/// A kept step, among others of its kind.
#[derive(Clone, Copy)]
pub struct Point {
    pub number: u64,
    pub start: u64,
    pub seconds: f64,
    /// The rank that computed longest, and by how much.
    pub lead: Option<(u32, f64)>,
}

pub struct Slowdown {
    pub first_seconds: f64,
    pub last_seconds: f64,
    /// The first kept step that has lost half as much as the last ones.
    pub since_step: u64,
    /// The share of these steps' time that is lost.
    pub share: f64,
    /// The rank that has become late, if that is most of the change.
    pub rank: Option<u32>,
}

/// The step that has as much time in shorter ones as in longer ones.
fn typical(points: &[Point]) -> Option<&Point> {
    let mut left = points.iter().map(|point| point.seconds).sum::<f64>() / 2.0;
    largest_first(points, |point| point.seconds).into_iter().find(|point| {
        left -= point.seconds;
        left <= 0.0
    })
}

/// The mean length of all steps from the first of these to the last, kept or not.
fn period(points: &[Point]) -> Option<f64> {
    let (first, last) = (points.first()?, points.last()?);
    Some(share(to_seconds(last.start - first.start), last.number.checked_sub(first.number)? as f64))
}

pub fn slowdown(mut points: Vec<Point>) -> Option<Slowdown> {
    points.sort_by_key(|point| point.start);
    let (start, end) = (points.first()?.start, points.last()?.start);
    let window = (WINDOW * (end - start) as f64) as u64;
    let early = points.partition_point(|point| point.start <= start + window).max(LEAST_STEPS);
    let late = points
        .partition_point(|point| point.start < end - window)
        .min(points.len().checked_sub(LEAST_STEPS)?);
    let (early, late) = (points.get(..early).filter(|_| early <= late)?, &points[late..]);
    let (before, after) = (typical(early)?, median(late.iter().map(|point| point.seconds))?);
    if after < SLOWER * before.seconds || period(late)? < SLOWER * period(early)? {
        return None;
    }
    let in_loop = early
        .iter()
        .map(|point| point.seconds)
        .filter(|seconds| *seconds >= before.seconds / SET_UP);
    let first_seconds = median(in_loop.take(FIRST_STEPS))?.min(before.seconds);
    // Two kept steps stand for the time between them.
    let lost = |pair: &[Point]| {
        to_seconds(pair[1].start - pair[0].start)
            * (1.0 - share(first_seconds, pair[0].seconds.midpoint(pair[1].seconds))).max(0.0)
    };
    let since = points.iter().rposition(|point| {
        point.seconds < first_seconds.midpoint(after) && point.start < late[0].start
    });
    let lead = |point: &Point| point.lead.map_or(0.0, |(_, seconds)| seconds);
    let rank = typical(late)?.lead.map(|(rank, _)| rank).filter(|rank| {
        let own = late.iter().map(|point| {
            if point.lead.is_some_and(|it| it.0 == *rank) { lead(point) } else { 0.0 }
        });
        median(own).is_some_and(|own| own - lead(before) >= (after - before.seconds) / 2.0)
    });
    Some(Slowdown {
        first_seconds,
        last_seconds: after,
        since_step: points.get(since.map_or(0, |place| place + 1))?.number,
        share: share(points.windows(2).map(lost).sum(), to_seconds(end - start)),
        rank,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The share that is lost in 200 steps, of which every `kept`-th is known.
    fn lost(kept: usize, milliseconds: impl Fn(u64) -> u64) -> Option<u32> {
        let steps = (0..200).scan(0, |start, number| {
            let ns = milliseconds(number) * 1_000_000;
            let start = std::mem::replace(start, *start + ns);
            Some(Point { number, start, seconds: to_seconds(ns), lead: None })
        });
        slowdown(steps.step_by(kept).collect()).map(|it| (it.share * 100.0).round() as u32)
    }

    #[test]
    fn a_lasting_change_is_a_slowdown_and_a_pattern_or_a_set_up_is_none() {
        assert_eq!(lost(5, |step| if step < 100 { 10 } else { 30 }), Some(50));
        assert_eq!(lost(1, |step| if step % 6 == 0 { 10 } else { 2 }), None);
        assert_eq!(lost(1, |step| if step < 40 { 1 } else { 20 }), None);
        assert_eq!(lost(5, |step| if step < 100 { 30 } else { 10 }), None);
    }
}
