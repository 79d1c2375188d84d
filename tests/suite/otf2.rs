//! OTF2 archives: those of EZTrace, checked against `otf2-print`, and one with all that Score-P records.

use crate::support::mpi::{Mpi, under_both};
use crate::support::{Finished, Sandbox, Span, Telemetry, repository};
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::path::PathBuf;

under_both! {
    an_archive_of_eztrace_has_the_calls_that_otf2_print_shows,
}

fn program(name: &str) -> PathBuf {
    repository().join("tests/programs/otf2").join(name)
}

fn output(sandbox: &Sandbox, words: &str) -> String {
    let (program, arguments) = words.split_once(' ').unwrap();
    Finished::of(sandbox.command(program).args(arguments.split(' '))).expect_code(0).stdout
}

/// A sandbox with the archive `ring/ring.otf2`, which `writer.c` describes.
fn ring(steps: u32) -> Sandbox {
    let sandbox = Sandbox::new();
    let library = output(&sandbox, "pkg-config --cflags --libs otf2");
    let mut compile = sandbox.command("gcc");
    compile.args(["-Wall", "-Wextra", "-Werror", "-o", "writer"]).arg(program("writer.c"));
    Finished::of(compile.args(library.split_whitespace())).expect_code(0);
    output(&sandbox, &format!("./writer ring {steps}"));
    sandbox
}

fn try_import(sandbox: &Sandbox, words: &str) -> (Telemetry, Finished) {
    sandbox.try_export(&format!("import {words}"), |command| command)
}

fn refusal(sandbox: &Sandbox, words: &str) -> Finished {
    let finished = Finished::of(&mut sandbox.rankspan(&format!("import {words}"))).expect_code(1);
    assert_eq!(finished.stderr.lines().count(), 1, "{}", finished.stderr);
    finished
}

fn first_finding(sandbox: &Sandbox) -> Value {
    let report = Finished::of(&mut sandbox.rankspan("report --json out0")).expect_code(0);
    serde_json::from_str::<Value>(&report.stdout).unwrap()["findings"][0].take()
}

fn operations_of_rank(telemetry: &Telemetry, name: &str, rank: u32) -> u64 {
    telemetry.total("hpc.operations", &format!("hpc.operation.name={name} hpc.rank={rank}")) as u64
}

/// The text between `before` and `after` in a line of `otf2-print`.
fn field<'a>(line: &'a str, before: &str, after: char) -> &'a str {
    line.split_once(before).unwrap().1.split(after).next().unwrap()
}

fn an_archive_of_eztrace_has_the_calls_that_otf2_print_shows(mpi: Mpi) {
    let (sandbox, plugin) = (Sandbox::new(), if mpi == Mpi::Mpich { "mpich" } else { "openmpi" });
    mpi.compile(&sandbox, &program("traced.c"), "-pthread");
    let mut job = sandbox.command("env");
    Finished::of(mpi.launch(&mut job, &format!("-n 4 eztrace -t {plugin} ./app"))).expect_code(0);
    let (telemetry, finished) = sandbox.import("", &["app_trace".into()]);
    telemetry.assert_whole_traces();

    let printed = output(&sandbox, "otf2-print --show-all app_trace/eztrace_log.otf2");
    let records = |kind: &'static str| {
        printed.lines().filter(move |line| line.split(' ').next() == Some(kind))
    };
    let location = |line: &str| line.split_whitespace().nth(1).unwrap().to_owned();
    let rank_of = |line| (location(line), field(line, "Group: \"P#", '"').parse::<u32>().unwrap());
    let ranks = BTreeMap::from_iter(records("LOCATION").map(rank_of));
    let mut expected = BTreeMap::<_, u64>::new();
    for line in records("ENTER") {
        *expected.entry((field(line, "Region: \"", '"'), ranks[&location(line)])).or_default() += 1;
    }
    expected.retain(|(name, _), _| !["Working", "EZTrace finalize"].contains(name));
    let mut spans = BTreeMap::new();
    for span in telemetry.calls() {
        *spans.entry((&*span.name, span.rank())).or_default() += 1;
    }
    assert_eq!((&spans, spans[&("MPI_Recv", 1)]), (&expected, 40));
    for ((name, rank), count) in expected {
        assert_eq!(operations_of_rank(&telemetry, name, rank), count, "{name} on {rank}");
    }
    for (kinds, direction) in
        [(&["MPI_SEND", "MPI_ISEND"][..], "transmit"), (&["MPI_RECV"], "receive")]
    {
        let messages =
            kinds.iter().flat_map(|kind| records(kind)).filter(|it| it.contains("(\"P#"));
        let bytes = messages.map(|line| field(line, "Length: ", ',').parse::<f64>().unwrap());
        let filter = format!("network.io.direction={direction}");
        assert_eq!(telemetry.total("hpc.peer.io", &filter), bytes.sum::<f64>());
    }
    finished.says(&format!("no size or link: {}", records("MPI_IRECV_REQUEST").count()));

    // Only the barrier of a half ends no step. Only the receives with the tag `MIXED` have no link.
    let steps = telemetry.steps();
    assert_eq!(steps.iter().filter(|step| step.name == "step to MPI_Allreduce").count(), 10);
    assert!(steps.len() <= 11);
    assert_eq!(
        telemetry.calls().iter().map(|span| span.links.len()).sum::<usize>(),
        10 * (4 + 2 + 2)
    );
    for receive in telemetry.named("MPI_Recv") {
        let (tag, rank) = (receive.get("hpc.tag").unwrap(), receive.rank());
        assert_eq!(receive.links.len(), usize::from(tag != "4"));
        for send in receive.links.iter().map(|(id, _)| telemetry.by_id(id)) {
            let message = "hpc.tag hpc.bytes hpc.comm.name";
            assert_eq!((&send.trace, send.show(message)), (&receive.trace, receive.show(message)));
            assert_eq!(send.show("hpc.peer.rank"), rank.to_string());
            assert_eq!(receive.show("hpc.peer.rank"), send.rank().to_string());
        }
        assert!(tag != "2" || receive.show("hpc.peer.rank") == (rank + 2).to_string());
        assert_eq!(tag == "3", receive.get("thread.id").is_some_and(|thread| thread != "0"));
    }
    assert_eq!(telemetry.named("MPI_Bcast")[0].show("hpc.peer.rank hpc.bytes"), "1 24");
    assert_eq!(telemetry.calls()[0].resource["service.name"], "app");
    assert_eq!(first_finding(&sandbox)["ranks"], json!([2]));
}

#[test]
#[ignore = "needs the OTF2 library"]
fn regions_have_their_lines_threads_and_steps_and_receives_their_sends() {
    let sandbox = ring(20);
    let (telemetry, finished) = sandbox.import("--format otf2", &["ring/ring.otf2".into()]);
    telemetry.assert_whole_traces();
    finished.says("not imported: 80 of threads, tasks and locks").does_not_say("no date");

    let place = "hpc.runtime.name hpc.class code.file.path code.line.number";
    assert_eq!(telemetry.named("relax")[0].show(place), "app compiler /src/ring.c 20");
    assert_eq!(telemetry.named("MPI_Wait")[0].show(place), "mpi - - -");
    let main = telemetry.named("main")[3];
    assert_eq!((main.start, main.end - main.start), (1_714_996_800_000_000_000, 20_200_000));
    assert_eq!([&main.resource["host.name"], &main.resource["service.name"]], ["node07", "ring"]);
    assert_eq!(telemetry.steps().len(), 21);
    for step in &telemetry.steps()[..20] {
        let spans = telemetry.in_trace_of(step);
        let named = |name: &'static str| spans.iter().filter(move |span| span.name == name);
        assert!(step.end - step.start <= 1_004_000, "{step:?}");
        assert_eq!(named("!$omp parallel").filter(|it| it.show("thread.id") == "1").count(), 4);
        assert_eq!(
            named("MPI_Allreduce").filter(|it| telemetry.parent_name(it) == "advance").count(),
            4
        );
    }

    let senders = |receive: &Span| {
        let send = |(id, _): &(String, _)| telemetry.by_id(id);
        let sends =
            receive.links.iter().map(send).inspect(|it| assert_eq!(it.trace, receive.trace));
        let mut sends = Vec::from_iter(sends.map(|it| (it.rank(), it.show("hpc.bytes"))));
        sends.sort();
        sends
    };
    for span in telemetry.calls() {
        let (left, partner) = ((span.rank() + 3) % 4, span.rank() ^ 2);
        let expected = match &*span.name {
            "MPI_Wait" => vec![(left, "24".into())],
            "MPI_Waitall" => vec![(left, "16".into()), (left, "8".into())],
            "MPI_Sendrecv" => vec![(partner, (100 + partner).to_string())],
            _ => Vec::new(),
        };
        assert_eq!(senders(span), expected, "{span:?}");
    }
    assert_eq!(telemetry.named("MPI_Waitall")[0].show("hpc.bytes"), "24");
    let received = telemetry.total("hpc.operation.io", "hpc.operation.name=MPI_Waitall");
    assert_eq!(received, 4.0 * 20.0 * 24.0);

    // With even work, `relax` would take 390 µs of a step and not 960.
    let finding = first_finding(&sandbox);
    assert_eq!((&finding["kind"], &finding["ranks"]), (&json!("late_rank"), &json!([2])));
    assert!((finding["gain_seconds"].as_f64().unwrap() - 20.0 * 570e-6).abs() < 1e-4, "{finding}");

    let (moved, _) = sandbox.import("--start 2030-01-01T00:00:00Z", &["ring".into()]);
    assert_eq!(moved.named("main")[0].start, 1_893_456_000_000_000_000);
}

#[test]
#[ignore = "needs the OTF2 library"]
fn a_missing_part_is_named_and_the_other_ranks_are_imported() {
    let sandbox = ring(5);
    let without = |file: &str, check: &dyn Fn()| {
        std::fs::rename(sandbox.path(file), sandbox.path("aside")).unwrap();
        check();
        std::fs::rename(sandbox.path("aside"), sandbox.path(file)).unwrap();
    };
    for file in ["ring/ring/1.evt", "ring/ring/1.def"] {
        without(file, &|| {
            let (telemetry, finished) = try_import(&sandbox, "ring");
            finished
                .expect_code(1)
                .says(&format!("of rank 1 were not imported: {file} is missing"));
            assert_eq!(
                [0, 1, 2, 3].map(|it| operations_of_rank(&telemetry, "relax", it)),
                [5, 0, 5, 5]
            );
        });
    }
    let causes = [
        ("ring/ring.def", "ring/ring.def is missing; an archive is"),
        ("ring/ring", "ring/ring/0.evt is missing; an archive is"),
        ("ring/ring.otf2", "anchor file ring/ring.otf2 is missing"),
    ];
    for (file, cause) in causes {
        without(file, &|| _ = refusal(&sandbox, "ring").says(cause));
    }
}

#[test]
#[ignore = "needs the OTF2 library"]
fn what_is_not_one_finished_archive_is_refused_with_the_fix() {
    let sandbox = ring(1);
    output(&sandbox, "cp -r ring copy");
    output(&sandbox, "cp ring/ring.otf2 renamed");
    for part in ["ring/ring", "ring/ring/0.evt", "ring/ring.def"] {
        refusal(&sandbox, part).says("import its anchor file").says("ring/ring.otf2");
    }
    refusal(&sandbox, "ring copy").says("copy/ring.otf2 is a second OTF2 archive");
    refusal(&sandbox, "renamed").says("cannot be piped, compressed or renamed");
    sandbox.write("copy/ring.otf2", "<html>");
    refusal(&sandbox, "copy").says("copy/ring.otf2 is damaged");
    try_import(&sandbox, "--follow ring").1.expect_code(1).says("leave out --follow");
}

#[test]
fn a_library_that_is_missing_or_is_another_is_named() {
    let sandbox = Sandbox::new();
    sandbox.write("run.otf2", b"\x03BOTF2\0");
    sandbox.write("run.def", [2, 1]);
    for (library, cause) in
        [("./libotf2.so", "must name the OTF2 library"), ("libm.so.6", "needs version 3")]
    {
        let mut import = sandbox.rankspan("import run.otf2");
        Finished::of(import.env("RANKSPAN_OTF2_LIBRARY", library))
            .expect_code(1)
            .says(cause)
            .says(library);
    }
}

/// The library's buffer holds 256 KiB of this archive, and keeps an earlier part behind a short last one.
#[test]
#[ignore = "needs the OTF2 library"]
fn a_cut_file_of_events_gives_those_before_the_cut_and_no_others() {
    let (steps, file) = (4000, "ring/ring/3.evt");
    let sandbox = ring(steps);
    let whole = std::fs::read(sandbox.path(file)).unwrap();
    assert!(whole.len() > 3 << 18);
    for length in [0, 5000, 2 << 18, (2 << 18) + 70_001, whole.len() - 1] {
        sandbox.write(file, &whole[..length]);
        let (telemetry, finished) = sandbox.import("--sample off", &["ring".into()]);
        finished.says("of rank 3 are lost: ring/ring/3.evt is cut short").does_not_say("[OTF2]");
        let expected = f64::from(steps) * length as f64 / whole.len() as f64;
        let found = operations_of_rank(&telemetry, "relax", 3);
        assert!((found as f64 - expected).abs() < 2.0, "{found} in {length} bytes");
        assert_eq!(operations_of_rank(&telemetry, "relax", 2), u64::from(steps));
    }
    sandbox.write("ring/ring.def", &std::fs::read(sandbox.path("ring/ring.def")).unwrap()[..100]);
    refusal(&sandbox, "ring").says("ring/ring.def is cut short");
}

#[test]
#[ignore = "needs the OTF2 library"]
fn a_damaged_file_is_read_or_named_and_the_library_is_never_heard() {
    let (sandbox, mut named) = (ring(10), 0);
    let files = ["ring/ring.otf2", "ring/ring.def", "ring/ring/2.def", "ring/ring/2.evt"];
    for (seed, file) in (0..48).zip(files.into_iter().cycle()) {
        let (whole, mut random) =
            (std::fs::read(sandbox.path(file)).unwrap(), fastrand::Rng::with_seed(seed));
        let mut bytes = whole.clone();
        for _ in 0..random.usize(1..8) {
            bytes[random.usize(7..whole.len() - 2)] = random.u8(..);
        }
        sandbox.write(file, bytes);
        let finished = Finished::of(&mut sandbox.rankspan("import --out out ring"));
        finished.does_not_say("[OTF2]").does_not_say("panicked");
        if !finished.status.success() {
            named += u32::from(finished.expect_code(1).says("ring/ring").stderr.contains(file));
        }
        sandbox.write(file, whole);
    }
    assert!(named >= 24, "{named}");
}

#[test]
#[ignore = "needs the OTF2 library"]
fn a_crash_of_the_library_is_an_error_that_names_the_file() {
    let sandbox = ring(1);
    let library = output(&sandbox, "pkg-config --libs otf2");
    sandbox.write(
        "fault.c",
        "#include <stdlib.h>\nvoid OTF2_EvtReader_ReadEvents(void) { abort(); }\n",
    );
    output(
        &sandbox,
        &format!("gcc -shared -fPIC -o fault.so fault.c -Wl,--no-as-needed {}", library.trim()),
    );
    let mut import = sandbox.rankspan("import --out out ring");
    Finished::of(import.env("RANKSPAN_OTF2_LIBRARY", "./fault.so"))
        .expect_code(1)
        .says("ring/ring/0.evt is damaged (the OTF2 library crashed on it");
}
