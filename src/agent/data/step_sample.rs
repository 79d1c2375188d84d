//! A bounded sample of the kept steps, from which the analysis draws the same conclusions as from all.

use super::Threshold;
use super::record::Record;
use crate::model::{Operation, attributes::Location};
use serde::{Deserialize, Serialize};
use std::collections::VecDeque;
use std::sync::Arc;

/// A threshold has 56 bits.
const MOST_HALVINGS: i32 = 56;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct StepSample {
    /// What the records' site ids stand for.
    pub sites: Vec<(Operation, Location)>,
    ordinary: Vec<PackedStep>,
    /// The latest steps that were slow or failed.
    exceptions: VecDeque<PackedStep>,
    /// The spans of the ordinary steps, and of the exceptions.
    spans: [usize; 2],
    /// How often the probability of an ordinary step has been halved.
    halvings: i32,
}

/// Encoded, a span takes a fifth of the memory, and can be handed to other nodes as it is.
#[derive(Clone, Serialize, Deserialize)]
pub struct PackedStep {
    /// The part of its trace ids that sampling looks at.
    pub id: u64,
    pub is_exception: bool,
    /// `None` if the step was not picked by chance.
    pub threshold: Option<u64>,
    spans: usize,
    records: Arc<[u8]>,
}

impl PackedStep {
    pub fn new(id: u64, is_exception: bool, threshold: Option<u64>, records: &[Record]) -> Self {
        let bytes = postcard::to_stdvec(records).expect("bug: writing to memory cannot fail");
        Self { id, is_exception, threshold, spans: records.len(), records: bytes.into() }
    }

    pub fn records(&self) -> postcard::Result<Vec<Record>> {
        postcard::from_bytes(&self.records)
    }
}

impl StepSample {
    fn threshold(&self) -> Threshold {
        Threshold::for_probability(0.5_f64.powi(self.halvings))
    }

    /// Whether an ordinary step with this id belongs to the sample.
    pub fn admits(&self, id: u64) -> bool {
        self.threshold().admits(id)
    }

    pub fn add(&mut self, step: PackedStep) {
        self.spans[usize::from(step.is_exception)] += step.spans;
        if step.is_exception { self.exceptions.push_back(step) } else { self.ordinary.push(step) }
    }

    /// Leaves this many spans of ordinary steps, and as many of exceptions.
    pub fn shrink_to(&mut self, most_spans: usize) {
        while self.spans[1] > most_spans
            && let Some(oldest) = self.exceptions.pop_front()
        {
            self.spans[1] -= oldest.spans;
        }
        while self.spans[0] > most_spans && self.halvings < MOST_HALVINGS {
            self.halvings += 1;
            let threshold = self.threshold();
            self.ordinary.retain(|step| threshold.admits(step.id));
            self.spans[0] = self.ordinary.iter().map(|step| step.spans).sum();
        }
    }

    /// The steps, each with the highest threshold that it has passed.
    pub fn steps(&self) -> impl Iterator<Item = (&PackedStep, Option<u64>)> {
        let floor = (self.halvings > 0).then(|| self.threshold().value());
        let ordinary = self.ordinary.iter().map(move |step| (step, step.threshold.max(floor)));
        ordinary.chain(self.exceptions.iter().map(|step| (step, step.threshold)))
    }
}
