//! Steps that are kept after the fact, because something went wrong in them.

use super::allowance::Allowance;
use crate::agent::step::StepKey;
use std::{collections::BTreeMap, ops::RangeInclusive};

/// A step is slow if it lasts this long, and this many times the usual step that ends at its call site.
const SLOW_SECONDS: f64 = 0.1;
const SLOW_FACTOR: f64 = 5.0;
/// The usual step is the median of this many, so a lasting change soon becomes usual.
const USUAL_OF: usize = 15;

/// The budget of slow steps, and again of failed ones: on average, and at once.
const STEPS_A_SECOND: f64 = 0.5;
const BURST_STEPS: f64 = 16.0;
/// When it is spent, a step must beat the slowest of the last minute by this factor.
const RECORD_FACTOR: f64 = 1.1;
const RECORD_SECONDS: f64 = 60.0;

const REMEMBERED: usize = 256;

/// From the least telling up.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Reason {
    Slow { seconds: f64 },
    Failed,
    Crash,
}

impl Reason {
    pub fn name(self) -> &'static str {
        match self {
            Self::Slow { .. } => "slow",
            Self::Failed => "failed",
            Self::Crash => "crash",
        }
    }
}

/// The latest durations of the steps that end at one call site.
#[derive(Default)]
pub struct Usual {
    seconds: [f32; USUAL_OF],
    count: usize,
}

impl Usual {
    /// Takes in the next step, and says whether it is slow. The first at a site never is.
    pub fn judge(&mut self, seconds: f64) -> bool {
        let is_slow =
            seconds > SLOW_SECONDS && self.count > 0 && seconds > SLOW_FACTOR * self.median();
        self.seconds[self.count % USUAL_OF] = seconds as f32;
        self.count += 1;
        is_slow
    }

    fn median(&self) -> f64 {
        let mut sorted = self.seconds;
        let sorted = &mut sorted[..self.count.min(USUAL_OF)];
        sorted.sort_by(f32::total_cmp);
        sorted[(sorted.len() - 1) / 2].into()
    }
}

/// A node's budget for such steps.
pub struct Budget {
    slow: Allowance,
    failed: Allowance,
    /// The slowest step that was kept lately, and the seconds since.
    record: (f64, f64),
}

impl Budget {
    pub fn new() -> Self {
        let [slow, failed] = [(); 2].map(|()| Allowance::new(BURST_STEPS));
        Self { slow, failed, record: (0.0, 0.0) }
    }

    pub fn earn(&mut self, seconds: f64) {
        self.slow.earn(seconds * STEPS_A_SECOND);
        self.failed.earn(seconds * STEPS_A_SECOND);
        self.record.1 += seconds;
    }

    pub fn grants(&mut self, reason: Reason, has_spans: bool) -> bool {
        let take = |steps: &mut Allowance| {
            (has_spans && steps.left() > 0).then(|| steps.spend(1)).is_some()
        };
        match reason {
            Reason::Crash => true,
            Reason::Failed => take(&mut self.failed),
            Reason::Slow { seconds } => {
                let (slowest, age) = self.record;
                let is_granted = take(&mut self.slow) || seconds > slowest * RECORD_FACTOR;
                if is_granted && (seconds > slowest || age > RECORD_SECONDS) {
                    self.record = (seconds, 0.0);
                }
                is_granted
            }
        }
    }
}

/// One world's latest such steps, by number.
#[derive(Default)]
pub struct Notables {
    by_number: BTreeMap<u64, Notable>,
    has_news: bool,
}

struct Notable {
    reason: Reason,
    /// Of a long step. Its first part always belongs to them.
    parts: RangeInclusive<u64>,
    is_kept: bool,
}

impl Notables {
    /// The first rank to find a step notable has it kept, if `grant` allows. Says whether it is kept.
    pub fn note(
        &mut self,
        number: u64,
        parts: RangeInclusive<u64>,
        reason: Reason,
        grant: impl FnOnce() -> bool,
    ) -> bool {
        let is_settled = |known: &&mut Notable| {
            known.parts.contains(parts.end())
                && (known.is_kept || known.reason.name() == reason.name())
        };
        if let Some(known) = self.by_number.get_mut(&number).filter(is_settled) {
            known.reason = if reason > known.reason { reason } else { known.reason };
            return known.is_kept;
        }
        let is_kept = grant();
        self.has_news |= is_kept;
        self.by_number.insert(number, Notable { reason, parts, is_kept });
        if self.by_number.len() > REMEMBERED {
            self.by_number.pop_first();
        }
        is_kept
    }

    /// Whether one has been added since this was last asked.
    pub fn take_news(&mut self) -> bool {
        std::mem::take(&mut self.has_news)
    }

    pub fn reason(&self, step: StepKey) -> Option<Reason> {
        let notable = self.by_number.get(&step.number)?;
        (step.part == 0 || notable.parts.contains(&step.part)).then_some(notable.reason)
    }

    pub fn is_kept(&self, step: StepKey) -> bool {
        self.reason(step).is_some() && self.by_number[&step.number].is_kept
    }

    /// The numbers of those that are kept.
    pub fn kept_among(&self, numbers: RangeInclusive<u64>) -> Vec<u64> {
        let kept = self.by_number.range(numbers).filter(|(_, notable)| notable.is_kept);
        kept.map(|(number, _)| *number).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_step_is_slow_beside_the_median_and_a_lasting_change_becomes_usual() {
        let slow = |durations: &[f64]| {
            let mut usual = Usual::default();
            durations.iter().filter(|seconds| usual.judge(**seconds)).count()
        };
        assert_eq!(slow(&[9.0, 0.001, 0.001, 0.2]), 1, "a slow start hides nothing");
        assert_eq!(slow(&[0.001, 0.001, 0.09]) + slow(&[0.1, 0.1, 0.45]), 0);
        assert_eq!(slow(&[[0.001; 50], [0.2; 50]].concat()), 8);
    }

    #[test]
    fn a_noisy_job_stays_within_the_budget_and_its_slowest_step_wins() {
        let (mut budget, mut random, mut granted) = (Budget::new(), fastrand::Rng::with_seed(9), 0);
        for step in 0..1_000 {
            let seconds = if step == 700 { 0.3 } else { 0.1 + random.f64() * 0.1 };
            budget.earn(seconds);
            let is_granted = budget.grants(Reason::Slow { seconds }, true);
            assert!(is_granted || step != 700);
            granted += u32::from(is_granted);
        }
        assert!((85..105).contains(&granted), "{granted} in 150 seconds");
    }
}
