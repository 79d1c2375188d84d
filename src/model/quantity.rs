//! Durations and sizes as people write them: `250ms`, `5m`, `4KiB`.

use std::time::Duration;

type Units = &'static [(&'static str, u64)];

/// The units of time, from the largest down.
const NANOSECONDS: Units = &[
    ("d", 86_400_000_000_000),
    ("h", 3_600_000_000_000),
    ("m", 60_000_000_000),
    ("min", 60_000_000_000),
    ("s", 1_000_000_000),
    ("ms", 1_000_000),
    ("us", 1_000),
    ("µs", 1_000),
    ("ns", 1),
];
/// A bare letter is binary, as in Slurm.
const BYTES: Units = &[
    ("TiB", 1 << 40),
    ("T", 1 << 40),
    ("TB", 1_000_000_000_000),
    ("GiB", 1 << 30),
    ("G", 1 << 30),
    ("GB", 1_000_000_000),
    ("MiB", 1 << 20),
    ("M", 1 << 20),
    ("MB", 1_000_000),
    ("KiB", 1 << 10),
    ("K", 1 << 10),
    ("kB", 1_000),
    ("B", 1),
    ("", 1),
];

pub fn duration(text: &str) -> Result<Duration, String> {
    parse(text, NANOSECONDS).map(Duration::from_nanos).ok_or_else(|| {
        format!(
            "`{text}` is not a duration; write a number and one of d, h, m, s, ms, us, ns, such as 60s"
        )
    })
}

pub fn size(text: &str) -> Result<u64, String> {
    parse(text, BYTES).ok_or_else(|| {
        format!("`{text}` is not a size; write it in bytes, or such as 4KiB or 500M")
    })
}

/// Formats a duration in the largest unit that leaves a whole number.
pub fn show_duration(duration: Duration) -> String {
    let ns = duration.as_nanos() as u64;
    let fits = NANOSECONDS.iter().find(|(_, size)| ns >= *size && ns.is_multiple_of(*size));
    fits.map_or("0s".into(), |(unit, size)| format!("{}{unit}", ns / size))
}

fn parse(text: &str, units: Units) -> Option<u64> {
    let number = text.trim().trim_end_matches(char::is_alphabetic);
    let unit = &text.trim()[number.len()..];
    let (_, size) = units.iter().find(|(name, _)| name.eq_ignore_ascii_case(unit))?;
    let amount = number.trim().parse::<f64>().ok()? * *size as f64;
    // The limit is 31 years of nanoseconds, so that adding a date to it cannot overflow.
    (0.0..1e18).contains(&amount).then_some(amount.round() as u64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_takes_its_unit_in_any_case_with_or_without_a_space() {
        assert_eq!(duration(" 1.5 MS"), Ok(Duration::from_micros(1500)));
        assert_eq!(duration("365d"), Ok(Duration::from_secs(365 * 86_400)));
        assert_eq!(["4KiB", "4k", "4 kb", "4"].map(size), [4096, 4096, 4000, 4].map(Ok));
        assert_eq!(show_duration(Duration::from_secs(300)), "5m");
        for bad in ["5", "-1s", "s", "", "nan", "infs", "1e99s", "5 days"] {
            assert!(duration(bad).unwrap_err().contains("such as 60s"), "{bad}");
        }
    }
}
