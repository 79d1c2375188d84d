//! A job of `scenarios.c` that runs while the test watches it.

use super::mpi::{Mpi, source};
use super::watchdog::{COMMAND_LIMIT, Watchdog};
use super::{Finished, Sandbox, Span, Telemetry, eventually};
use std::fs::File;
use std::process::{Child, Command};

pub struct Scenario<'a> {
    sandbox: &'a Sandbox,
    name: String,
    job: Child,
}

/// A sandbox whose `app` is `scenarios.c`.
pub fn scenario_sandbox(mpi: Mpi) -> Sandbox {
    let sandbox = Sandbox::new();
    mpi.compile(&sandbox, &source("scenarios.c"), "-Wno-stringop-overflow");
    sandbox
}

impl<'a> Scenario<'a> {
    /// `rankspan run OPTIONS -- mpiexec WORDS`, under Open MPI, whose waiting ranks give up their cores.
    pub fn start(sandbox: &'a Sandbox, options: &str, words: &str) -> Self {
        Self::of(sandbox, "job", sandbox.rankspan(&format!("run {options}")), Mpi::OpenMpi, words)
    }

    /// `run` has its options. `name` is the job's, and that of its output folder.
    pub fn of(sandbox: &'a Sandbox, name: &str, mut run: Command, mpi: Mpi, words: &str) -> Self {
        let log = |ending| File::create(sandbox.path(format!("{name}.{ending}"))).unwrap();
        run.args(["--job", name, "--out", name, "--"]).env("OMPI_MCA_mpi_yield_when_idle", "1");
        let job =
            mpi.launch(&mut run, words).stdout(log("out")).stderr(log("err")).spawn().unwrap();
        Self { sandbox, name: name.into(), job }
    }

    fn log(&self, ending: &str) -> String {
        std::fs::read_to_string(self.sandbox.path(format!("{}.{ending}", self.name))).unwrap()
    }

    pub fn await_message(&self, words: &str) {
        eventually(words, || self.log("err").contains(words).then_some(()));
    }

    pub fn telemetry(&self) -> Telemetry {
        Telemetry::of_folder(&self.sandbox.path(&self.name))
    }

    /// What `top --json` says, once `is_awaited` holds for that.
    pub fn await_status(
        &self,
        is_awaited: impl Fn(&serde_json::Value) -> bool,
    ) -> serde_json::Value {
        eventually("a status", || {
            let top = Finished::of(
                &mut self.sandbox.rankspan(&format!("top --json --job {}", self.name)),
            );
            serde_json::from_str(&top.stdout).ok().filter(&is_awaited)
        })
    }

    /// Waits until rank 0 has ended this many more steps. Gives the one that it is in then.
    pub fn let_steps_pass(&self, more: u64) -> u64 {
        let steps = |status: &serde_json::Value| status["ranks"][0]["steps"].as_u64();
        let goal = steps(&self.await_status(|status| steps(status).is_some())).unwrap() + more;
        steps(&self.await_status(|status| steps(status) >= Some(goal))).unwrap()
    }

    pub fn stop(self) -> (Telemetry, Finished) {
        self.sandbox.write("stop", "");
        let (telemetry, finished) = self.wait();
        (telemetry, finished.expect_code(0))
    }

    pub fn wait(mut self) -> (Telemetry, Finished) {
        let status = eventually("the job's end", || self.job.try_wait().unwrap());
        (self.telemetry(), Finished { status, stdout: self.log("out"), stderr: self.log("err") })
    }

    /// Sends SIGTERM to `run`, which passes it on to the launcher.
    pub fn terminate(&mut self) {
        if self.job.try_wait().unwrap().is_none() {
            crate::run::signal("TERM", self.job.id());
        }
    }
}

impl Drop for Scenario<'_> {
    fn drop(&mut self) {
        let watchdog = Watchdog::start(&self.sandbox.tag, COMMAND_LIMIT);
        self.terminate();
        let _ = self.job.wait();
        let output = || self.log("out") + &self.log("err");
        if std::thread::panicking() {
            eprintln!("The job's output was:\n{}", output());
        }
        watchdog.stop(output);
    }
}

/// For each exported step, the names of each rank's calls, without `MPI_`: `0:Bcast,Allreduce 1:Allreduce`.
pub fn outlines(telemetry: &Telemetry) -> std::collections::BTreeMap<u64, String> {
    use std::collections::{BTreeMap, HashMap};
    let number = |root: &Span| root.get("hpc.step.number").unwrap().parse::<u64>().unwrap();
    let numbers: HashMap<_, _> =
        telemetry.steps().into_iter().map(|root| (&root.trace, number(root))).collect();
    let mut steps: BTreeMap<u64, BTreeMap<u32, Vec<&str>>> =
        numbers.values().map(|number| (*number, BTreeMap::new())).collect();
    for call in telemetry.calls() {
        let ranks = steps.get_mut(&numbers[&call.trace]).unwrap();
        ranks.entry(call.rank()).or_default().push(call.name.trim_start_matches("MPI_"));
    }
    let outline = |ranks: BTreeMap<u32, Vec<&str>>| {
        Vec::from_iter(ranks.iter().map(|(rank, names)| format!("{rank}:{}", names.join(","))))
            .join(" ")
    };
    steps.into_iter().map(|(number, ranks)| (number, outline(ranks))).collect()
}

/// A whole step of the program on two ranks.
pub const WHOLE: &str =
    "0:Sendrecv,Sendrecv_replace,Bcast,Allreduce 1:Sendrecv,Sendrecv_replace,Bcast,Allreduce";
