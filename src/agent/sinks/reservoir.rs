//! Fills the sample of steps that the analysis of a running or just finished job works with.

use crate::agent::data::record::{Call, Part, Record, Root, Row, SiteId, StepKey};
use crate::agent::data::{Detail, PackedStep, Site, Step, StepSample, Threshold};
use crate::model::attributes::{Location, Value};
use crate::model::{Operation, hash, mpi, names, series};
use rustc_hash::FxHashMap;
use std::sync::Arc;

/// The spans of the ordinary steps, and again of those that were slow or failed.
const MOST_SPANS: usize = 20_000;

#[derive(Default)]
pub struct StepReservoir {
    pub sample: StepSample,
    site_ids: FxHashMap<(Operation, Location), SiteId>,
}

impl StepReservoir {
    pub fn add(&mut self, step: &Step) {
        let Some(id) = step.traces.first().map(|trace| trace.id.randomness()) else { return };
        let ranks = step.traces.iter().flat_map(|trace| &trace.ranks);
        let is_exception = step.tail_reason.is_some();
        if !(is_exception || self.sample.admits(id))
            || ranks.map(|own| own.calls.len() + 1).sum::<usize>() > MOST_SPANS
        {
            return;
        }
        let mut by_address = FxHashMap::default();
        let records = records(step, |site| {
            *by_address.entry(Arc::as_ptr(site)).or_insert_with(|| self.site_id(site))
        });
        let threshold = step.threshold.map(Threshold::value);
        self.sample.add(PackedStep::new(id, is_exception, threshold, &records));
        self.sample.shrink_to(MOST_SPANS);
    }

    /// Sites are told apart only as far as their series are.
    fn site_id(&mut self, Site { operation, location }: &Site) -> SiteId {
        let location = series::site_location(location).unwrap_or_default();
        let site = (Operation { class: None, ..operation.clone() }, location);
        *self.site_ids.entry(site).or_insert_with_key(|site| {
            self.sample.sites.push(site.clone());
            SiteId(self.sample.sites.len() - 1)
        })
    }
}

/// The records that the step's spans would give.
fn records(step: &Step, mut site_id: impl FnMut(&Arc<Site>) -> SiteId) -> Vec<Record> {
    let (mut records, threshold) = (Vec::new(), step.threshold.map(Threshold::value));
    for trace in &step.traces {
        let key = StepKey { number: None, id: trace.id.randomness() };
        let mut add = |part| records.push(Record { step: key, part });
        if trace.needs_root {
            let is_exception = step.tail_reason.is_some() && threshold.is_none();
            let (name, number) = (trace.name(), step.key.number);
            add(Part::Root(Root {
                name,
                number,
                trace: trace.id.0,
                is_partial: trace.is_partial,
                is_exception,
            }));
        }
        for own in &trace.ranks {
            let end = own.end.as_ref();
            add(Part::Row(Row {
                rank: own.rank,
                start: own.time.start.0,
                end: own.time.end.max(own.time.start).0,
                id: trace.id.rank_span_id(own.rank),
                compute_ns: end
                    .and_then(|end| end.compute_seconds)
                    .map(|seconds| (seconds * 1e9) as u64),
                threshold: threshold.unwrap_or(0),
                is_exception: threshold.is_none(),
                is_suspended: end.is_some_and(|end| end.suspended_seconds > 0.0),
                is_summarized: end.is_some_and(|end| end.detail == Detail::Summary),
            }));
            for call in &own.calls {
                let span = trace.id.call_span(own.rank, call);
                let links = step.links.get(&span).into_iter().flatten();
                add(Part::Call(Call {
                    end: call.time.end.max(call.time.start).0,
                    start: call.time.start.0,
                    rank: own.rank,
                    id: span.span,
                    thread: call.thread,
                    site: site_id(&call.site),
                    peer: call.peer,
                    tag: call.tag,
                    bytes: call.bytes,
                    communicator: mpi::communicator_name(call.communicator)
                        .map(|name| hash::text(&name)),
                    sends: links.map(|link| link.send.span).collect(),
                    error: call.fields.get(names::ERROR_TYPE).map(|error| match error {
                        Value::Text(name) => name.into(),
                        _ => names::OTHER_ERROR.into(),
                    }),
                    handler: call.fields.get(names::GASNET_HANDLER).and_then(|id| match id {
                        Value::Integer(id) => id.try_into().ok(),
                        _ => None,
                    }),
                }));
            }
        }
    }
    records
}
