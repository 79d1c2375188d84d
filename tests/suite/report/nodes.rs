//! What takes several nodes' folders to see: clocks that differ, and ranks stuck across nodes.

use super::{Report, as_lines, import_ring, requests, ring, run_with};
use crate::support::Sandbox;
use crate::support::mpi::Mpi;
use serde_json::{Value, json};

const SECOND: u64 = 1_000_000_000;

fn attribute(key: &str, value: &Value) -> Value {
    let value = match value {
        Value::Number(number) => json!({"intValue": number.to_string()}),
        Value::Bool(_) => json!({"boolValue": value}),
        _ => json!({"stringValue": value}),
    };
    json!({"key": key, "value": value})
}

fn attributes(object: &Value) -> Vec<Value> {
    object.as_object().unwrap().iter().map(|(key, value)| attribute(key, value)).collect()
}

fn move_times(value: &mut Value, clock: &impl Fn(u64) -> u64) {
    for (key, value) in value.as_object_mut().into_iter().flatten() {
        match value.as_str().filter(|_| key.ends_with("imeUnixNano")) {
            Some(time) => *value = clock(time.parse().unwrap()).to_string().into(),
            None => move_times(value, clock),
        }
    }
    value.as_array_mut().into_iter().flatten().for_each(|item| move_times(item, clock));
}

/// Makes a folder's ranks 0 and 1 into the node `a`, and 2 and 3 into `b`, which has another clock.
fn split(sandbox: &Sandbox, folder: &str, clock_of_b: impl Fn(u64) -> u64) {
    for (node, ranks) in [("a", ["0", "1"]), ("b", ["2", "3"])] {
        let mut all = requests(&sandbox.path(folder));
        let groups =
            all.iter_mut().flat_map(|request| request.as_object_mut().unwrap().values_mut());
        for groups in groups.map(|groups| groups.as_array_mut().unwrap()) {
            groups.retain_mut(|group| {
                let resource = group["resource"]["attributes"].as_array_mut().unwrap();
                resource.retain(|it| it["key"] != "host.name");
                resource.push(attribute("host.name", &node.into()));
                let rank = resource.iter().find(|it| it["key"] == "hpc.rank");
                rank.is_some_and(|it| ranks.iter().any(|rank| it["value"]["intValue"] == *rank))
            });
            groups.iter_mut().filter(|_| node == "b").for_each(|it| move_times(it, &clock_of_b));
        }
        sandbox.write(&format!("{node}/all.jsonl"), as_lines(&all));
    }
}

fn offset_of_b(report: &Report) -> f64 {
    assert_eq!(report.list("clock_offsets")[1]["host"], "b");
    report.list("clock_offsets")[1]["seconds"].as_f64().unwrap()
}

#[test]
fn a_clock_that_is_off_is_measured_shown_and_corrected() {
    let sandbox = Sandbox::new();
    import_ring(&sandbox, "one", &ring(4, 20, Some(1)));
    let expected = Report::of(&sandbox, "one");
    split(&sandbox, "one", |time| time);
    assert_eq!(offset_of_b(Report::of(&sandbox, "a b").lacks("clock_offset")), 0.0);

    split(&sandbox, "one", |time| time - 3 * SECOND);
    let report = Report::of(&sandbox, "a b");
    report.finds("clock_offset", &["The clock of b is 3.00 s behind that of a."]);
    for key in ["waits", "seconds", "late_rank", "efficiency"] {
        assert_eq!(report.0[key], expected.0[key], "{key}");
    }
    Report::of(&sandbox, "b").finds("missing_ranks", &["only for ranks 2-3"]);
}

#[test]
#[ignore = "needs Open MPI"]
fn a_real_job_keeps_its_findings_when_a_clock_is_off_and_drifts() {
    let sandbox = Sandbox::new();
    let began = crate::support::unix_ns();
    run_with("late", Mpi::OpenMpi, &sandbox);
    split(&sandbox, "late", |time| time + 40 * SECOND + time.saturating_sub(began) / 100);
    let report = Report::of(&sandbox, "a b");
    assert!((39.9..41.0).contains(&offset_of_b(&report)));
    report.finds("late_rank", &["rank 1 sends late"]).finds("late_rank", &["Rank 1 on a is late"]);
}

/// Each entry is a rank, the second at which it was last seen stuck for five, and its attributes.
fn stuck(ranks: &[(u32, u64, Value)]) -> Report {
    let sandbox = Sandbox::new();
    for rank in 0..6 {
        let points = ranks.iter().filter(|(stuck, ..)| *stuck == rank).map(|(_, second, own)| {
            let all = [attributes(own), attributes(&json!({"hpc.rank": rank}))].concat();
            json!({"attributes": all, "timeUnixNano": (second * SECOND).to_string(), "asDouble": 5.0})
        });
        let metric =
            json!({"name": "hpc.stuck.time", "gauge": {"dataPoints": Vec::from_iter(points)}});
        let resource =
            json!({"hpc.run.id": "r", "hpc.rank": rank, "host.name": format!("n{}", rank / 2)});
        let group = json!({"resource": {"attributes": attributes(&resource)}, "scopeMetrics": [{"metrics": [metric]}]});
        sandbox.write(
            &format!("nodes/{}/{rank}.jsonl", rank / 2),
            json!({"resourceMetrics": [group]}).to_string(),
        );
    }
    Report::of(&sandbox, "nodes")
}

fn receive_from(peer: u32) -> Value {
    json!({"hpc.operation.name": "MPI_Recv", "code.file.path": "/a/ring.c", "code.line.number": 9, "hpc.peer.rank": peer})
}

fn barrier() -> Value {
    json!({"hpc.operation.name": "MPI_Barrier", "hpc.comm.name": "MPI_COMM_WORLD"})
}

#[test]
fn a_cycle_through_several_nodes_is_a_deadlock_and_those_behind_it_are_only_stuck() {
    let cycle = [(0, 2), (2, 5), (5, 0), (1, 0)].map(|(rank, peer)| (rank, 20, receive_from(peer)));
    let report = stuck(&cycle);
    assert_eq!(report.0["deadlock"], json!([0, 2, 5]));
    report
        .finds(
            "deadlock",
            &[
                "ranks 0,2,5 wait for each other",
                "Rank 2 was stuck in MPI_Recv at ring.c:9 for 5.00 s, waiting for rank 5",
            ],
        )
        .finds("deadlock", &["Rank 1 was stuck"])
        .lacks("stuck");
    stuck(&[(0, 20, receive_from(2)), (2, 30, receive_from(0))]).lacks("deadlock");
}

#[test]
fn a_wait_for_several_ranks_is_no_deadlock_while_one_of_them_runs() {
    let wait = json!({"hpc.operation.name": "MPI_Waitany", "hpc.awaited.ranks": "2,4"});
    let mut ranks = vec![(0, 20, wait), (2, 20, receive_from(0))];
    stuck(&ranks).finds("stuck", &["The others wait for rank 4"]).lacks("deadlock");
    ranks.push((4, 20, receive_from(2)));
    assert_eq!(stuck(&ranks).0["deadlock"], json!([0, 2, 4]));
}

#[test]
fn a_collective_names_the_ranks_of_other_nodes_that_have_not_come() {
    let mut ranks = Vec::from_iter([0, 1, 2, 3, 5].map(|rank| (rank, 20, barrier())));
    let phrases = [
        "Ranks 0-3,5 were stuck in MPI_Barrier",
        "waiting for rank 4",
        "The others wait for rank 4",
    ];
    stuck(&ranks).finds("stuck", &phrases).lacks("deadlock");
    ranks.push((4, 21, receive_from(0)));
    stuck(&ranks).finds("deadlock", &["Rank 4 was stuck in MPI_Recv"]);
}
