//! Tells memory that grows steadily from memory that was set up once.

/// The points that are kept. They are thinned evenly, however long the job runs.
const MOST_POINTS: usize = 64;
/// The first of this many periods may be the set-up. Each of the others must show the growth.
const PERIODS: u32 = 5;
const LEAST_SHARE_OF_MEAN: f64 = 0.4;
/// Less than this, in a shorter time, or a smaller share of the memory, is an allocator's noise.
const LEAST_BYTES: f64 = 32e6;
const LEAST_SECONDS: f64 = 1.5;
const LEAST_SHARE: f64 = 0.1;

#[derive(Default)]
pub struct MemoryTrend {
    /// Seconds of work, and bytes.
    points: Vec<(f64, f64)>,
}

impl MemoryTrend {
    pub fn add(&mut self, seconds: f64, bytes: u64) {
        self.points.push((seconds, bytes as f64));
        if self.points.len() > MOST_POINTS {
            let gap = |place: &usize| self.points[place + 1].0 - self.points[place - 1].0;
            let densest = (1..MOST_POINTS).min_by(|a, b| gap(a).total_cmp(&gap(b)));
            self.points.remove(densest.unwrap_or(1));
        }
    }

    fn bytes_at(&self, seconds: f64) -> Option<f64> {
        let place = self.points.partition_point(|(time, _)| *time < seconds);
        let ((start, before), (end, after)) =
            (self.points.get(place.checked_sub(1)?)?, self.points.get(place)?);
        Some(before + (after - before) * (seconds - start) / (end - start))
    }

    /// In bytes a second, or `None` if the memory does not grow steadily.
    pub fn growth(&self) -> Option<f64> {
        let &(length, last) =
            self.points.last().filter(|(seconds, _)| *seconds >= LEAST_SECONDS)?;
        let ends = (1..PERIODS)
            .map(|period| self.bytes_at(length * f64::from(period) / f64::from(PERIODS)));
        let ends: Vec<f64> = ends.chain([Some(last)]).collect::<Option<_>>()?;
        let grown = last - ends[0];
        let mean = grown / f64::from(PERIODS - 1);
        let is_steady = ends.windows(2).all(|pair| pair[1] - pair[0] >= LEAST_SHARE_OF_MEAN * mean);
        (is_steady && grown >= LEAST_BYTES.max(LEAST_SHARE * last))
            .then(|| mean * f64::from(PERIODS) / length)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn growth(megabytes: impl Fn(u64) -> u64) -> Option<u64> {
        let mut trend = MemoryTrend::default();
        (0..1_000).for_each(|second| trend.add(second as f64, 1_000_000 * megabytes(second)));
        assert!(trend.points.len() <= MOST_POINTS);
        trend.growth().map(|rate| (rate / 1e6).round() as u64)
    }

    #[test]
    fn only_growth_that_goes_on_counts() {
        assert_eq!(growth(|second| 500 + 2 * second), Some(2));
        assert_eq!(growth(|second| 2 * second.min(400)), None);
        assert_eq!(growth(|second| if second < 500 { 100 } else { 900 }), None);
        assert_eq!(growth(|second| 5_000 + second / 10), None);
    }
}
