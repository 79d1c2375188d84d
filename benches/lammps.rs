//! LAMMPS's melt on two ranks, with the default settings and an endpoint: the share of the job's CPU
//! samples that fall in the probe and the agent. Its run time varies too much to show that. Also the cost of
//! stack samples beside `perf`'s.

mod support;

use std::path::Path;
use std::process::Stdio;
use std::time::{Duration, Instant};
use support::commands::{Agent, Result, command, output, program};
use support::cpu_samples::{PERF_RECORD, shares};
use support::{Spread, sink::Sink};

const STACK_RATE: u32 = 47;
const STACK_SECONDS: f64 = 8.0;
const JOB: &str = "mpiexec.openmpi -n 2 lmp -in melt.lammps -screen none";

/// The table of temperatures and energies in the last run's log.
fn physics(folder: &Path) -> Result<Vec<String>> {
    let log = std::fs::read_to_string(folder.join("log.lammps"))?;
    let table = log.lines().skip_while(|line| !line.trim_start().starts_with("Step"));
    Ok(table.take_while(|line| !line.starts_with("Loop")).map(Into::into).collect())
}

/// Makes the input run for this many time steps, in whole rows of its table.
fn set_steps(folder: &Path, steps: f64) -> Result<()> {
    let input = std::fs::read_to_string(program("melt.lammps"))?;
    let run = format!("run {}", (steps / 500.0).round().max(1.0) * 500.0);
    Ok(std::fs::write(folder.join("melt.lammps"), input.replace("run 15000", &run))?)
}

/// `bare` is the table of a run without rankspan, which may be of another length.
fn measure(folder: &Path, rounds: usize, bare: &[String]) -> Result<()> {
    let (sink, mut results) = (Sink::start(), Vec::new());
    for _ in 0..rounds {
        let line = format!("{PERF_RECORD} rankspan run --endpoint {} -- {JOB}", sink.url);
        let (began, mut peak) = (Instant::now(), 0.0);
        let mut job = command(folder, &line).stderr(Stdio::null()).spawn()?;
        while job.try_wait()?.is_none() {
            peak = Agent::of(folder).and_then(|agent| agent.mib("VmHWM")).unwrap_or(peak);
            std::thread::sleep(Duration::from_millis(250));
        }
        let (seconds, traced) = (began.elapsed().as_secs_f64(), physics(folder)?);
        assert!(job.wait()?.success() && sink.take().spans > 0);
        assert!(
            traced.len() > 2 && traced.iter().zip(bare).all(|(a, b)| a == b),
            "the physics differs"
        );
        let [probe, agent] = shares(folder, "lmp");
        results.push([seconds, probe + agent, probe, agent, peak]);
    }
    let names = [
        "seconds",
        "  % of the CPU samples",
        "    in the probe",
        "    in run and the agent",
        "  MiB of the agent, at most",
    ];
    for (place, name) in names.iter().enumerate() {
        println!("{name:28} {}", Spread::of(results.iter().map(|round| round[place])));
    }
    Ok(())
}

/// The CPU seconds of a command that runs under GNU `time`.
fn cpu_seconds(folder: &Path, line: &str) -> Result<f64> {
    command(folder, &format!("time -q -o used -f %U,%S {line}")).output()?;
    let used = std::fs::read_to_string(folder.join("used"))?;
    used.trim().split(',').map(|seconds| Ok(seconds.parse::<f64>()?)).sum()
}

/// Samples the same ranks at the same rate with both. `perf` unwinds the stacks afterwards, in its report.
fn stacks_beside_perf(folder: &Path) -> Result<()> {
    let (mut ours, mut perf) = (Vec::new(), Vec::new());
    for _ in 0..3 {
        let line = format!("rankspan run --quiet --stacks {STACK_RATE} --out out -- {JOB}");
        let mut job = command(folder, &line).spawn()?;
        std::thread::sleep(Duration::from_secs(1));
        let (agent, top) = (
            Agent::of(folder).ok_or("no agent")?,
            output(&mut command(folder, "rankspan top --json")),
        );
        let top: serde_json::Value = serde_json::from_str(&top)?;
        let ranks = [0, 1].map(|rank| top["ranks"][rank]["pid"].to_string()).join(",");
        let record = format!(
            "perf record -q -o stacks.data -e cpu-clock -F {STACK_RATE} --call-graph dwarf -p {ranks}"
        );
        let recording = cpu_seconds(folder, &format!("{record} -- sleep {STACK_SECONDS}"))?;
        ours.push(agent.cpu_seconds_of("stacks")?);
        job.wait()?;
        perf.push(
            recording + cpu_seconds(folder, "perf report -i stacks.data --stdio --no-inline")?,
        );
    }
    println!("CPU time of stacks / perf's  {}", Spread::of_ratios(&ours, &perf));
    println!("  seconds that perf takes    {}", Spread::of(perf));
    Ok(())
}

fn main() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let (folder, bare_steps) = (folder.path(), 5_000.0);
    set_steps(folder, bare_steps)?;
    let began = Instant::now();
    output(&mut command(folder, JOB));
    let (steps_a_second, bare) = (bare_steps / began.elapsed().as_secs_f64(), physics(folder)?);
    for (seconds, rounds) in [(3.0, 7), (60.0, 3)] {
        set_steps(folder, seconds * steps_a_second)?;
        measure(folder, rounds, &bare)?;
    }
    set_steps(folder, 1.6 * STACK_SECONDS * steps_a_second)?;
    stacks_beside_perf(folder)
}
