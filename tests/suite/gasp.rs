//! The GASP entry points, called by a stand-in for a UPC runtime.

use crate::support::linked::{build, libs, trace};
use crate::support::receiver::Receiver;
use crate::support::{Finished, Sandbox, Span, Telemetry, eventually};
use std::collections::BTreeSet;

fn caller(library: &str, with_adapter: bool) -> Sandbox {
    program("caller.c", library, with_adapter)
}

fn program(name: &str, library: &str, with_adapter: bool) -> Sandbox {
    let sandbox = Sandbox::new();
    let adapter = format!("-I @gasp -x c {}/rankspan_upc.upc -x none", libs(&sandbox, "folder"));
    let adapter = if with_adapter { &adapter } else { "" };
    build(&sandbox, "cc", &format!("{} @gasp/{name} {adapter} -pthread", libs(&sandbox, library)));
    sandbox
}

#[track_caller]
fn assert_ring(telemetry: &Telemetry) {
    telemetry.assert_whole_traces();
    assert_eq!(telemetry.steps().len(), 3);
    for rank in 0..3 {
        let (next, calls) = ((rank + 1) % 3, telemetry.calls());
        let own = calls
            .iter()
            .filter(|span| span.rank() == rank && span.trace == telemetry.steps()[1].trace);
        let keys =
            "hpc.category hpc.peer.rank hpc.bytes hpc.tag upc.relaxed upc.lock.acquired upc.flags";
        let expected = [
            format!("upc_memput put {next} 64 - - - -"),
            format!("upc_get get {next} 4 - true - -"),
            format!("upc_memcpy put {next} 8589934592 - - - -"),
            "upc_all_alloc memory - 300 - - - -".into(),
            format!("upc_lock_attempt lock {next} - - - true -"),
            format!("upc_all_reduce collective {next} 80 - - - 5"),
            "upc_notify barrier - - 5 - - -".into(),
            "upc_wait barrier - - 5 - - -".into(),
        ];
        assert_eq!(
            Vec::from_iter(own.map(|span| format!("{} {}", span.name, span.show(keys)))),
            expected
        );
        let sent = format!("hpc.rank={rank} hpc.peer.rank={next} network.io.direction=transmit");
        assert_eq!(telemetry.total("hpc.peer.io", &sent), 128.0);
    }
    let function = telemetry.named("solve")[2];
    assert_eq!(
        function.show("hpc.runtime.name hpc.class code.file.path code.line.number"),
        "upc GASP_C_FUNC app.upc 7"
    );
    assert_eq!(function.resource["hpc.world.size"], "3");
}

#[test]
fn upc_threads_are_ranks_with_either_library_and_numbering_despite_weak_stubs() {
    for library in ["shared", "static"] {
        let sandbox = caller(library, true);
        for words in ["./app processes", "./app pthreads berkeley"] {
            assert_ring(&trace(&sandbox, words).0);
        }
    }
}

#[test]
fn every_event_of_both_numberings_has_its_arguments() {
    let sandbox = program("events.c", "shared", true);
    let events = include_str!("../programs/gasp/events.c").lines();
    let events = Vec::from_iter(events.filter_map(|line| line.split_once("; // = ")));
    let describe = |span: &Span| {
        let is_argument = |key: &str| {
            key.starts_with("upc.") || ["hpc.bytes", "hpc.peer.rank", "hpc.tag"].contains(&key)
        };
        let arguments = span.attributes.iter().filter(|(key, _)| is_argument(key));
        arguments
            .fold(span.name.clone(), |text, (key, value)| format!("{text} {}={value}", &key[4..]))
    };
    let mut classes = BTreeSet::new();
    for (compiler, words) in ["./app", "./app berkeley"].into_iter().enumerate() {
        let has_number =
            |call: &str| call.split(['(', ',']).nth(1 + compiler).unwrap().trim() != "0";
        let expected = events.iter().filter(|(call, _)| has_number(call)).map(|(_, span)| *span);
        let (telemetry, _) = trace(&sandbox, words);
        let calls = telemetry.calls();
        assert_eq!(Vec::from_iter(calls.iter().copied().map(describe)), Vec::from_iter(expected));
        classes.extend(calls.iter().map(|span| span.show("hpc.class")));
    }
    assert_eq!(classes.len(), 48);
}

#[test]
fn a_plain_link_keeps_the_weak_stubs() {
    let sandbox = Sandbox::new();
    build(
        &sandbox,
        "cc",
        &format!("@gasp/caller.c {}/librankspan.so -pthread", libs(&sandbox, "folder")),
    );
    trace(&sandbox, "./app pthreads").1.says("nothing was traced");
}

#[test]
fn without_the_adapter_contexts_are_threads_and_have_no_peers() {
    let (telemetry, _) = trace(&caller("shared", false), "env RANKSPAN_RANK=4 ./app pthreads");
    let puts = telemetry.named("upc_memput");
    assert_eq!((puts.len(), telemetry.steps().len()), (6, 3));
    assert!(
        puts.iter().all(|put| put.rank() == 4 && put.show("hpc.peer.rank hpc.bytes") == "- 64")
    );
}

#[test]
fn user_events_are_formatted_and_careless_calls_do_no_harm() {
    let (telemetry, finished) = trace(&caller("shared", true), "./app careless");
    finished
        .says("`writes` gets no arguments")
        .says("no tag is left")
        .says("3954 events were left out");
    let models = telemetry
        .named("model")
        .into_iter()
        .map(|span| span.show("hpc.runtime.name gasp.arguments"));
    assert_eq!(Vec::from_iter(models), ["shmem 4", "mpi 3", "caf 2", "titanium 1", "upc 0"]);
    assert_eq!(telemetry.only("outer").show("gasp.arguments"), "i=7 x=2.5 hi 100%");
    assert!(telemetry.only("outer").end <= telemetry.only("inner").end);
    assert_eq!(telemetry.only("long").show("gasp.arguments"), " ".repeat(1024) + "…");
    assert_eq!(telemetry.only("(unnamed)").show("code.file.path code.line.number"), "- -");
    assert_eq!(telemetry.only("gasp_event_77").show("hpc.category hpc.class"), "internal 77");
    assert_eq!((telemetry.count("upc_alloc"), telemetry.named("upc_alloc").len()), (0, 0));
}

#[test]
fn another_compilers_numbers_come_from_a_file() {
    let (sandbox, words) = (caller("shared", true), "env RANKSPAN_GASP_EVENTS=tags ./app pthreads");
    sandbox.write("tags", "# Another compiler\nGASP_UPC_MEMSET 24\n");
    let (telemetry, _) = trace(&sandbox, words);
    assert_eq!((telemetry.count("upc_memset"), telemetry.count("gasp_event_26")), (6, 6));
    sandbox.write("tags", "GASP_UPC_MEMSET = 24\n");
    let (telemetry, finished) = trace(&sandbox, words);
    finished.says("line 1 is not like");
    assert_eq!(telemetry.count("gasp_event_24"), 6);
}

#[test]
fn without_run_a_program_is_silent_or_exports_to_the_standard_endpoint() {
    for (library, how) in [("shared", "processes"), ("static", "pthreads")] {
        let (sandbox, receiver) = (caller(library, true), Receiver::accepting());
        assert_eq!(Finished::of(sandbox.command("./app").arg(how)).expect_code(0).stderr, "");
        let mut app = sandbox.command("./app");
        app.arg(how)
            .env("OTEL_EXPORTER_OTLP_ENDPOINT", &receiver.url)
            .env("OTEL_EXPORTER_OTLP_PROTOCOL", "http/json");
        if library == "static" {
            Finished::of(app.env("PATH", ""))
                .expect_code(0)
                .says("the `rankspan` command does not run here");
            app.env("PATH", libs(&sandbox, "folder"));
        }
        Finished::of(&mut app).expect_code(0);
        eventually("the export", || (receiver.telemetry().count("upc_memput") == 6).then_some(()));
    }
}
