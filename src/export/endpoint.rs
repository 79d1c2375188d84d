//! Works out each signal's receiver from rankspan's options and the standard variables.

use super::{PerSignal, Signal, milliseconds, pairs, tls::Tls};
use crate::model::{say, variable};
use reqwest::Url;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use std::{fmt, str::FromStr, time::Duration};

const GRPC_PORT: u16 = 4317;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Protocol {
    Grpc,
    HttpProtobuf,
    HttpJson,
}

pub type Endpoints = PerSignal<Option<Endpoint>>;

/// rankspan's own options, which take precedence over the standard variables.
#[derive(Clone, Default)]
pub struct EndpointOptions {
    /// The base URL for every signal that has no URL of its own.
    pub general: Option<String>,
    pub by_signal: PerSignal<Option<String>>,
    pub protocol: Option<Protocol>,
}

#[derive(Clone)]
pub struct Endpoint {
    pub signal: Signal,
    pub url: Url,
    pub protocol: Protocol,
    pub headers: HeaderMap,
    pub timeout: Duration,
    pub gzip: bool,
    /// The receiver of metrics wants each point to hold only what was counted since the last one.
    #[cfg(feature = "cli")]
    pub wants_deltas: bool,
    /// A general endpoint is only offered the logs, since Jaeger and Prometheus take none.
    #[cfg(feature = "cli")]
    pub is_optional: bool,
    pub tls: Tls,
}

impl EndpointOptions {
    /// The receiver of a signal, if one was named.
    pub fn resolve(&self, signal: Signal) -> Result<Option<Endpoint>, String> {
        let name = |setting| signal.variable_name(setting);
        let own = &self.by_signal[signal];
        // A general endpoint is a base, to which HTTP adds the signal's path.
        let (text, is_base) = match (own, &self.general, variable(&name("ENDPOINT"))) {
            (Some(own), ..) => (own.clone(), false),
            // OTLP's profiles are still alpha, so they go only where they are asked for.
            _ if signal == Signal::Profiles
                && name("ENDPOINT") == "OTEL_EXPORTER_OTLP_ENDPOINT" =>
            {
                return Ok(None);
            }
            (_, Some(general), _) if signal != Signal::Profiles => (general.clone(), true),
            (.., Some(standard)) => (standard, name("ENDPOINT") == "OTEL_EXPORTER_OTLP_ENDPOINT"),
            (.., None) => return Ok(None),
        };
        let insecure =
            variable(&name("INSECURE")).is_some_and(|value| value.eq_ignore_ascii_case("true"));
        let mut url = parse_url(text.trim(), insecure)?;
        let protocol = self
            .protocol
            .or_else(|| choice(&name("PROTOCOL"), str::parse))
            .unwrap_or(Protocol::usual_for(&url));
        if is_base && protocol != Protocol::Grpc {
            url.set_path(&format!("{}/v1/{}", url.path().trim_end_matches('/'), signal.name()));
        }
        let gzip = choice(&name("COMPRESSION"), |text| match text.to_lowercase().as_str() {
            "gzip" => Ok(true),
            "none" => Ok(false),
            _ => Err(format!("`{text}` is not a known compression; use gzip or none")),
        });
        Ok(Some(Endpoint {
            signal,
            tls: if url.scheme() == "https" {
                Tls::from_environment(signal)?
            } else {
                Tls::default()
            },
            url,
            protocol,
            headers: headers(&name("HEADERS"))?,
            timeout: milliseconds(&name("TIMEOUT")).unwrap_or(Duration::from_secs(10)),
            gzip: gzip.unwrap_or(false),
            #[cfg(feature = "cli")]
            wants_deltas: signal == Signal::Metrics && wants_deltas(),
            #[cfg(feature = "cli")]
            is_optional: signal == Signal::Logs && is_base,
        }))
    }
}

/// `lowmemory` asks for deltas of counters and histograms too, and rankspan has no other sums.
#[cfg(feature = "cli")]
fn wants_deltas() -> bool {
    let parse = |text: &str| match text.to_lowercase().as_str() {
        "delta" | "lowmemory" => Ok(true),
        "cumulative" => Ok(false),
        _ => {
            Err(format!("`{text}` is not a known temporality; use cumulative, delta or lowmemory"))
        }
    };
    choice("OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE", parse).unwrap_or(false)
}

/// One of a few values. A bad one gives a warning, as OpenTelemetry specifies.
pub fn choice<T>(name: &str, parse: impl Fn(&str) -> Result<T, String>) -> Option<T> {
    parse(variable(name)?.trim())
        .inspect_err(|error| say(format_args!("ignoring {name}: {error}")))
        .ok()
}

fn parse_url(text: &str, insecure: bool) -> Result<Url, String> {
    let with_scheme =
        if insecure && !text.contains("://") { format!("http://{text}") } else { text.into() };
    let url = Url::parse(&with_scheme).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or_else(|| {
        let shown = text.rsplit('@').next().unwrap_or(text);
        format!("the endpoint `{shown}` is not a URL; write it like http://collector:4318, or with https://")
    })
}

/// Values are secrets, so no message may show one.
fn headers(name: &str) -> Result<HeaderMap, String> {
    let header = |(key, value): (String, String)| {
        let mut value = HeaderValue::from_str(&value).ok()?;
        value.set_sensitive(true);
        Some((HeaderName::from_str(&key).ok()?, value))
    };
    let parsed = pairs(&variable(name).unwrap_or_default())
        .and_then(|pairs| pairs.into_iter().map(header).collect());
    parsed.ok_or_else(|| {
        format!("{name} is malformed; write it as name=value,name=value, with percent-encoding")
    })
}

impl Protocol {
    pub fn name(self) -> &'static str {
        match self {
            Self::Grpc => "grpc",
            Self::HttpProtobuf => "http/protobuf",
            Self::HttpJson => "http/json",
        }
    }

    pub fn usual_for(url: &Url) -> Self {
        if url.port() == Some(GRPC_PORT) { Self::Grpc } else { Self::HttpProtobuf }
    }
}

impl FromStr for Protocol {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut all = [Self::Grpc, Self::HttpProtobuf, Self::HttpJson].into_iter();
        all.find(|protocol| protocol.name().eq_ignore_ascii_case(text)).ok_or_else(|| {
            format!("`{text}` is not a known protocol; use grpc, http/protobuf or http/json")
        })
    }
}

/// Without the password or query that a URL may hold.
impl fmt::Display for Endpoint {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            out,
            "{}{}",
            self.url.origin().ascii_serialization(),
            self.url.path().trim_end_matches('/')
        )
    }
}
