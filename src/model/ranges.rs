//! Sets of ranks or cores, written as schedulers write them: `0-3,17`.

use std::ops::{Range, RangeInclusive};
use std::{fmt, str::FromStr};

/// The smallest range that contains both.
pub fn hull<T: Copy + Ord>(a: &Range<T>, b: &Range<T>) -> Range<T> {
    a.start.min(b.start)..a.end.max(b.end)
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Ranges(Vec<RangeInclusive<u32>>);

impl Ranges {
    pub fn contains(&self, number: u32) -> bool {
        self.0.iter().any(|range| range.contains(&number))
    }

    pub fn runs(&self) -> &[RangeInclusive<u32>] {
        &self.0
    }

    pub fn count(&self) -> u64 {
        self.0.iter().map(|range| u64::from(range.end() - range.start()) + 1).sum()
    }
}

impl FromIterator<u32> for Ranges {
    fn from_iter<I: IntoIterator<Item = u32>>(numbers: I) -> Self {
        let numbers = Vec::from_iter(std::collections::BTreeSet::from_iter(numbers));
        let runs = numbers.chunk_by(|low, high| low + 1 == *high);
        Self(runs.map(|run| run[0]..=run[run.len() - 1]).collect())
    }
}

impl FromStr for Ranges {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let range = |item: &str| {
            let (low, high) = item.split_once('-').unwrap_or((item, item));
            Some(low.trim().parse().ok()?..=high.trim().parse().ok()?).filter(|all| !all.is_empty())
        };
        let ranges = text.split(',').map(range).collect::<Option<_>>();
        ranges
            .map(Self)
            .ok_or_else(|| format!("`{text}` is not a list of ranks; write it like 0-3,17"))
    }
}

impl fmt::Display for Ranges {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let item = |range: &RangeInclusive<u32>| match (range.start(), range.end()) {
            (low, high) if low == high => low.to_string(),
            (low, high) => format!("{low}-{high}"),
        };
        out.write_str(&Vec::from_iter(self.0.iter().map(item)).join(","))
    }
}
