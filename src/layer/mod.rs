//! The `tracing` layer: spans and events in, calls in a buffer out.

#[cfg(feature = "sdk")]
mod meter;
#[cfg(feature = "sdk")]
pub mod mirror;
mod open;
pub mod replay;
mod values;

use crate::buffer::record::{Call, Message, Role};
use crate::buffer::writer::{StepEnd, Writer};
use crate::buffer::{Site, clock::Clock, local};
use crate::model::{Level, Runtime};
use open::{OpenSpan, OpenSpans};
use replay::ReplayBuffers;
use std::sync::{Arc, Mutex};
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Metadata, Subscriber};
use tracing_subscriber::{layer::Context, registry::LookupSpan};
use values::Values;

/// The target of an event that stands for a whole region of a recorded program.
pub(crate) const REGION_TARGET: &str = "rankspan::region";

/// Records spans and events as operations of this process's rank. [`layer()`] makes one.
pub struct Layer {
    /// False when neither an agent nor an SDK would read what is recorded.
    active: bool,
    clock: Clock,
    spans: Arc<OpenSpans>,
    buffers: Arc<Mutex<ReplayBuffers>>,
    #[cfg(feature = "sdk")]
    mirror: Option<mirror::Mirror>,
}

/// The layer to add to a `tracing_subscriber::Registry`.
///
/// Under `rankspan run` it writes to the rank's buffer. Beside `tracing-opentelemetry` it also adds
/// the `hpc.*` attributes to the application's own spans; with no agent, it then reports runtimes'
/// events through the global tracer and counts through the global meter. It never hides a span or
/// an event from another layer.
pub fn layer() -> Layer {
    Layer {
        active: cfg!(feature = "sdk") || local::agent_folder().is_some(),
        #[cfg(feature = "sdk")]
        mirror: Some(mirror::Mirror::beside_application()),
        ..Layer::replaying(ReplayBuffers::of_this_process())
    }
}

/// Ends the current step and begins the next. A step is one trace across all ranks.
///
/// Every rank must call it equally often. From the first call on, barriers and other collectives
/// end no more steps. Without an agent it has no effect.
pub fn step() {
    if local::agent_folder().is_some()
        && !replay::lock(&ReplayBuffers::of_this_process()).end_steps()
        && let Some(writer) = local::writer()
    {
        writer.end_step(StepEnd::Marked, Clock::of_this_node().ticks());
    }
}

/// A call that has ended, with the buffer that it goes to.
struct Finished<'a> {
    writer: Writer<'a>,
    site: Site<'a>,
    call: Call,
    /// The call's duration in ticks. `None` for an instant.
    ticks: Option<u64>,
    own_ticks: u64,
    /// The messages that the call moved, besides the one that `call` may describe.
    messages: &'a [Message],
}

pub(crate) fn level_of(level: tracing::Level) -> Level {
    match level {
        tracing::Level::TRACE => Level::Verbose,
        tracing::Level::DEBUG => Level::Typical,
        _ => Level::Terse,
    }
}

/// The runtime that a target names. `None` for the libraries of OTLP exporters, which would otherwise
/// record their own sending without end.
#[inline]
fn runtime_of(metadata: &Metadata<'_>) -> Option<Runtime> {
    const EXPORTER_CRATES: [&str; 5] = ["h2::", "hyper", "tonic::", "tower::", "opentelemetry"];
    Some(match metadata.target() {
        "gasnet" => Runtime::Gasnet,
        "mpich" => Runtime::Mpich,
        "gasp" => Runtime::Upc,
        "picl" => Runtime::Picl,
        "mpi" => Runtime::Mpi,
        other
            if EXPORTER_CRATES.iter().any(|name| other.starts_with(name))
                && is_exporter_crate(other) =>
        {
            return None;
        }
        _ => Runtime::App,
    })
}

/// Compares whole crate names, since the quick test by prefix would take `hyperbolic` for `hyper`.
#[cold]
fn is_exporter_crate(target: &str) -> bool {
    let krate = target.split("::").next().unwrap_or(target);
    matches!(krate, "h2" | "hyper" | "hyper_util" | "tonic" | "tower")
        || krate.starts_with("opentelemetry")
}

impl Layer {
    /// A layer whose replayed events go to `buffers`.
    pub(crate) fn replaying(buffers: Arc<Mutex<ReplayBuffers>>) -> Self {
        Self {
            active: true,
            clock: Clock::of_this_node(),
            spans: Arc::default(),
            buffers,
            #[cfg(feature = "sdk")]
            mirror: None,
        }
    }

    #[inline(always)]
    fn finish(&self, finished: &Finished<'_>, values: &Values, _parent: Option<&Id>) {
        let Finished { writer, site, ref call, ticks, own_ticks, messages } = *finished;
        let payload = values.direction(site).zip(call.bytes).filter(|_| !values.numbers.summed);
        let peer = call.peer.filter(|_| !values.numbers.carrier);
        for _ in 0..=values.numbers.again.unwrap_or(0) {
            writer.count(site, ticks, own_ticks, call.bytes);
            if let Some((direction, bytes)) = payload {
                writer.count_payload(site, direction, peer, bytes);
            }
        }
        if !values.numbers.folded {
            writer.record_with(site, call, messages, &values.fields);
        }
        if values.numbers.has_failed {
            writer.failed_at(call.end);
        }
        writer.seen_at(call.end);
        #[cfg(feature = "sdk")]
        if let Some(mirror) = &self.mirror {
            mirror.finish(finished, values, _parent);
        }
    }

    #[inline(always)]
    fn replay(&self, values: &Values, parent: Option<&Id>) {
        replay::lock(&self.buffers)
            .replay(values, |finished| self.finish(finished, values, parent));
    }

    fn record_instant(&self, values: &Values, parent: Option<&Id>) {
        let Some(writer) = local::writer() else { return };
        let (site, now) = (values.site(writer), self.clock.ticks());
        let in_ticks = |ns| (ns as f64 * 1e-9 / writer.buffer.seconds_per_tick()) as u64;
        let ticks = values.numbers.elapsed_ns.map(in_ticks);
        let own_ticks = ticks.unwrap_or(0);
        writer.account(site, own_ticks);
        let call = Call {
            thread: writer.thread(),
            parent: parent.map_or(writer.current_region(), |parent| self.spans.region_of(parent)),
            ..values.call(site, now.saturating_sub(own_ticks), now)
        };
        let finished = Finished { writer, site, call, ticks, own_ticks, messages: &[] };
        self.finish(&finished, values, parent);
    }

    fn close(&self, span: &OpenSpan, id: &Id) {
        if span.values.is_replayed() {
            return self.replay(&span.values, None);
        }
        let Some(writer) = local::writer() else { return };
        let site = span.values.site(writer);
        // A future may be dropped long after its last poll, so the last exit is the end.
        let end = span.last_exit.unwrap_or_else(|| self.clock.ticks());
        let ticks = end.saturating_sub(span.start);
        let own_ticks = span.last_exit.map_or(ticks, |_| span.own_ticks);
        let region = if span.region == span.parent { writer.new_region() } else { span.region };
        let call = Call {
            thread: span.thread,
            parent: span.parent,
            role: Role::Region(region),
            ..span.values.call(site, span.start, end)
        };
        let finished =
            Finished { writer, site, call, ticks: Some(ticks), own_ticks, messages: &[] };
        self.finish(&finished, &span.values, Some(id));
    }
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> tracing_subscriber::Layer<S> for Layer {
    #[cfg(feature = "sdk")]
    fn on_register_dispatch(&self, dispatch: &tracing::Dispatch) {
        if let Some(mirror) = &self.mirror {
            mirror.attach(dispatch);
        }
    }

    fn on_new_span(&self, attributes: &Attributes<'_>, id: &Id, _: Context<'_, S>) {
        let Some(runtime) = runtime_of(attributes.metadata()).filter(|_| self.active) else {
            return;
        };
        let mut span = OpenSpan::take(attributes.metadata(), runtime);
        attributes.record(&mut span.values);
        if !span.values.is_replayed() {
            let Some(writer) = local::writer() else { return };
            span.parent = match attributes.parent() {
                Some(parent) => self.spans.region_of(parent),
                None if attributes.is_root() => 0,
                None => writer.current_region(),
            };
            // A span that the mask hides passes its own parent on to its children.
            let traced = span.values.site(writer).is_traced();
            span.region = if traced { writer.new_region() } else { span.parent };
            span.thread = writer.thread();
            span.start = self.clock.ticks();
        }
        self.spans.insert(id, span);
    }

    fn on_record(&self, id: &Id, record: &Record<'_>, _: Context<'_, S>) {
        // Formatting a value runs the program's code, which must not happen under our lock.
        let Some(mut later) = self.spans.with(id, |span| span.values.blank()) else { return };
        record.record(&mut later);
        self.spans.with(id, |span| span.values.merge(later));
    }

    fn on_enter(&self, id: &Id, _: Context<'_, S>) {
        self.spans.with(id, |span| {
            if let Some(writer) = local::writer().filter(|_| !span.values.is_replayed()) {
                span.enter(writer, self.clock.ticks());
            }
        });
    }

    fn on_exit(&self, id: &Id, _: Context<'_, S>) {
        let _annotation = self.spans.with(id, |span| {
            if let Some(writer) = local::writer().filter(|_| !span.values.is_replayed()) {
                span.exit(writer, self.clock.ticks());
            }
            #[cfg(feature = "sdk")]
            self.mirror.as_ref().and_then(|mirror| mirror.early_annotation(&mut span.values))
        });
        #[cfg(feature = "sdk")]
        if let (Some(mirror), Some(Some(annotation))) = (&self.mirror, _annotation) {
            mirror.annotate(id, annotation);
        }
    }

    fn on_close(&self, id: Id, _: Context<'_, S>) {
        if let Some(span) = self.spans.remove(&id) {
            self.close(&span, &id);
            span.give_back();
        }
    }

    fn on_event(&self, event: &Event<'_>, context: Context<'_, S>) {
        let metadata = event.metadata();
        let Some(runtime) = runtime_of(metadata).filter(|_| self.active) else { return };
        let failed = *metadata.level() == tracing::Level::ERROR;
        let describes_rank = runtime == Runtime::App && metadata.target() == replay::RANK_TARGET;
        if runtime == Runtime::App && !describes_rank && metadata.target() != REGION_TARGET {
            // An error in a region, as `#[instrument(err)]` reports one, fails the region.
            if let Some(span) = failed.then(|| context.event_span(event)).flatten() {
                self.spans.with(&span.id(), |span| span.values.fail());
            }
            return;
        }
        let mut scratch = OpenSpan::take(metadata, runtime);
        let values = &mut scratch.values;
        event.record(values);
        if failed {
            values.fail();
        }
        if describes_rank {
            replay::lock(&self.buffers).describe_rank(values);
        } else if values.is_replayed() {
            self.replay(values, event.parent());
        } else {
            self.record_instant(values, event.parent());
        }
        scratch.give_back();
    }
}
