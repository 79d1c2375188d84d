//! Delivers a request, tries again where OTLP allows it, and explains failures.

use super::answer::NOT_OTLP_ADVICE;
use super::baseline::{Baseline, Totals};
use super::endpoint::Endpoint;
use super::transport::{Accepted, Failure, FailureKind, Transport};
use super::{EncodedRequest, Signal, delta};
use std::cell::Cell;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};
use tokio::time::sleep;

const FIRST_WAIT: Duration = Duration::from_millis(100);
/// How long one request is tried for, unless the receiver itself asks for longer waits.
const RETRY_PERIOD: Duration = Duration::from_secs(3);
const LONGEST_ASKED_WAIT: Duration = Duration::from_secs(30);
/// The wait doubles up to this, so an endpoint that returns is noticed soon.
const LONGEST_WAIT: Duration = Duration::from_secs(8);
/// A receiver that asks for a longer pause is tried again after this one.
const LONGEST_PAUSE: Duration = Duration::from_secs(300);

/// The time by which all delivery must have ended. It is set when the job ends.
pub type Deadline = Arc<OnceLock<Instant>>;

pub struct RetryingClient {
    runtime: tokio::runtime::Runtime,
    transport: Transport,
    endpoint: Endpoint,
    deadline: Deadline,
    /// The wait before the next try. It grows with each failure, and starts anew when the receiver has answered.
    backoff: Cell<Duration>,
    /// Used only if the endpoint wants deltas.
    baseline: Baseline,
}

/// The receiver has taken a request, except for `rejected` of its items.
#[derive(Default)]
pub struct Response {
    pub rejected: u64,
    pub warning: Option<String>,
    /// The totals that a receiver of deltas now has of the request's series, for the baseline's file.
    pub totals: Totals,
}

pub struct DeliveryError {
    /// A sentence for the user.
    pub problem: String,
    /// When to try again. `None` if OTLP forbids that.
    pub pause: Option<Duration>,
}

impl RetryingClient {
    pub fn new(endpoint: Endpoint, deadline: Deadline) -> anyhow::Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let transport = runtime.block_on(async { Transport::new(&endpoint) })?;
        let (backoff, baseline) = (Cell::new(FIRST_WAIT), Baseline::default());
        Ok(Self { runtime, transport, endpoint, deadline, backoff, baseline })
    }

    pub fn endpoint(&self) -> &Endpoint {
        &self.endpoint
    }

    /// Sets the totals that an endpoint which wants deltas already has.
    pub fn set_baseline(&mut self, baseline: Baseline) {
        self.baseline = baseline;
    }

    /// Metrics in `request` are cumulative.
    pub fn deliver(&mut self, request: &EncodedRequest) -> Result<Response, DeliveryError> {
        if !self.endpoint.wants_deltas {
            return self.deliver_unchanged(request);
        }
        let (deltas, totals) = delta::convert(request, &self.baseline);
        if deltas.items == 0 {
            return Ok(Response::default());
        }
        let response = self.deliver_unchanged(&deltas)?;
        self.baseline.remember(totals.clone());
        Ok(Response { totals, ..response })
    }

    fn deliver_unchanged(&mut self, request: &EncodedRequest) -> Result<Response, DeliveryError> {
        let result = self.runtime.block_on(async {
            tokio::select! {
                biased;
                () = self.deadline_passes() => Err(transient("it had not finished when the job was over")),
                result = self.keep_trying(request) => result,
            }
        });
        let pause = result.as_ref().err().and_then(|failure| self.pause_after(failure));
        if pause.is_none() {
            self.backoff.set(FIRST_WAIT);
        }
        let Accepted { rejected, message } =
            result.map_err(|failure| DeliveryError { problem: self.explain(&failure), pause })?;
        let warning = (rejected > 0).then(|| {
            format!(
                "the endpoint rejected some {} ({})",
                request.signal.items(),
                self.quote(&message)
            )
        });
        Ok(Response { rejected: rejected.min(request.items), warning, totals: Totals::default() })
    }

    /// A name lookup that hangs must not hold up the exit.
    pub fn stop(self) {
        self.runtime.shutdown_background();
    }

    async fn deadline_passes(&self) {
        while self.deadline.get().is_none_or(|deadline| Instant::now() < *deadline) {
            sleep(FIRST_WAIT).await;
        }
    }

    async fn keep_trying(&self, request: &EncodedRequest) -> Result<Accepted, Failure> {
        let began = Instant::now();
        loop {
            let attempt =
                tokio::time::timeout(self.endpoint.timeout, self.transport.send(request)).await;
            let failure = match attempt {
                Ok(Ok(accepted)) => return Ok(accepted),
                Ok(Err(failure)) => failure,
                Err(_) => transient(&format!("no answer within {:?}", self.endpoint.timeout)),
            };
            let was_asked = matches!(failure.kind, FailureKind::Transient(Some(_)));
            let limit = if was_asked { LONGEST_ASKED_WAIT } else { RETRY_PERIOD };
            match self.pause_after(&failure).filter(|pause| began.elapsed() + *pause <= limit) {
                Some(pause) => sleep(pause).await,
                None => return Err(failure),
            }
        }
    }

    fn pause_after(&self, failure: &Failure) -> Option<Duration> {
        let FailureKind::Transient(asked) = failure.kind else { return None };
        let backoff = self.backoff.replace(LONGEST_WAIT.min(self.backoff.get() * 2));
        // The jitter keeps a cluster's nodes from all coming back at once.
        Some(
            backoff
                .mul_f64(0.5 + fastrand::f64())
                .max(asked.unwrap_or_default())
                .min(LONGEST_PAUSE),
        )
    }

    fn explain(&self, failure: &Failure) -> String {
        const OLD: [&str; 3] = ["out of bounds", "too old sample", "out of order sample"];
        let signal = self.endpoint.signal;
        let advice = match (failure.kind, signal) {
            (FailureKind::Transient(_), _) => {
                "Check that it runs, and that the address and --protocol are right."
            }
            (FailureKind::NotOtlp, _) => NOT_OTLP_ADVICE,
            (FailureKind::NotServed, Signal::Traces) => {
                "Prometheus takes only metrics: give it as --metrics-endpoint. \
                 Over HTTP, --traces-endpoint needs the whole path, such as http://jaeger:4318/v1/traces."
            }
            (FailureKind::NotServed, Signal::Metrics) => {
                "Jaeger takes only traces: give it as --traces-endpoint. Prometheus needs \
                 --web.enable-otlp-receiver, and --metrics-endpoint http://prometheus:9090/api/v1/otlp/v1/metrics."
            }
            (FailureKind::NotServed, Signal::Profiles) => {
                "A Collector needs a profiles pipeline and --feature-gates=service.profilesSupport. \
                 Over HTTP, --profiles-endpoint needs the whole path, such as http://collector:4318/v1development/profiles."
            }
            (FailureKind::NotServed, Signal::Logs) => {
                "A Collector needs a logs pipeline. \
                 Over HTTP, --logs-endpoint needs the whole path, such as http://collector:4318/v1/logs."
            }
            _ if OLD.iter().any(|words| failure.message.contains(words)) => {
                "Prometheus refuses samples older than those it has. With `import` or `send`, add --start now."
            }
            _ if failure.message.contains("too far in the future") => {
                "The times lie ahead of Prometheus's clock. With `import` or `send`, add --start now."
            }
            _ if failure.message.contains("invalid temporality") => {
                "Prometheus takes deltas only with --enable-feature=otlp-deltatocumulative; \
                 else unset OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE."
            }
            // A Collector does not pass on Prometheus's reason.
            (_, Signal::Metrics) if failure.message.contains("Status Code 400") => {
                "If it passes the data on to Prometheus, the samples may be too old. With `import` or `send`, add --start now."
            }
            _ => "",
        };
        format!(
            "{} did not take the {} ({}). {advice}",
            self.endpoint,
            signal.name(),
            self.quote(&failure.message)
        )
    }

    /// One short line of what the receiver said. It may repeat a header, which is a secret.
    fn quote(&self, message: &str) -> String {
        let mut line = message.lines().next().unwrap_or_default().to_owned();
        let values = self.endpoint.headers.values().filter_map(|value| value.to_str().ok());
        for secret in
            values.filter_map(|value| value.rsplit(' ').next()).filter(|secret| secret.len() > 3)
        {
            line = line.replace(secret, "…");
        }
        line.trim_end_matches([' ', ':']).chars().take(200).collect()
    }
}

/// Tries an endpoint with an empty request. The error is a sentence for the user.
pub fn check_endpoint(endpoint: Endpoint) -> Result<(), String> {
    let request = EncodedRequest {
        signal: endpoint.signal,
        items: 0,
        latest: 0,
        protobuf: Default::default(),
    };
    let mut client =
        RetryingClient::new(endpoint, Deadline::default()).map_err(|error| format!("{error:#}"))?;
    let result = client.deliver_unchanged(&request);
    client.stop();
    result.map(drop).map_err(|error| error.problem)
}

fn transient(message: &str) -> Failure {
    Failure { message: message.into(), kind: FailureKind::Transient(None) }
}
