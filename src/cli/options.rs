//! The options that say where the output goes.

use super::{WrongUsage, grafana::Grafana};
use crate::export::endpoint::{self, EndpointOptions, Protocol};
use crate::export::{Destination, PerSignal, Signal, folder, resource::Run};
use crate::import::Start;
use crate::model::quantity;
use clap::Args;
use clap::builder::NonEmptyStringValueParser;
use std::path::PathBuf;

#[derive(Args)]
#[command(next_help_heading = "Where it goes")]
pub struct Endpoints {
    /// Send traces, metrics and findings to this OpenTelemetry (OTLP) server, such as http://collector:4318
    #[arg(long, value_name = "URL")]
    endpoint: Option<String>,
    /// Send traces to exactly this URL, such as http://jaeger:4317
    #[arg(long, value_name = "URL")]
    traces_endpoint: Option<String>,
    /// Send metrics to exactly this URL, such as http://prometheus:9090/api/v1/otlp/v1/metrics
    #[arg(long, value_name = "URL")]
    metrics_endpoint: Option<String>,
    /// Send stack samples to exactly this URL, as OTLP profiles. Without it none are sent
    #[arg(long, value_name = "URL")]
    profiles_endpoint: Option<String>,
    /// Send findings to exactly this URL, as OTLP log records [default: --endpoint, if it takes logs]
    #[arg(long, value_name = "URL")]
    logs_endpoint: Option<String>,
    /// grpc, http/protobuf or http/json [default: grpc for port 4317, else http/protobuf]
    #[arg(long)]
    protocol: Option<Protocol>,
}

#[derive(Args)]
pub struct Output {
    #[command(flatten)]
    pub endpoints: Endpoints,
    /// Write all data to this folder [default: rankspan-JOB, which gets what is not sent to an endpoint]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// The most that a run writes to the folder on each node, such as 500M or 20G [default: 2G for run, none for import]
    #[arg(long, value_name = "SIZE", value_parser = positive_size)]
    out_limit: Option<u64>,
    /// Also keep the newest metrics in this folder, for node_exporter's textfile collector
    #[arg(long, value_name = "DIR")]
    textfile: Option<PathBuf>,
    /// The job's id [default: the scheduler's, else the run's]
    #[arg(long, value_name = "ID", value_parser = NonEmptyStringValueParser::new())]
    pub job: Option<String>,
    /// Print no summary at the end. A dead rank, a hang and lost data are still reported
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true", hide_possible_values = true, value_parser = clap::builder::BoolishValueParser::new())]
    quiet: Option<bool>,
    #[command(flatten)]
    pub grafana: Grafana,
}

impl Endpoints {
    pub fn resolve(&self) -> Result<endpoint::Endpoints, WrongUsage> {
        let options = EndpointOptions {
            general: self.endpoint.clone(),
            by_signal: PerSignal::from_fn(|signal| match signal {
                Signal::Traces => self.traces_endpoint.clone(),
                Signal::Metrics => self.metrics_endpoint.clone(),
                Signal::Profiles => self.profiles_endpoint.clone(),
                Signal::Logs => self.logs_endpoint.clone(),
            }),
            protocol: self.protocol,
        };
        PerSignal::try_from_fn(|signal| options.resolve(signal).map_err(WrongUsage))
    }
}

impl Output {
    pub fn is_quiet(&self) -> bool {
        self.quiet == Some(true)
    }

    pub fn destination(&self, run: &Run) -> Result<Destination, WrongUsage> {
        let folder = self
            .out
            .clone()
            .unwrap_or_else(|| format!("rankspan-{}", folder::file_name(&run.job)).into());
        Ok(Destination {
            endpoints: self.endpoints.resolve()?,
            folder: Some(folder),
            full_copy: self.out.is_some(),
            limit: self.out_limit,
            textfile: self.textfile.clone(),
        })
    }
}

fn positive_size(text: &str) -> Result<u64, String> {
    Some(quantity::size(text)?).filter(|bytes| *bytes > 0).ok_or("it must be more than zero".into())
}

pub fn parse_start(text: &str) -> Result<Start, String> {
    if text.eq_ignore_ascii_case("now") {
        return Ok(Start::Now);
    }
    let local = || {
        text.parse::<jiff::civil::DateTime>()
            .ok()?
            .to_zoned_datetime(jiff::tz::TimeZone::system())
            .ok()
    };
    let time = text.parse::<jiff::Timestamp>().ok().or_else(|| Some(local()?.timestamp()));
    let ns = time.and_then(|time| i64::try_from(time.as_nanosecond()).ok()?.try_into().ok());
    ns.map(Start::At)
        .ok_or_else(|| "use `now`, or a time after 1970 such as 2026-03-01T14:00:00Z".into())
}
