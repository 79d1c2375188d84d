//! `import --follow`

use crate::mpich::{example_logs, log};
use crate::support::{Finished, Sandbox, Telemetry, eventually, example_traces};
use rustix::process::{Pid, Signal, kill_process};
use std::io::Write;
use std::process::{Child, Stdio};

struct Following<'a> {
    sandbox: &'a Sandbox,
    child: Option<Child>,
}

impl<'a> Following<'a> {
    fn start(sandbox: &'a Sandbox, words: &str) -> Self {
        let mut command = sandbox.rankspan(&format!("import --follow --out followed {words}"));
        command.env("OTEL_METRIC_EXPORT_INTERVAL", "100");
        let child = command.stdin(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        Self { sandbox, child: Some(child) }
    }

    fn append(&self, name: &str, bytes: impl AsRef<[u8]>) {
        let path = self.sandbox.path(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        let mut file = std::fs::File::options().append(true).create(true).open(path).unwrap();
        file.write_all(bytes.as_ref()).unwrap();
    }

    fn wait_until(&self, what: &str, holds: impl Fn(&Telemetry) -> bool) -> Telemetry {
        eventually(what, || {
            Some(Telemetry::of_folder(&self.sandbox.path("followed"))).filter(&holds)
        })
    }

    fn end(mut self, signal: Option<Signal>) -> (Telemetry, Finished) {
        let child = self.child.take().unwrap();
        signal
            .into_iter()
            .for_each(|signal| kill_process(Pid::from_child(&child), signal).unwrap());
        let finished = self.sandbox.wait(child);
        (Telemetry::of_folder(&self.sandbox.path("followed")), finished)
    }
}

impl Drop for Following<'_> {
    fn drop(&mut self) {
        if let Some(mut child) = self.child.take() {
            let _ = (child.kill(), child.wait());
        }
    }
}

#[test]
fn files_that_appear_and_grow_give_the_same_as_finished_ones() {
    for paths in [example_traces(), example_logs()] {
        let sandbox = Sandbox::new();
        let following = Following::start(&sandbox, "job");
        let contents: Vec<_> = paths.iter().map(|path| std::fs::read(path).unwrap()).collect();
        following.append("job/notes", "no trace\n");
        following.append("job/templogA1b2C3", &contents[0]);
        // Each is torn in the middle of a line.
        let halves =
            contents.iter().map(|content| content.split_at(content.len() * 3 / 4)).enumerate();
        halves
            .clone()
            .for_each(|(rank, (first, _))| following.append(&format!("job/{rank}"), first));
        following.wait_until("spans and metrics", |seen| {
            !seen.spans.is_empty() && !seen.points.is_empty()
        });
        halves.for_each(|(rank, (_, rest))| following.append(&format!("job/{rank}"), rest));
        let (telemetry, finished) = following.end(Some(Signal::INT));
        finished
            .expect_code(0)
            .says("ignored job/notes,")
            .does_not_say("skipped")
            .does_not_say("once");
        let (clean, _) = sandbox.import("", &paths);
        assert_eq!(
            (telemetry.outline(), telemetry.counters()),
            (clean.outline(), clean.counters())
        );
    }
}

#[test]
fn a_silent_rank_holds_nobody_back_and_a_step_without_an_end_is_exported() {
    let sandbox = Sandbox::new();
    let following = Following::start(&sandbox, "log.0 log.1");
    let barrier = ">internal_Barrier\n<internal_Barrier\n";
    following.append("log.1", log(1, barrier));
    following.append("log.0", log(0, &(barrier.repeat(3) + ">internal_Send\n<internal_Send")));
    let seen = following.wait_until("the last call", |seen| !seen.named("MPI_Send").is_empty());
    assert_eq!(seen.named("MPI_Barrier").len(), 4);
    following.end(Some(Signal::TERM)).1.expect_code(0);
}

#[test]
fn a_pipe_is_exported_as_it_comes_and_ends_the_import() {
    let sandbox = Sandbox::new();
    let mut following = Following::start(&sandbox, "-");
    let mut pipe = following.child.as_mut().unwrap().stdin.take().unwrap();
    pipe.write_all(b"-3 -402 0.1 0 0 0\n-4 -402 0.2 0 0 0\n-3 -21 0.3 0 0 3 2 1").unwrap();
    following.wait_until("the barrier", |seen| !seen.named("MPI_Barrier").is_empty());
    pipe.write_all(b"28 7 1\n-4 -21 0.4 0 0 0\n").unwrap();
    drop(pipe);
    let (telemetry, finished) = following.end(None);
    finished.expect_code(0);
    assert_eq!(telemetry.only("MPI_Send").get("hpc.bytes"), Some("128"));
}

#[test]
fn a_file_that_another_run_writes_anew_ends_the_import_with_an_error() {
    let sandbox = Sandbox::new();
    let following = Following::start(&sandbox, "log");
    following.append("log", log(0, ">internal_Send\n<internal_Send"));
    following.wait_until("the call", |seen| !seen.calls().is_empty());
    sandbox.write("log", "");
    let (telemetry, finished) = following.end(None);
    finished.expect_code(1).says("written anew");
    assert_eq!(telemetry.count("MPI_Send"), 1);
}

#[test]
fn following_what_is_no_trace_fails_and_start_cannot_go_with_it() {
    let sandbox = Sandbox::new();
    let refuse = |words| Finished::of(&mut sandbox.rankspan(words));
    refuse("import --follow -").expect_code(1).says("no trace appeared in -: expected GASNet");
    refuse("import --follow --start now log").expect_code(2).says("--start");
}
