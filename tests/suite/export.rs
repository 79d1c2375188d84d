//! The wire, its faults, the output folder and `send`. `backends` has the real receivers.

use crate::gasnet::trace;
use crate::import_files::gzip;
use crate::support::backends::free_address;
use crate::support::job::{Job, steady};
use crate::support::receiver::{Received, Receiver};
use crate::support::{Finished, Sandbox, Telemetry, eventually, example_program, example_traces};
use std::io::Read;
use std::process::Command;

fn import(sandbox: &Sandbox, options: &str) -> Command {
    let mut command = sandbox.rankspan(&format!("import --job 7 {options}"));
    command.args(example_traces());
    command
}

#[test]
fn the_standard_variables_set_up_the_export() {
    let (sandbox, receiver) = (Sandbox::new(), Receiver::accepting());
    let variables = [
        ("OTEL_EXPORTER_OTLP_ENDPOINT", format!("{}/base/", receiver.url)),
        ("OTEL_EXPORTER_OTLP_METRICS_ENDPOINT", format!("{}/as-given", receiver.url)),
        ("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", "http/json".into()),
        ("OTEL_EXPORTER_OTLP_COMPRESSION", "gzip".into()),
        ("OTEL_EXPORTER_OTLP_HEADERS", "Authorization=Bearer%20s3cret, tenant=a".into()),
        ("OTEL_SERVICE_NAME", "mine".into()),
        ("OTEL_RESOURCE_ATTRIBUTES", "service.name=other,team=a%2Cb,hpc.rank=9".into()),
        ("TRACEPARENT", "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01".into()),
    ];
    Finished::of(import(&sandbox, "").envs(variables)).expect_code(0).does_not_say("s3cret");
    let mut received = receiver.received();
    received.sort_by_key(|request| request.path.clone());
    let kinds = received
        .iter()
        .map(|request| (request.path.as_str(), request.headers["content-type"].as_str()));
    assert_eq!(
        Vec::from_iter(kinds),
        [("/as-given", "application/x-protobuf"), ("/base/v1/traces", "application/json")]
    );
    assert_eq!(
        ["authorization", "content-encoding"].map(|name| &received[1].headers[name]),
        ["Bearer s3cret", "gzip"]
    );

    let (mut body, mut telemetry) = (Vec::new(), Telemetry::default());
    flate2::read::GzDecoder::new(&received[1].body[..]).read_to_end(&mut body).unwrap();
    telemetry.add(&serde_json::from_slice(&body).unwrap());
    let run = telemetry.spans.iter().find(|span| span.name == "run").unwrap();
    assert_eq!([&run.trace, &run.parent], ["0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"]);
    assert_eq!(
        ["service.name", "team", "hpc.rank"].map(|key| &run.resource[key]),
        ["mine", "a,b", "0"]
    );
    assert!(!sandbox.path("rankspan-7").exists());
}

#[test]
fn a_signal_can_be_switched_off() {
    let (telemetry, _) = Sandbox::new().export("import", |command| {
        command.args(example_traces()).env("OTEL_TRACES_EXPORTER", "none")
    });
    assert!(telemetry.spans.is_empty() && telemetry.count("GET_LOCAL") == 48);
}

#[test]
fn requests_are_cut_by_size() {
    let (sandbox, receiver) = (Sandbox::new(), Receiver::accepting());
    let path = sandbox.write(
        "trace",
        trace(0, 1, &format!("1 [{}.c:1] (P) PUT: sz = 8\n", "d/".repeat(400)).repeat(6_000)),
    );
    Finished::of(sandbox.rankspan(&format!("import {}", receiver.options())).arg(path))
        .expect_code(0);
    assert!(
        receiver.received().len() > 6
            && receiver.received().iter().all(|request| request.body.len() < 2 << 20)
    );
    assert_eq!(receiver.telemetry().named("PUT").len(), 6_000);
}

#[test]
fn only_what_otlp_calls_retryable_is_sent_again() {
    let (sandbox, busy) = (
        Sandbox::new(),
        Receiver::answering(|number| ([503, 429, 200][number.min(2)], "{}".into())),
    );
    Finished::of(&mut import(&sandbox, &busy.options())).expect_code(0);
    assert_eq!(busy.telemetry().outline(), sandbox.import("", &example_traces()).0.outline());

    let broken =
        Receiver::answering(|_| (500, "no token like s3cret\u{1b}[2J\nsecond line".into()));
    let finished = Finished::of(
        import(&sandbox, &broken.options()).env("OTEL_EXPORTER_OTLP_HEADERS", "key=s3cret"),
    )
    .expect_code(1);
    finished.says("500").does_not_say("s3cret").does_not_say("\u{1b}").does_not_say("second line");
    assert_eq!(broken.received().len(), 2);
    assert_eq!(
        Telemetry::of_folder(&sandbox.path("rankspan-7")).outline(),
        busy.telemetry().outline()
    );
}

#[test]
fn a_partial_rejection_is_counted_and_not_sent_again() {
    let receiver = Receiver::answering(|_| {
        (200, r#"{"partialSuccess":{"rejectedSpans":"5","errorMessage":"too long"}}"#.into())
    });
    let options = format!("--protocol http/json --traces-endpoint {}", receiver.url);
    Finished::of(&mut import(&Sandbox::new(), &options))
        .expect_code(1)
        .says("5 spans rejected")
        .says("too long");
    assert_eq!(receiver.received().len(), 1);
}

#[test]
fn what_cannot_be_delivered_is_kept_and_send_delivers_it_unchanged() {
    for protocol in ["grpc", "http/protobuf"] {
        let (sandbox, receiver) = (Sandbox::new(), Receiver::accepting());
        let address = format!("http://{}", free_address());
        let down = format!("--protocol {protocol} --endpoint {address}");
        Finished::of(&mut import(&sandbox, &down))
            .expect_code(1)
            .says("Connection refused")
            .says(&format!("rankspan send --endpoint {address}"));
        let kept = Telemetry::of_folder(&sandbox.path("rankspan-7"));
        assert_eq!(kept.count("GET_LOCAL"), 48);
        Finished::of(&mut sandbox.rankspan(&format!("send rankspan-7 {}", receiver.options())))
            .expect_code(0);
        let sent = receiver.telemetry();
        assert_eq!(
            format!("{:?}{:?}", sent.spans, sent.points),
            format!("{:?}{:?}", kept.spans, kept.points)
        );
    }
}

#[test]
fn send_reads_gzip_and_succeeds_only_when_all_was_delivered() {
    let (sandbox, receiver) = (Sandbox::new(), Receiver::accepting());
    let (stored, _) = sandbox.import("", &example_traces());
    let requests = crate::support::folder::requests(&sandbox.path("out0"));
    let lines = String::from_iter(requests.iter().map(|request| format!("{request}\n")));
    sandbox.write(
        "saved/node1/all.jsonl.gz",
        gzip(format!("\u{feff}{}", lines.replace('\n', "\r\n")).as_bytes()),
    );
    let send =
        |options: &str| Finished::of(&mut sandbox.rankspan(&format!("send saved {options}")));
    send(&receiver.options()).expect_code(0);
    assert_eq!(receiver.telemetry().outline(), stored.outline());

    send("").expect_code(2).says("--endpoint");
    send(&format!("--traces-endpoint {}/other", receiver.url))
        .expect_code(1)
        .says("add --metrics-endpoint");
    sandbox.write("saved/torn.jsonl", &lines[..500]);
    send(&receiver.options()).expect_code(1).says("line 1 of saved/torn.jsonl: it is cut short");
    sandbox.write(
        "saved/torn.jsonl",
        lines.replace(
            r#""rankspan.format","value":{"intValue":"2"}"#,
            r#""rankspan.format","value":{"intValue":"3"}"#,
        ),
    );
    send(&receiver.options()).expect_code(1).says("it has format 3");
}

#[test]
fn send_with_a_new_start_delivers_what_comes_before_the_cut_in_a_gzip_file() {
    let (sandbox, receiver) = (Sandbox::new(), Receiver::accepting());
    let (stored, _) = sandbox.import("", &example_traces());
    let requests = crate::support::folder::requests(&sandbox.path("out0"));
    let mut file = gzip(String::from_iter(requests.iter().map(|it| format!("{it}\n"))).as_bytes());
    file.extend(&gzip(b"{}\n")[..12]);
    sandbox.write("saved/all.jsonl.gz", file);
    let mut send = sandbox.rankspan(&format!("send saved --start now {}", receiver.options()));
    Finished::of(&mut send).expect_code(1).says("it is cut short");
    assert_eq!(receiver.telemetry().spans.len(), stored.spans.len());
}

#[test]
fn a_folder_that_cannot_be_written_is_an_error_that_counts_the_loss() {
    let sandbox = Sandbox::new();
    sandbox.write("file", "");
    Finished::of(&mut import(&sandbox, "--out file/out"))
        .expect_code(1)
        .says("cannot write in file/out")
        .says("spans lost");
}

/// Each kind of HTTP client that rankspan has, aimed at `url`. The sandbox is a [`steady`] one.
fn clients(sandbox: &Sandbox, url: &str) -> [Command; 5] {
    Finished::of(&mut import(sandbox, "--out saved")).expect_code(0);
    let mut program = sandbox.command(example_program("layered"));
    program.arg("mixed");
    let commands = ["run --job 8 -- ./app 3", "send saved", "doctor"];
    let [run, send, doctor] = commands.map(|words| sandbox.rankspan(words));
    [run, import(sandbox, ""), send, doctor, program].map(|mut command| {
        command.env("OTEL_EXPORTER_OTLP_ENDPOINT", url);
        command
    })
}

#[test]
fn a_proxy_gets_no_request_for_a_loopback_endpoint_but_those_for_other_hosts() {
    let (sandbox, receiver, proxy) = (steady(), Receiver::accepting(), Receiver::accepting());
    let url = receiver.url.replace("127.0.0.1", "localhost");
    for mut client in clients(&sandbox, &url) {
        let before = receiver.received().len();
        Finished::of(client.env("http_proxy", &proxy.url).env("ALL_PROXY", &proxy.url));
        assert!(receiver.received().len() >= before + 2, "{client:?}");
    }
    let mut run = sandbox.rankspan(&format!("run --sampling-endpoint {} -- ./app", receiver.url));
    let job = Job::start(run.env("http_proxy", &proxy.url));
    let is_poll = |request: &Received| request.path.contains("/sampling");
    eventually("a request for a strategy", || {
        [&receiver, &proxy].iter().any(|server| server.received().iter().any(is_poll)).then_some(())
    });
    job.stop(&sandbox);
    assert_eq!(proxy.received().len(), 0);

    // Only the proxy would look this name up.
    let mut import = import(&sandbox, "--endpoint http://collector.invalid");
    Finished::of(import.env("http_proxy", &proxy.url)).expect_code(0);
    assert_eq!(proxy.received().len(), 2);
}

#[test]
fn a_web_page_or_a_redirect_is_no_delivery_and_the_data_is_kept() {
    let page = "<html>Please sign in</html>";
    for (status, header, body) in [
        (200, "content-type: Text/HTML; charset=utf-8", page),
        (200, "content-type: text/html", ""),
        (200, "content-type: application/json", page),
        (200, "content-type: application/x-protobuf", page),
        (202, "content-type: text/plain", "Please sign in"),
        (302, "location: /login", ""),
    ] {
        let sandbox = steady();
        let site = Receiver::answering_with(header, move |_| (status, body.into()));
        let [run, import, send, doctor, program] =
            clients(&sandbox, &site.url).map(|mut client| Finished::of(&mut client));
        assert!(doctor.expect_code(1).stdout.contains("a login page"));
        let others = [(run, 0), (import, 1), (send, 1), (program, 0)];
        for finished in others.map(|(finished, code)| finished.expect_code(code)) {
            finished.says("a login page").says("spans not delivered").does_not_say("sent to");
        }
        let kept = Telemetry::of_folder(&sandbox.path("rankspan-8"));
        assert_eq!((kept.count("work"), kept.named("work").len()), (3, 3));
        assert!(site.received().iter().all(|request| request.path.starts_with("/v1/")));
    }
}
