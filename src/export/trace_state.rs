//! The sampling threshold in a stored span's `tracestate`, such as `ot=th:c`.

/// A threshold and a trace id's randomness have 56 bits.
pub const RANGE: u64 = 1 << 56;

/// Whether a trace whose id ends in these bits reaches the threshold.
pub fn admits(threshold: u64, low_id: u64) -> bool {
    low_id % RANGE >= threshold
}

/// How many traces a kept one stands for.
pub fn weight(threshold: u64) -> f64 {
    RANGE as f64 / RANGE.saturating_sub(threshold).max(1) as f64
}

pub fn threshold(trace_state: &str) -> Option<u64> {
    let ours = trace_state.split(',').find_map(|entry| entry.trim().strip_prefix("ot="))?;
    let digits = ours.split(';').find_map(|entry| entry.strip_prefix("th:"))?;
    u64::from_str_radix(&format!("{digits:0<14}"), 16).ok().filter(|_| digits.len() <= 14)
}

/// The specification leaves out trailing zeros.
pub fn with_threshold(threshold: u64) -> String {
    let digits = format!("{threshold:014x}");
    format!("ot=th:{}", &digits[..digits.trim_end_matches('0').len().max(1)])
}
