//! The first finding is the cause, and the closing summary says the same.
//!
//! These are the causes that show on a busy machine too. `benches/diagnosis` has the others.

use super::{Report, import_ring, run_with};
use crate::support::mpi::{Mpi, source};
use crate::support::{Finished, Sandbox, repository};
use serde_json::{Value, json};

/// Runs one of the benchmark's programs on two ranks. Gives the first finding, which the summary has too.
#[track_caller]
fn first_finding(sandbox: &Sandbox, options: &str, program: &str) -> Value {
    let mut run = sandbox.rankspan(&format!("run --out {program} {options}--"));
    let finished = Finished::of(Mpi::OpenMpi.launch(&mut run, &format!("-n 2 ./app {program}")));
    let first = Report::of(sandbox, program).list("findings")[0].clone();
    finished.says(first["text"].as_str().unwrap());
    first
}

fn with_programs(mpi: Mpi) -> Sandbox {
    let (sandbox, folder) = (Sandbox::new(), repository().join("benches/diagnosis/programs"));
    let others = ["balance", "communication", "resources", "endings", "functions", "healthy"]
        .map(|name| format!("{}/{name}.c", folder.display()));
    mpi.compile(&sandbox, &folder.join("main.c"), &format!("-fopenmp {}", others.join(" ")));
    sandbox
}

#[test]
#[ignore = "needs Open MPI"]
fn the_first_rank_to_die_is_named_with_its_last_call() {
    let sandbox = with_programs(Mpi::OpenMpi);
    for (program, call) in [
        ("segmentation_fault", "after MPI_Allreduce"),
        ("killed", "after MPI_Allreduce"),
        ("early_exit", "after MPI_Allreduce"),
        ("aborted", "in MPI_Abort"),
    ] {
        let first = first_finding(&sandbox, "", program);
        assert_eq!(
            [&first["kind"], &first["ranks"]],
            [&json!("rank_died"), &json!([1])],
            "{first}"
        );
        assert!(first["text"].as_str().unwrap().contains(call), "{first}");
    }
}

#[test]
#[ignore = "needs Open MPI"]
fn a_deadlock_names_the_calls_that_do_not_match() {
    let sandbox = with_programs(Mpi::OpenMpi);
    for (program, phrase) in [
        ("wrong_tag", "waits for tag 5"),
        ("wrong_communicator", "on another communicator"),
        ("different_collectives", "different collectives"),
    ] {
        let first = first_finding(&sandbox, "--stuck-after 2s --on-stuck abort ", program);
        assert!(
            first["kind"] == "deadlock" && first["evidence"][0].as_str().unwrap().contains(phrase),
            "{first}"
        );
    }
}

#[test]
#[ignore = "needs Open MPI and MPICH"]
fn a_launcher_of_another_mpi_is_named_and_quiet_leaves_the_summary_out() {
    let sandbox = with_programs(Mpi::Mpich);
    let mut run = sandbox.rankspan("run --quiet --out alone --");
    Finished::of(Mpi::OpenMpi.launch(&mut run, "-n 2 ./app sleeping"))
        .expect_code(0)
        .does_not_say("findings");
    assert_eq!(Report::of(&sandbox, "alone").kinds(), ["wrong_launcher"]);
}

#[test]
#[ignore = "needs Open MPI"]
fn work_after_finalize_makes_no_rank_late_and_the_classes_add_up() {
    let sandbox = with_programs(Mpi::OpenMpi);
    let mut run = sandbox.rankspan("run --out after --");
    Finished::of(Mpi::OpenMpi.launch(&mut run, "-n 1 ./app work_after_finalize")).expect_code(0);
    let report = Report::of(&sandbox, "after");
    let seconds = |row: &Value| row["seconds"].as_f64().unwrap();
    let (classes, whole) = (report.list("time_classes"), seconds(&report.0));
    let shutdown = seconds(classes.iter().find(|row| row["class"] == "shutdown").unwrap());
    assert!(
        (classes.iter().map(seconds).sum::<f64>() / whole - 1.0).abs() < 0.02,
        "{classes:?} of {whole}"
    );
    assert!(
        shutdown >= 1.0
            && report.0["rank_times"][0]["compute_seconds"].as_f64() < Some(whole - shutdown)
    );
}

#[test]
#[ignore = "needs Open MPI"]
fn ranks_that_sleep_leave_their_cores_idle() {
    let sandbox = Sandbox::new();
    run_with("even 5 200", Mpi::OpenMpi, &sandbox);
    let report = Report::of(&sandbox, "even");
    assert_eq!(report.kinds()[0], "idle_cores");
    assert!(
        report.0["efficiency"]["core_use"].as_f64().unwrap() < 0.1,
        "{}",
        report.0["efficiency"]
    );
}

/// A PICL trace of 100 steps of four ranks that end in a barrier. `work` gives a rank's microseconds in a step.
fn barriers(work: impl Fn(u32, u32) -> u32) -> String {
    let mut lines = String::from_iter(
        (0..4).map(|rank| format!("-3 -901 0.0 {rank} 0 0\n-4 -901 0.0 {rank} 0 0\n")),
    );
    let mut start = 0;
    for step in 0..100 {
        let mut arrivals = [0, 1, 2, 3].map(|rank| (start + work(step, rank), rank));
        arrivals.sort_unstable();
        start = arrivals[3].0 + 10;
        let events = arrivals
            .map(|(time, rank)| ("-3", time, rank))
            .into_iter()
            .chain((0..4).map(|rank| ("-4", start, rank)));
        lines.extend(events.map(|(kind, time, rank)| {
            format!("{kind} -402 {:.6} {rank} 0 0\n", f64::from(time) / 1e6)
        }));
    }
    lines
}

#[test]
fn each_shape_of_uneven_work_has_one_finding_with_the_saving_that_arithmetic_gives() {
    type Work = fn(u32, u32) -> u32;
    let shapes: [(&str, &[u32], f64, Work); 5] = [
        ("late_rank", &[2], 0.15, |_, rank| if rank == 2 { 3000 } else { 1000 }),
        ("imbalance", &[1, 2, 3], 0.05, |_, rank| if rank > 0 { 3000 } else { 1000 }),
        ("moving_imbalance", &[], 0.15, |step, rank| if step % 4 == rank { 3000 } else { 1000 }),
        ("slowdown", &[], 0.1, |step, _| if step >= 50 { 3000 } else { 1000 }),
        ("slow_step", &[3], 0.05, |step, rank| if (step, rank) == (60, 3) { 51_000 } else { 1000 }),
    ];
    let sandbox = Sandbox::new();
    for (kind, ranks, gain, work) in shapes {
        import_ring(&sandbox, kind, &barriers(work));
        let report = Report::of(&sandbox, kind);
        let (first, shown) = (
            &report.list("findings")[0],
            Vec::from_iter(report.kinds().into_iter().filter(|it| *it != "no_late_rank")),
        );
        assert_eq!(
            (shown, &first["ranks"]),
            (vec![kind], &json!(ranks)),
            "{:#}",
            report.0["findings"]
        );
        assert!((first["gain_seconds"].as_f64().unwrap() / gain - 1.0).abs() < 0.05, "{first}");
    }
    let healthy: [(&str, Work); 2] = [
        ("set_up", |step, _| if step == 1 { 90_000 } else { 1000 }),
        ("wrapper", |step, _| if step % 10 == 5 { 20_000 } else { 1000 }),
    ];
    for (name, work) in healthy {
        import_ring(&sandbox, name, &barriers(work));
        assert_eq!(Report::of(&sandbox, name).kinds(), ["no_late_rank"], "{name}");
        assert!(super::text(&sandbox, name).contains("The job is healthy"));
    }
}

/// A PICL trace in which two ranks do no work, and swap 100 messages that take 6 ms each.
fn swaps(bytes: u32) -> String {
    let mut lines = String::new();
    let mut add = |time: u32, event: &str, data: &dyn Fn(u32) -> String| {
        let seconds = f64::from(time) / 1e6;
        lines.extend(
            [0, 1].map(|rank| format!("{event} {seconds:.6} {rank} 0 {}\n", data(1 - rank))),
        );
    };
    add(0, "-3 -901", &|_| "0".into());
    add(0, "-4 -901", &|_| "0".into());
    for start in (0..100).map(|step| step * 6000) {
        add(start + 1, "-3 -21", &|peer| format!("4 2 {bytes} 7 {peer} 0"));
        add(start + 2, "-4 -21", &|_| "0".into());
        add(start + 3, "-3 -52", &|peer| format!("2 2 7 {peer}"));
        add(start + 5990, "-4 -52", &|peer| format!("3 2 {bytes} 7 {peer}"));
        add(start + 5991, "-3 -402", &|_| "0".into());
        add(start + 6000, "-4 -402", &|_| "0".into());
    }
    lines
}

#[test]
fn slow_calls_count_as_moving_data_only_if_their_sizes_explain_the_time() {
    let sandbox = Sandbox::new();
    for (bytes, kind, evidence) in [
        (8 << 20, "transfer", "ms each, and move 8"),
        (256, "slow_calls", "ms each, and move 256 B each."),
        (0, "slow_calls", "ms each."),
    ] {
        import_ring(&sandbox, &bytes.to_string(), &swaps(bytes));
        let report = Report::of(&sandbox, &bytes.to_string());
        assert_eq!(report.finds(kind, &[evidence]).kinds(), [kind, "no_late_rank"]);
    }
}

#[test]
#[ignore = "needs Open MPI"]
fn a_rank_that_hands_out_tasks_makes_no_worker_late() {
    let sandbox = with_programs(Mpi::OpenMpi);
    let mut run = sandbox.rankspan("run --out farm --");
    Finished::of(Mpi::OpenMpi.launch(&mut run, "-n 2 ./app farm")).expect_code(0);
    Report::of(&sandbox, "farm").lacks("late_rank").lacks("idle_cores");
}

#[test]
#[ignore = "needs Open MPI and mpi4py"]
fn the_workers_of_a_python_pool_are_not_late_and_its_master_is_not_idle() {
    let sandbox = Sandbox::new();
    for ranks in [2, 3] {
        let script = source("task_pool.py");
        let words = format!("-n {ranks} /usr/bin/python3 -m mpi4py.futures {}", script.display());
        let mut run = sandbox.rankspan(&format!("run --out {ranks} --"));
        Finished::of(Mpi::OpenMpi.launch(&mut run, &words)).expect_code(0);
        let report = Report::of(&sandbox, &ranks.to_string());
        report.lacks("late_rank").lacks("imbalance").lacks("idle_cores").lacks("late_sender");
    }
}
