//! The real Jaeger, Prometheus and Collector, read back through their query APIs.

use crate::support::backends::{Collector, Jaeger, Prometheus, deployed};
use crate::support::{Finished, Sandbox, Telemetry, eventually, example_program, example_traces};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};
use std::process::Command;

fn import(sandbox: &Sandbox, options: &str) -> Command {
    let mut command = sandbox.rankspan(&format!("import {options}"));
    command.args(example_traces());
    command
}

fn assert_example_arrived(
    job: &str,
    expected: &Telemetry,
    jaeger: &Jaeger,
    prometheus: &Prometheus,
) {
    let stored = jaeger.job("heat", job, expected.spans.len());
    stored.assert_whole_traces();
    assert_eq!(stored.outline(), expected.outline());
    assert_eq!(stored.parent_name(stored.named("PUT_NBI_LOCAL")[0]), "rank 0");

    let of =
        |operation: &str| format!(r#"{{hpc_job_id="{job}",hpc_operation_name="{operation}"}}"#);
    let value = |query: String| eventually("a series in Prometheus", || prometheus.value(&query));
    assert_eq!(value(format!("sum(hpc_operations_total{})", of("GET_LOCAL"))), 48.0);
    assert_eq!(
        value(format!("sum(hpc_operation_io_bytes_total{})", of("PUT_NBI_LOCAL"))),
        48.0 * 512.0
    );
    assert_eq!(
        value(format!(
            "histogram_count(sum(hpc_operation_duration_seconds{}))",
            of("BARRIER_WAIT")
        )),
        48.0
    );
    assert_eq!(
        value(format!("histogram_quantile(1, sum(hpc_operation_size_bytes{}))", of("GET_LOCAL"))),
        512.0
    );
    let exemplars =
        prometheus.exemplars(&format!("hpc_operation_duration_seconds{}", of("BARRIER_WAIT")));
    assert_eq!(exemplars.len(), 4);
    for (trace, span) in exemplars {
        assert_eq!(
            (stored.by_id(&span).name.as_str(), &stored.by_id(&span).trace),
            ("BARRIER_WAIT", &trace)
        );
    }
}

#[test]
#[ignore = "needs jaeger and prometheus"]
fn every_protocol_arrives_directly_and_through_the_collector() {
    let sandbox = Sandbox::new();
    let (jaeger, prometheus) =
        (Jaeger::start(&sandbox, &[]), Prometheus::start(&sandbox, &deployed("prometheus.yaml")));
    let collector = Collector::start(&sandbox, &jaeger, &prometheus);
    let (expected, _) = sandbox.import("", &example_traces());
    let direct = format!(
        "--traces-endpoint http://{}/v1/traces --metrics-endpoint {}",
        jaeger.http,
        prometheus.metrics_url()
    );
    let routes = [
        format!("{direct} --protocol http/protobuf"),
        format!("{direct} --protocol http/json"),
        format!("--endpoint http://{} --protocol grpc", collector.grpc),
        format!("--endpoint http://{} --protocol http/json", collector.http),
    ];
    for (number, route) in routes.iter().enumerate() {
        for compression in ["none", "gzip"] {
            let job = format!("{compression}{number}");
            let mut command = import(&sandbox, &format!("{route} --start now --job {job}"));
            Finished::of(command.env("OTEL_EXPORTER_OTLP_COMPRESSION", compression)).expect_code(0);
            assert_example_arrived(&job, &expected, &jaeger, &prometheus);
        }
    }

    sandbox.import("--job later", &example_traces());
    Finished::of(
        &mut sandbox
            .rankspan(&format!("send out1 --start now --endpoint http://{}", collector.http)),
    )
    .expect_code(0);
    assert_example_arrived("later", &expected, &jaeger, &prometheus);
}

#[test]
#[ignore = "needs jaeger and prometheus"]
fn the_usual_mistakes_get_the_option_that_mends_them() {
    let sandbox = Sandbox::new();
    let (jaeger, stock) = (
        Jaeger::start(&sandbox, &[]),
        Prometheus::start(&sandbox, &sandbox.write("stock.yaml", "")),
    );
    let collector = Collector::start(&sandbox, &jaeger, &stock);
    let run = |options: String| Finished::of(&mut import(&sandbox, &options));
    run(format!("--endpoint http://{}", jaeger.http))
        .expect_code(1)
        .says("give it as --traces-endpoint");
    run(format!("--endpoint http://{} --protocol grpc", jaeger.grpc))
        .expect_code(1)
        .says("give it as --traces-endpoint");
    run(format!("--endpoint {} --start now", stock.base()))
        .expect_code(1)
        .says("give it as --metrics-endpoint");

    let old = "--start 2020-01-01T00:00:00Z";
    run(format!("--metrics-endpoint {} {old}", stock.metrics_url()))
        .expect_code(1)
        .says("add --start now");
    run(format!("--endpoint http://{} --start now --job good", collector.http)).expect_code(0);
    run(format!("--endpoint http://{} {old} --job old", collector.http))
        .expect_code(1)
        .says("--start now");
    assert_eq!(Telemetry::of_folder(&sandbox.path("rankspan-old")).count("GET_LOCAL"), 48);
    assert_eq!(
        stock.value(r#"count(hpc_compute_time_seconds_total{hpc_job_id="good"})"#),
        Some(4.0)
    );
}

#[test]
#[ignore = "needs jaeger"]
fn both_transports_speak_mutual_tls_with_an_agent_and_without() {
    let sandbox = Sandbox::new();
    let mut parameters = CertificateParams::default();
    parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    parameters.distinguished_name.push(rcgen::DnType::CommonName, "test authority");
    let authority = CertifiedIssuer::self_signed(parameters, KeyPair::generate().unwrap()).unwrap();
    let key = KeyPair::generate().unwrap();
    let certificate =
        CertificateParams::new(["127.0.0.1".into()]).unwrap().signed_by(&key, &authority).unwrap();
    let files =
        [("ca", authority.pem()), ("cert", certificate.pem()), ("key", key.serialize_pem())];
    files.iter().for_each(|(name, pem)| drop(sandbox.write(name, pem)));
    let settings = ["grpc", "http"].map(|protocol| {
        ["cert_file=cert", "key_file=key", "client_ca_file=ca"]
            .map(|setting| format!("receivers.otlp.protocols.{protocol}.tls.{setting}"))
    });
    let jaeger = Jaeger::start(&sandbox, settings.as_flattened());
    let spans = sandbox.import("", &example_traces()).0.spans.len();

    for (job, protocol, url) in [
        ("a", "grpc", format!("https://{}", jaeger.grpc)),
        ("b", "http/protobuf", format!("https://{}/v1/traces", jaeger.http)),
    ] {
        let variables = |names: &[(&str, &str)]| {
            let always = [("TRACES_ENDPOINT", url.as_str()), ("PROTOCOL", protocol)];
            Vec::from_iter(
                always
                    .iter()
                    .chain(names)
                    .map(|(name, value)| (format!("OTEL_EXPORTER_OTLP_{name}"), value.to_string())),
            )
        };
        let identity = [("CLIENT_CERTIFICATE", "cert"), ("CLIENT_KEY", "key")];
        let trusting = variables(&[identity[0], identity[1], ("CERTIFICATE", "ca")]);
        Finished::of(import(&sandbox, &format!("--job {job}")).envs(trusting.clone()))
            .expect_code(0);
        assert_eq!(jaeger.job("heat", job, spans).named("GET_LOCAL").len(), 48);
        Finished::of(import(&sandbox, "").envs(variables(&identity)))
            .expect_code(1)
            .says("certificate");

        Finished::of(
            sandbox
                .command(example_program("layered"))
                .arg("mixed")
                .envs(trusting)
                .env("RANKSPAN_JOB", job),
        )
        .expect_code(0);
        assert_eq!(jaeger.job("layered", job, 13).named("PUT_NB").len(), 3);
    }
}
