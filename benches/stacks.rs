//! Stack sampling of three applications on two ranks, for about a minute each: how many stacks are whole,
//! how the largest functions compare with `perf`'s, and what the sampling costs.
//!
//! Words after `--` choose applications by their names.

mod support;

use serde_json::Value;
use std::collections::BTreeMap;
use std::path::Path;
use std::process::Stdio;
use std::time::{Duration, Instant};
use support::commands::{Agent, Result, command, output, program};
use support::{Spread, applications, interleave};

const APPLICATIONS: [(&str, &str); 3] = [
    ("LAMMPS", "lmp -in long.lammps -screen none"),
    ("GROMACS", "gmx_mpi mdrun -s water.tpr -ntomp 1 -dd 2 1 1 -nsteps 1000000 -maxh 0.0167"),
    ("ESPRESSO", "pw.x -in long.in"),
];
const STALL_RATE: f64 = 997.0;

/// The time for which one sample holds its rank up.
fn stall_seconds(folder: &Path) -> Spread {
    output(command(folder, "mpicc.openmpi -O2 -o stalls").arg(program("stalls.c")));
    let stalled = |rate: f64| -> f64 {
        let line =
            format!("rankspan run --out stalled --stacks {rate} -- mpiexec.openmpi -n 1 ./stalls");
        output(&mut command(folder, &line)).trim().parse().expect("it prints a number")
    };
    let [off, on] = interleave(3, [&mut || stalled(0.0), &mut || stalled(STALL_RATE)]);
    Spread::of(on.iter().zip(off).map(|(on, off)| (on - off) * 1e-6 / STALL_RATE))
}

/// Runs the job under `perf`. Gives its seconds, and the CPU seconds of its agent.
fn run(folder: &Path, job: &str, stacks: &str) -> Result<(f64, f64)> {
    let ranks = format!(
        "perf record --quiet -o perf.data -e cpu-clock:u -F 499 -- mpiexec.openmpi -n 2 {job}"
    );
    let mut run =
        command(folder, &format!("rankspan run --out {stacks} --stacks {stacks} -- {ranks}"));
    let (began, mut job, mut cpu) =
        (Instant::now(), run.stdout(Stdio::null()).stderr(Stdio::null()).spawn()?, 0.0);
    while job.try_wait()?.is_none() {
        cpu = Agent::of(folder).and_then(|agent| agent.cpu_seconds().ok()).unwrap_or(0.0).max(cpu);
        std::thread::sleep(Duration::from_millis(500));
    }
    Ok((began.elapsed().as_secs_f64(), cpu))
}

/// Percent of the samples, by the names that `perf` knows.
fn shares_by_perf(folder: &Path) -> BTreeMap<String, f64> {
    let mut shares = BTreeMap::new();
    for line in output(&mut command(
        folder,
        "perf report -i perf.data --stdio --quiet --fields overhead,sym",
    ))
    .lines()
    {
        let Some((percent, name)) = line.split_once("%  [.] ") else { continue };
        let name = name.split(['<', '(']).next().unwrap_or(name).trim();
        *shares.entry(name.into()).or_default() += percent.trim().parse::<f64>().unwrap_or(0.0);
    }
    shares.retain(|name: &String, _| !name.starts_with("0x"));
    shares
}

fn main() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let folder = folder.path();
    applications::prepare(folder)?;
    let lengthen = |from: &str, to: &str, old: &str, new: &str| {
        std::fs::write(
            folder.join(to),
            std::fs::read_to_string(folder.join(from))?.replace(old, new),
        )
    };
    lengthen("melt.lammps", "long.lammps", "\nrun ", "\ntimer timeout 0:01:00\nrun 100")?;
    lengthen("silicon.in", "long.in", "ecutwfc = 80", "ecutwfc = 300")?;
    let stall = stall_seconds(folder).median();
    println!("A sample holds its rank up for {:.1} µs.", stall * 1e6);

    let wanted = Vec::from_iter(std::env::args().skip(1).filter(|word| !word.starts_with('-')));
    for (name, job) in APPLICATIONS
        .into_iter()
        .filter(|it| wanted.is_empty() || wanted.iter().any(|word| word == it.0))
    {
        let ((seconds_off, agent_off), (seconds, agent)) =
            (run(folder, job, "off")?, run(folder, job, "auto")?);
        let report: Value =
            serde_json::from_str(&output(&mut command(folder, "rankspan report --json auto")))?;
        let count = |key: &str| report["stack_samples"][key].as_f64().unwrap_or(0.0);
        let costs = [agent / seconds - agent_off / seconds_off, count("samples") * stall / seconds]
            .map(|share| 50.0 * share);
        println!(
            "{name}: {seconds:.0} s, {} samples, {:.2}% whole",
            count("samples"),
            100.0 - 100.0 * count("truncated") / count("samples")
        );
        println!(
            "  adds {:.3}% of the job's CPU time: {:.3} in the agent, {:.3} in the ranks",
            costs[0] + costs[1],
            costs[0],
            costs[1]
        );
        let mut largest = Vec::from_iter(shares_by_perf(folder));
        largest.sort_by(|a, b| b.1.total_cmp(&a.1));
        for (function, by_perf) in largest.into_iter().take(5) {
            let rows = report["functions"].as_array().into_iter().flatten();
            let plain = |name: &str| {
                name.rsplit("_MOD_")
                    .next()
                    .unwrap_or(name)
                    .rsplit("::")
                    .next()
                    .unwrap_or(name)
                    .trim_matches('_')
                    .to_owned()
            };
            let is_it = |row: &&Value| {
                row["function"].as_str().is_some_and(|it| {
                    it == function || (!function.contains("::") && plain(it) == plain(&function))
                })
            };
            let own =
                100.0 * rows.filter(is_it).filter_map(|row| row["share"].as_f64()).sum::<f64>();
            println!("  {own:5.1}% against {by_perf:5.1}%, {:+.1}  {function}", own - by_perf);
        }
    }
    Ok(())
}
