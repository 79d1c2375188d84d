//! One agent with the default sampling under 256 synthetic ranks, each a process with a real buffer
//! that makes 10,000 calls in 50 steps a second. It needs 3.3 GiB of shared memory.

mod support;

use std::process::Stdio;
use std::time::{Duration, SystemTime};
use support::commands::{Agent, Result, build_with_api, command};
use support::sink::Sink;

const RANKS: u32 = 256;
const STEPS_A_SECOND: u64 = 50;
/// The ranks start, and the first burst of spans passes, before the measurement.
const START_SECONDS: u64 = 5;
const SETTLING_SECONDS: u64 = 10;
const MEASURED_SECONDS: u64 = 30;

fn main() -> Result<()> {
    let (folder, sink) = (tempfile::tempdir()?, Sink::start());
    build_with_api(folder.path(), "rank");
    let steps = (SETTLING_SECONDS + MEASURED_SECONDS + 2) * STEPS_A_SECOND;
    let script = format!(
        "for rank in $(seq 0 {}); do RANKSPAN_RANK=$rank ./rank {steps} {STEPS_A_SECOND} & done; wait",
        RANKS - 1
    );
    for series in ["rank", "node"] {
        let mut run = command(
            folder.path(),
            &format!("rankspan run --series {series} --endpoint {} -- sh -c", sink.url),
        );
        let start = SystemTime::UNIX_EPOCH.elapsed()?.as_secs() + START_SECONDS;
        run.arg(&script)
            .env("RANKSPAN_WORLD_SIZE", RANKS.to_string())
            .env("START", start.to_string());
        let mut job = run.stderr(Stdio::null()).spawn()?;

        std::thread::sleep(Duration::from_secs(START_SECONDS + SETTLING_SECONDS));
        let agent = Agent::of(folder.path()).ok_or("no agent")?;
        let (before, _) = (agent.cpu_seconds()?, sink.take());
        std::thread::sleep(Duration::from_secs(MEASURED_SECONDS));
        let (cpu, counts, seconds) =
            (agent.cpu_seconds()? - before, sink.take(), MEASURED_SECONDS as f64);
        let memory = agent.mib("RssAnon").zip(agent.mib("RssFile")).ok_or("no agent")?;
        assert!(job.wait()?.success());

        println!("--series {series}\n  % of a core              {:.1}", 100.0 * cpu / seconds);
        println!("  MiB besides the buffers  {:.0}", memory.0 + memory.1);
        println!("  series                   {}", counts.series.len());
        println!("  kB/s of metrics          {:.0}", counts.metric_bytes as f64 / seconds / 1e3);
        println!("  spans a second           {:.0}", counts.spans as f64 / seconds);
        println!("  kB/s of spans            {:.0}", counts.span_bytes as f64 / seconds / 1e3);
    }
    Ok(())
}
