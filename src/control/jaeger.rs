//! Jaeger's remote sampling over HTTP, and the standard variables that choose a sampler.

use super::{Change, Message};
use crate::export::tls::Tls;
use crate::model::settings::{Sample, StrategySource};
use crate::model::{say, variable};
use anyhow::{Context, Result};
use reqwest::Url;
use serde_json::Value;
use std::{sync::mpsc::Sender, time::Duration};

const ARGUMENT: &str = "OTEL_TRACES_SAMPLER_ARG";
const DEFAULT_ENDPOINT: &str = "http://localhost:5778/sampling";
const DEFAULT_INTERVAL: Duration = Duration::from_secs(5);
const SHORTEST_INTERVAL: Duration = Duration::from_millis(100);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);

/// What `OTEL_TRACES_SAMPLER` asks for. A bad value gives a warning, as OpenTelemetry specifies.
pub fn standard_sampler() -> (Option<Sample>, Option<StrategySource>) {
    let Some(name) = variable("OTEL_TRACES_SAMPLER") else { return (None, None) };
    let ratio = |text: String| {
        let ratio =
            text.trim().parse::<f64>().ok().and_then(|ratio| ratio.to_string().parse().ok());
        ratio.or_else(|| warn(ARGUMENT, format!("`{text}` is not a ratio from 0 to 1")))
    };
    // A step's trace has no parent, so what `parentbased_` uses for roots always applies.
    match name.trim().to_ascii_lowercase().trim_start_matches("parentbased_") {
        "always_on" => (Some(Sample::All), None),
        "always_off" => (Some(Sample::Off), None),
        "traceidratio" => (variable(ARGUMENT).map_or(Some(Sample::All), ratio), None),
        "jaeger_remote" => {
            let source = argument("endpoint").unwrap_or(DEFAULT_ENDPOINT.into()).parse();
            (
                argument("initialSamplingRate").and_then(ratio),
                source.map_or_else(|error| warn(ARGUMENT, error), Some),
            )
        }
        _ => {
            let known = "use always_on, always_off, traceidratio or jaeger_remote";
            (warn("OTEL_TRACES_SAMPLER", format!("`{name}` is unknown here; {known}")), None)
        }
    }
}

fn warn<T>(name: &str, problem: String) -> Option<T> {
    say(format_args!("ignoring {name}: {problem}"));
    None
}

/// One of the `key=value` pairs that `jaeger_remote` takes.
fn argument(key: &str) -> Option<String> {
    let pairs = variable(ARGUMENT)?;
    let mut pairs = pairs.split(',').filter_map(|pair| pair.split_once('='));
    pairs.find(|(name, _)| name.trim() == key).map(|(_, value)| value.trim().into())
}

/// Polls for a service's strategy, and passes on each that differs from the last.
pub(super) fn follow(url: String, service: String, agent: Sender<Message>) {
    let interval = argument("pollingIntervalMs").and_then(|text| text.parse().ok());
    let interval = interval.map_or(DEFAULT_INTERVAL, Duration::from_millis).max(SHORTEST_INTERVAL);
    let poll = move || -> Result<()> {
        let mut url = Url::parse(&url)?;
        if url.path() == "/" {
            url.set_path("/sampling");
        }
        url.query_pairs_mut().append_pair("service", &service);
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let client = Tls::default().for_http(&url)?.timeout(REQUEST_TIMEOUT).build()?;
        let (mut last, mut has_warned) = (None, false);
        loop {
            match runtime.block_on(fetch(&client, &url)) {
                Ok(sample) if last.replace(sample) != Some(sample) => {
                    let change = Change::new([("sample", &*sample.to_string())], None);
                    change.into_iter().for_each(|change| _ = agent.send(Message::Change(change)));
                }
                Err(error) if !std::mem::replace(&mut has_warned, true) => say(format_args!(
                    "sampling stays as it is until {} gives a strategy ({}); name Jaeger's HTTP port, usually 5778",
                    url.origin().ascii_serialization(),
                    error.root_cause()
                )),
                _ => {}
            }
            std::thread::sleep(interval);
        }
    };
    std::thread::spawn(move || {
        poll().map_err(|error| say(format_args!("cannot use --sampling-endpoint: {error}")))
    });
}

async fn fetch(client: &reqwest::Client, url: &Url) -> Result<Sample> {
    let answer = async { client.get(url.clone()).send().await?.error_for_status()?.bytes().await };
    let answer = answer.await.map_err(reqwest::Error::without_url)?;
    strategy(&serde_json::from_slice(&answer)?).context("its answer is not a strategy")
}

/// Parses a strategy by the field that is present, and not by `strategyType`. Protobuf's JSON leaves a
/// zero out.
fn strategy(answer: &Value) -> Option<Sample> {
    let kinds = [
        ("operationSampling", "defaultSamplingProbability", ""),
        ("rateLimitingSampling", "maxTracesPerSecond", "/s"),
        ("probabilisticSampling", "samplingRate", ""),
    ];
    let (kind, field, unit) = kinds.into_iter().find(|(kind, ..)| answer[kind].is_object())?;
    format!("{}{unit}", answer[kind].get(field).map_or(Some(0.0), Value::as_f64)?).parse().ok()
}
