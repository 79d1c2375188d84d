//! One attempt to deliver one request, and what OTLP says its answer means.

mod grpc;
mod http;

use super::EncodedRequest;
use super::answer::Answer;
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
    Transient(Option<Duration>),
    /// The receiver does not take this signal at this address.
    NotServed,
    /// The answer is a web page or a redirect, so the request has probably reached no receiver.
    NotOtlp,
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

    pub async fn send(&self, request: &EncodedRequest) -> Result<Accepted, Failure> {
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

impl From<Answer> for Accepted {
    fn from(answer: Answer) -> Self {
        let partial = answer.partial_success.unwrap_or_default();
        Self { rejected: partial.rejected, message: partial.error_message }
    }
}
