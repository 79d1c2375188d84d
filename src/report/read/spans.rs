//! Spans to the records that steps are put together from.

use super::attributes::Attributes;
use crate::export::trace_state::threshold;
use crate::export::wire::trace::{Span, status::StatusCode};
use crate::model::{hash, names};
use crate::report::site::Sites;
use crate::report::steps::{Call, Part, Record, Root, Row, StepKey};

/// `None` for a span that is no part of a step, such as the run's own.
pub fn record(span: &Span, rank: u32, sites: &mut Sites) -> Option<Record> {
    let of = Attributes(&span.attributes);
    let trace = u128::from_be_bytes(span.trace_id.as_slice().try_into().ok()?);
    let (start, end) = (span.start_time_unix_nano, span.end_time_unix_nano);
    let (id, end) = (span_id(&span.span_id)?, end.max(start));
    let part = if let Some(number) = of.integer(names::STEP_NUMBER) {
        Part::Root(Root {
            number,
            name: span.name.clone(),
            trace,
            is_partial: of.is_true(names::STEP_PARTIAL),
            is_exception: of.text(names::STEP_KEPT).is_some()
                && threshold(&span.trace_state).is_none(),
        })
    } else if of.text(names::CATEGORY).is_some() {
        let has_failed = span.status.as_ref().is_some_and(|it| it.code() == StatusCode::Error);
        let error = has_failed.then(|| of.text(names::ERROR_TYPE).unwrap_or(names::OTHER_ERROR));
        Part::Call(Call {
            end,
            start,
            rank,
            id,
            thread: of.integer(names::THREAD),
            site: sites.id(of.site(&span.name)),
            peer: of.integer(names::PEER),
            tag: of.integer(names::TAG),
            bytes: of.integer(names::BYTES),
            communicator: of.text(names::COMMUNICATOR).map(hash::text),
            sends: span.links.iter().filter_map(|link| span_id(&link.span_id)).collect(),
            error: error.map(Into::into),
            handler: of.integer(names::GASNET_HANDLER),
        })
    } else if span.name.starts_with("rank ") {
        let compute_ns = of.float(names::STEP_COMPUTE_TIME).map(|seconds| (seconds * 1e9) as u64);
        let stated = threshold(&span.trace_state);
        let (threshold, is_exception) = (stated.unwrap_or(0), stated.is_none());
        let is_suspended = of.float(names::STEP_SUSPENDED_TIME).is_some();
        let is_summarized = of.is_true(names::STEP_SUMMARIZED);
        Part::Row(Row {
            rank,
            start,
            end,
            id,
            compute_ns,
            threshold,
            is_exception,
            is_suspended,
            is_summarized,
        })
    } else {
        return None;
    };
    // The traces that one step was split into differ only in the high half of their ids.
    Some(Record { step: StepKey { number: None, id: trace as u64 }, part })
}

fn span_id(bytes: &[u8]) -> Option<u64> {
    Some(u64::from_be_bytes(bytes.try_into().ok()?))
}
