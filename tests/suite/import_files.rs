//! Files as people keep them.

use crate::gasnet::trace;
use crate::mpich::{example_logs, log};
use crate::support::{Finished, Sandbox, example_traces, unix_ns};
use std::io::Write;

fn example() -> Vec<String> {
    example_traces().iter().map(|path| std::fs::read_to_string(path).unwrap()).collect()
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn each_line(text: &str, change: impl Fn(&str) -> Vec<u8>) -> Vec<u8> {
    text.split_inclusive('\n').flat_map(change).collect()
}

#[test]
fn saved_in_any_usual_way_a_trace_gives_the_same_result() {
    type Save = fn(usize, &str) -> Vec<u8>;
    let ways: [(&str, Save); 10] = [
        ("CRLF", |_, text| text.replace('\n', "\r\n").into()),
        ("BOM", |_, text| format!("\u{feff}{text}").into()),
        ("UTF-16", |_, text| {
            format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()
        }),
        ("gzip in two members", |_, text| {
            [gzip(&text.as_bytes()[..999]), gzip(&text.as_bytes()[999..])].concat()
        }),
        ("srun -l", |rank, text| each_line(text, |line| format!(" {rank}: {line}").into())),
        ("mpiexec -l", |rank, text| each_line(text, |line| format!("[{rank}] {line}").into())),
        ("--tag-output", |rank, text| {
            each_line(text, |line| format!("[1,{rank}]<stdout>:{line}").into())
        }),
        ("output between", |_, text| {
            each_line(text, |line| [b"r\xe9sidu \0 7> ok\n", line.as_bytes()].concat())
        }),
        ("output before", |_, text| each_line(text, |line| format!("step 9{line}").into())),
        ("a long preamble", |_, text| {
            ("x".repeat(300_000) + &"\nloading".repeat(30_000) + "\n" + text).into()
        }),
    ];
    let (clean, finished) = Sandbox::new().import("", &example_traces());
    finished.does_not_say("skipped");
    for (way, save) in ways {
        let sandbox = Sandbox::new();
        let paths: Vec<_> = example()
            .iter()
            .enumerate()
            .map(|(rank, text)| sandbox.write(&format!("t{rank}"), save(rank, text)))
            .collect();
        let (telemetry, _) = sandbox.import("", &paths);
        assert_eq!(telemetry.outline(), clean.outline(), "{way}");
        assert_eq!(telemetry.counters(), clean.counters(), "{way}");
    }
}

#[test]
fn one_stream_gives_the_same_as_a_file_for_each_rank() {
    let (sandbox, texts) = (Sandbox::new(), example());
    let (clean, _) = sandbox.import("", &example_traces());
    let mut lines: Vec<_> =
        texts.iter().flat_map(|text| text.split_inclusive('\n').enumerate()).collect();
    lines.sort_by_key(|(number, _)| *number);
    for stream in [texts.concat(), lines.iter().map(|(_, line)| *line).collect()] {
        let input = std::fs::File::open(sandbox.write("job.out", stream)).unwrap();
        let (telemetry, _) = sandbox.export("import - --start now", |command| command.stdin(input));
        telemetry.assert_whole_traces();
        assert_eq!(
            (telemetry.outline(), telemetry.counters()),
            (clean.outline(), clean.counters())
        );
    }
}

#[test]
fn a_folder_may_hold_other_files_and_copies() {
    let (sandbox, texts) = (Sandbox::new(), example());
    texts
        .iter()
        .enumerate()
        .for_each(|(rank, text)| drop(sandbox.write(&format!("job/trace.{rank}"), text)));
    sandbox.write("job/trace.1.gz", gzip(texts[1].as_bytes()));
    sandbox.write(
        "job/notes.txt",
        "It is slow at\n0 0.100000s> (P) PUT: sz =      8,  peer = TM0:1\n",
    );
    sandbox.write("job/core", [0x7f, 0, 0xff, 0xfe].repeat(100_000));
    sandbox.write("job/empty", "");
    sandbox.write("job/older/trace.0", trace(0, 1, "1 (X) AMPOLL"));
    std::os::unix::fs::symlink("nowhere", sandbox.path("job/link")).unwrap();
    let (telemetry, finished) = sandbox.import("", &["job".into(), "job/trace.0".into()]);
    assert_eq!(telemetry.outline(), sandbox.import("", &example_traces()).0.outline());
    finished.says("and 2 more files that are not traces").says("counted once");
}

#[test]
fn skipped_and_torn_lines_are_counted_and_make_no_names() {
    let sandbox = Sandbox::new();
    let text =
        trace(0, 1, "1 (P) PUT_LOCACAL: sz = 8,  peer = TM0:0\n2 (P) PUT: sz = 8,  peer = TMTM0:0")
            + "hello\n0 3.000000s> [ri0 4.000000s> (G) GET: sz = 8,  peer = TM0:0\n";
    let (telemetry, finished) = sandbox.import("", &[sandbox.write("job.out", text)]);
    assert_eq!(
        Vec::from_iter(telemetry.calls().iter().map(|span| span.show("hpc.class code.file.path"))),
        ["G -"]
    );
    finished.says("skipped 3 lines").says("line 3 of");
}

#[test]
fn a_cut_gzip_file_gives_what_it_has_and_says_so() {
    let sandbox = Sandbox::new();
    let packed = gzip(example()[0].as_bytes());
    let (telemetry, finished) =
        sandbox.import("", &[sandbox.write("trace.gz", &packed[..packed.len() / 2])]);
    assert!(telemetry.count("GET_LOCAL") > 0);
    finished.says("trace.gz is cut short");
}

#[test]
fn what_is_no_trace_is_refused_by_name_and_writes_nothing() {
    let sandbox = Sandbox::new();
    sandbox.write("table.csv", "a,b\n1,2\n");
    sandbox.write("other/\u{1b}[2Jname", "text\n");
    sandbox.write("run1", trace(0, 1, "1 (X) AMPOLL"));
    sandbox.write("run2", trace(0, 1, "1 (X) AMPOLL").replace("pid=100", "pid=7"));
    let refuse = |words: &str| {
        Finished::of(&mut sandbox.rankspan(&format!("import --out out {words}"))).expect_code(1)
    };
    refuse("run1 table.csv").says("table.csv is not a trace: expected GASNet lines");
    refuse("other").says("found no trace in other").does_not_say("\u{1b}");
    refuse("missing").says("cannot read missing: No such file");
    refuse("/dev/zero").says("within the first 4 MiB");
    refuse("run1 run2").says("two runs");
    assert!(!sandbox.path("out").exists());
}

#[test]
fn two_thousand_files_open_under_the_usual_limit() {
    let sandbox = Sandbox::new();
    let body = "1 (P) PUT: sz =      8,  peer = TM0:0\n2 (B) BARRIER_WAIT: waittime = 5.000us";
    (0..2_000).for_each(|rank| {
        drop(sandbox.write(&format!("job/trace.{rank}"), trace(rank, 2_000, body)))
    });
    let mut limited = sandbox.command("sh");
    limited.args([
        "-c",
        r#"ulimit -n 1024 && exec "$0" import --out out --stats-mask put job"#,
        env!("CARGO_BIN_EXE_rankspan"),
    ]);
    Finished::of(&mut limited).expect_code(0).says("2,000 ranks, 1 step");
    let telemetry = crate::support::Telemetry::of_folder(&sandbox.path("out"));
    telemetry.assert_whole_traces();
    assert_eq!(
        (telemetry.count("PUT"), telemetry.steps().len()),
        (2_000, 2_000_usize.div_ceil(64))
    );
}

#[test]
fn start_moves_the_recording() {
    let period = |start: &str| {
        let (telemetry, _) = Sandbox::new().import(start, &example_traces());
        let run = telemetry.spans.iter().find(|span| span.name == "run").unwrap();
        assert!(telemetry.spans.iter().all(|span| run.start <= span.start && span.end <= run.end));
        assert!(telemetry.points.iter().all(|point| (run.start..=run.end).contains(&point.time)));
        (run.start, run.end)
    };
    let (before, (recorded_start, recorded_end)) = (unix_ns(), period(""));
    let moved = 1_893_456_000_000_000_000;
    assert_eq!(
        period("--start 2030-01-01T01:00:00+01:00"),
        (moved, moved + recorded_end - recorded_start)
    );
    assert!((before..unix_ns() + 1_000_000_000).contains(&period("--start now").1));
}

const PICL: &str = "-3 -901 0.000000 0 0 0\n-3 -21 0.000010 0 0 3 2 64 5 0\n-4 -21 0.000020 0 0 0\n\
                    -4 -901 0.000030 0 0 0\n";

#[test]
fn every_text_format_gives_the_same_result_with_any_line_end() {
    let logs = example_logs().into_iter().map(|path| std::fs::read_to_string(path).unwrap());
    for texts in [example(), logs.collect(), vec![PICL.into()]] {
        let results = ["\n", "\r", "\r\n"].map(|end| {
            let sandbox = Sandbox::new();
            for (rank, text) in texts.iter().enumerate() {
                let text = text.replacen('\n', "\n\n", 1) + "output\n";
                sandbox.write(&format!("job/{rank}"), text.replace('\n', end));
            }
            let (telemetry, finished) = sandbox.import("", &["job".into()]);
            let skipped = finished.stderr.lines().find(|line| line.contains("skipped"));
            (telemetry.outline(), telemetry.counters(), skipped.map(String::from))
        });
        assert!(!results[0].0.is_empty() && results.iter().all(|result| *result == results[0]));
    }
}

#[test]
fn an_input_that_gives_no_rank_is_a_failure() {
    let sandbox = Sandbox::new();
    sandbox.write("trace", "0 1.000000s> (P) PUT: sz = 8");
    Finished::of(&mut sandbox.rankspan("import trace")).expect_code(1).says("nothing was imported");
}

#[test]
fn what_an_import_repairs_is_counted() {
    let reversed = "end before they start, and were given no duration: 1";
    let gasnet = |body| trace(0, 1, body);
    let mpich = log(0, ">internal_Barrier\n1 a\n<internal_Barrier");
    for (text, words) in [
        (PICL.replace("0.000020", "0.000004"), reversed),
        (mpich.replace("0.000030", "0.000004"), reversed),
        (
            format!("{PICL}-103 -1 0.000030 0 0 1 \"%d%d\" -22 -5\n"),
            "no numbers, and were left out: 1",
        ),
        (
            gasnet("1 (A) AMREQUEST_SHORT_HANDLER: handler execution complete"),
            "and have no duration: 1",
        ),
        (gasnet("1 (P) PUT: sz = 8,  peer = TM0:7"), "not a rank of the job: 1"),
    ] {
        let sandbox = Sandbox::new();
        sandbox.import("", &[sandbox.write("trace", text)]).1.says(words);
    }
}

#[test]
fn an_import_that_runs_out_of_address_space_names_that_cause() {
    let sandbox = Sandbox::new();
    let lines = (0..4_000).map(|rank| format!("{rank} 1.000000s> (P) PUT: sz = 8\n"));
    sandbox.write("trace", String::from_iter(lines));
    let line = r#"ulimit -v 400000 && exec "$0" import --out out trace"#;
    Finished::of(sandbox.command("sh").args(["-c", line, env!("CARGO_BIN_EXE_rankspan")]))
        .expect_code(1)
        .says("there is memory for only")
        .says("raise `ulimit -v`")
        .does_not_say("32768");
}
