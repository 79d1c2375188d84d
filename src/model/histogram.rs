//! The buckets that ranks count into. They are OTLP's exponential buckets, so nothing is cut again.
//!
//! Bucket 0 counts zeros. Bucket `n` is OTLP's index `first_index + n - 1`, and holds the values
//! above `base ^ index` up to and including `base ^ (index + 1)`.

/// One histogram's resolution and range.
pub struct Scale {
    /// Each power of two has `2 ^ scale` buckets.
    pub scale: i32,
    pub first_index: i32,
}

/// Seconds from a nanosecond to three days, to within 9%.
pub const DURATION: Scale = Scale { scale: 2, first_index: -30 * 4 };
pub const DURATION_BUCKETS: usize = 1 + 48 * 4;

/// Bytes up to 2^48. Messages cluster at powers of two, so finer buckets would stay empty.
pub const SIZE: Scale = Scale { scale: 0, first_index: -1 };
pub const SIZE_BUCKETS: usize = 1 + 49;

#[inline]
pub fn duration_bucket(seconds: f64) -> usize {
    // The fourth power's exponent counts quarters of a power of two.
    let square = seconds * seconds;
    // The next smaller number, because a bucket includes its upper bound.
    let exponent = (square * square).to_bits().wrapping_sub(1) >> 52;
    let place = exponent.wrapping_sub((1023 + DURATION.first_index) as u64) as usize;
    match place {
        _ if place < DURATION_BUCKETS - 1 => place + 1,
        _ if seconds == 0.0 => 0,
        _ if seconds < 1.0 => 1,
        _ => DURATION_BUCKETS - 1,
    }
}

#[inline]
pub fn size_bucket(bytes: u64) -> usize {
    let Some(below) = bytes.checked_sub(1) else { return 0 };
    (65 - below.leading_zeros() as usize).min(SIZE_BUCKETS - 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn assert_holds(scale: &Scale, bucket: usize, value: f64) {
        let edge = |index: i32| 2f64.powf(f64::from(index) / f64::from(1 << scale.scale));
        let index = scale.first_index + bucket as i32 - 1;
        assert!(edge(index) < value && value <= edge(index + 1), "{value} in bucket {bucket}");
    }

    #[test]
    fn every_value_lies_between_its_buckets_bounds() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let number = random.u64(1..1 << 46) >> random.u32(0..46) | 1;
            assert_holds(&SIZE, size_bucket(number), number as f64);
            assert_holds(&DURATION, duration_bucket(number as f64 * 1e-9), number as f64 * 1e-9);
        }
    }

    #[test]
    fn a_bucket_includes_its_upper_bound_and_zero_has_its_own() {
        assert_holds(&SIZE, size_bucket(1024), 1024.0);
        assert_holds(&DURATION, duration_bucket(0.5), 0.5);
        assert_eq!((size_bucket(0), duration_bucket(0.0)), (0, 0));
    }
}
