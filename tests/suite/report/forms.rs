//! `--against` and `--perfetto`.

use super::{Report, import_ring, ring, text};
use crate::support::mpi::Mpi;
use crate::support::{Finished, Sandbox, repository};
use serde_json::Value;

#[test]
fn a_comparison_says_what_changed_in_either_direction() {
    let sandbox = Sandbox::new();
    import_ring(&sandbox, "runs/before", &ring(4, 20, Some(2)));
    import_ring(&sandbox, "runs/after", &ring(4, 20, None));
    let better = text(&sandbox, "runs/after --against runs/before");
    for phrase in [
        "The work took 22.0 ms, against 62.0 ms: 65% shorter.",
        "Rank 2 was late, and now none stands out.",
        "The load balance efficiency went from 50% to 100%.",
    ] {
        assert!(better.contains(phrase), "no `{phrase}` in {better}");
    }
    let [before, after] = ["before", "after"]
        .map(|name| Report::of(&sandbox, &format!("runs/{name}")).0["run"].take());
    let by_ids =
        format!("runs --run {} --against {}", before.as_str().unwrap(), after.as_str().unwrap());
    let worse = &Report::of(&sandbox, &by_ids).0["against"];
    assert_eq!(worse["changes"][1], "Rank 2 is late, where none stood out.");
    assert_eq!((&worse["run"], &worse["categories"][0]["name"]), (&after, &"barrier".into()));
}

#[test]
fn perfetto_gets_every_call_on_its_ranks_track_and_a_flow_for_each_message() {
    let sandbox = Sandbox::new();
    import_ring(&sandbox, "ring", &ring(3, 5, Some(1)));
    text(&sandbox, "ring --perfetto steps.json");
    let trace: Value =
        serde_json::from_slice(&std::fs::read(sandbox.path("steps.json")).unwrap()).unwrap();
    let events = trace["traceEvents"].as_array().unwrap();
    let with = |key: &'static str, value: &'static str| {
        events.iter().filter(move |event| event[key] == value)
    };
    assert_eq!(
        Vec::from_iter(with("name", "process_name").map(|it| &it["args"]["name"])),
        ["rank 0", "rank 1", "rank 2"]
    );
    assert_eq!(
        ["MPI_Send", "MPI_Recv", "MPI_Barrier"].map(|name| with("name", name).count()),
        [15; 3]
    );
    assert_eq!((with("cat", "step").count(), with("ph", "s").count()), (15, 15));

    let time = |event: &Value| event["ts"].as_f64().unwrap();
    let enclosing = |end: &Value| {
        let mut on_track = with("ph", "X").filter(|slice| slice["tid"] == end["tid"]);
        let holds = |slice: &&Value| {
            (0.0..slice["dur"].as_f64().unwrap()).contains(&(time(end) - time(slice)))
        };
        on_track.find(holds).unwrap()
    };
    for (start, finish) in with("ph", "s").zip(with("ph", "f")) {
        let (send, receive) = (enclosing(start), enclosing(finish));
        assert_eq!([&send["name"], &receive["name"]], ["MPI_Send", "MPI_Recv"]);
        assert_eq!(send["args"]["peer"].as_u64().unwrap() + 1, receive["pid"]);
        assert!(
            with("name", "arrival")
                .any(|it| it["tid"] == finish["tid"] && it["ts"] == finish["ts"])
        );
        assert!(start["id"] == finish["id"] && time(start) < time(finish));
    }
}

#[test]
#[ignore = "needs Open MPI and LAMMPS"]
fn the_tutorial_finds_the_imbalance_in_lammps_and_sees_it_mended() {
    let sandbox = Sandbox::new();
    let input = std::fs::read_to_string(repository().join("examples/slab.lmp")).unwrap();
    sandbox.write("slab.lmp", input.replace("run 1000", "run 300"));
    for (folder, balance) in [("before", "no"), ("after", "yes")] {
        let mut run = sandbox.rankspan(&format!("run --out {folder} --"));
        let words = format!("-n 2 lmp -in slab.lmp -var balance {balance}");
        Finished::of(Mpi::OpenMpi.launch(&mut run, &words)).expect_code(0);
    }
    let before = Report::of(&sandbox, "before");
    before.finds("late_rank", &["Rank 0"]).finds("late_rank", &["reverse_comm", "rank 0 receives"]);
    let change = &Report::of(&sandbox, "after --against before").0["against"]["efficiency"][1];
    assert!(change["name"] == "load balance" && change["now"].as_f64() > change["before"].as_f64());
}
