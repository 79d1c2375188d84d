//! Numbers and lists as people read them.

use crate::model::ranges::Ranges;
use indicatif::{BinaryBytes, HumanCount};

/// A list of ranks is cut after this many ranges.
const MOST_RANGES: usize = 8;

pub fn counted(count: u64, thing: &str) -> String {
    format!("{} {thing}{}", HumanCount(count), if count == 1 { "" } else { "s" })
}

/// A duration to three digits, in a unit that suits it.
pub fn seconds(seconds: f64) -> String {
    if seconds == 0.0 {
        return "0 s".into();
    }
    let units = [(1.0, "s"), (1e-3, "ms"), (1e-6, "µs")];
    let fits = |(size, _): &(f64, _)| seconds.abs() >= 0.9995 * size;
    let (size, unit) = units.into_iter().find(fits).unwrap_or((1e-9, "ns"));
    let value = seconds / size;
    let decimals = usize::from(value.abs() < 100.0) + usize::from(value.abs() < 10.0);
    format!("{value:.decimals$} {unit}")
}

pub fn bytes(bytes: u64) -> String {
    BinaryBytes(bytes).to_string()
}

pub fn percent(share: f64) -> String {
    format!("{:.0}%", 100.0 * share)
}

/// `rank 3`, or `ranks 0-2,7`.
pub fn ranks(ranks: impl IntoIterator<Item = u32>) -> String {
    let all = Ranges::from_iter(ranks);
    let list = Vec::from_iter(all.to_string().split(',').take(MOST_RANGES)).join(",");
    let shown = list.parse::<Ranges>().unwrap_or_default().count();
    match (shown, all.count() - shown) {
        (1, _) => format!("rank {list}"),
        (_, 0) => format!("ranks {list}"),
        (_, more) => format!("ranks {list} and {} more", HumanCount(more)),
    }
}

pub fn capitalized(text: &str) -> String {
    let mut characters = text.chars();
    characters.next().into_iter().flat_map(char::to_uppercase).chain(characters).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranks_are_listed_as_ranges_and_a_long_list_is_cut() {
        assert_eq!([ranks([3]), ranks([0, 1, 2, 7])], ["rank 3", "ranks 0-2,7"]);
        assert_eq!(ranks((0..100).step_by(2)), "ranks 0,2,4,6,8,10,12,14 and 42 more");
    }

    #[test]
    fn a_time_has_three_digits_and_keeps_its_sign() {
        assert_eq!([1.234, -0.01234, 1.234e-4].map(seconds), ["1.23 s", "-12.3 ms", "123 µs"]);
    }
}
