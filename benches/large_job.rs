//! A job of 400 nodes with 256 ranks each. The first node is real, with synthetic ranks, and the digests
//! of the others are copies of its own. It needs 3.3 GiB of shared memory, `strace` and GNU `time`.

mod support;

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::{Duration, Instant, SystemTime};
use support::commands::{Agent, Result, build_with_api, command, output};
use support::{Spread, sink::Sink};

const NODES: u32 = 400;
const RANKS: u32 = 256;
const STEPS_A_SECOND: u64 = 5;
/// 64 ranks with 200 calls each.
const CALLS_A_GROUP: usize = 12_800;
const START_SECONDS: u64 = 5;
/// The agent's traffic is counted after its start, and the ranks run for as long again as `top` needs.
const SETTLING_SECONDS: u64 = 20;
const COUNTED_SECONDS: u64 = 60;
const RUN_SECONDS: u64 = 120;
const LISTED_RUNS: usize = 10_000;

fn first_file(folder: &Path) -> Result<PathBuf> {
    Ok(folder.read_dir()?.next().ok_or("the folder is empty")??.path())
}

/// Gives the command's output, its seconds and its peak MiB.
fn measure(folder: &Path, line: &str) -> Result<(String, f64, f64)> {
    let text = output(&mut command(folder, &format!("time -o used -f %e,%M {line}")));
    let used = std::fs::read_to_string(folder.join("used"))?;
    let (seconds, kib) = used.trim().split_once(',').ok_or("time printed something else")?;
    Ok((text, seconds.parse()?, kib.parse::<f64>()? / 1024.0))
}

/// The metadata operations a second on files under `folder`: on the digests, and on all else.
fn count_operations(folder: &Path, agent: &Agent) -> Result<[f64; 2]> {
    let trace = "-e trace=%file,getdents64,fstatfs -e signal=none";
    let line = format!("timeout {COUNTED_SECONDS} strace -q -f -y -o calls {trace} -p {}", agent.0);
    command(folder, &line).status()?;
    let (calls, own) = (std::fs::read_to_string(folder.join("calls"))?, folder.to_string_lossy());
    let is_local =
        |call: &&str| ["\"/proc", "\"/dev", "\"/sys", "\"/usr"].iter().any(|it| call.contains(it));
    // The status of an open file comes from the client's cache.
    let asks_server =
        |call: &&str| call.contains(&*own) && !call.contains("AT_EMPTY_PATH") && !is_local(call);
    let (digests, others): (Vec<_>, Vec<_>) =
        calls.lines().filter(asks_server).partition(|it| it.contains("/digests/"));
    Ok([digests, others].map(|calls| calls.len() as f64 / COUNTED_SECONDS as f64))
}

/// Every node has the same spans for steps and ranks. Each kept step has the calls of one group in
/// the whole job, whether or not that group was on the real node.
fn spans_of_job(folder: &Path, of_node: usize) -> usize {
    let stored = output(command(folder, "sh -c").arg("zcat out/traces-*.gz"));
    let calls = stored.matches("hpc.category").count();
    let steps = stored.matches("hpc.step.compute.time").count().div_ceil(RANKS as usize);
    assert!(steps > 0, "no step was kept");
    (of_node - calls) * NODES as usize + steps * CALLS_A_GROUP
}

fn main() -> Result<()> {
    let (temporary, sink) = (tempfile::tempdir()?, Sink::start());
    let folder = temporary.path();
    build_with_api(folder, "rank");
    let (world, steps) = (NODES * RANKS, RUN_SECONDS * STEPS_A_SECOND);
    let script = format!(
        "export PMIX_NAMESPACE=large OMPI_COMM_WORLD_SIZE={world} OMPI_COMM_WORLD_LOCAL_SIZE={RANKS}
         for rank in $(seq 0 {}); do OMPI_COMM_WORLD_RANK=$rank ./rank {steps} {STEPS_A_SECOND} & done; wait",
        RANKS - 1
    );
    let mut run =
        command(folder, &format!("rankspan run --out out --endpoint {} -- sh -c", sink.url));
    let start = SystemTime::UNIX_EPOCH.elapsed()?.as_secs() + START_SECONDS;
    run.arg(script).env("START", start.to_string()).env("RANKSPAN_PROBE_DIR", folder.join("probe"));
    let job = run.stderr(Stdio::piped()).spawn()?;

    std::thread::sleep(Duration::from_secs(SETTLING_SECONDS));
    let (agent, own) = (
        Agent::of(folder).ok_or("no agent")?,
        first_file(&first_file(&folder.join("probe/digests"))?)?,
    );
    // All nodes write their digests at the same time.
    let written = own.metadata()?.modified()?;
    while own.metadata()?.modified()? == written {
        std::thread::sleep(Duration::from_millis(10));
    }
    let published = Instant::now();
    rankspan::simulate_nodes(&own, NODES)?;
    let [of_digests, of_others] = count_operations(folder, &agent)?;
    println!("metadata operations a second  {:.0}", of_digests + f64::from(NODES) * of_others);

    rankspan::simulate_nodes(&own, NODES)?;
    println!("kB of a digest                {:.0}", own.metadata()?.len() as f64 / 1e3);
    let late = format!("Ranks 0-{},{}, most of all", RANKS - 1, world - RANKS);
    let rounds: Vec<_> =
        (0..5).map(|_| measure(folder, "rankspan top --json")).collect::<Result<_>>()?;
    println!("seconds of top                {}", Spread::of(rounds.iter().map(|round| round.1)));
    println!("MiB of top                    {:.0}", Spread::of(rounds.iter().map(|round| round.2)));
    for (json, ..) in &rounds {
        let (ranks, findings) =
            json.split_once("\"findings\"").ok_or("top printed something else")?;
        assert_eq!(ranks.matches("\"host\"").count(), world as usize);
        assert!(findings.contains(&late), "{findings:.2000}");
    }

    // The leader writes its digest once more when its ranks have ended, and then merges.
    let end = SystemTime::UNIX_EPOCH + Duration::from_secs(start + RUN_SECONDS);
    std::thread::sleep(
        end.duration_since(SystemTime::now())?.saturating_sub(Duration::from_secs(2)),
    );
    rankspan::simulate_nodes(&own, NODES)?;
    let (mut most_mib, mut ranks_ended) = (0.0_f64, Instant::now());
    while let Some((anonymous, files)) = agent.mib("RssAnon").zip(agent.mib("RssFile")) {
        most_mib = most_mib.max(anonymous + files);
        ranks_ended = if agent.mib("RssShmem") > Some(1.0) { Instant::now() } else { ranks_ended };
        std::thread::sleep(Duration::from_millis(10));
    }
    println!("seconds of the summary        {:.2}", ranks_ended.elapsed().as_secs_f64());
    println!("MiB of the leader's agent     {most_mib:.0}");
    let summary = String::from_utf8(job.wait_with_output()?.stderr)?;
    assert!(summary.contains("102,400 ranks") && summary.contains(&late), "{summary}");

    let counts = sink.take();
    let (named, _) =
        counts.logs.iter().find(|(_, text)| text.contains(&late)).ok_or("no finding was sent")?;
    println!("seconds from digests to finding {:.1}", (*named - published).as_secs_f64());
    let of_job = spans_of_job(folder, counts.spans);
    println!("spans a second                {:.0}", of_job as f64 / RUN_SECONDS as f64);
    println!("series                        {}", counts.series.len() * NODES as usize);
    list_many_runs(folder)
}

fn list_many_runs(folder: &Path) -> Result<()> {
    let files = folder.join("rankspan").read_dir()?.flatten().map(|entry| entry.path());
    let row = files
        .into_iter()
        .find(|path| path.extension().is_some_and(|it| it == "json"))
        .ok_or("no row")?;
    let text = std::fs::read_to_string(&row)?;
    for number in 1..LISTED_RUNS {
        let copy = text.replace("\"run\":\"", &format!("\"run\":\"{number}"));
        std::fs::write(row.with_file_name(format!("job-{number}.json")), copy)?;
    }
    let rounds: Vec<_> =
        (0..5).map(|_| measure(folder, "rankspan jobs --sort wasted")).collect::<Result<_>>()?;
    assert_eq!(rounds[0].0.lines().count(), 1 + LISTED_RUNS);
    println!(
        "seconds to list {LISTED_RUNS} runs    {}",
        Spread::of(rounds.iter().map(|round| round.1))
    );
    Ok(())
}
