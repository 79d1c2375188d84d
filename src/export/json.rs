//! Turns a request for traces from protobuf into OTLP/JSON, without building its messages.
//!
//! By way of the generated types that takes six times as long, and the output folder is the default.

use base64::prelude::{BASE64_STANDARD, Engine};
use prost::encoding::decode_varint;

/// A field's number, its name with what JSON puts around it, and its kind.
type Schema = &'static [(u64, &'static str, Kind)];

#[derive(Clone, Copy)]
enum Kind {
    Text,
    Hex,
    Base64,
    Bool,
    Number,
    /// JSON has these as strings, since its numbers need not hold 64 bits.
    Signed,
    Time,
    Double,
    One(fn() -> Schema),
    Many(fn() -> Schema),
}

macro_rules! messages {
    ($($message:ident { $($number:literal $name:ident: $kind:expr),* })*) => {$(
        fn $message() -> Schema {
            use Kind::*;
            &[$(($number, concat!("\"", stringify!($name), "\":"), $kind)),*]
        }
    )*};
}

messages! {
    request { 1 resourceSpans: Many(by_resource) }
    by_resource { 1 resource: One(resource), 2 scopeSpans: Many(by_scope), 3 schemaUrl: Text }
    resource { 1 attributes: Many(pair), 2 droppedAttributesCount: Number }
    by_scope { 1 scope: One(scope), 2 spans: Many(span), 3 schemaUrl: Text }
    scope { 1 name: Text, 2 version: Text, 3 attributes: Many(pair), 4 droppedAttributesCount: Number }
    span {
        1 traceId: Hex, 2 spanId: Hex, 3 traceState: Text, 4 parentSpanId: Hex, 5 name: Text, 6 kind: Number,
        7 startTimeUnixNano: Time, 8 endTimeUnixNano: Time, 9 attributes: Many(pair),
        10 droppedAttributesCount: Number, 11 events: Many(event), 12 droppedEventsCount: Number,
        13 links: Many(link), 14 droppedLinksCount: Number, 15 status: One(status), 16 flags: Number
    }
    event { 1 timeUnixNano: Time, 2 name: Text, 3 attributes: Many(pair), 4 droppedAttributesCount: Number }
    link {
        1 traceId: Hex, 2 spanId: Hex, 3 traceState: Text, 4 attributes: Many(pair),
        5 droppedAttributesCount: Number, 6 flags: Number
    }
    status { 2 message: Text, 3 code: Number }
    pair { 1 key: Text, 2 value: One(value) }
    value {
        1 stringValue: Text, 2 boolValue: Bool, 3 intValue: Signed, 4 doubleValue: Double,
        5 arrayValue: One(values), 6 kvlistValue: One(pairs), 7 bytesValue: Base64
    }
    values { 1 values: Many(value) }
    pairs { 1 values: Many(pair) }
}

/// `None` if the bytes are no such request. The values of a repeated field must stand together.
pub fn of_traces(protobuf: &[u8]) -> Option<Vec<u8>> {
    let mut out = Vec::with_capacity(3 * protobuf.len());
    message(protobuf, request(), &mut out).map(|()| out)
}

fn message(mut rest: &[u8], schema: Schema, out: &mut Vec<u8>) -> Option<()> {
    let (mut opening, mut in_list) = (b'{', None);
    while !rest.is_empty() {
        let (field, number, bytes) = next_field(&mut rest)?;
        let Some(&(_, name, kind)) = schema.iter().find(|(known, ..)| *known == field) else {
            continue;
        };
        if in_list.take_if(|list| *list != field).is_some() {
            out.push(b']');
        }
        out.push(std::mem::replace(&mut opening, b','));
        if in_list.is_none() {
            out.extend_from_slice(name.as_bytes());
        }
        if matches!(kind, Kind::Many(_)) && in_list.replace(field).is_none() {
            out.push(b'[');
        }
        write(kind, number, bytes, out)?;
    }
    out.extend(in_list.map(|_| b']').into_iter().chain((opening == b'{').then_some(b'{')));
    out.push(b'}');
    Some(())
}

/// Its number, and its value as a number or as bytes.
#[inline]
fn next_field<'a>(rest: &mut &'a [u8]) -> Option<(u64, u64, &'a [u8])> {
    let key = decode_varint(rest).ok()?;
    let (number, bytes) = match key & 7 {
        0 => (decode_varint(rest).ok()?, &[][..]),
        1 => (u64::from_le_bytes(rest.split_off(..8)?.try_into().ok()?), &[][..]),
        5 => (u32::from_le_bytes(rest.split_off(..4)?.try_into().ok()?).into(), &[][..]),
        _ => (0, decode_varint(rest).ok().and_then(|length| rest.split_off(..length as usize))?),
    };
    Some((key >> 3, number, bytes))
}

#[inline]
fn write(kind: Kind, number: u64, bytes: &[u8], out: &mut Vec<u8>) -> Option<()> {
    let quoted = |out: &mut Vec<u8>, content: &dyn Fn(&mut Vec<u8>)| {
        out.push(b'"');
        content(out);
        out.push(b'"');
        Some(())
    };
    let digits =
        |byte: &u8| [byte >> 4, byte & 15].map(|half| b"0123456789abcdef"[usize::from(half)]);
    match kind {
        Kind::One(schema) | Kind::Many(schema) => message(bytes, schema(), out),
        Kind::Text => serde_json::to_writer(out, str::from_utf8(bytes).ok()?).ok(),
        Kind::Bool => serde_json::to_writer(out, &(number != 0)).ok(),
        Kind::Number => serde_json::to_writer(out, &number).ok(),
        Kind::Double => serde_json::to_writer(out, &f64::from_bits(number)).ok(),
        Kind::Signed => quoted(out, &|out| _ = serde_json::to_writer(out, &(number as i64))),
        Kind::Time => quoted(out, &|out| _ = serde_json::to_writer(out, &number)),
        Kind::Hex => quoted(out, &|out| out.extend(bytes.iter().flat_map(digits))),
        Kind::Base64 => quoted(out, &|out| out.extend(BASE64_STANDARD.encode(bytes).bytes())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
    use prost::Message;
    use serde_json::json;

    #[test]
    fn every_field_comes_out_as_the_specification_writes_it() {
        let values = json!([
            { "stringValue": "\"é\n" }, { "boolValue": false }, { "intValue": "-9007199254740993" },
            { "doubleValue": 0.1 }, { "bytesValue": "AAEC" }
        ]);
        let attributes = json!([
            { "key": "all", "value": { "arrayValue": { "values": values } } },
            { "key": "map", "value": { "kvlistValue": { "values": [{ "key": "n", "value": { "intValue": "0" } }] } } }
        ]);
        let (trace, id) = ("000102030405060708090a0b0c0d0eff", "a1a2a3a4a5a6a7a8");
        let link = json!({ "traceId": trace, "spanId": id, "traceState": "a=b", "attributes": attributes, "droppedAttributesCount": 1, "flags": 3 });
        let event = json!({ "timeUnixNano": "5", "name": "e", "attributes": attributes, "droppedAttributesCount": 2 });
        let span = json!({
            "traceId": trace, "spanId": id, "traceState": "ot=th:8", "parentSpanId": id, "name": "n", "kind": 1,
            "startTimeUnixNano": "1", "endTimeUnixNano": "18446744073709551615", "attributes": attributes,
            "droppedAttributesCount": 3, "events": [event], "droppedEventsCount": 4, "links": [link, link],
            "droppedLinksCount": 5, "status": { "message": "m", "code": 2 }, "flags": 3
        });
        let scope = json!({ "name": "s", "version": "1", "attributes": attributes, "droppedAttributesCount": 6 });
        let expected = json!({ "resourceSpans": [{
            "resource": { "attributes": attributes, "droppedAttributesCount": 7 },
            "scopeSpans": [{ "scope": scope, "spans": [span, { "status": {} }, span], "schemaUrl": "u" }],
            "schemaUrl": "v"
        }] });
        let request: ExportTraceServiceRequest = serde_json::from_value(expected.clone()).unwrap();
        let written = of_traces(&request.encode_to_vec()).unwrap();
        assert_eq!(serde_json::from_slice::<serde_json::Value>(&written).unwrap(), expected);
    }
}
