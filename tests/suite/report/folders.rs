//! Which run is read, and folders that are moved, saved again or damaged.

use super::{Report, as_lines, import_example, import_ring, requests, ring, text};
use crate::support::backends::free_address;
use crate::support::mpi::{Mpi, source};
use crate::support::{Finished, Sandbox, Telemetry};
use std::io::Write;

#[test]
fn the_newest_run_is_chosen_unless_one_is_named() {
    let sandbox = Sandbox::new();
    for (job, year) in [("old", 2021), ("new", 2023), ("middle", 2022)] {
        import_example(&sandbox, &format!("--out runs --job {job} --start {year}-01-01T00:00:00Z"));
    }
    let newest = Report::of(&sandbox, "runs");
    assert_eq!((&newest.0["job"], &newest.0["kept_steps"]), (&"new".into(), &13.into()));
    let others = newest.list("other_runs").iter().map(|id| id.as_str().unwrap());
    let jobs = others.map(|id| Report::of(&sandbox, &format!("runs --run {id}")).0["job"].take());
    assert_eq!(Vec::from_iter(jobs), ["middle", "old"]);
    assert!(text(&sandbox, "runs").contains("--run chooses among 2 others"));
    Finished::of(&mut sandbox.rankspan("report runs --run nosuch"))
        .expect_code(1)
        .says("no run `nosuch`")
        .says(newest.0["run"].as_str().unwrap());
}

#[test]
fn order_copies_and_the_way_of_saving_change_nothing() {
    let sandbox = Sandbox::new();
    import_ring(&sandbox, "plain", &ring(130, 12, Some(77)));
    let (expected, mut all) = (Report::of(&sandbox, "plain"), requests(&sandbox.path("plain")));
    assert!(all.len() > 3 && expected.0["late_rank"] == 77);
    fastrand::Rng::with_seed(8).shuffle(&mut all);
    let shuffled = as_lines(&all);
    sandbox.write("windows/all.jsonl", format!("\u{feff}{}", shuffled.replace('\n', "\r\n\r\n")));
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(shuffled.trim_end().as_bytes()).unwrap();
    sandbox.write("packed/deep/all.jsonl.gz", gzip.finish().unwrap());
    sandbox.write("packed/notes.txt", "not read");
    for folders in ["windows", "packed", "plain packed plain"] {
        assert_eq!(Report::of(&sandbox, folders).0, expected.0, "{folders}");
    }
}

#[test]
fn damage_and_missing_signals_are_said_and_the_rest_is_used() {
    let sandbox = Sandbox::new();
    import_example(&sandbox, "--out whole");
    let all = requests(&sandbox.path("whole"));
    let spans = as_lines(all.iter().filter(|request| request.get("resourceSpans").is_some()));
    sandbox.write("torn/all.jsonl", format!("[]\n{}{}", as_lines(&all), &spans[..500]));
    sandbox.write("spans/traces.jsonl", &spans);
    let (torn, spans) = (Report::of(&sandbox, "torn"), Report::of(&sandbox, "spans"));
    torn.finds("unreadable_lines", &["2 lines could not be read", "line 1 of torn/all.jsonl"]);
    spans.finds("no_metrics", &["--out"]).finds("late_rank", &[r#""basis":"sampled""#]);
    assert_eq!([&torn.0["late_rank"], &spans.0["late_rank"]], [2, 2]);
}

#[test]
fn what_is_no_output_folder_is_refused_with_the_reason() {
    let sandbox = Sandbox::new();
    sandbox.write("empty/notes.txt", "");
    sandbox.write("other/log.jsonl", "{\"level\": \"info\"}\n");
    import_example(&sandbox, "--out good");
    let refuse = |words: &str| {
        Finished::of(&mut sandbox.rankspan(&format!("report {words}"))).expect_code(1)
    };
    refuse("missing").says("cannot read missing");
    refuse("empty").says("holds no *.jsonl files");
    refuse("other").says("found no run in other").says("neither spans nor metrics");
    refuse("good --html missing/page.html").says("cannot write missing/page.html");
    refuse("good --against good").says("both are run");
    Finished::of(&mut Sandbox::new().rankspan("report"))
        .expect_code(1)
        .says("name an output folder");
}

#[test]
fn no_number_in_a_folder_makes_any_form_fail() {
    let sandbox = Sandbox::new();
    import_ring(&sandbox, "sound", &ring(3, 6, Some(1)));
    let (sound, mut random) = (requests(&sandbox.path("sound")), fastrand::Rng::with_seed(5));
    fn scramble(value: &mut serde_json::Value, random: &mut fastrand::Rng) {
        if value["key"] == "rankspan.format" {
            return;
        }
        let extremes = ["0", "1", "4294967295", "9223372036854775807"];
        for (key, value) in value.as_object_mut().into_iter().flatten() {
            match key.as_str() {
                _ if random.u8(..12) > 0 => {}
                "intValue" | "asInt" => *value = extremes[random.usize(..4)].into(),
                "asDouble" | "doubleValue" => {
                    *value = [-1.0, 0.0, 1e19, 1e300][random.usize(..4)].into()
                }
                "scale" | "offset" => *value = [i32::MIN, i32::MAX][random.usize(..2)].into(),
                time if time.ends_with("imeUnixNano") => {
                    *value = [0, u64::MAX][random.usize(..2)].to_string().into()
                }
                _ => {}
            }
            scramble(value, random);
        }
        value.as_array_mut().into_iter().flatten().for_each(|item| scramble(item, random));
    }
    for _ in 0..25 {
        let mut all = sound.clone();
        all.iter_mut().for_each(|request| scramble(request, &mut random));
        sandbox.write("odd/all.jsonl", as_lines(&all));
        assert!(text(&sandbox, "odd --html page.html --perfetto steps.json").contains("Findings"));
    }
}

#[test]
#[ignore = "needs Open MPI"]
fn sums_by_node_that_were_not_delivered_are_not_counted_again() {
    let sandbox = Sandbox::new();
    Mpi::OpenMpi.compile(&sandbox, &source("troubles.c"), "");
    let options =
        format!("run --series node --out both --metrics-endpoint http://{} --", free_address());
    Finished::of(Mpi::OpenMpi.launch(&mut sandbox.rankspan(&options), "-n 4 ./app even 3"))
        .expect_code(0);
    let barriers = "hpc.operation.name=MPI_Barrier";
    assert_eq!(Telemetry::of_folder(&sandbox.path("both")).total("hpc.operations", barriers), 24.0);
    let report = Report::of(&sandbox, "both");
    let counted = report.list("operations").iter().find(|row| row["operation"] == "MPI_Barrier");
    assert_eq!([&counted.unwrap()["calls"], &report.0["ranks"]], [12, 4]);
}
