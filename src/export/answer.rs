//! What a receiver's answer to an export request says, and whether it is an OTLP answer at all.

use prost::Message;
use reqwest::header::{CONTENT_TYPE, HeaderMap};

/// What to do about an answer that is a web page or a redirect.
pub const NOT_OTLP_ADVICE: &str = "That address may lead to a login page or another web site: \
    name the OTLP receiver itself, and give any token in OTEL_EXPORTER_OTLP_HEADERS.";

/// Both signals' answers have this shape, with their own name for the count.
#[derive(Clone, PartialEq, prost::Message, serde::Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Answer {
    #[prost(message, optional, tag = "1")]
    pub partial_success: Option<PartialSuccess>,
}

#[derive(Clone, PartialEq, prost::Message, serde::Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PartialSuccess {
    #[prost(uint64, tag = "1")]
    #[serde(
        rename = "rejectedSpans",
        alias = "rejectedDataPoints",
        deserialize_with = "number_or_text"
    )]
    pub rejected: u64,
    #[prost(string, tag = "2")]
    pub error_message: String,
}

impl Answer {
    /// Reads an HTTP answer whose status means success. Any web server gives that status, so the
    /// error says what came in place of OTLP.
    pub fn from_http(headers: &HeaderMap, body: &[u8]) -> Result<Self, String> {
        let kind = media_type(headers);
        let answer = match kind.as_str() {
            "text/html" | "application/xhtml+xml" => None,
            // Prometheus answers with no body and no type.
            _ if body.is_empty() => Some(Self::default()),
            "application/json" => serde_json::from_slice(body).ok(),
            "application/x-protobuf" | "application/protobuf" => Self::decode(body).ok(),
            _ => None,
        };
        answer.ok_or_else(|| match kind.as_str() {
            "" => "its answer is not OTLP".into(),
            kind => format!("its answer, of type {kind}, is not OTLP"),
        })
    }
}

/// The content type in lower case, without its parameters. Empty if there is none.
pub fn media_type(headers: &HeaderMap) -> String {
    let stated = headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok()?.split(';').next());
    stated.unwrap_or_default().trim().to_ascii_lowercase()
}

/// OTLP/JSON allows a 64-bit number in either form.
fn number_or_text<'de, D: serde::Deserializer<'de>>(source: D) -> Result<u64, D::Error> {
    let value: serde_json::Value = serde::Deserialize::deserialize(source)?;
    Ok(value.as_u64().or_else(|| value.as_str()?.parse().ok()).unwrap_or(0))
}
