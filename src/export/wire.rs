//! OTLP's message types under short names, and the small ones made from ours.

use crate::model::attributes::{Attribute, Value};
use crate::model::names;
pub use opentelemetry_proto::tonic::common::v1::{
    AnyValue, InstrumentationScope, KeyValue, any_value,
};
pub use opentelemetry_proto::tonic::logs::v1 as logs;
pub use opentelemetry_proto::tonic::metrics::v1 as metrics;
pub use opentelemetry_proto::tonic::profiles::v1development as profiles;
pub use opentelemetry_proto::tonic::resource::v1::Resource;
pub use opentelemetry_proto::tonic::trace::v1 as trace;

/// The version of the output folder's format, which every request carries on its scope.
pub const FORMAT: i64 = 2;
pub const FORMAT_KEY: &str = "rankspan.format";

pub fn key_value((key, value): Attribute<'_>) -> KeyValue {
    let value = match value {
        Value::Integer(number) => any_value::Value::IntValue(number),
        Value::Float(number) => any_value::Value::DoubleValue(number),
        Value::Bool(truth) => any_value::Value::BoolValue(truth),
        Value::Text(text) => any_value::Value::StringValue(text.into()),
    };
    KeyValue {
        key: key.into(),
        value: Some(AnyValue { value: Some(value) }),
        ..KeyValue::default()
    }
}

pub fn key_values<'a>(attributes: impl IntoIterator<Item = Attribute<'a>>) -> Vec<KeyValue> {
    attributes.into_iter().map(key_value).collect()
}

pub fn scope() -> InstrumentationScope {
    InstrumentationScope {
        name: names::SCOPE.into(),
        version: env!("CARGO_PKG_VERSION").into(),
        attributes: key_values([(FORMAT_KEY, Value::Integer(FORMAT))]),
        dropped_attributes_count: 0,
    }
}
