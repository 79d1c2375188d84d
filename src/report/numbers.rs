//! The little arithmetic that many findings need.

/// Zero where there is no whole, so that no figure is ever NaN.
pub fn share(part: f64, whole: f64) -> f64 {
    if whole > 0.0 { part / whole } else { 0.0 }
}

pub fn to_seconds(ns: u64) -> f64 {
    ns as f64 * 1e-9
}

pub fn total(counts: impl IntoIterator<Item = u64>) -> u64 {
    counts.into_iter().fold(0, u64::saturating_add)
}

pub fn mean(values: impl IntoIterator<Item = f64>) -> f64 {
    let add = |(sum, count), value| (sum + value, count + 1.0);
    let (sum, count) = values.into_iter().fold((0.0, 0.0), add);
    share(sum, count)
}

pub fn median(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let mut values: Vec<_> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    let upper = values.get(values.len() / 2)?;
    Some(upper.midpoint(values[(values.len() - 1) / 2]))
}

/// The item with the largest value, and the first of equal ones.
pub fn largest<K>(items: impl IntoIterator<Item = (K, f64)>) -> Option<(K, f64)> {
    items.into_iter().min_by(|(_, a), (_, b)| b.total_cmp(a))
}

pub fn largest_first<T>(items: impl IntoIterator<Item = T>, size: impl Fn(&T) -> f64) -> Vec<T> {
    let mut items: Vec<_> = items.into_iter().collect();
    items.sort_by(|a, b| size(b).total_cmp(&size(a)));
    items
}

/// Keeps the larger of two values.
pub fn raise<T: PartialOrd>(known: &mut T, value: T) {
    if value > *known {
        *known = value;
    }
}
