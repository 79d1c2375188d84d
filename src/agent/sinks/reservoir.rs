//! Holds a bounded sample of the kept steps, so that the summary can draw the same conclusions as a report.

use crate::agent::data::{Step, Threshold};
use std::collections::VecDeque;

/// The spans of the ordinary steps, and again of the latest that were slow or failed.
const MOST_SPANS: usize = 20_000;

#[derive(Default)]
pub struct StepReservoir {
    ordinary: Vec<Step>,
    ordinary_spans: usize,
    /// How often the probability of an ordinary step has been halved.
    halvings: i32,
    exceptions: VecDeque<Step>,
    exception_spans: usize,
}

fn spans(step: &Step) -> usize {
    step.traces.iter().flat_map(|trace| &trace.ranks).map(|own| own.calls.len() + 1).sum()
}

impl StepReservoir {
    fn threshold(&self) -> Threshold {
        Threshold::for_probability(0.5_f64.powi(self.halvings))
    }

    fn admits(threshold: Threshold, step: &Step) -> bool {
        step.traces.first().is_some_and(|trace| threshold.admits(trace.id.randomness()))
    }

    pub fn add(&mut self, mut step: Step) {
        if spans(&step) > MOST_SPANS {
            return;
        }
        step.traces
            .iter_mut()
            .flat_map(|trace| &mut trace.ranks)
            .for_each(|own| own.calls.shrink_to_fit());
        if step.tail_reason.is_some() {
            self.exception_spans += spans(&step);
            self.exceptions.push_back(step);
            while self.exception_spans > MOST_SPANS {
                self.exception_spans -= self.exceptions.pop_front().as_ref().map_or(0, spans);
            }
        } else if Self::admits(self.threshold(), &step) {
            self.ordinary_spans += spans(&step);
            self.ordinary.push(step);
        }
        while self.ordinary_spans > MOST_SPANS && self.halvings < 56 {
            self.halvings += 1;
            let threshold = self.threshold();
            self.ordinary.retain(|step| Self::admits(threshold, step));
            self.ordinary_spans = self.ordinary.iter().map(spans).sum();
        }
    }

    /// The steps, each with the threshold that it has passed.
    pub fn finish(mut self) -> Vec<Step> {
        let floor = self.threshold();
        for step in self.ordinary.iter_mut().filter(|_| self.halvings > 0) {
            step.threshold =
                step.threshold.filter(|own| own.value() > floor.value()).or(Some(floor));
        }
        self.ordinary.into_iter().chain(self.exceptions).collect()
    }
}
