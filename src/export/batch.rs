//! Gathers the spans or metrics of many ranks into requests of a bounded size.

use super::protobuf::Message;
use super::wire::{self, Resource};
use super::{EncodedRequest, Signal};
use prost::Message as _;
use std::collections::HashMap;
use std::sync::Arc;

/// A request is cut once its protobuf form passes this. gRPC servers refuse 4 MiB by default, and
/// the JSON form is about three times as large.
const REQUEST_BYTES: usize = 768 * 1024;

/// All signals' requests nest alike, with the same field numbers: by resource, by scope, and then the items.
const GROUP: u64 = 1;
const OWNER: u64 = 1;
const CONTENT: u64 = 2;

pub struct Batch {
    signal: Signal,
    groups: Vec<(Arc<Resource>, Vec<u8>)>,
    /// A resource's address to its index in `groups`.
    indices: HashMap<usize, usize>,
    /// The group that was added to last.
    latest: usize,
    /// The memory of the last request's groups, so that the next need not grow theirs by copying.
    spare: Vec<Vec<u8>>,
    items: u64,
    latest_time: u64,
    bytes: usize,
}

impl Batch {
    pub fn new(signal: Signal) -> Self {
        Self {
            signal,
            groups: Vec::new(),
            indices: HashMap::new(),
            latest: 0,
            spare: Vec::new(),
            items: 0,
            latest_time: 0,
            bytes: 0,
        }
    }

    /// Adds a span, or a metric with this many points.
    #[inline]
    pub fn push(
        &mut self,
        resource: &Arc<Resource>,
        items: u64,
        time: u64,
        write: impl FnOnce(Message<'_>),
    ) {
        if !self.groups.get(self.latest).is_some_and(|(latest, _)| Arc::ptr_eq(latest, resource)) {
            self.select_group(resource);
        }
        let content = &mut self.groups[self.latest].1;
        let before = content.len();
        Message(content).nested_behind::<2>(CONTENT, write);
        self.bytes += content.len() - before;
        self.items += items;
        self.latest_time = self.latest_time.max(time);
    }

    fn select_group(&mut self, resource: &Arc<Resource>) {
        self.latest = *self.indices.entry(Arc::as_ptr(resource) as usize).or_insert_with(|| {
            let mut content = self.spare.pop().unwrap_or_default();
            Message(&mut content).bytes(OWNER, &wire::scope().encode_to_vec());
            self.bytes += resource.encoded_len() + content.len();
            self.groups.push((resource.clone(), content));
            self.groups.len() - 1
        });
    }

    pub fn take_if_full(&mut self) -> Option<EncodedRequest> {
        (self.bytes >= REQUEST_BYTES).then(|| self.take()).flatten()
    }

    pub fn take(&mut self) -> Option<EncodedRequest> {
        let Self { signal, groups, items, latest_time, bytes, .. } =
            std::mem::replace(self, Self::new(self.signal));
        let mut request = Vec::with_capacity(bytes + 16 * groups.len());
        for (resource, mut content) in groups {
            Message(&mut request).nested_behind::<4>(GROUP, |mut group| {
                group.bytes(OWNER, &resource.encode_to_vec());
                group.bytes(CONTENT, &content);
            });
            content.shrink_to(2 * content.len());
            content.clear();
            self.spare.push(content);
        }
        (items > 0).then(|| EncodedRequest {
            signal,
            items,
            latest: latest_time,
            protobuf: request.into(),
        })
    }
}
