//! Measures side by side. A machine's speed drifts, so contenders take turns and only ratios count.

#![allow(dead_code, reason = "each benchmark uses a part")]

pub mod applications;
pub mod commands;
pub mod cpu_samples;
pub mod sink;

use std::fmt;

/// The median of some rounds, and their range.
pub struct Spread([f64; 3]);

impl Spread {
    pub fn of(values: impl IntoIterator<Item = f64>) -> Self {
        let mut values: Vec<_> = values.into_iter().collect();
        values.sort_by(f64::total_cmp);
        Self([values[values.len() / 2], values[0], values[values.len() - 1]])
    }

    pub fn median(&self) -> f64 {
        self.0[0]
    }

    /// The spread of the ratios, taken round by round.
    pub fn of_ratios(these: &[f64], those: &[f64]) -> Self {
        Self::of(these.iter().zip(those).map(|(this, that)| this / that))
    }
}

impl fmt::Display for Spread {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ([median, least, most], digits) = (self.0, out.precision().unwrap_or(2));
        write!(out, "{median:.digits$} ({least:.digits$} to {most:.digits$})")
    }
}

/// Each contender's results, over the rounds.
pub fn interleave<const N: usize>(
    rounds: usize,
    mut contenders: [&mut dyn FnMut() -> f64; N],
) -> [Vec<f64>; N] {
    let mut results = [const { Vec::new() }; N];
    for _ in 0..rounds {
        for (contender, results) in contenders.iter_mut().zip(&mut results) {
            results.push(contender());
        }
    }
    results
}
