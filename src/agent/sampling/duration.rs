//! A step's duration as all nodes see it.
//!
//! Ranks leave a collective at slightly different times, so nodes that sampled by their own timing of
//! one step would keep different steps. Over many steps those differences cancel.

/// The mean covers about this much of the recent past.
const WINDOW_SECONDS: f64 = 2.0;
/// A step that is this many times longer or shorter than the mean counts with its own duration.
const OUTLIER_FACTOR: f64 = 4.0;

/// The mean duration of one rank's recent steps that ended at one call site.
#[derive(Default)]
pub struct MeanDuration {
    seconds: f64,
    steps: f64,
}

impl MeanDuration {
    /// Adds a step, and gives the duration that it is sampled by.
    pub fn smooth(&mut self, seconds: f64) -> f64 {
        let decay = WINDOW_SECONDS / (WINDOW_SECONDS + seconds);
        (self.seconds, self.steps) = (self.seconds * decay + seconds, self.steps * decay + 1.0);
        let mean = self.seconds / self.steps;
        let is_usual = (mean / OUTLIER_FACTOR..=mean * OUTLIER_FACTOR).contains(&seconds);
        if is_usual { mean } else { seconds }
    }
}
