//! One attempt to deliver one request, and what OTLP says its answer means.

mod grpc;
mod http;

use super::Parcel;
use super::endpoint::{Endpoint, Protocol};
use std::time::Duration;

pub enum Transport {
    Grpc(grpc::Client),
    Http(http::Client),
}

/// The receiver took the request, perhaps without some of its items.
#[derive(Default)]
pub struct Accepted {
    pub rejected: u64,
    pub message: String,
}

pub struct Failure {
    pub message: String,
    pub kind: FailureKind,
}

#[derive(Clone, Copy, PartialEq)]
pub enum FailureKind {
    /// Worth another try, after the wait that the receiver asks for, if it does.
    Passing(Option<Duration>),
    /// The receiver does not take this signal at this address.
    NotServed,
    Refused,
}

impl Transport {
    /// Connects only when first used. It must be called within a Tokio runtime.
    pub fn new(endpoint: &Endpoint) -> anyhow::Result<Self> {
        Ok(match endpoint.protocol {
            Protocol::Grpc => Self::Grpc(grpc::Client::new(endpoint)?),
            Protocol::HttpProtobuf | Protocol::HttpJson => Self::Http(http::Client::new(endpoint)?),
        })
    }

    pub async fn send(&self, request: &Parcel) -> Result<Accepted, Failure> {
        match self {
            Self::Grpc(client) => client.send(request).await,
            Self::Http(client) => client.send(request).await,
        }
    }
}

/// The innermost cause, which is the one that says something: "Connection refused".
fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error).to_string()
}

/// Both signals' answers have this shape, with their own name for the count.
#[derive(Clone, PartialEq, prost::Message, serde::Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Answer {
    #[prost(message, optional, tag = "1")]
    partial_success: Option<PartialSuccess>,
}

#[derive(Clone, PartialEq, prost::Message, serde::Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PartialSuccess {
    #[prost(uint64, tag = "1")]
    #[serde(
        rename = "rejectedSpans",
        alias = "rejectedDataPoints",
        deserialize_with = "number_or_text"
    )]
    rejected: u64,
    #[prost(string, tag = "2")]
    error_message: String,
}

/// OTLP/JSON allows a 64-bit number in either form.
fn number_or_text<'de, D: serde::Deserializer<'de>>(source: D) -> Result<u64, D::Error> {
    let value: serde_json::Value = serde::Deserialize::deserialize(source)?;
    Ok(value.as_u64().or_else(|| value.as_str()?.parse().ok()).unwrap_or(0))
}

impl From<Answer> for Accepted {
    fn from(answer: Answer) -> Self {
        let partial = answer.partial_success.unwrap_or_default();
        Self { rejected: partial.rejected, message: partial.error_message }
    }
}
