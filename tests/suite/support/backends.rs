//! The real Jaeger, Prometheus and Collector on free loopback ports, from the files in `deploy/`.

use super::watchdog::COMMAND_LIMIT;
use super::{Sandbox, Telemetry, eventually, repository};
use serde_json::Value;
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::sync::atomic::{AtomicU16, Ordering};

pub struct Process(Child);

pub struct Jaeger {
    pub grpc: String,
    pub http: String,
    query: String,
    _process: Process,
}

pub struct Prometheus {
    pub address: String,
    _process: Process,
}

pub struct Collector {
    pub grpc: String,
    pub http: String,
    _process: Process,
}

/// Below the range that the kernel hands out, so that no other test's socket takes it meanwhile.
pub fn free_address() -> String {
    static NEXT: AtomicU16 = AtomicU16::new(0);
    let base = 10_000 + (std::process::id() % 100) as u16 * 200;
    let mut addresses = std::iter::repeat_with(|| {
        format!("127.0.0.1:{}", base + NEXT.fetch_add(1, Ordering::Relaxed))
    });
    addresses.find(|address| TcpListener::bind(address).is_ok()).unwrap()
}

pub fn deployed(file: &str) -> PathBuf {
    repository().join("deploy").join(file)
}

pub fn get(url: &str, query: &[(&str, &str)]) -> Option<Value> {
    let agent = ureq::Agent::new_with_config(
        ureq::Agent::config_builder().proxy(None).timeout_global(Some(COMMAND_LIMIT)).build(),
    );
    let mut response = agent.get(url).query_pairs(query.iter().copied()).call().ok()?;
    Some(serde_json::from_reader(response.body_mut().as_reader()).unwrap_or(Value::Null))
}

impl Process {
    pub fn start(sandbox: &Sandbox, command: &mut Command, is_ready: impl Fn() -> bool) -> Self {
        let log = tempfile::NamedTempFile::new_in(sandbox.path("")).unwrap();
        let child = command.stdout(log.reopen().unwrap()).stderr(log.reopen().unwrap()).spawn();
        let mut process = Self(child.unwrap_or_else(|error| {
            panic!("cannot run {command:?}: {error}; scripts/test installs it")
        }));
        eventually("a back end to start", || {
            assert!(
                process.0.try_wait().unwrap().is_none(),
                "{}",
                std::fs::read_to_string(log.path()).unwrap()
            );
            is_ready().then_some(())
        });
        process
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

fn listen(addresses: &[&String]) -> bool {
    addresses.iter().all(|address| TcpStream::connect(address).is_ok())
}

impl Jaeger {
    /// `settings` are further `--set` options.
    pub fn start(sandbox: &Sandbox, settings: &[String]) -> Self {
        let [grpc, http, query, query_grpc] = [(); 4].map(|()| free_address());
        let mut command = sandbox.command("jaeger");
        command
            .arg("--config")
            .arg(deployed("jaeger.yaml"))
            .args(settings.iter().map(|setting| format!("--set={setting}")));
        command.envs([
            ("JAEGER_GRPC", &grpc),
            ("JAEGER_HTTP", &http),
            ("JAEGER_UI", &query),
            ("JAEGER_QUERY_GRPC", &query_grpc),
        ]);
        let process = Process::start(sandbox, &mut command, || listen(&[&grpc, &http, &query]));
        Self { grpc, http, query, _process: process }
    }

    /// Waits until a search in Jaeger finds this many spans of the job.
    pub fn job(&self, service: &str, job: &str, spans: usize) -> Telemetry {
        let search = [
            ("query.service_name", service),
            ("query.search_depth", "100000"),
            ("query.num_traces", "100000"),
            ("query.start_time_min", "1970-01-01T00:00:01Z"),
            ("query.start_time_max", "2100-01-01T00:00:00Z"),
        ];
        eventually("spans in Jaeger", || {
            let mut telemetry = Telemetry::default();
            telemetry
                .add(&get(&format!("http://{}/api/v3/traces", self.query), &search)?["result"]);
            telemetry.spans.retain(|span| span.resource["hpc.job.id"] == job);
            // Jaeger copies the scope into each span, and takes an instant for a negative duration.
            telemetry.spans.iter_mut().for_each(|span| {
                span.attributes
                    .retain(|key, _| !key.starts_with("otel.") && key != "@jaeger@warnings")
            });
            (telemetry.spans.len() >= spans).then_some(telemetry)
        })
    }

    pub fn trace(&self, id: &str) -> Option<Value> {
        Some(get(&format!("http://{}/api/v3/traces/{id}", self.query), &[])?["result"].take())
    }
}

impl Prometheus {
    pub fn start(sandbox: &Sandbox, configuration: &Path) -> Self {
        Self::with_feature(sandbox, configuration, "exemplar-storage")
    }

    pub fn with_feature(sandbox: &Sandbox, configuration: &Path, feature: &str) -> Self {
        let address = free_address();
        let mut command = sandbox.command("prometheus");
        command
            .arg("--config.file")
            .arg(configuration)
            .arg("--storage.tsdb.path")
            .arg(sandbox.path(address.replace(':', "-")));
        command.args([
            "--web.listen-address",
            &address,
            "--web.enable-otlp-receiver",
            &format!("--enable-feature={feature}"),
        ]);
        let process = Process::start(sandbox, &mut command, || {
            get(&format!("http://{address}/-/ready"), &[]).is_some()
        });
        Self { address, _process: process }
    }

    pub fn base(&self) -> String {
        format!("http://{}/api/v1/otlp", self.address)
    }

    pub fn metrics_url(&self) -> String {
        format!("{}/v1/metrics", self.base())
    }

    /// The value of a query that gives one series.
    pub fn value(&self, query: &str) -> Option<f64> {
        self.ask("query", &[("query", query)])?["result"][0]["value"][1].as_str()?.parse().ok()
    }

    /// The `data` of an answer of its API. An error has none.
    pub fn ask(&self, path: &str, parameters: &[(&str, &str)]) -> Option<Value> {
        Some(get(&format!("http://{}/api/v1/{path}", self.address), parameters)?["data"].take())
    }

    /// The trace and span ids of the exemplars of some series.
    pub fn exemplars(&self, query: &str) -> Vec<(String, String)> {
        let answer = self.ask("query_exemplars", &[("query", query)]).unwrap();
        let all = answer
            .as_array()
            .unwrap()
            .iter()
            .flat_map(|series| series["exemplars"].as_array().unwrap());
        let label =
            |exemplar: &Value, name: &str| exemplar["labels"][name].as_str().unwrap().to_owned();
        all.map(|exemplar| (label(exemplar, "trace_id"), label(exemplar, "span_id"))).collect()
    }
}

impl Collector {
    /// Jaeger v2 is a distribution of the Collector, and is one when it is given a Collector's file.
    pub fn start(sandbox: &Sandbox, jaeger: &Jaeger, prometheus: &Prometheus) -> Self {
        let [grpc, http] = [(); 2].map(|()| free_address());
        let mut command = sandbox.command("jaeger");
        command.arg("--config").arg(deployed("collector.yaml"));
        command.envs([
            ("COLLECTOR_GRPC", &grpc),
            ("COLLECTOR_HTTP", &http),
            ("JAEGER_GRPC", &jaeger.grpc),
        ]);
        command.env("PROMETHEUS_OTLP", prometheus.base());
        let process = Process::start(sandbox, &mut command, || listen(&[&grpc, &http]));
        Self { grpc, http, _process: process }
    }
}
