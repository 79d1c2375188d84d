//! Makes a step into a trace: a root span, under it a span for each rank, and under those the calls.

mod distant;
mod ids;
mod links;
mod nesting;
mod pieces;

pub use ids::SpanRef;
pub use links::Links;

use super::rank::Ranks;
use super::sampling::Threshold;
use super::step::{ReadCall, Step};
use super::world::World;
use crate::buffer::record::Message;
use crate::export::Exporter;
use crate::export::protobuf::{Encoded, Span, SpanHead};
use crate::export::resource::{Run, inherited_context};
use crate::model::attributes::{CallFacts, Value, integer, known};
use crate::model::{hash, mpi, names, settings::Settings};
use ids::TraceId;
use links::Found;
use opentelemetry::trace::{SpanContext, TraceContextExt};
use pieces::{Piece, Row};
use rustc_hash::FxHashMap;
use std::{ops::Range, sync::Arc};

pub struct Traces {
    pub run_key: u64,
    /// The span of the whole run, which every step links to, and the trace that started the run.
    run_span: SpanRef,
    caller: SpanContext,
    launched: Vec<(String, String)>,
    /// Counts the pieces that large steps were split into, to give each its own id.
    pieces: u64,
    /// By the site's address. The agent never drops a site.
    of_sites: FxHashMap<usize, Encoded>,
    /// Of steps, so far.
    pub spans: u64,
}

/// The spans of one trace that are alike in everything but their content.
struct Frame<'a> {
    trace: TraceId,
    state: &'a str,
}

impl Frame<'_> {
    fn head<'a>(
        &'a self,
        id: u64,
        parent: Option<u64>,
        name: &'a str,
        time: Range<u64>,
    ) -> SpanHead<'a> {
        SpanHead { trace: self.trace.0, state: self.state, id, parent, name, time }
    }
}

impl Traces {
    pub fn new(run: &Run, settings: &Settings) -> Self {
        let (run_key, caller) =
            (hash::text(&run.id), inherited_context().span().span_context().clone());
        let trace = match caller.is_valid() {
            true => TraceId(u128::from_be_bytes(caller.trace_id().to_bytes())),
            false => TraceId::new(run_key, hash::mix(run_key, 0)),
        };
        Self {
            run_key,
            run_span: SpanRef { trace, span: trace.span_id(run_key, 0) },
            caller,
            launched: settings.to_attributes(),
            pieces: 0,
            of_sites: FxHashMap::default(),
            spans: 0,
        }
    }

    pub fn export(
        &mut self,
        step: Step,
        world: &mut World,
        ranks: &mut Ranks,
        exporter: &mut Exporter,
    ) {
        let (key, state) =
            (step.key, step.threshold.map(Threshold::trace_state).unwrap_or_default());
        let mut pieces = pieces::split(step, world, &mut self.pieces);
        if !pieces.is_empty() {
            world.count_exported(key);
        }
        if world.is_spread {
            distant::name_sends(&mut pieces, world);
        }
        let mut found = links::find(&pieces, world);
        if world.is_spread {
            distant::link_receives(&pieces, world, &mut found);
        }
        for piece in pieces {
            let frame = Frame { trace: piece.trace, state: &state };
            if piece.needs_root
                && let Some(first) = piece.rows.first()
            {
                self.spans += 1;
                let (name, time) = (root_name(&piece), piece.time());
                let head = frame.head(frame.trace.root_span_id(), None, &name, time);
                exporter.span(&ranks.get(first.rank).resource, &head, |span| {
                    span.attributes(known([
                        (names::STEP_NUMBER, Some(Value::count(key.number))),
                        (
                            names::STEP_KEPT,
                            world.notables.reason(key).map(|reason| Value::Text(reason.name())),
                        ),
                        (names::STEP_PARTIAL, piece.is_partial.then_some(Value::Bool(true))),
                    ]));
                    span.link(self.run_span.trace.0, self.run_span.span, known([]));
                });
            }
            for row in &piece.rows {
                ranks.get_mut(row.rank).totals.dropped_links +=
                    links::missing(piece.trace, row, world, &found);
                self.export_row(&frame, row, &mut found, ranks, exporter);
            }
        }
    }

    fn export_row(
        &mut self,
        frame: &Frame<'_>,
        row: &Row,
        found: &mut Found,
        ranks: &mut Ranks,
        exporter: &mut Exporter,
    ) {
        let (rank, row_id) = (ranks.get_mut(row.rank), frame.trace.rank_span_id(row.rank));
        let compute = row.ending.as_ref().and_then(|ending| ending.compute_seconds);
        let suspended = row.ending.as_ref().map(|ending| ending.suspended_seconds);
        let attributes = known([
            (names::STEP_COMPUTE_TIME, compute.map(Value::Float)),
            (names::STEP_SUSPENDED_TIME, suspended.filter(|it| *it > 0.0).map(Value::Float)),
            (names::STEP_DROPPED, (row.lost > 0).then_some(Value::count(row.lost))),
        ]);
        let (name, root) = (format!("rank {}", row.rank), frame.trace.root_span_id());
        let head = frame.head(row_id, Some(root), &name, row.time.clone());
        exporter.span(&rank.resource, &head, |span| span.attributes(attributes));

        let span_id = |call: &ReadCall| frame.trace.call(row.rank, call).span;
        for (call, parent) in row.calls.iter().zip(nesting::parents(&row.calls, row.replayed)) {
            let (id, parent) =
                (span_id(call), parent.map_or(row_id, |place| span_id(&row.calls[place])));
            let this = SpanRef { trace: frame.trace, span: id };
            if call.fields.get(names::POLL_COUNT).is_none() {
                rank.offer_exemplar(&call.site, call.call.start..call.call.end, this);
            }
            let head = frame.head(
                id,
                Some(parent),
                &call.site.operation.name,
                call.call.start..call.call.end,
            );
            exporter.span(&rank.resource, &head, |span| {
                describe(call, &mut self.of_sites, span);
                found.take(this).for_each(|(send, message)| link(send, message, span));
            });
        }
        self.spans += 1 + row.calls.len() as u64;
    }

    /// The run's own span, once all of its steps are out.
    pub fn export_run(
        &mut self,
        period: Range<u64>,
        exit_code: Option<i32>,
        ranks: &Ranks,
        exporter: &mut Exporter,
    ) {
        let Some(first) = ranks.first().filter(|_| self.spans > 0) else { return };
        let frame =
            Frame { trace: self.run_span.trace, state: &self.caller.trace_state().header() };
        let parent =
            self.caller.is_valid().then(|| u64::from_be_bytes(self.caller.span_id().to_bytes()));
        exporter.span(
            &first.resource,
            &frame.head(self.run_span.span, parent, "run", period),
            |span| {
                span.attributes(
                    self.launched.iter().map(|(key, value)| (key.as_str(), Value::Text(value))),
                );
                span.attributes(known([("process.exit.code", integer(exit_code))]));
            },
        );
    }
}

/// Named after the call that ends the step, since that is how a programmer knows the step.
fn root_name(piece: &Piece) -> String {
    let closing = piece.rows.iter().find_map(|row| row.ending.as_ref()?.closing.as_ref());
    match closing.map(|site| (&site.operation.name, site.location.short())) {
        Some((operation, Some(place))) => format!("step to {operation} at {place}"),
        Some((operation, None)) => format!("step to {operation}"),
        None => "step".into(),
    }
}

fn describe(
    ReadCall { call, site, fields, thread, .. }: &ReadCall,
    encoded: &mut FxHashMap<usize, Encoded>,
    span: &mut Span<'_>,
) {
    let communicator = mpi::communicator_name(call.communicator);
    let facts = CallFacts {
        operation: &site.operation,
        location: &site.location,
        peer: call.peer,
        bytes: call.bytes,
        tag: call.tag,
        communicator: communicator.as_deref(),
        thread: *thread,
    };
    span.encoded(
        encoded.entry(Arc::as_ptr(site) as usize).or_insert_with(|| Encoded::of(facts.of_site())),
    );
    let [peer, bytes, tag, communicator, thread] = facts.of_call();
    span.known(peer);
    span.known(bytes);
    span.known(tag);
    span.known(communicator);
    span.known(thread);
    if fields.is_empty() {
        return;
    }
    span.attributes(facts.beside_ours(fields.iter()));
    if fields.get(names::ERROR_TYPE).is_some() {
        span.fail();
    }
}

fn link(send: SpanRef, message: Message, span: &mut Span<'_>) {
    let attributes = known([
        (names::PEER, integer(Some(message.peer))),
        (names::TAG, integer(message.tag)),
        (names::BYTES, message.bytes.map(Value::count)),
    ]);
    span.link(send.trace.0, send.span, attributes);
}
