//! The samples in other programs: pprof, the Collector's types and a browser.

use super::{Report, line, run, with_app};
use crate::report::{page, text};
use crate::support::mpi::Mpi;
use crate::support::receiver::Receiver;
use crate::support::{Finished, Sandbox, repository};
use std::process::Command;

/// Go needs the user's own caches and proxy.
fn go(words: &str) -> Command {
    let mut command = Command::new("go");
    command.args(words.split(' ')).current_dir(repository().join("tests/programs/profiles"));
    command
}

fn output(command: &mut Command) -> String {
    Finished::from(command.output().unwrap()).expect_code(0).stdout
}

fn with_late_rank() -> Sandbox {
    let sandbox = with_app(Mpi::OpenMpi, "-O2");
    run(&sandbox, Mpi::OpenMpi, "computes").1.expect_code(0);
    sandbox
}

#[test]
#[ignore = "needs Open MPI and Go"]
fn pprof_opens_the_profile_and_tells_the_ranks_apart() {
    let sandbox = with_late_rank();
    text(&sandbox, "computes --pprof stacks.pb.gz");
    let top = |rank| {
        output(
            go(&format!("tool pprof -top -lines -tagfocus=rank={rank}"))
                .arg(sandbox.path("stacks.pb.gz")),
        )
    };
    let place = format!("functions.c:{}", line("rebuild"));
    assert!(
        top(1).contains(&place) && !top(0).contains(&place) && top(0).contains("MPI_Barrier"),
        "{}",
        top(1)
    );
}

#[test]
#[ignore = "needs Open MPI and Go"]
fn profiles_go_only_to_their_own_endpoint_and_the_collectors_types_read_them() {
    let sandbox = with_app(Mpi::OpenMpi, "-O2");
    let (general, own) = (Receiver::accepting(), Receiver::accepting());
    let launch = |options: String| {
        let mut run = sandbox.rankspan(&format!("run {options} --"));
        Finished::of(Mpi::OpenMpi.launch(&mut run, "-n 2 ./app computes")).expect_code(0)
    };
    launch(general.options());
    assert!(
        general
            .received()
            .iter()
            .all(|request| ["/v1/traces", "/v1/metrics"].contains(&&*request.path))
    );
    for protocol in ["http/protobuf", "http/json"] {
        let earlier = own.received().len();
        launch(format!(
            "--out {} --protocol {protocol} --profiles-endpoint {}/v1development/profiles",
            &protocol[5..],
            own.url
        ))
        .says("stacks sent to");
        let read = |request: &crate::support::receiver::Received| {
            output(go(&format!("run . {protocol}")).arg(sandbox.write("request", &request.body)))
        };
        let samples = String::from_iter(own.received()[earlier..].iter().map(read));
        let late = samples.lines().filter(|sample| {
            sample.contains(&format!(" rebuild_neighbours:{} step:", line("rebuild")))
        });
        let seconds: f64 = late
            .map(|sample| {
                sample
                    .strip_prefix("1 ")
                    .unwrap()
                    .split(' ')
                    .next()
                    .unwrap()
                    .parse::<f64>()
                    .unwrap()
                    * 1e-9
            })
            .sum();
        let in_report =
            Report::of(&sandbox, &protocol[5..]).function("rebuild_neighbours")["total_seconds"]
                .as_f64()
                .unwrap();
        assert!((seconds - in_report).abs() < 1e-6, "{seconds} and {in_report}");
    }
}

#[test]
#[ignore = "needs Open MPI and chromium"]
fn the_page_has_a_flame_graph_and_one_of_the_late_rank_against_the_rest() {
    let seen = page::visit(&with_late_rank(), "computes", false);
    let [late, all] = [0, 1].map(|place| &seen["flames"][place]);
    let tip = |graph: &serde_json::Value| {
        let tips = graph["tips"].as_array().unwrap().iter().filter_map(|tip| tip.as_str());
        tips.into_iter()
            .find(|tip| tip.starts_with("rebuild_neighbours (functions.c:"))
            .unwrap()
            .to_owned()
    };
    assert!(
        tip(late).ends_with("and 0 on the other ranks") && tip(all).ends_with("% of all"),
        "{late} {all}"
    );
    assert!(late["zooms"] == true && all["zooms"] == true);
}

#[test]
#[ignore = "needs Open MPI"]
fn a_damaged_file_of_stacks_is_named_and_the_rest_of_the_report_stands() {
    let sandbox = with_late_rank();
    let mut files = sandbox.path("computes").read_dir().unwrap().map(|entry| entry.unwrap().path());
    let file = files.find(|path| path.to_string_lossy().contains("/stacks-")).unwrap();
    std::fs::write(&file, &std::fs::read(&file).unwrap()[..100]).unwrap();
    let report = Report::of(&sandbox, "computes");
    report.finds("unreadable_lines", &["/stacks-"]).finds("late_rank", &["Rank 1"]);
    Finished::of(&mut sandbox.rankspan("report computes --pprof none"))
        .expect_code(1)
        .says("no stack samples");
}
