//! Each finding appears for a job that has the trouble, and not for one that has none.

use super::{Report, import_example, import_ring, line, ring, run_with, text};
use crate::gasnet::trace;
use crate::support::mpi::{Mpi, source};
use crate::support::scenario::{Scenario, scenario_sandbox};
use crate::support::{Finished, Sandbox};
use serde_json::json;

fn assert_near(value: &serde_json::Value, expected: f64) {
    assert!((value.as_f64().unwrap() - expected).abs() < 0.01, "{value} is not {expected}");
}

#[test]
fn a_ring_with_known_times_gives_the_figures_that_arithmetic_does() {
    let sandbox = Sandbox::new();
    import_ring(&sandbox, "late", &ring(4, 20, Some(2)));
    let report = Report::of(&sandbox, "late");
    assert_eq!([&report.0["ranks"], &report.0["late_rank"], &report.0["kept_steps"]], [4, 2, 20]);
    // Of a step's 3,100 µs, three ranks compute 1,020 and one 3,020.
    assert_near(&report.0["efficiency"]["load_balance"], 1520.0 / 3020.0);
    assert_near(&report.0["efficiency"]["communication"], 3020.0 / 3100.0);
    assert_near(&report.0["efficiency"]["parallel"], 1520.0 / 3100.0);
    // Rank 3 waits about 2,000 µs for its message, and ranks 0 and 1 as long in the barrier.
    let [barrier, receive] = report.list("waits") else { panic!("{:#}", report.0["waits"]) };
    assert_eq!([&barrier["kind"], &receive["kind"]], ["collective", "late_sender"]);
    assert_near(&barrier["share"], 4000.0 / 12400.0);
    assert_near(&receive["share"], 1980.0 / 12400.0);
    assert_eq!((&receive["rank"], &receive["cause"]["operation"]), (&json!(2), &json!("MPI_Send")));
    // Rank 3 is the last at the barrier, but only because of rank 2.
    assert_eq!([&barrier["rank"], &barrier["origin"]], [3, 2]);
    let traffic = (0..4).map(|from| json!({"from": from, "to": (from + 1) % 4, "bytes": 20 * 512}));
    assert_eq!(report.list("traffic"), Vec::from_iter(traffic));
    report.finds("late_rank", &["Rank 2 is late in 100% of steps", "lose 65%"]);

    import_ring(&sandbox, "even", &ring(4, 20, None));
    let report = Report::of(&sandbox, "even");
    assert_eq!((&report.0["late_rank"], report.kinds()), (&json!(null), vec!["no_late_rank"]));
}

#[test]
fn the_example_has_its_late_rank_and_lines_with_spans_and_without() {
    let sandbox = Sandbox::new();
    import_example(&sandbox, "--out all");
    import_example(&sandbox, "--out off --sample off");
    let (all, off) = (Report::of(&sandbox, "all"), Report::of(&sandbox, "off"));
    for key in ["ranks", "late_rank", "call_sites", "efficiency", "traffic"] {
        assert_eq!(all.0[key], off.0[key], "{key}");
    }
    let longest = &all.list("call_sites")[0];
    assert_eq!(
        json!([longest["operation"], longest["file"], longest["line"]]),
        json!(["BARRIER_WAIT", "heat.c", 59])
    );
    assert!(
        all.list("call_sites").is_sorted_by(|a, b| a["seconds"].as_f64() >= b["seconds"].as_f64())
    );
    assert_eq!(all.kinds(), ["late_rank"]);
    assert_eq!(off.kinds(), ["late_rank", "no_spans"]);
    let shown = text(&sandbox, "all");
    let place = |words| shown.find(words).unwrap_or_else(|| panic!("no `{words}` in {shown}"));
    assert!(place("Rank 2 on node01 is late in 92% of steps") < place("Efficiency [exact]"));
    assert!(place("Who sends to whom [exact]") < place("Slowest steps [from kept steps]"));
}

#[test]
fn active_messages_that_never_ran_are_counted_but_not_a_conduits_own() {
    let send = |time, handler| {
        format!("{time} (A) AMREQUEST_SHORT: dest=TM0:1 handler={handler} flags=0x0 args:\n")
    };
    let handled = "4 (A) AMREQUEST_SHORT_HANDLER: client='c' src=0 handler=200 args:
                   4.1 (A) AMREQUEST_SHORT_HANDLER: handler execution complete";
    let report = |handlers: [u32; 3], ranks| {
        let sandbox = Sandbox::new();
        let sends: String =
            (1..).zip(handlers).map(|(time, handler)| send(time, handler)).collect();
        sandbox.write("in/0", trace(0, ranks, &sends));
        sandbox.write("in/1", trace(1, ranks, handled));
        Finished::of(&mut sandbox.rankspan("import in --out out")).expect_code(0);
        Report::of(&sandbox, "out")
    };
    let lost = [
        "2 active messages were sent but never handled",
        "Handler 200 ran for 1 of 3",
        "to rank 1",
    ];
    report([200, 200, 200], 2).finds("unhandled_messages", &lost);
    report([200, 63, 63], 2).lacks("unhandled_messages");
    report([200, 200, 200], 3).lacks("unhandled_messages").finds("missing_ranks", &["ranks 0-1"]);
}

fn a_late_rank_is_named_with_the_lines_of_the_wait_and_its_cause(mpi: Mpi) {
    let sandbox = Sandbox::new();
    run_with("late", mpi, &sandbox)
        .says("Rank 1 on ")
        .says(" is late")
        .says("rankspan report late");
    let report = Report::of(&sandbox, "late");
    assert_eq!(report.0["late_rank"], 1);
    report
        .finds(
            "late_rank",
            &[
                &format!("in MPI_Recv at {}", line("receive")),
                &format!("rank 1 sends late, in MPI_Isend at {}", line("send")),
            ],
        )
        .finds(
            "late_rank",
            &[&format!("in MPI_Barrier at {}", line("barrier")), "computing, before"],
        )
        .lacks("late_sender")
        .lacks("tiny_messages")
        .lacks("lock_contention");
}

#[test]
#[ignore = "needs MPICH"]
fn a_late_rank_under_mpich() {
    a_late_rank_is_named_with_the_lines_of_the_wait_and_its_cause(Mpi::Mpich);
}

#[test]
#[ignore = "needs Open MPI"]
fn a_late_rank_under_open_mpi() {
    a_late_rank_is_named_with_the_lines_of_the_wait_and_its_cause(Mpi::OpenMpi);
}

#[test]
#[ignore = "needs Open MPI"]
fn each_trouble_of_a_real_job_is_found() {
    let sandbox = Sandbox::new();
    let report = |trouble| {
        run_with(trouble, Mpi::OpenMpi, &sandbox);
        Report::of(&sandbox, trouble)
    };
    // Long sleeps, beside which a busy machine's delays are small.
    run_with("even 5 200", Mpi::OpenMpi, &sandbox);
    let even = Report::of(&sandbox, "even");
    even.finds("no_late_rank", &[]).lacks("failed_calls").lacks("tiny_messages");
    assert_eq!(even.0["late_rank"], json!(null));
    report("hiccup").finds("slow_step", &["Step 7 took", "rank 2 computed for"]);
    let posted = format!("rank 1 receives late, in MPI_Irecv at {}", line("post"));
    report("large")
        .finds("late_rank", &[&format!("in MPI_Send at {}", line("large send")), &posted])
        .finds("late_rank", &[&format!("in MPI_Wait at {}", line("large wait")), &posted]);
    report("flood").finds("tiny_messages", &["12,000 tiny messages", &line("flood")]);
    report("lock").finds("lock_contention", &["MPI_Win_lock", &line("lock"), "48 calls"]);
    report("error").finds("failed_calls", &[&line("error"), "MPI_ERR_RANK on rank 1, in 12 calls"]);
}

#[test]
#[ignore = "needs Open MPI"]
fn a_step_of_several_seconds_is_one_step_although_it_has_several_traces() {
    let sandbox = Sandbox::new();
    Mpi::OpenMpi.compile(&sandbox, &source("troubles.c"), "");
    let (telemetry, _) = Mpi::OpenMpi.trace(&sandbox, "-n 3 ./app hiccup 10 100");
    assert!(
        telemetry.steps().iter().filter(|root| root.get("hpc.step.number") == Some("7")).count()
            > 1
    );
    let report = Report::of(&sandbox, "out0");
    let slowest = &report.list("slowest_steps")[0];
    assert_eq!([&report.0["kept_steps"], &slowest["number"]], [11, 7]);
    assert!(slowest["difference"]["seconds"].as_f64() >= Some(2.9), "{slowest}");
}

#[test]
#[ignore = "needs Open MPI"]
fn the_time_of_a_hang_counts_although_its_calls_never_returned() {
    let sandbox = scenario_sandbox(Mpi::OpenMpi);
    Scenario::start(&sandbox, "--stuck-after 2s --on-stuck abort", "-n 4 ./app cycle").wait();
    let report = Report::of(&sandbox, "job");
    report
        .finds("deadlock", &["ranks 0-2", "Rank 0 never returned from MPI_Recv"])
        .lacks("rank_died");
    let inside =
        report.list("rank_times").iter().map(|rank| rank["runtime_seconds"].as_f64().unwrap());
    assert_eq!(inside.filter(|seconds| *seconds > 1.9).count(), 4, "{:#}", report.0["rank_times"]);
}
