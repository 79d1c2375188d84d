//! Bounds the series of a counter that has many possible keys, such as call sites or peers.

use std::collections::BTreeMap;

/// This many keys get a series on sight, the largest first.
const FREE: usize = 48;
/// Up to this many get one if they matter. A program's set-up has many sites that never do.
const MOST: usize = 128;
const SHARE_THAT_MATTERS: f64 = 0.01;

pub struct SeriesLimiter<K> {
    /// Keys with a series, each with the part of its total that had gone to the overflow before.
    admitted: BTreeMap<K, f64>,
    previous: BTreeMap<K, f64>,
}

impl<K> Default for SeriesLimiter<K> {
    fn default() -> Self {
        Self { admitted: BTreeMap::new(), previous: BTreeMap::new() }
    }
}

impl<K: Ord + Clone> SeriesLimiter<K> {
    /// Divides cumulative totals into series and an overflow. They keep their sum, and none ever falls.
    pub fn divide(&mut self, totals: BTreeMap<K, f64>) -> (Vec<(K, f64)>, f64) {
        let before = |key: &K| self.previous.get(key).copied().unwrap_or(0.0);
        let mut growth: Vec<_> =
            totals.iter().map(|(key, total)| (key, total - before(key))).collect();
        let all_growth: f64 = growth.iter().map(|(_, grown)| grown).sum();
        growth.sort_by(|(_, a), (_, b)| b.total_cmp(a));
        for (key, grown) in growth {
            let limit = if grown > all_growth * SHARE_THAT_MATTERS { MOST } else { FREE };
            if self.admitted.len() < limit {
                self.admitted.entry(key.clone()).or_insert(before(key));
            }
        }
        let own = |(key, total): (&K, &f64)| Some((key.clone(), total - self.admitted.get(key)?));
        let series = totals.iter().filter_map(own).collect();
        let overflow =
            totals.iter().map(|(key, total)| self.admitted.get(key).unwrap_or(total)).sum();
        self.previous = totals;
        (series, overflow)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_site_that_matters_late_gets_a_series_and_no_series_falls() {
        let (mut limiter, mut random) = (SeriesLimiter::default(), fastrand::Rng::with_seed(4));
        let (mut totals, mut last): (BTreeMap<u32, f64>, BTreeMap<Option<u32>, f64>) =
            Default::default();
        for round in 0..50 {
            (0..300).for_each(|key| *totals.entry(key).or_default() += f64::from(random.u32(1..4)));
            *totals.entry(999).or_default() += if round < 40 { 0.0 } else { 500.0 };
            let (series, overflow) = limiter.divide(totals.clone());
            let now: BTreeMap<_, _> = series
                .into_iter()
                .map(|(key, value)| (Some(key), value))
                .chain([(None, overflow)])
                .collect();
            assert_eq!(now.values().sum::<f64>(), totals.values().sum::<f64>());
            assert!(now.len() <= MOST + 1 && last.iter().all(|(key, before)| now[key] >= *before));
            last = now;
        }
        assert_eq!(last[&Some(999)], 5_000.0);
    }
}
