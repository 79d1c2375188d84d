//! Sampling, masks and levels, and the three places that an option can come from.

use crate::gasnet::trace;
use crate::support::{Finished, Sandbox, Telemetry, example_traces};
use std::collections::BTreeSet;

fn classes(telemetry: &Telemetry) -> String {
    BTreeSet::from_iter(telemetry.calls().iter().map(|span| span.get("hpc.class").unwrap()))
        .into_iter()
        .collect()
}

#[test]
fn masks_and_levels_choose_spans_and_leave_counts_and_steps() {
    let import = |options| Sandbox::new().import(options, &example_traces()).0;
    let all = import("");
    for (options, expected) in [
        ("--mask put,GET", "GP"),
        ("--mask -am,-gasnet:sb", "GP"),
        ("--level terse", "BGPS"),
        ("--mask -all", ""),
    ] {
        let telemetry = import(options);
        assert_eq!(classes(&telemetry), expected, "{options}");
        assert_eq!(
            (telemetry.counters(), telemetry.steps().len()),
            (all.counters(), 13),
            "{options}"
        );
    }
    let counted = import("--stats-mask put");
    assert_eq!((counted.outline(), counted.total("hpc.operations", "")), (all.outline(), 48.0));
    let off = import("--sample off");
    assert_eq!((off.spans.len(), off.counters()), (0, all.counters()));
}

#[test]
fn a_ratio_keeps_whole_steps_and_states_its_threshold() {
    let step = |n| {
        format!(
            "{n}.1 (P) PUT: sz =      8,  peer = TM0:0\n{n}.2 (B) BARRIER_WAIT: waittime = 5.000us\n"
        )
    };
    let (sandbox, body) = (Sandbox::new(), String::from_iter((0..1_000).map(step)));
    let paths =
        [0, 1, 2].map(|rank| sandbox.write(&format!("trace.{rank}"), trace(rank, 3, &body)));
    let (telemetry, _) = sandbox.import("--sample 0.25", &paths);
    telemetry.assert_whole_traces();
    assert!((160..340).contains(&telemetry.steps().len()), "{}", telemetry.steps().len());
    for step in telemetry.steps() {
        let spans = telemetry.in_trace_of(step);
        assert!(
            spans.len() == 10
                && spans.iter().all(|span| span.state == "ot=th:c")
                && step.trace[18..] >= *"c"
        );
    }
    assert_eq!(telemetry.count("PUT"), 3_000);
    // A recording of this length also has points along the way, for rates.
    assert!(BTreeSet::from_iter(telemetry.points.iter().map(|point| point.time)).len() > 50);
}

#[test]
fn a_flag_beats_a_variable_which_beats_the_file() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "rankspan.toml",
        "\u{feff}# mine\r\nmask = [\"put\", \"get\"]\r\nsample = 1\r\nstats_mask = \"all\"\r\n",
    );
    let with = |flags: &str, variable: &str| {
        classes(
            &sandbox
                .export(&format!("import {flags}"), |command| {
                    command.args(example_traces()).env("RANKSPAN_MASK", variable)
                })
                .0,
        )
    };
    assert_eq!([with("", ""), with("", "sync"), with("--mask am", "sync")], ["GP", "S", "A"]);
}

#[test]
fn a_bad_setting_is_wrong_usage_and_says_where_it_stands() {
    let sandbox = Sandbox::new();
    let refuse =
        |words: &str| Finished::of(sandbox.rankspan(words).args(example_traces())).expect_code(2);
    refuse("import --sample 2").says("a ratio from 0 to 1");
    refuse("import --mask puts").says("p2p, get, put");
    refuse("import --endpoint collector").says("http://collector:4318");
    refuse("import --start soon").says("use `now`");
    Finished::of(sandbox.rankspan("import x").env("RANKSPAN_LEVEL", "loud"))
        .expect_code(2)
        .says("variable RANKSPAN_LEVEL");
    for (content, words) in [
        ("level = 'loud'", "`level` in rankspan.toml"),
        ("smaple = 1", "unknown key `smaple`"),
        ("\nmask = put", "line 2 of"),
    ] {
        sandbox.write("rankspan.toml", content);
        refuse("import").says(words);
    }
}

#[test]
fn the_default_folder_is_named_after_the_job_and_stays_in_place() {
    let sandbox = Sandbox::new();
    Finished::of(sandbox.rankspan("import --job ../7").args(example_traces())).expect_code(0);
    assert_eq!(
        Telemetry::of_folder(&sandbox.path("rankspan-.._7")).spans[0].resource["hpc.job.id"],
        "../7"
    );
}

#[test]
fn a_launch_under_env_reports_a_bad_settings_file_and_uses_what_is_good_in_it() {
    for (content, words, folder) in [
        ("smaple = 1\nout = 'mine'", "unknown key `smaple`", "work/mine"),
        ("out = mine", "line 1 of rankspan.toml", "work/rankspan-7"),
    ] {
        let sandbox = crate::support::job::steady();
        sandbox.write("work/rankspan.toml", content);
        let line = r#"eval "$($0 env --job 7)" && cd work && ../app 3"#;
        Finished::of(sandbox.command("sh").args(["-c", line, env!("CARGO_BIN_EXE_rankspan")]))
            .expect_code(0)
            .says_once(words);
        assert_eq!(Telemetry::of_folder(&sandbox.path(folder)).count("work"), 3);
    }
}
