//! A kept step: first each rank's calls, and then the traces of all ranks together.

use super::{Keep, Site, SourceKind, StepKey, TailReason, Threshold, World};
use crate::agent::time::Nanos;
use crate::buffer::fields::Fields;
use crate::buffer::record::Message;
use crate::model::hash;
use rustc_hash::FxHashMap;
use std::ops::Range;
use std::sync::Arc;

/// A call that has been read from its buffer.
pub struct Call {
    pub site: Arc<Site>,
    pub time: Range<Nanos>,
    pub peer: Option<u32>,
    pub tag: Option<i32>,
    pub bytes: Option<u64>,
    /// See [`crate::model::mpi::communicator_name`].
    pub communicator: u32,
    /// The kernel's id of its thread. It is given only once the rank has had several.
    pub thread: Option<u32>,
    /// The index of its buffer in the high half, and its number in that buffer in the low half.
    pub id: u64,
    /// Its span id, if another node must be able to derive that.
    pub derived_id: Option<u64>,
    /// Its own id if it is a region, and that of the region that it ran in. Zero is none.
    pub region: u64,
    pub parent_region: u64,
    /// The first is kept apart, since most calls have at most one.
    pub message: Option<Message>,
    pub further_messages: Vec<Message>,
    pub fields: Fields,
}

/// Some or all of one rank's calls in a step.
pub struct RankStep {
    pub key: StepKey,
    pub keep: Keep,
    /// Each thread's are in the order in which they ended.
    pub calls: Vec<Call>,
    /// Calls that were overwritten before they were read, and calls that the budget had no room for.
    pub overwritten: u64,
    pub over_budget: u64,
    /// `None` until the rank's last calls of the step have been read.
    pub end: Option<RankStepEnd>,
}

/// What is known of a rank's step once it has ended.
#[derive(Default)]
pub struct RankStepEnd {
    pub time: Range<Nanos>,
    /// The collective that ended the step, and when the rank entered it.
    pub closing: Option<(Arc<Site>, Nanos)>,
    pub compute_seconds: Option<f64>,
    /// For how much of the step a rank of the world was suspended.
    pub suspended_seconds: f64,
    /// The process has ended or paused its spans, so a lack of calls says nothing.
    pub is_silent: bool,
    /// The rank has more of the step in another trace.
    pub is_partial: bool,
    pub detail: Detail,
}

/// How much of a rank's step is kept. In a very large job, only one group of ranks has its calls.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Detail {
    /// All ranks have their calls.
    #[default]
    Whole,
    /// This rank has its calls, and most others have none.
    Calls,
    Summary,
}

/// What this node has of a step.
pub struct Step {
    pub key: StepKey,
    pub source: SourceKind,
    /// False if other ranks or parts of the step have been exported before.
    pub is_new: bool,
    /// `None` if the step was not picked by chance.
    pub threshold: Option<Threshold>,
    pub tail_reason: Option<TailReason>,
    /// A step that is too large for one trace has several.
    pub traces: Vec<Trace>,
    /// By the span in which a receive completes.
    pub links: FxHashMap<SpanRef, Vec<Link>>,
}

pub struct Trace {
    pub id: TraceId,
    /// Whether it falls to this node to export the root span now.
    pub needs_root: bool,
    /// The step has more traces, or more parts in time.
    pub is_partial: bool,
    /// Its ranks had too many calls in this step or part for one trace.
    pub is_sliced: bool,
    pub ranks: Vec<RankTrace>,
}

/// One rank's span in a trace, and its calls. The times are aligned with those of the other ranks.
pub struct RankTrace {
    pub rank: u32,
    pub time: Range<Nanos>,
    pub calls: Vec<Call>,
    /// For each call, the place of its parent among the calls.
    pub parents: Vec<Option<usize>>,
    pub dropped_calls: u64,
    /// Received messages that have no link.
    pub dropped_links: u64,
    pub end: Option<RankStepEnd>,
}

/// Leads from a receive to the send of this message.
#[derive(Clone, Copy)]
pub struct Link {
    pub send: SpanRef,
    pub message: Message,
}

/// Trace and span ids are derived and never drawn, so that all nodes arrive at the same ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TraceId(pub u128);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SpanRef {
    pub trace: TraceId,
    pub span: u64,
}

impl Call {
    pub fn messages(&self) -> impl Iterator<Item = Message> {
        self.message.into_iter().chain(self.further_messages.iter().copied())
    }
}

impl RankStep {
    /// The spans that it becomes.
    pub fn spans(&self) -> u64 {
        self.calls.len() as u64 + u64::from(self.end.is_some())
    }
}

impl RankTrace {
    /// False if the step is meant to lack the calls of that rank.
    pub fn can_link_to(&self, peer: u32) -> bool {
        self.end.as_ref().is_none_or(|end| end.detail == Detail::Whole)
            || World::group_of(peer) == World::group_of(self.rank)
    }
}

impl Trace {
    /// A step is named after the call that ends it, since that is how a programmer knows it.
    pub fn name(&self) -> String {
        let closing = self.ranks.iter().find_map(|own| own.end.as_ref()?.closing.as_ref());
        match closing.map(|(site, _)| (&site.operation.name, site.location.short())) {
            Some((operation, Some(place))) => format!("step to {operation} at {place}"),
            Some((operation, None)) => format!("step to {operation}"),
            None => "step".into(),
        }
    }

    pub fn time(&self) -> Range<Nanos> {
        let start = self.ranks.iter().map(|rank| rank.time.start).min().unwrap_or_default();
        start..self.ranks.iter().map(|rank| rank.time.end).max().unwrap_or_default()
    }
}

impl TraceId {
    /// Sampling looks only at `randomness`, so the traces of one step are kept or skipped together.
    pub fn new(variant: u64, randomness: u64) -> Self {
        Self(u128::from(hash::mix(randomness, variant).max(1)) << 64 | u128::from(randomness))
    }

    pub fn randomness(self) -> u64 {
        self.0 as u64
    }

    pub fn span_id(self, owner: u64, number: u64) -> u64 {
        hash::mix(hash::mix((self.0 >> 64) as u64, owner), number).max(1)
    }

    pub fn root_span_id(self) -> u64 {
        self.span_id(u64::MAX, u64::MAX)
    }

    pub fn rank_span_id(self, rank: u32) -> u64 {
        self.span_id(rank.into(), u64::MAX)
    }

    pub fn call_span(self, rank: u32, call: &Call) -> SpanRef {
        let span = call.derived_id.unwrap_or_else(|| self.span_id(rank.into(), call.id));
        SpanRef { trace: self, span }
    }
}

#[cfg(test)]
impl Call {
    pub fn of_mpi(name: &str, id: u64, time: Range<u64>) -> Self {
        Self {
            site: Site::of_mpi(name),
            time: Nanos(time.start)..Nanos(time.end),
            peer: None,
            tag: None,
            bytes: None,
            communicator: 0,
            thread: None,
            id,
            derived_id: None,
            region: 0,
            parent_region: 0,
            message: None,
            further_messages: Vec::new(),
            fields: Fields::default(),
        }
    }
}
