//! LAMMPS's melt on two ranks, with the default settings and an endpoint: the share of the job's CPU
//! samples that fall in the probe and the agent. Its run time varies too much to show that.

mod support;

use std::path::Path;
use std::process::Stdio;
use std::time::Duration;
use support::commands::{Agent, Result, command, output, program};
use support::{Spread, sink::Sink};

const ROUNDS: usize = 5;
const JOB: &str = "mpiexec.openmpi -n 2 lmp -in melt.lammps -screen none";

/// The table of temperatures and energies in the last run's log.
fn physics(folder: &Path) -> Result<Vec<String>> {
    let log = std::fs::read_to_string(folder.join("log.lammps"))?;
    let table = log.lines().skip_while(|line| !line.trim_start().starts_with("Step"));
    Ok(table.take_while(|line| !line.starts_with("Loop")).map(Into::into).collect())
}

/// Percent in the probe, and in all of `run` and its agent, their system calls included.
fn shares(folder: &Path) -> [f64; 2] {
    let report = output(&mut command(
        folder,
        "perf report -i perf.data --stdio --quiet --fields sample,comm,dso",
    ));
    let (mut ours, mut all) = ([0.0; 2], 0.0);
    for line in report.lines() {
        let [samples, thread, object] = Vec::from_iter(line.split_whitespace())[..] else {
            continue;
        };
        let samples: f64 = samples.parse().expect("it is a number");
        all += samples;
        if !["lmp", "mpiexec.openmpi"].contains(&thread) {
            ours[1] += samples;
        } else if object == "librankspan.so" {
            ours[0] += samples;
        }
    }
    ours.map(|samples| 100.0 * samples / all)
}

fn main() -> Result<()> {
    let (folder, sink) = (tempfile::tempdir()?, Sink::start());
    let folder = folder.path();
    std::fs::copy(program("melt.lammps"), folder.join("melt.lammps"))?;
    output(&mut command(folder, JOB));
    let (bare, mut rounds) = (physics(folder)?, Vec::new());
    for _ in 0..ROUNDS {
        let line = format!(
            "perf record --quiet -o perf.data -e cpu-clock -F 4999 -- rankspan run --endpoint {} -- {JOB}",
            sink.url
        );
        let (mut job, mut peak) = (command(folder, &line).stderr(Stdio::null()).spawn()?, 0.0);
        while job.try_wait()?.is_none() {
            peak = Agent::of(folder).and_then(|agent| agent.mib("VmHWM")).unwrap_or(peak);
            std::thread::sleep(Duration::from_millis(250));
        }
        assert!(job.wait()?.success() && sink.take().spans > 0);
        assert!(bare.len() > 2 && physics(folder)? == bare, "the physics differs");
        let [probe, agent] = shares(folder);
        rounds.push([probe + agent, probe, agent, peak]);
    }
    let names = [
        "% of the CPU samples",
        "  in the probe",
        "  in run and the agent",
        "MiB of the agent, at most",
    ];
    for (place, name) in names.iter().enumerate() {
        println!("{name:26} {}", Spread::of(rounds.iter().map(|round| round[place])));
    }
    Ok(())
}
