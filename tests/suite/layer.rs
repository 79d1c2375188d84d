//! Rust programs that use the layer, with an agent and without.

use crate::support::receiver::Receiver;
use crate::support::{Finished, Sandbox, Telemetry, example_program, repository};
use std::collections::BTreeSet;

fn under_agent(options: &str, arguments: &[&str]) -> (Telemetry, Finished) {
    Sandbox::new().export(&format!("run --sample all {options}"), |run| {
        run.arg("--").arg(example_program("layered")).args(arguments)
    })
}

fn in_process(program: &str, variables: &[(&str, &str)]) -> Telemetry {
    let (sandbox, receiver) = (Sandbox::new(), Receiver::accepting());
    let mut command = sandbox.command(example_program("layered"));
    command
        .env("OTEL_EXPORTER_OTLP_ENDPOINT", &receiver.url)
        .env("OTEL_EXPORTER_OTLP_PROTOCOL", "http/json");
    assert_eq!(
        Finished::of(command.arg(program).envs(variables.iter().copied())).expect_code(0).stderr,
        ""
    );
    receiver.telemetry()
}

#[test]
fn spans_and_events_become_operations_within_steps() {
    let (telemetry, _) = under_agent("", &["mixed"]);
    telemetry.assert_whole_traces();
    let keys =
        "hpc.runtime.name hpc.category hpc.class hpc.peer.rank hpc.tag hpc.bytes code.file.path";
    let last = |name: &str| *telemetry.named(name).last().unwrap();
    assert_eq!(last("PUT_NB").show(keys), "gasnet put P 1 - 512 app.c");
    assert_eq!(last("MPID_Send").show(keys), "mpich p2p PT2PT 1 7 200 -");
    assert_eq!(last("upc_memget").show(keys), "upc get GASP_UPC_MEMGET - - 64 -");
    assert_eq!(last("iteration").show(keys), "app user - - - - tests/programs/layered.rs");
    assert_eq!(last("iteration").show("iteration residual label"), "2 0.5 é<b>");
    let source = std::fs::read_to_string(repository().join("tests/programs/layered.rs")).unwrap();
    let line: usize = last("iteration").get("code.line.number").unwrap().parse().unwrap();
    assert!(source.lines().nth(line - 1).unwrap().contains("info_span!"));

    // The verbose span between these two is counted, but hidden.
    assert_eq!((telemetry.count("MPIDI_inner"), telemetry.named("MPIDI_inner").len()), (3, 0));
    let parents = ["upc_memget", "MPID_Send", "PUT_NB", "iteration"]
        .map(|name| telemetry.parent_name(last(name)));
    assert_eq!(parents, ["MPID_Send", "iteration", "iteration", "rank 0"]);
    assert_eq!(
        Vec::from_iter(telemetry.steps().iter().map(|step| telemetry.in_trace_of(step).len())),
        [6, 6, 6, 3]
    );

    let failed = telemetry.only("load");
    assert!(failed.failed && failed.get("cells").unwrap().len() < 1_100);
    assert_eq!((failed.show("file rank error.type"), failed.rank()), ("grid 5 _OTHER".into(), 0));
    assert_eq!(telemetry.total("hpc.operation.io", "network.io.direction=receive"), 3.0 * 64.0);
}

#[test]
fn one_program_gives_the_same_with_an_agent_and_without() {
    let ((with, _), without) = (under_agent("", &["mixed"]), in_process("mixed", &[]));
    assert_eq!(without.outline(), with.outline());
    assert_eq!(without.counters(), with.counters());
    let families = |telemetry: &Telemetry| {
        let parent = |id: &str| {
            telemetry.calls().iter().find(|span| span.id == id).map(|span| span.name.clone())
        };
        Vec::from_iter(telemetry.calls().iter().map(|span| {
            (parent(&span.parent), span.failed, Vec::from_iter(span.resource.keys().cloned()))
        }))
    };
    assert_eq!(families(&without), families(&with));
    let series = |telemetry: &Telemetry| {
        let lasting = |(key, value): (&String, &String)| {
            (key.clone(), (!key.ends_with(".id")).then(|| value.clone()))
        };
        let agents_own = [
            "hpc.steps",
            "hpc.time",
            "hpc.cpu.",
            "hpc.finding.",
            "hpc.job.",
            "hpc.memory.",
            "hpc.io",
            "hpc.worker",
            "process.",
            "rankspan.",
        ];
        let points = telemetry
            .points
            .iter()
            .filter(|point| !agents_own.iter().any(|name| point.metric.starts_with(name)));
        BTreeSet::from_iter(points.map(|point| {
            (point.metric.clone(), Vec::from_iter(point.attributes.iter().map(lasting)))
        }))
    };
    assert_eq!(series(&without), series(&with));
    assert_eq!(
        without.total("hpc.operation.duration", ""),
        with.total("hpc.operation.duration", "")
    );
}

#[test]
fn without_an_agent_the_applications_own_trace_is_kept() {
    let inherited = [("TRACEPARENT", "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01")];
    let telemetry = in_process("mixed", &inherited);
    assert!(telemetry.spans.iter().all(|span| span.trace == "0af7651916cd43dd8448eb211c80319c"));
    assert_eq!(telemetry.only("load").parent, "b7ad6b7169203331");
    assert_eq!(in_process("in-context", &inherited).only("inside").parent, "0000000000000def");
}

#[test]
fn with_neither_agent_nor_endpoint_the_program_runs_and_is_told() {
    let sandbox = Sandbox::new();
    Finished::of(sandbox.command(example_program("layered")).arg("mixed"))
        .expect_code(0)
        .says("OTEL_EXPORTER_OTLP_ENDPOINT");
}

#[test]
fn it_composes_with_other_layers_in_either_order() {
    let expected = r#"own span MPID_Send {"hpc.bytes": "200", "hpc.category": "p2p", "hpc.class": "PT2PT", "hpc.peer.rank": "1""#;
    for program in ["composed-first", "composed-last"] {
        let sandbox = Sandbox::new();
        let alone =
            Finished::of(sandbox.command(example_program("layered")).arg(program)).expect_code(0);
        let (telemetry, finished) = under_agent("--mask -am", &[program]);
        assert_eq!((telemetry.count("MPID_Send"), telemetry.count("upc_memget")), (3, 0));
        for stdout in [alone.stdout, finished.stdout] {
            assert!(
                stdout.contains(expected) && stdout.contains("a log line is no operation"),
                "{stdout}"
            );
        }
    }
}

#[test]
fn a_span_may_cross_awaits_and_threads() {
    for telemetry in [under_agent("", &["moving"]).0, in_process("moving", &[])] {
        let (task, meanwhile) = (telemetry.only("task"), telemetry.only("meanwhile"));
        assert_eq!(
            ["before", "after", "adopted"].map(|name| &telemetry.only(name).parent),
            [&task.id; 3]
        );
        assert!(
            meanwhile.parent != task.id && task.start < meanwhile.start && meanwhile.end < task.end
        );
        assert_eq!((task.get("state"), telemetry.count("task")), (Some("done"), 1));
        assert_ne!(
            telemetry.only("after").get("thread.id").unwrap(),
            task.get("thread.id").unwrap()
        );
        // While it was suspended, the time was not its own.
        let own_ns = telemetry.total("hpc.operation.time", "hpc.operation.name=task") * 1e9;
        assert!(
            own_ns < ((task.end - task.start) - (meanwhile.end - meanwhile.start)) as f64 + 1e5
        );
    }
}

#[test]
fn replayed_events_keep_their_ranks_and_times() {
    let (telemetry, _) = under_agent("", &["replay"]);
    let found = telemetry.calls().into_iter().map(|span| (span.rank(), span.start, span.end));
    assert_eq!(
        Vec::from_iter(found),
        [(4, 1_000_000_000, 1_000_000_500), (6, 2_000_000_000, 2_000_000_500)]
    );
    assert_eq!(telemetry.total("hpc.operations", "hpc.rank=6"), 1.0);
}

#[test]
fn every_class_in_the_documented_table_gets_its_category() {
    let page = std::fs::read_to_string(repository().join("docs/categories.md")).unwrap();
    let (mut target, mut rows) = ("", Vec::new());
    for line in page.lines() {
        target =
            line.strip_prefix("## ").map_or(target, |heading| heading.split('`').nth(1).unwrap());
        if let Some((category, classes)) =
            line.strip_prefix("| `").and_then(|row| row.split_once("` | "))
        {
            rows.extend(
                classes
                    .split('`')
                    .skip(1)
                    .step_by(2)
                    .map(|class| (format!("{target}:{class}"), category)),
            );
        }
    }
    rows.push(("io:checkpoint".into(), "io"));
    assert!(rows.len() > 250 && rows.contains(&("gasnet:R".into(), "atomic")));
    let arguments: Vec<_> =
        ["classes"].into_iter().chain(rows.iter().map(|(argument, _)| argument.as_str())).collect();
    let (telemetry, _) = under_agent("", &arguments);
    let found: Vec<_> =
        telemetry.calls().iter().map(|span| span.get("hpc.category").unwrap()).collect();
    assert_eq!(found, Vec::from_iter(rows.iter().map(|(_, category)| *category)));
}

#[test]
fn the_layer_alone_needs_none_of_the_heavy_crates() {
    let mut tree = std::process::Command::new(env!("CARGO"));
    tree.current_dir(repository())
        .args("tree --offline --no-default-features --edges normal,build --prefix none".split(' '));
    let crates = Finished::of(&mut tree).expect_code(0).stdout;
    assert!(
        crates.contains("tracing-subscriber")
            && ["tonic", "tokio", "clap"].iter().all(|name| !crates.contains(name)),
        "{crates}"
    );
}
