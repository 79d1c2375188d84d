//! One agent serves 1,500 launches of two MPI ranks, one after another: its memory as they go by.

mod support;

use serde_json::Value;
use std::io::{BufRead, BufReader};
use std::process::Stdio;
use support::commands::{Agent, Result, command, output, program};

const LAUNCHES: u32 = 1_500;

fn main() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let folder = folder.path();
    output(command(folder, "mpicc.mpich -g -o barrier").arg(program("barrier.c")));
    let script = format!(
        "for launch in $(seq {LAUNCHES}); do mpiexec.mpich -n 2 ./barrier; echo $launch; done; sleep 1"
    );
    let mut run = command(folder, "rankspan run --out out -- sh -ec");
    let mut job = run.arg(script).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;

    println!("launches  MiB of the agent");
    for line in BufReader::new(job.stdout.take().ok_or("no pipe")?).lines() {
        let launch: u32 = line?.parse()?;
        if launch.is_multiple_of(250) {
            let memory = Agent::of(folder).and_then(|agent| agent.mib("RssAnon"));
            println!("{launch:8}  {:16.1}", memory.ok_or("no agent")?);
        }
    }
    let finished = job.wait_with_output()?;
    let summary = String::from_utf8(finished.stderr)?;
    assert!(finished.status.success(), "{summary}");
    let report: Value =
        serde_json::from_str(&output(&mut command(folder, "rankspan report --json out")))?;
    println!("{}", summary.lines().next().unwrap_or_default());
    println!("report: {} steps ({} kept)", report["steps"], report["kept_steps"]);
    Ok(())
}
