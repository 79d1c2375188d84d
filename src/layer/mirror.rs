//! Passes what the layer records on to OpenTelemetry in this process.

use super::meter::Instruments;
pub use super::meter::{job_id, key_value};
use super::open::OpenSpans;
use super::{Finished, Layer, Values};
use crate::buffer::{clock, local};
use crate::model::attributes::{CallFacts, Location};
use crate::model::names;
use opentelemetry::trace::{Span as _, Status, TraceContextExt, Tracer};
use opentelemetry::{Context, KeyValue, global};
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, UNIX_EPOCH};
use tracing::dispatcher::WeakDispatch;
use tracing::{Dispatch, span::Id};

pub(super) struct Mirror {
    /// With an agent, spans and metrics are its job.
    exports: bool,
    /// In the application's pipeline, `tracing-opentelemetry` records the fields and the source line.
    in_own_pipeline: bool,
    /// The parent of spans that have none.
    root: Context,
    dispatch: OnceLock<WeakDispatch>,
    /// Whether any span may have an OpenTelemetry span. See [`Mirror::context_of`].
    looks_for_spans: AtomicBool,
    misses: AtomicU32,
    /// Made on first use, so that the application may install its meter after its subscriber.
    instruments: OnceLock<Instruments>,
}

pub(super) struct Annotation {
    name: String,
    attributes: Vec<KeyValue>,
    failed: bool,
}

/// Tells which spans `tracing-opentelemetry` should export.
pub struct Selection(Arc<OpenSpans>);

impl Selection {
    /// Whether the masks let this span through, and it has this process's own times.
    pub fn includes(&self, id: &Id) -> bool {
        self.0.with(id, |span| span.region != span.parent).unwrap_or(false)
    }
}

/// A layer that reports through the global tracer and meter, which rankspan has set up itself.
pub fn exporting_layer(root: Context) -> (Layer, Selection) {
    let mirror = Mirror { in_own_pipeline: true, root, ..Mirror::beside_application() };
    let layer = Layer { mirror: Some(mirror), ..super::layer() };
    let selection = Selection(layer.spans.clone());
    (layer, selection)
}

impl Mirror {
    pub fn beside_application() -> Self {
        Self {
            exports: local::agent_folder().is_none(),
            in_own_pipeline: false,
            root: Context::new(),
            dispatch: OnceLock::new(),
            looks_for_spans: AtomicBool::new(true),
            misses: AtomicU32::new(0),
            instruments: OnceLock::new(),
        }
    }

    pub fn attach(&self, dispatch: &Dispatch) {
        let _ = self.dispatch.set(dispatch.downgrade());
    }

    /// A `tracing-opentelemetry` layer that was added before ours has ended a span by the time we
    /// hear of its close. So an application's spans are annotated on exit too.
    #[inline]
    pub fn early_annotation(&self, values: &mut Values) -> Option<Annotation> {
        if self.in_own_pipeline || !self.looks_for_spans.load(Ordering::Relaxed) {
            return None;
        }
        std::mem::take(&mut values.changed).then(|| self.annotation(values, None))
    }

    pub fn annotate(&self, id: &Id, annotation: Annotation) {
        let Some(context) = self.context_of(id) else { return };
        let span = context.span();
        span.update_name(annotation.name);
        span.set_attributes(annotation.attributes);
        if annotation.failed {
            span.set_status(Status::error(""));
        }
    }

    /// `span` is the call's own span, or an event's explicit parent.
    #[inline]
    pub fn finish(&self, finished: &Finished<'_>, values: &Values, span: Option<&Id>) {
        if self.exports || self.looks_for_spans.load(Ordering::Relaxed) {
            self.report(finished, values, span);
        }
    }

    #[inline(never)]
    fn report(&self, finished: &Finished<'_>, values: &Values, span: Option<&Id>) {
        let thread = local::has_threads().then_some(finished.call.thread).filter(|&id| id != 0);
        let has_span = values.metadata.is_span() && !values.is_replayed();
        match span {
            Some(id) if has_span && values.changed => {
                self.annotate(id, self.annotation(values, thread))
            }
            _ if !has_span && self.exports && finished.site.is_traced() => {
                self.make_span(
                    finished,
                    self.annotation(values, thread),
                    span,
                    values.is_replayed(),
                );
            }
            _ => {}
        }
        if self.exports && finished.site.is_counted() {
            self.instruments.get_or_init(Instruments::new).count(finished, values.describe());
        }
    }

    fn make_span(
        &self,
        finished: &Finished<'_>,
        annotation: Annotation,
        parent: Option<&Id>,
        replayed: bool,
    ) {
        let parent = parent.and_then(|id| self.context_of(id)).unwrap_or_else(Context::current);
        let parent = if parent.has_active_span() { &parent } else { &self.root };
        let times =
            if replayed { [finished.call.start, finished.call.end] } else { [clock::unix_ns(); 2] };
        let [start, end] = times.map(|ns| UNIX_EPOCH + Duration::from_nanos(ns));
        let tracer = global::tracer(names::SCOPE);
        let builder = tracer.span_builder(annotation.name).with_attributes(annotation.attributes);
        let mut span = builder.with_start_time(start).start_with_context(&tracer, parent);
        if annotation.failed {
            span.set_status(Status::error(""));
        }
        span.end_with_timestamp(end);
    }

    fn annotation(&self, values: &Values, thread: Option<u32>) -> Annotation {
        let site = values.describe();
        let (operation, location) = (site.operation, Location::of(site.place));
        let (peer, bytes, tag) = (values.numbers.peer, values.numbers.bytes, values.numbers.tag);
        let facts = CallFacts {
            operation: &operation,
            location: &location,
            peer,
            bytes,
            tag,
            communicator: None,
            thread,
        };
        let all_ours = self.in_own_pipeline || values.metadata.is_event() || values.is_replayed();
        let attributes = facts.attributes(values.fields.iter());
        let attributes = attributes
            .filter(|(key, _)| all_ours || key.starts_with("hpc."))
            .map(key_value)
            .collect();
        Annotation {
            name: operation.name,
            attributes,
            failed: values.fields.get(names::ERROR_TYPE).is_some(),
        }
    }

    /// A subscriber cannot be asked whether it has a `tracing-opentelemetry` layer. Under an agent,
    /// where time counts, a long run of spans without one from the start is taken to mean no.
    fn context_of(&self, id: &Id) -> Option<Context> {
        let context = tracing_opentelemetry::get_otel_context(id, &self.dispatch.get()?.upgrade()?);
        const PATIENCE: u32 = 1_000;
        if context.is_some() {
            self.misses.store(u32::MAX, Ordering::Relaxed);
        } else if !self.exports && self.misses.load(Ordering::Relaxed) < PATIENCE {
            let misses = self.misses.fetch_add(1, Ordering::Relaxed).saturating_add(1);
            self.looks_for_spans.store(misses != PATIENCE, Ordering::Relaxed);
        }
        context
    }
}
