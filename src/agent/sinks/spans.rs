//! Exports a step as spans: a root, under it a span for each rank, and under those the calls.

use super::resources::RankResources;
use crate::agent::data::{Call, Detail, Link, RankTrace, Site, SpanRef, Step, Threshold, TraceId};
use crate::agent::time::Nanos;
use crate::export::Exporter;
use crate::export::protobuf::{Encoded, Span, SpanHead};
use crate::export::resource::{Run, inherited_context};
use crate::model::attributes::{CallFacts, Value, integer, known};
use crate::model::{hash, mpi, names, settings::Settings};
use opentelemetry::trace::{SpanContext, TraceContextExt};
use rustc_hash::FxHashMap;
use std::{ops::Range, sync::Arc};

pub struct SpanSink {
    /// The span of the whole run, which every step links to.
    run_span: SpanRef,
    /// The span that started the run, if `TRACEPARENT` names one.
    caller: SpanContext,
    first_settings: Vec<(String, String)>,
    /// Each site's encoded attributes, by its address. Holding the site keeps that address its own.
    encoded_sites: FxHashMap<usize, (Arc<Site>, Encoded)>,
    pub exported_spans: u64,
}

/// What all spans of one trace have in common.
#[derive(Clone, Copy)]
struct TraceContext<'a> {
    id: TraceId,
    state: &'a str,
}

impl<'a> TraceContext<'a> {
    fn head(
        self,
        id: u64,
        parent: Option<u64>,
        name: &'a str,
        time: &Range<Nanos>,
    ) -> SpanHead<'a> {
        SpanHead {
            trace: self.id.0,
            state: self.state,
            id,
            parent,
            name,
            time: time.start.0..time.end.0,
        }
    }
}

impl SpanSink {
    pub fn new(run: &Run, settings: &Settings) -> Self {
        let (key, caller) =
            (hash::text(&run.id), inherited_context().span().span_context().clone());
        let trace = match caller.is_valid() {
            true => TraceId(u128::from_be_bytes(caller.trace_id().to_bytes())),
            false => TraceId::new(key, hash::mix(key, 0)),
        };
        Self {
            run_span: SpanRef { trace, span: trace.span_id(key, 0) },
            caller,
            first_settings: settings.to_attributes(),
            encoded_sites: FxHashMap::default(),
            exported_spans: 0,
        }
    }

    pub fn export_step(&mut self, step: &Step, resources: &RankResources, exporter: &mut Exporter) {
        let state = &step.threshold.map(Threshold::trace_state).unwrap_or_default();
        for trace in &step.traces {
            let context = TraceContext { id: trace.id, state };
            if let Some(first) = trace.ranks.first().filter(|_| trace.needs_root) {
                let name = trace.name();
                let head = context.head(trace.id.root_span_id(), None, &name, &trace.time());
                exporter.span(resources.of(first.rank), &head, |span| {
                    span.attributes(known([
                        (names::STEP_NUMBER, Some(Value::count(step.key.number))),
                        (
                            names::STEP_KEPT,
                            step.tail_reason.map(|reason| Value::Text(reason.name())),
                        ),
                        (names::STEP_PARTIAL, trace.is_partial.then_some(Value::Bool(true))),
                    ]));
                    span.link(self.run_span.trace.0, self.run_span.span, known([]));
                });
                self.exported_spans += 1;
            }
            trace
                .ranks
                .iter()
                .for_each(|own| self.export_rank(context, own, step, resources, exporter));
        }
    }

    fn export_rank(
        &mut self,
        context: TraceContext<'_>,
        own: &RankTrace,
        step: &Step,
        resources: &RankResources,
        exporter: &mut Exporter,
    ) {
        let (resource, rank_span, end) =
            (resources.of(own.rank), context.id.rank_span_id(own.rank), own.end.as_ref());
        let attributes = known([
            (names::STEP_COMPUTE_TIME, end.and_then(|end| end.compute_seconds).map(Value::Float)),
            (
                names::STEP_SUSPENDED_TIME,
                end.map(|end| end.suspended_seconds).filter(|it| *it > 0.0).map(Value::Float),
            ),
            (
                names::STEP_SUMMARIZED,
                end.is_some_and(|end| end.detail == Detail::Summary).then_some(Value::Bool(true)),
            ),
            (
                names::STEP_DROPPED,
                (own.dropped_calls > 0).then_some(Value::count(own.dropped_calls)),
            ),
        ]);
        let name = format!("rank {}", own.rank);
        let head = context.head(rank_span, Some(context.id.root_span_id()), &name, &own.time);
        exporter.span(resource, &head, |span| span.attributes(attributes));

        for (call, parent) in own.calls.iter().zip(&own.parents) {
            let this = context.id.call_span(own.rank, call);
            let parent = parent
                .map_or(rank_span, |place| context.id.call_span(own.rank, &own.calls[place]).span);
            let head = context.head(this.span, Some(parent), &call.site.operation.name, &call.time);
            exporter.span(resource, &head, |span| {
                self.describe(call, span);
                if call.message.is_some() || !call.further_messages.is_empty() {
                    step.links
                        .get(&this)
                        .into_iter()
                        .flatten()
                        .for_each(|link| add_link(link, span));
                }
            });
        }
        self.exported_spans += 1 + own.calls.len() as u64;
    }

    fn describe(&mut self, call: &Call, span: &mut Span<'_>) {
        let (Call { site, peer, bytes, tag, thread, fields, .. }, communicator) =
            (call, mpi::communicator_name(call.communicator));
        let facts = CallFacts {
            operation: &site.operation,
            location: &site.location,
            peer: *peer,
            bytes: *bytes,
            tag: *tag,
            communicator: communicator.as_deref(),
            thread: *thread,
        };
        let encode = || (site.clone(), Encoded::of(facts.of_site()));
        span.encoded(
            &self.encoded_sites.entry(Arc::as_ptr(site) as usize).or_insert_with(encode).1,
        );
        let [peer, bytes, tag, communicator, thread] = facts.of_call();
        span.known(peer);
        span.known(bytes);
        span.known(tag);
        span.known(communicator);
        span.known(thread);
        if !fields.is_empty() {
            span.attributes(facts.beside_ours(fields.iter()));
            if fields.get(names::ERROR_TYPE).is_some() {
                span.fail();
            }
        }
    }

    /// Exports the run's own span, on this rank's resource.
    pub fn export_run(
        &self,
        (period, exit_code): (&Range<Nanos>, Option<i32>),
        rank: u32,
        resources: &RankResources,
        exporter: &mut Exporter,
    ) {
        let context =
            TraceContext { id: self.run_span.trace, state: &self.caller.trace_state().header() };
        let parent =
            self.caller.is_valid().then(|| u64::from_be_bytes(self.caller.span_id().to_bytes()));
        exporter.span(
            resources.of(rank),
            &context.head(self.run_span.span, parent, "run", period),
            |span| {
                span.attributes(
                    self.first_settings
                        .iter()
                        .map(|(key, value)| (key.as_str(), Value::Text(value))),
                );
                span.attributes(known([(names::EXIT_CODE, integer(exit_code))]));
            },
        );
    }
}

fn add_link(Link { send, message }: &Link, span: &mut Span<'_>) {
    let attributes = known([
        (names::PEER, integer(Some(message.peer))),
        (names::TAG, integer(message.tag)),
        (names::BYTES, message.bytes.map(Value::count)),
    ]);
    span.link(send.trace.0, send.span, attributes);
}
