//! PICL traces that are written here.

use crate::support::{Finished, Sandbox, Telemetry};

fn import(options: &str, text: &str) -> (Telemetry, Finished) {
    let sandbox = Sandbox::new();
    let (telemetry, finished) =
        sandbox.import(options, &[sandbox.write("trace", format!("{text}\n"))]);
    telemetry.assert_whole_traces();
    (telemetry, finished)
}

/// One call from `start` to `end` microseconds, with the data of its entry and of its exit.
fn call(rank: u32, event: i32, (start, end): (u32, u32), entry: &str, exit: &str) -> String {
    let line = |kind, time: u32, data: &str| {
        let (count, descriptor) =
            (data.split_whitespace().count(), if data.is_empty() { "" } else { " 2 " });
        format!("{kind} {event} {:.6} {rank} 0 {count}{descriptor}{data}\n", f64::from(time) / 1e6)
    };
    line(-3, start, entry) + &line(-4, end, exit)
}

/// As MPICL sorts: time rising, then event and record falling.
fn sorted(text: &str) -> String {
    let mut lines: Vec<_> = text.split_inclusive('\n').collect();
    lines.sort_by_key(|line| {
        let field = |place| {
            (line.split(' ').nth(place).unwrap().parse::<f64>().unwrap() * 1e6).round() as i64
        };
        (field(2), -field(1), -field(0))
    });
    lines.concat()
}

fn shown(telemetry: &Telemetry, keys: &str) -> Vec<String> {
    telemetry.calls().iter().map(|span| format!("{} {}", span.name, span.show(keys))).collect()
}

#[test]
fn messages_are_linked_in_posting_order() {
    let text = [
        call(0, -27, (1, 2), "100 7 1", "1"),
        call(0, -21, (3, 4), "200 7 1 0", ""),
        call(0, -22, (5, 6), "300 8 1", ""),
        call(1, -57, (1, 2), "7 -2", "1"),
        call(1, -57, (3, 4), "-1 0", "2"),
        call(1, -55, (5, 6), "8 0", "300 8 0"),
        call(1, -52, (7, 8), "8 -2", "300 8 0"),
        call(1, -61, (9, 10), "2", "200 7 0"),
        call(1, -58, (11, 12), "1", "100 7 0"),
    ];
    let (telemetry, _) = import("", &sorted(&text.concat()));
    let expected = [
        "MPI_Irecv - 7 -",
        "MPI_Irecv 0 - -",
        "MPI_Probe 0 8 -",
        "MPI_Recv 0 8 300",
        "MPI_Wait 0 7 200",
        "MPI_Test 0 7 100",
    ];
    assert_eq!(shown(&telemetry, "hpc.peer.rank hpc.tag hpc.bytes")[3..], expected);
    let sends = ["MPI_Recv", "MPI_Wait", "MPI_Test"]
        .map(|name| &*telemetry.by_id(&telemetry.only(name).links[0].0).name);
    assert_eq!(sends, ["MPI_Bsend", "MPI_Send", "MPI_Isend"]);
    assert_eq!(telemetry.total("hpc.peer.io", "hpc.rank=1 network.io.direction=receive"), 600.0);
}

#[test]
fn collectives_have_their_bytes_and_only_the_worlds_end_steps() {
    let text = [
        call(1, -785, (1, 2), "-1 0 -1", "64"),
        call(1, -790, (3, 4), "8 2 5", "-1"),
        call(1, -402, (5, 6), "5", ""),
        call(1, -782, (7, 8), "0 -1", "0"),
        call(1, -782, (9, 10), "16 -1", "-1"),
        call(1, -402, (11, 12), "", ""),
    ];
    let (telemetry, _) = import("", &text.concat());
    assert_eq!(
        shown(&telemetry, "hpc.peer.rank hpc.bytes")[..2],
        ["MPI_Bcast 0 64", "MPI_Reduce - 8"]
    );
    assert_eq!(telemetry.total("hpc.operation.io", "network.io.direction=receive"), 64.0);
    assert_eq!(
        Vec::from_iter(telemetry.steps().iter().map(|step| step.end - step.start)),
        [9_000, 2_000]
    );
}

#[test]
fn user_events_labels_marks_and_other_records() {
    let text = r#"-5 4 0 -1 -1 1 1 solve phase
        -6 4 0 -1 -1 1 "%d %d"
        -202 -812 0.0 -1 -1 3 2 0 0 2
        -3 -901 -1e-6 0 0 0
        -3 4 0.000001 0 0 0 2
        -3 -911 0.000002 0 -1 3 "%d %s %s" 9 two words
        -4 -911 0.000003 0 0 0
        -7 4 0.000004 0 0 1 1 halfway
        12 4 0.000005 0 0 2 2 30 40
        -2 9 0.000006 0 0 0
        -4 4 0.5 0 0 0 2
        -3 2 0.6 0 0 0
        -4 3 0.7 0 0 0
        this is no record
        -4 -901 1 0 0 0"#;
    let (telemetry, finished) = import("", text);
    let expected = [
        "solve phase 4 user -",
        "trace message -911 user two words",
        "message 4 user halfway",
        "record 12 4 user 30 40",
        "event 9 9 user -",
        "tracing -901 lifecycle -",
    ];
    assert_eq!(shown(&telemetry, "hpc.class hpc.category picl.data"), expected);
    assert_eq!(telemetry.parent_name(telemetry.only("event 9")), "solve phase");
    assert!((telemetry.total("hpc.compute.time", "") - 1.000_001).abs() < 1e-9);
    finished.says("dropped 2 entries without an exit").says("skipped 1 line");
    assert_eq!(
        shown(&import("--mask picl:9,picl:-901", text).0, "hpc.class"),
        ["event 9 9", "tracing -901"]
    );
}

#[test]
fn statistics_count_only_for_operations_without_records() {
    let text = call(0, -51, (1, 2), "1 0", "8 1 0")
        + "-101 -1 9.0 0 0 2 \"%d%lf\" -21 0.25 -52 4.0 \n-102 -1 9.0 0 0 2 \"%d%d\" -21 30 -52 7 \n-103 -1 9.0 0 0 1 \"%d%d\" -21 900 ";
    let (telemetry, _) = import("", &text);
    assert_eq!([telemetry.count("MPI_Send"), telemetry.count("MPI_Recv")], [30, 1]);
    let of_sends = |metric| telemetry.total(metric, "hpc.operation.name=MPI_Send");
    assert_eq!([of_sends("hpc.operation.io"), of_sends("hpc.operation.time")], [900.0, 0.25]);
}

#[test]
fn an_event_that_a_trace_ends_in_has_error_status() {
    let (telemetry, finished) = import("", "-3 -901 0 0 0 0\n-3 1 1 0 0 0\n-3 -52 2 0 0 2 2 1 1");
    assert_eq!(shown(&telemetry, "error.type"), ["event 1 unfinished", "MPI_Recv unfinished"]);
    finished.says("inside an event on rank 0");
}

#[test]
fn version_one_is_refused_by_that_name() {
    let verbose = "trace_start clock 0 0 node 0 event 4 compstats 0 commstats 0\nsend clock 0 9 node 0 to 1 type 0 lth 4\n";
    for text in ["1 0 0 0 4 0 0\n4 0 25 0 1 0 4\n13 0 80 0\n", verbose] {
        let sandbox = Sandbox::new();
        let path = sandbox.write("old.trf", text);
        Finished::of(sandbox.rankspan("import").arg(path))
            .expect_code(1)
            .says("old.trf is a PICL 1.x trace");
    }
}

/// Many calls of no length, so that most time stamps are ties.
#[test]
fn a_program_reads_the_same_in_its_own_order_sorted_and_in_a_block_for_each_processor() {
    for (seed, rounds) in [(0, 30), (1, 30), (2, 30), (3, 30), (4, 1_500)] {
        let (mut random, mut now) = (fastrand::Rng::with_seed(seed), 0);
        let (mut blocks, mut expected) = ([String::new(), String::new()], [Vec::new(), Vec::new()]);
        for round in 0..rounds {
            let begun = now;
            for rank in 0..2 {
                let mut clock = begun;
                for bytes in 1..5 {
                    let time = (clock, clock + random.u32(..2));
                    clock = time.1;
                    blocks[rank] += &match rank {
                        0 => call(0, -21, time, &format!("{bytes} 3 1"), ""),
                        _ => call(1, -52, time, "3 0", &format!("{bytes} 3 0")),
                    };
                    expected[rank].push((bytes.to_string(), u64::from(time.1 - time.0) * 1_000));
                }
                if round % 10 == 9 {
                    blocks[rank] += &call(rank as u32, -402, (begun + 5, begun + 6), "-1", "");
                }
            }
            now += 7;
        }
        for text in [blocks.concat(), sorted(&blocks.concat())] {
            let (telemetry, _) = import("--mask p2p", &text);
            let calls = telemetry.calls();
            let mut found: Vec<_> =
                calls.iter().map(|span| (span.show("hpc.bytes"), span.end - span.start)).collect();
            let mut wanted = expected.concat();
            found.sort();
            wanted.sort();
            assert!(found == wanted, "seed {seed}");
            let sends: std::collections::HashMap<_, _> =
                calls.iter().map(|span| (&span.id, span)).collect();
            for receive in telemetry.named("MPI_Recv") {
                assert_eq!(sends[&receive.links[0].0].get("hpc.bytes"), receive.get("hpc.bytes"));
            }
        }
    }
}

#[test]
fn a_long_trace_that_is_not_sorted_is_counted_exactly_and_says_how_to_sort_it() {
    let block = |rank| (0..70_000).map(move |time| call(rank, -756, (time, time), "", ""));
    let (telemetry, finished) =
        import("--sample off", &String::from_iter(block(0).chain(block(1))));
    assert_eq!(telemetry.count("MPI_Pack"), 140_000);
    finished.says("sort -s -g -k3,3");
}
