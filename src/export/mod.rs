//! OTLP: where it goes, how it is sent, and the folder that takes what is not.

pub mod answer;
pub mod endpoint;
pub mod resource;
mod signal;
pub mod tls;

#[cfg(feature = "cli")]
mod archive;
#[cfg(feature = "cli")]
mod baseline;
#[cfg(feature = "cli")]
mod batch;
#[cfg(feature = "cli")]
mod client;
#[cfg(feature = "cli")]
mod counts;
#[cfg(feature = "cli")]
mod delta;
#[cfg(feature = "cli")]
mod direct;
#[cfg(feature = "cli")]
mod exporter;
#[cfg(feature = "cli")]
pub mod folder;
#[cfg(feature = "cli")]
mod json;
#[cfg(feature = "cli")]
mod latest_writer;
#[cfg(feature = "cli")]
mod limits;
#[cfg(feature = "cli")]
pub mod losses;
#[cfg(feature = "cli")]
mod options;
#[cfg(feature = "cli")]
pub mod pacing;
#[cfg(feature = "cli")]
pub mod protobuf;
#[cfg(feature = "cli")]
mod queue;
#[cfg(feature = "cli")]
mod receipts;
#[cfg(feature = "cli")]
mod request;
#[cfg(feature = "cli")]
pub mod resend;
#[cfg(feature = "cli")]
mod route;
#[cfg(feature = "cli")]
mod segment;
#[cfg(feature = "cli")]
mod snapshot;
#[cfg(feature = "cli")]
pub mod space;
#[cfg(feature = "cli")]
mod spool;
#[cfg(feature = "cli")]
mod stacks_file;
#[cfg(feature = "cli")]
mod store;
#[cfg(feature = "cli")]
mod textfile;
#[cfg(feature = "cli")]
mod thinning;
#[cfg(feature = "cli")]
pub mod trace_state;
#[cfg(feature = "cli")]
mod transport;
#[cfg(feature = "cli")]
pub mod wire;

#[cfg(feature = "cli")]
pub use {
    client::check_endpoint,
    exporter::{Exporter, Outcome},
    options::{Destination, MetricsTarget, Pace},
    request::{EncodedRequest, Request},
};

pub use signal::{PerSignal, Signal};

/// A standard variable that holds milliseconds. A bad one gives a warning, as OpenTelemetry specifies.
pub fn milliseconds(name: &str) -> Option<std::time::Duration> {
    endpoint::choice(name, |text| {
        let number = text.parse().ok().filter(|&number| number > 0);
        let number = number.ok_or("it must be a positive number of milliseconds")?;
        Ok(std::time::Duration::from_millis(number))
    })
}

/// Reads `key=value,key=value`, with percent-encoding. `None` if any entry is malformed.
fn pairs(list: &str) -> Option<Vec<(String, String)>> {
    let decode = |text: &str| {
        Some(percent_encoding::percent_decode_str(text.trim()).decode_utf8().ok()?.into_owned())
    };
    let entries = list.split(',').filter(|entry| !entry.trim().is_empty());
    entries
        .map(|entry| {
            entry.split_once('=').and_then(|(key, value)| Some((decode(key)?, decode(value)?)))
        })
        .collect()
}
