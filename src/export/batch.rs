//! Gathers the spans or metrics of many ranks into requests of a bounded size.

use super::Request;
use super::wire::metrics::{Metric, ResourceMetrics, ScopeMetrics};
use super::wire::trace::{ResourceSpans, ScopeSpans, Span};
use super::wire::{self, Resource};
use opentelemetry_proto::tonic::collector::metrics::v1::ExportMetricsServiceRequest;
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use prost::Message;
use std::collections::HashMap;
use std::sync::Arc;

/// A request is cut once its protobuf form passes this. gRPC servers refuse 4 MiB by default, and
/// the JSON form is about three times as large.
const REQUEST_BYTES: usize = 768 * 1024;

pub struct Batch<T> {
    groups: Vec<(Arc<Resource>, Vec<T>)>,
    /// A resource's address to its place in `groups`.
    places: HashMap<usize, usize>,
    bytes: usize,
}

pub trait Item: Message + Sized {
    fn request(groups: impl Iterator<Item = (Resource, Vec<Self>)>) -> Request;
}

impl<T> Default for Batch<T> {
    fn default() -> Self {
        Self { groups: Vec::new(), places: HashMap::new(), bytes: 0 }
    }
}

impl<T: Item> Batch<T> {
    /// Adds items that stay in one request, and gives that request if they have filled it.
    pub fn push(
        &mut self,
        resource: &Arc<Resource>,
        items: impl IntoIterator<Item = T>,
    ) -> Option<Request> {
        let place = match self.groups.last() {
            Some((last, _)) if Arc::ptr_eq(last, resource) => self.groups.len() - 1,
            _ => *self.places.entry(Arc::as_ptr(resource) as usize).or_insert_with(|| {
                self.bytes += resource.encoded_len() + wire::scope().encoded_len();
                self.groups.push((resource.clone(), Vec::new()));
                self.groups.len() - 1
            }),
        };
        for item in items {
            self.bytes += item.encoded_len();
            self.groups[place].1.push(item);
        }
        (self.bytes >= REQUEST_BYTES).then(|| self.take()).flatten()
    }

    pub fn take(&mut self) -> Option<Request> {
        let groups = std::mem::take(self).groups;
        let is_empty = groups.is_empty();
        let groups =
            groups.into_iter().map(|(resource, items)| (Arc::unwrap_or_clone(resource), items));
        (!is_empty).then(|| T::request(groups))
    }
}

impl Item for Span {
    fn request(groups: impl Iterator<Item = (Resource, Vec<Self>)>) -> Request {
        let groups = groups.map(|(resource, spans)| ResourceSpans {
            resource: Some(resource),
            scope_spans: vec![ScopeSpans {
                scope: Some(wire::scope()),
                spans,
                schema_url: String::new(),
            }],
            schema_url: String::new(),
        });
        Request::Traces(ExportTraceServiceRequest { resource_spans: groups.collect() })
    }
}

impl Item for Metric {
    fn request(groups: impl Iterator<Item = (Resource, Vec<Self>)>) -> Request {
        let groups = groups.map(|(resource, metrics)| ResourceMetrics {
            resource: Some(resource),
            scope_metrics: vec![ScopeMetrics {
                scope: Some(wire::scope()),
                metrics,
                schema_url: String::new(),
            }],
            schema_url: String::new(),
        });
        Request::Metrics(ExportMetricsServiceRequest { resource_metrics: groups.collect() })
    }
}
