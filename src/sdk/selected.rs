//! Shows `tracing-opentelemetry` only the spans that the masks let through.
//!
//! A filter cannot do this: it sees a span's metadata, and a mask depends on its fields' values.

use crate::layer::mirror::Selection;
use opentelemetry::trace::TraceContextExt;
use std::any::TypeId;
use tracing::Subscriber;
use tracing::span::{Attributes, Id};
use tracing_subscriber::{Layer, layer::Context};

pub struct Selected<L> {
    pub inner: L,
    pub selection: Selection,
    /// The parent of spans that have none.
    pub root: opentelemetry::Context,
}

impl<S: Subscriber, L: Layer<S>> Layer<S> for Selected<L> {
    fn on_new_span(&self, attributes: &Attributes<'_>, id: &Id, context: Context<'_, S>) {
        if !self.selection.includes(id) {
            return;
        }
        // The inner layer gets the span without its fields, which rankspan's layer adds under their
        // proper names.
        let metadata = attributes.metadata();
        let no_values = metadata.fields().value_set(&[]);
        let bare = match attributes.parent() {
            Some(parent) => Attributes::child_of(parent.clone(), metadata, &no_values),
            None => Attributes::new(metadata, &no_values),
        };
        let is_root = attributes.is_root()
            || !opentelemetry::Context::map_current(|current| current.has_active_span());
        let _root = is_root.then(|| self.root.clone().attach());
        self.inner.on_new_span(&bare, id, context);
    }

    fn on_follows_from(&self, id: &Id, earlier: &Id, context: Context<'_, S>) {
        self.inner.on_follows_from(id, earlier, context);
    }

    fn on_enter(&self, id: &Id, context: Context<'_, S>) {
        self.inner.on_enter(id, context);
    }

    fn on_exit(&self, id: &Id, context: Context<'_, S>) {
        self.inner.on_exit(id, context);
    }

    fn on_close(&self, id: Id, context: Context<'_, S>) {
        self.inner.on_close(id, context);
    }

    /// `Span::set_parent` and `Span::context` find the inner layer through this.
    unsafe fn downcast_raw(&self, id: TypeId) -> Option<*const ()> {
        // SAFETY: the pointer is the inner layer's, which lives as long as `self`.
        unsafe { self.inner.downcast_raw(id) }
    }
}
