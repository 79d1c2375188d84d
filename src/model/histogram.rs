//! The buckets that ranks count into. They are OTLP's exponential buckets, so the export needs no
//! conversion.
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

/// The bucket of `ticks` × `seconds_per_tick`, which is given as the bits of an `f64`.
///
/// It uses integers alone, because a program may trap floating-point exceptions or test their flags.
#[inline]
pub fn duration_bucket(mut ticks: u64, seconds_per_tick: u64) -> usize {
    /// The fourth roots of 2, 4 and 8, times 2^31.
    const QUARTERS: [u32; 3] = [0x9837_f052, 0xb504_f334, 0xd744_fccb];
    let mantissa = (seconds_per_tick >> 21) as u32 | 1 << 31;
    let mut exponent = (seconds_per_tick >> 52) as i32 - 1023 - 31;
    while ticks > u32::MAX.into() {
        std::hint::cold_path();
        (ticks, exponent) = (ticks >> 1, exponent + 1);
    }
    // One is subtracted because a bucket includes its upper bound.
    let Some(product) = (ticks * u64::from(mantissa)).checked_sub(1) else { return 0 };
    let power = (product | 1).ilog2();
    let fraction = (product << (63 - power) >> 32) as u32;
    let quarters: i32 = QUARTERS.iter().map(|bound| i32::from(fraction >= *bound)).sum();
    let index = (exponent + power as i32) * 4 + quarters;
    (index - DURATION.first_index + 1).clamp(1, DURATION_BUCKETS as i32 - 1) as usize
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
            let tick = 1e-9 + random.f64() * 1e-9;
            assert_holds(&DURATION, duration_bucket(number, tick.to_bits()), number as f64 * tick);
        }
    }

    #[test]
    fn a_bucket_includes_its_upper_bound_and_zero_has_its_own() {
        assert_holds(&SIZE, size_bucket(1024), 1024.0);
        let bucket = |ns| duration_bucket(ns, 1e-9_f64.to_bits());
        assert_holds(&DURATION, bucket(500_000_000), 0.5);
        assert_eq!((size_bucket(0), bucket(0), bucket(u64::MAX)), (0, 0, DURATION_BUCKETS - 1));
    }
}
