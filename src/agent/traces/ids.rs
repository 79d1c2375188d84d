//! Trace and span ids. They are derived, never drawn, so that all nodes arrive at the same ones.

use crate::agent::step::ReadCall;
use crate::model::hash;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TraceId(pub u128);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SpanRef {
    pub trace: TraceId,
    pub span: u64,
}

impl TraceId {
    /// Sampling looks only at `randomness`, so the pieces of one step are kept or left together.
    pub fn new(piece: u64, randomness: u64) -> Self {
        Self(u128::from(hash::mix(randomness, piece).max(1)) << 64 | u128::from(randomness))
    }

    pub fn randomness(self) -> u64 {
        self.0 as u64
    }

    pub fn call(self, rank: u32, call: &ReadCall) -> SpanRef {
        SpanRef {
            trace: self,
            span: call.derived_id.unwrap_or_else(|| self.span_id(rank.into(), call.id)),
        }
    }

    pub fn bytes(self) -> Vec<u8> {
        self.0.to_be_bytes().into()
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
}
