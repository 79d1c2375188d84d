//! What the recent steps of one kind say about the length of the next.

/// A step is slow if it lasts this long, and this many times the median.
pub const SLOW_SECONDS: f64 = 0.1;
const SLOW_FACTOR: f64 = 5.0;
/// The median is of this many steps, so a lasting change soon stops being slow.
const MEDIAN_OF: usize = 15;

/// The mean covers about this much of the recent past.
const WINDOW_SECONDS: f64 = 2.0;
/// A step that is this many times longer or shorter than the mean counts with its own duration.
pub const OUTLIER_FACTOR: f64 = 4.0;

/// The mean duration of one rank's recent steps that ended at one call site.
///
/// Ranks leave a collective at slightly different times, so nodes that sampled by their own timing of
/// one step would keep different steps. Over many steps those differences cancel.
#[derive(Default)]
pub struct MeanDuration {
    seconds: f64,
    steps: f64,
}

impl MeanDuration {
    /// Adds some steps that took this long together.
    pub fn add(&mut self, steps: u64, seconds: f64) {
        let decay = WINDOW_SECONDS / (WINDOW_SECONDS + seconds);
        (self.seconds, self.steps) =
            (self.seconds * decay + seconds, self.steps * decay + steps as f64);
    }

    /// Adds a step, and gives the duration that it is sampled by.
    pub fn smooth(&mut self, seconds: f64) -> f64 {
        self.add(1, seconds);
        let mean = self.seconds / self.steps;
        let is_usual = (mean / OUTLIER_FACTOR..=mean * OUTLIER_FACTOR).contains(&seconds);
        if is_usual { mean } else { seconds }
    }
}

/// Compares each step with the median of the latest ones that ended at the same call site.
#[derive(Default)]
pub struct SlowStepDetector {
    seconds: [f32; MEDIAN_OF],
    count: usize,
}

impl SlowStepDetector {
    /// Adds a step, and says whether it is slow. The first one never is.
    pub fn is_slow(&mut self, seconds: f64) -> bool {
        let is_slow =
            seconds > SLOW_SECONDS && self.count > 0 && seconds > SLOW_FACTOR * self.median();
        self.seconds[self.count % MEDIAN_OF] = seconds as f32;
        self.count += 1;
        is_slow
    }

    fn median(&self) -> f64 {
        let mut sorted = self.seconds;
        let sorted = &mut sorted[..self.count.min(MEDIAN_OF)];
        sorted.sort_by(f32::total_cmp);
        sorted[(sorted.len() - 1) / 2].into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_step_is_slow_beside_the_median_and_a_lasting_change_stops_being_slow() {
        let slow = |durations: &[f64]| {
            let mut detector = SlowStepDetector::default();
            durations.iter().filter(|seconds| detector.is_slow(**seconds)).count()
        };
        assert_eq!(slow(&[9.0, 0.001, 0.001, 0.2]), 1, "a slow start hides nothing");
        assert_eq!(slow(&[0.001, 0.001, 0.09]) + slow(&[0.1, 0.1, 0.45]), 0);
        assert_eq!(slow(&[[0.001; 50], [0.2; 50]].concat()), 8);
    }
}
