//! [`init`]: the layer, and OpenTelemetry's SDK behind it for a process that has no agent.
//!
//! The functions from `init` down to the exporters are `#[inline]`, so that only a program that calls
//! `init` compiles them. The command never does.

mod losses;
mod pipeline;
mod selected;

use crate::buffer::local;
use crate::export::resource::inherited_context;
use crate::layer::mirror;
use crate::model::say;
use pipeline::Pipeline;
use selected::Selected;
use tracing_subscriber::layer::SubscriberExt;

/// Exports what is left when it is dropped. Keep it until the end of `main`.
#[must_use = "dropping the guard at once ends the export"]
pub struct Guard {
    _pipeline: Option<Pipeline>,
}

/// Installs the layer as the global subscriber, and sees that what it records is exported.
///
/// Under `rankspan run` the agent exports. Otherwise this process does, set up from the standard
/// `OTEL_*` variables. Names, attributes and counts are the same, but there are no steps, message
/// links or exemplars. A span without a parent joins the current OpenTelemetry context, or else
/// the trace in `TRACEPARENT`.
///
/// It never fails: with bad settings it says so on standard error, and the program runs untraced.
///
/// ```no_run
/// let _guard = rankspan::init();
/// tracing::info_span!("solve").in_scope(|| { /* … */ });
/// ```
#[inline]
pub fn init() -> Guard {
    install().unwrap_or_else(|error| {
        say(format_args!("this process goes on untraced: {error}"));
        Guard { _pipeline: None }
    })
}

#[inline]
fn install() -> Result<Guard, Box<dyn std::error::Error>> {
    let taken = |_| "it has a global subscriber already; add `rankspan::layer()` to that one";
    let registry = tracing_subscriber::registry();
    if local::agent_folder().is_some() {
        tracing::subscriber::set_global_default(registry.with(crate::layer())).map_err(taken)?;
        return Ok(Guard { _pipeline: None });
    }
    let (pipeline, root) = (Pipeline::from_environment()?, inherited_context());
    let (layer, selection) = mirror::exporting_layer(root.clone());
    // The layer supplies every attribute, so that they equal the agent's.
    let spans = tracing_opentelemetry::layer()
        .with_tracer(pipeline.tracer())
        .with_location(false)
        .with_threads(false)
        .with_target(false)
        .with_tracked_inactivity(false);
    let subscriber = registry.with(layer).with(Selected { inner: spans, selection, root });
    tracing::subscriber::set_global_default(subscriber).map_err(taken)?;
    pipeline.make_global();
    Ok(Guard { _pipeline: Some(pipeline) })
}
