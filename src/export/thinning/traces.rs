//! Thins spans by raising the sampling threshold, as a downstream consistent sampler does.
//!
//! A step stays or goes as a whole, by the randomness in its trace id, so all nodes keep the same
//! steps. Failed, tail-sampled and the longest steps stay whatever their randomness.

use super::Filter;
use crate::export::losses::ThinnedPeriod;
use crate::export::wire::trace::{Span, status::StatusCode};
use crate::export::{Request, trace_state, wire};
use crate::model::{attributes::Value, names};
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use std::ops::Range;

/// This many of the longest steps are kept, even if the agent did not find them slow.
const LONGEST_STEPS: usize = 4;

#[derive(Default)]
pub struct StepFilter {
    /// By the low half of the trace id, which all traces of one step share.
    steps: FxHashMap<u64, Step>,
    threshold: u64,
}

struct Step {
    spans: u64,
    time: Range<u64>,
    has_failed: bool,
    /// The agent, or an earlier round of thinning, kept the step for what happened in it.
    is_notable: bool,
    is_protected: bool,
}

fn step_id(span: &Span) -> u64 {
    span.trace_id.last_chunk().map_or(0, |low| u64::from_be_bytes(*low))
}

fn has_attribute(span: &Span, key: &str) -> bool {
    span.attributes.iter().any(|attribute| attribute.key == key)
}

impl StepFilter {
    /// Notable steps get at most a third of the spans, or a job in which every step fails could not
    /// be thinned. The longest step and the longest failed one always stay.
    fn protect(&mut self, all_spans: u64) {
        let mut steps = Vec::from_iter(&mut self.steps);
        steps.sort_by_key(|(id, step)| (Reverse(step.time.end - step.time.start), **id));
        let mut candidates =
            Vec::from_iter(steps.into_iter().map(|(_, step)| step).enumerate().filter(
                |(position, step)| *position < LONGEST_STEPS || step.has_failed || step.is_notable,
            ));
        candidates.sort_by_key(|(position, step)| (*position > 0, !step.has_failed));
        let mut spans = 0;
        for (index, (_, step)) in candidates.into_iter().enumerate() {
            spans += step.spans;
            step.is_protected =
                index == 0 || (index == 1 && step.has_failed) || spans <= all_spans / 3;
        }
    }

    /// False if the span goes. A span that stays gets the threshold that is now true of it.
    fn keeps(&self, span: &mut Span) -> bool {
        let id = step_id(span);
        let stated = trace_state::threshold(&span.trace_state);
        if trace_state::admits(self.threshold, id) {
            if stated.is_some_and(|stated| stated < self.threshold) {
                span.trace_state = trace_state::with_threshold(self.threshold);
            }
            return true;
        }
        let Some(step) = self.steps.get(&id).filter(|step| step.is_protected) else { return false };
        // The step is no longer part of a random sample, so it must not state a probability.
        if stated.is_some() {
            span.trace_state.clear();
        }
        if has_attribute(span, names::STEP_NUMBER) && !has_attribute(span, names::STEP_KEPT) {
            let reason = if step.has_failed { "failed" } else { "slow" };
            span.attributes.push(wire::key_value((names::STEP_KEPT, Value::Text(reason))));
        }
        true
    }
}

impl Filter for StepFilter {
    fn survey(&mut self, request: &Request) {
        let Request::Traces(request) = request else { return };
        let scopes = request.resource_spans.iter().flat_map(|group| &group.scope_spans);
        for span in scopes.flat_map(|scope| &scope.spans) {
            let start = span.start_time_unix_nano;
            let step = self.steps.entry(step_id(span)).or_insert(Step {
                spans: 0,
                time: start..start,
                has_failed: false,
                is_notable: false,
                is_protected: false,
            });
            step.spans += 1;
            step.time = step.time.start.min(start)..step.time.end.max(span.end_time_unix_nano);
            step.has_failed |=
                span.status.as_ref().is_some_and(|it| it.code() == StatusCode::Error);
            step.is_notable |= span.trace_state.is_empty() || has_attribute(span, names::STEP_KEPT);
        }
    }

    fn decide(&mut self) -> Option<ThinnedPeriod> {
        let all_spans = self.steps.values().map(|step| step.spans).sum();
        self.protect(all_spans);
        let ordinary = || self.steps.iter().filter(|(_, step)| !step.is_protected);
        let spans_at = |threshold| -> u64 {
            let kept = ordinary().filter(|(id, _)| trace_state::admits(threshold, **id));
            kept.map(|(_, step)| step.spans).sum()
        };
        // Probabilities of 3/4, 1/2, 3/8, 1/4 and so on: nodes with similar data choose the same one.
        let gaps = (0..54).rev().flat_map(|power| [6 << power, 4 << power]);
        let mut thresholds = gaps.map(|gap: u64| trace_state::RANGE - gap);
        let wanted = ordinary().next().map(|_| spans_at(0) / 2)?;
        self.threshold = thresholds.find(|threshold| spans_at(*threshold) <= wanted)?;
        let start = ordinary().map(|(_, step)| step.time.start).min()?;
        let end = ordinary().map(|(_, step)| step.time.end).max()?;
        Some(ThinnedPeriod { time: start..end, threshold: self.threshold })
    }

    fn apply(&mut self, request: &mut Request) {
        let Request::Traces(request) = request else { return };
        request.resource_spans.retain_mut(|group| {
            group.scope_spans.retain_mut(|scope| {
                scope.spans.retain_mut(|span| self.keeps(span));
                !scope.spans.is_empty()
            });
            !group.scope_spans.is_empty()
        });
    }
}
