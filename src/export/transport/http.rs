//! OTLP over HTTP, as protobuf or JSON.

use super::{Accepted, Answer, Failure, FailureKind, root_cause};
use crate::export::EncodedRequest;
use crate::export::answer::media_type;
use crate::export::endpoint::{Endpoint, Protocol};
use prost::Message;
use reqwest::header::{CONTENT_ENCODING, CONTENT_TYPE, HeaderMap, RETRY_AFTER};
use std::io::Read;
use std::time::Duration;

/// An answer is read up to here. Prometheus repeats its warning for every sample.
const LONGEST_ANSWER: usize = 4 << 20;
const PROTOBUF: &str = "application/x-protobuf";
const JSON: &str = "application/json";

pub struct Client {
    http: reqwest::Client,
    endpoint: Endpoint,
}

impl Client {
    pub fn new(endpoint: &Endpoint) -> anyhow::Result<Self> {
        let http = endpoint
            .tls
            .for_http(&endpoint.url)?
            .default_headers(endpoint.headers.clone())
            .build()?;
        Ok(Self { http, endpoint: endpoint.clone() })
    }

    pub async fn send(&self, request: &EncodedRequest) -> Result<Accepted, Failure> {
        let (kind, mut body) = match self.endpoint.protocol {
            Protocol::HttpJson => (JSON, request.to_json().into()),
            _ => (PROTOBUF, request.protobuf.clone()),
        };
        let mut post = self.http.post(self.endpoint.url.clone()).header(CONTENT_TYPE, kind);
        if self.endpoint.gzip {
            body = gzip(&body).into();
            post = post.header(CONTENT_ENCODING, "gzip");
        }
        let broken = |error: reqwest::Error| Failure {
            message: root_cause(&error.without_url()),
            kind: FailureKind::Transient(None),
        };
        let mut response = post.body(body).send().await.map_err(broken)?;
        let mut answer = Vec::new();
        while answer.len() < LONGEST_ANSWER
            && let Ok(Some(chunk)) = response.chunk().await
        {
            answer.extend_from_slice(&chunk);
        }
        let (status, headers) = (response.status(), response.headers());
        if status.is_success() {
            let not_otlp = |message| Failure { message, kind: FailureKind::NotOtlp };
            return Answer::from_http(headers, &answer).map(Into::into).map_err(not_otlp);
        }
        if status.is_redirection() {
            return Err(Failure { message: status.to_string(), kind: FailureKind::NotOtlp });
        }
        let text = match tonic_types::Status::decode(&answer[..]) {
            Ok(status) if media_type(headers) == PROTOBUF => status.message,
            _ => String::from_utf8_lossy(&answer).into_owned(),
        };
        let kind = match status.as_u16() {
            429 | 502 | 503 | 504 => FailureKind::Transient(retry_after(headers)),
            404 | 405 => FailureKind::NotServed,
            _ => FailureKind::Refused,
        };
        Err(Failure { message: format!("{status}: {text}"), kind })
    }
}

fn gzip(body: &[u8]) -> Vec<u8> {
    let mut packed = Vec::new();
    let mut encoder = flate2::read::GzEncoder::new(body, flate2::Compression::fast());
    encoder.read_to_end(&mut packed).expect("bug: compressing memory cannot fail");
    packed
}

/// The header holds seconds or a date.
fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = headers.get(RETRY_AFTER)?.to_str().ok()?;
    text.parse().map(Duration::from_secs).ok().or_else(|| {
        let date = jiff::fmt::rfc2822::parse(text).ok()?;
        date.timestamp().duration_since(jiff::Timestamp::now()).try_into().ok()
    })
}
