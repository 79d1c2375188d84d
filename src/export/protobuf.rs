//! Writes spans in OTLP's protobuf form.
//!
//! A span built as a message of `opentelemetry-proto` takes some thirty allocations, which cost several
//! times what all the rest of the agent does for it. The tests read these bytes back with that crate.

use crate::model::attributes::{Attribute, Value};
use std::ops::Range;

/// W3C trace flags: sampled, and with a random trace id.
const FLAGS: u32 = 0x03;
const ATTRIBUTES: u64 = 9;
const KIND_INTERNAL: u64 = 1;
const STATUS_ERROR: u64 = 2;

/// Wire types.
const VARINT: u64 = 0;
const FIXED_64: u64 = 1;
const DELIMITED: u64 = 2;
const FIXED_32: u64 = 5;

/// What every span has.
pub struct SpanHead<'a> {
    pub trace: u128,
    pub state: &'a str,
    pub id: u64,
    pub parent: Option<u64>,
    pub name: &'a str,
    pub time: Range<u64>,
}

/// Appends the fields of one message.
pub struct Message<'a>(pub &'a mut Vec<u8>);

/// A span whose head has been written.
pub struct Span<'a>(Message<'a>);

/// Attributes that many spans have.
pub struct Encoded(Vec<u8>);

impl Message<'_> {
    #[inline(always)]
    fn varint(&mut self, mut number: u64) {
        while number >= 0x80 {
            self.0.push(number as u8 | 0x80);
            number >>= 7;
        }
        self.0.push(number as u8);
    }

    #[inline(always)]
    fn number(&mut self, field: u64, number: u64) {
        self.varint(field << 3 | VARINT);
        self.varint(number);
    }

    #[inline(always)]
    fn fixed<const N: usize>(&mut self, field: u64, little_endian: [u8; N]) {
        self.varint(field << 3 | if N == 8 { FIXED_64 } else { FIXED_32 });
        self.0.extend_from_slice(&little_endian);
    }

    #[inline(always)]
    pub fn bytes(&mut self, field: u64, bytes: &[u8]) {
        self.varint(field << 3 | DELIMITED);
        self.varint(bytes.len() as u64);
        self.0.extend_from_slice(bytes);
    }

    #[inline(always)]
    pub fn nested(&mut self, field: u64, write: impl FnOnce(Message<'_>)) {
        self.nested_behind::<1>(field, write);
    }

    /// Its length comes first and is known last, so `ROOM` bytes are kept for that. Protobuf allows a
    /// number more bytes than it needs.
    #[inline(always)]
    pub fn nested_behind<const ROOM: usize>(
        &mut self,
        field: u64,
        write: impl FnOnce(Message<'_>),
    ) {
        self.varint(field << 3 | DELIMITED);
        self.0.extend_from_slice(&[0; ROOM]);
        let start = self.0.len();
        write(Message(self.0));
        let length = self.0.len() - start;
        let room = if length >> (7 * ROOM) == 0 { ROOM } else { self.make_room(start, ROOM) };
        for (place, byte) in self.0[start - ROOM..][..room].iter_mut().enumerate() {
            *byte = (length >> (7 * place)) as u8 & 0x7f | if place + 1 < room { 0x80 } else { 0 };
        }
    }

    /// Moves what begins at `start` on, until its length fits before it. Gives the room for that.
    #[cold]
    fn make_room(&mut self, start: usize, room: usize) -> usize {
        let needed = (self.0.len() - start).ilog2() as usize / 7 + 1;
        self.0.splice(start..start, std::iter::repeat_n(0, needed - room));
        needed
    }

    #[inline(always)]
    fn attribute(&mut self, field: u64, (key, value): Attribute<'_>) {
        self.nested(
            field,
            #[inline(always)]
            |mut pair| {
                pair.bytes(1, key.as_bytes());
                pair.nested(
                    2,
                    #[inline(always)]
                    |mut any| match value {
                        Value::Text(text) => any.bytes(1, text.as_bytes()),
                        Value::Bool(truth) => any.number(2, truth.into()),
                        Value::Integer(number) => any.number(3, number as u64),
                        Value::Float(number) => any.fixed(4, number.to_le_bytes()),
                    },
                );
            },
        );
    }
}

impl Encoded {
    pub fn of<'k>(attributes: impl Iterator<Item = Attribute<'k>>) -> Self {
        let mut bytes = Vec::new();
        Span(Message(&mut bytes)).attributes(attributes);
        Self(bytes)
    }
}

impl<'a> Span<'a> {
    #[inline]
    pub fn begin(mut out: Message<'a>, head: &SpanHead<'_>) -> Self {
        out.bytes(1, &head.trace.to_be_bytes());
        out.bytes(2, &head.id.to_be_bytes());
        out.bytes(3, head.state.as_bytes());
        if let Some(parent) = head.parent {
            out.bytes(4, &parent.to_be_bytes());
        }
        out.bytes(5, head.name.as_bytes());
        out.number(6, KIND_INTERNAL);
        out.fixed(7, head.time.start.to_le_bytes());
        out.fixed(8, head.time.end.to_le_bytes());
        out.fixed(16, FLAGS.to_le_bytes());
        Self(out)
    }

    /// In line, so that a key that is a constant is copied as one.
    #[inline(always)]
    pub fn known(&mut self, (key, value): (&str, Option<Value<'_>>)) {
        if let Some(value) = value {
            self.0.attribute(ATTRIBUTES, (key, value));
        }
    }

    pub fn encoded(&mut self, attributes: &Encoded) {
        self.0.0.extend_from_slice(&attributes.0);
    }

    pub fn attributes<'k>(&mut self, attributes: impl Iterator<Item = Attribute<'k>>) {
        attributes.for_each(|attribute| self.0.attribute(ATTRIBUTES, attribute));
    }

    pub fn link<'k>(
        &mut self,
        trace: u128,
        span: u64,
        attributes: impl Iterator<Item = Attribute<'k>>,
    ) {
        self.0.nested(13, |mut link| {
            link.bytes(1, &trace.to_be_bytes());
            link.bytes(2, &span.to_be_bytes());
            attributes.for_each(|attribute| link.attribute(4, attribute));
        });
    }

    pub fn fail(&mut self) {
        self.0.nested(15, |mut status| status.number(3, STATUS_ERROR));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::export::wire::{key_values, trace};
    use prost::Message as _;

    #[test]
    fn the_generated_types_read_back_what_was_written() {
        let mut random = fastrand::Rng::with_seed(10);
        for _ in 0..500 {
            let text = "é".repeat(random.usize(..10_000) >> random.u32(..12));
            let (id, time) = (random.u64(..), random.u64(..)..random.u64(..));
            let head = SpanHead {
                trace: random.u128(..),
                state: "ot=th:8",
                id,
                parent: random.bool().then_some(!id),
                name: &text,
                time,
            };
            let attributes = [
                ("text", Value::Text(&text)),
                ("integer", Value::Integer(random.i64(..) >> random.u32(..64))),
                ("float", Value::Float(random.f64())),
                ("truth", Value::Bool(random.bool())),
            ];
            let mut bytes = Vec::new();
            Message(&mut bytes).nested_behind::<2>(2, |out| {
                let mut span = Span::begin(out, &head);
                span.encoded(&Encoded::of(attributes[..2].iter().copied()));
                attributes[2..].iter().for_each(|(key, value)| span.known((key, Some(*value))));
                span.link(7, id, attributes.into_iter());
                span.fail();
            });

            let link = trace::span::Link {
                trace_id: 7_u128.to_be_bytes().into(),
                span_id: id.to_be_bytes().into(),
                attributes: key_values(attributes),
                ..Default::default()
            };
            let expected = trace::Span {
                trace_id: head.trace.to_be_bytes().into(),
                span_id: id.to_be_bytes().into(),
                parent_span_id: head.parent.map(|id| id.to_be_bytes().into()).unwrap_or_default(),
                trace_state: head.state.into(),
                flags: FLAGS,
                name: text.clone(),
                kind: trace::span::SpanKind::Internal.into(),
                start_time_unix_nano: head.time.start,
                end_time_unix_nano: head.time.end,
                attributes: key_values(attributes),
                links: vec![link],
                status: Some(trace::Status {
                    code: trace::status::StatusCode::Error.into(),
                    ..Default::default()
                }),
                ..Default::default()
            };
            assert_eq!(trace::ScopeSpans::decode(&bytes[..]).unwrap().spans, [expected]);
        }
    }
}
