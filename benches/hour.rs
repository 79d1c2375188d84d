//! An hour of 128 synthetic ranks with the defaults: the size of the output folder, and the agent's
//! memory. The ranks make far more calls than the budget of spans allows.

mod support;

use std::path::Path;
use std::process::Stdio;
use std::time::{Duration, SystemTime};
use support::commands::{Agent, Result, build_with_api, command, output};

const RANKS: u32 = 128;
const STEPS_A_SECOND: u64 = 5;
const MINUTES: u64 = 60;
const START_SECONDS: u64 = 5;

fn megabytes(folder: &Path) -> Result<f64> {
    let sizes = folder.read_dir()?.map(|entry| Ok(entry?.metadata()?.len()));
    Ok(sizes.sum::<Result<u64>>()? as f64 / 1e6)
}

fn main() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let (folder, out) = (folder.path(), folder.path().join("out"));
    build_with_api(folder, "rank");
    let steps = MINUTES * 60 * STEPS_A_SECOND;
    let script = format!(
        "for rank in $(seq 0 {}); do RANKSPAN_RANK=$rank ./rank {steps} {STEPS_A_SECOND} & done; wait",
        RANKS - 1
    );
    let start = SystemTime::UNIX_EPOCH.elapsed()?.as_secs() + START_SECONDS;
    let mut run = command(folder, "rankspan run --out out -- sh -c");
    run.arg(script).env("RANKSPAN_WORLD_SIZE", RANKS.to_string()).env("START", start.to_string());
    let mut job = run.stderr(Stdio::null()).spawn()?;

    println!("minute  MB in the folder  MiB of the agent");
    for minute in (5..=MINUTES).step_by(5) {
        std::thread::sleep(Duration::from_secs(5 * 60));
        let memory = Agent::of(folder).and_then(|agent| agent.mib("RssAnon")).ok_or("no agent")?;
        println!("{minute:6}  {:16.1}  {memory:16.1}", megabytes(&out)?);
    }
    assert!(job.wait()?.success());
    println!("   end  {:16.1}", megabytes(&out)?);
    let report = output(&mut command(folder, "rankspan report out"));
    report.lines().take(3).for_each(|line| println!("{line}"));
    Ok(())
}
