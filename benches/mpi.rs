//! What the probe adds to an MPI call, with the default settings, beside what the floor and other
//! tracers add. Also a rank's extra memory, and the CPU time of an agent that has nothing to do.

mod support;

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;
use support::Spread;
use support::commands::{Agent, RANKSPAN, Result, command, output, program};
use support::cpu_samples::{PERF_RECORD, shares};

const LAUNCHES: usize = 7;
/// `CALLS` in `calls.c`.
const COUNTED_CALLS: f64 = 50_000.0;

/// By the loop's name, each round's nanoseconds: bare, added by the floor, and added by the tracer.
fn loops(folder: &Path, launch: &str) -> BTreeMap<String, [Vec<f64>; 3]> {
    let (lines, mut loops) = (output(&mut command(folder, launch)), BTreeMap::new());
    let own_lines = lines.lines().filter(|line| !line.starts_with("mpiP"));
    for (name, times) in own_lines.filter_map(|line| line.split_once(": ")) {
        let times = Vec::from_iter(
            times.split(' ').map(|time| time.parse::<f64>().expect("it is a number")),
        );
        let [bare, floor, traced]: &mut [Vec<f64>; 3] = loops.entry(name.to_owned()).or_default();
        bare.push(times[0]);
        floor.push(times[1] - times[0]);
        traced.push(times[2] - times[0]);
    }
    loops
}

fn beside_floor(folder: &Path, ranks: u32) {
    for (name, [bare, floor, ours]) in
        loops(folder, &format!("rankspan run -- mpiexec.openmpi -n {ranks} ./calls"))
    {
        println!("{name}\n  rankspan's / the floor's   {}", Spread::of_ratios(&ours, &floor));
        println!("  ns bare                    {:.0}", Spread::of(bare));
        println!("  ns that the floor adds     {:.0}", Spread::of(floor));
        println!("  ns that rankspan adds      {:.0}", Spread::of(ours));
    }
}

/// Compares with other tracers. Each replaces MPI's functions, so each gets launches of its own.
fn beside_peers(folder: &Path) -> Result<()> {
    let repository = Path::new(env!("CARGO_MANIFEST_DIR"));
    let mut build = command(repository, "cargo build --profile bench --example sdk_wrapper");
    // With the variables that Cargo gives a benchmark, it would compile `ring` and its users again.
    for (name, _) in std::env::vars() {
        if ["CARGO_PKG_", "CARGO_MANIFEST_", "OUT_DIR"].iter().any(|it| name.starts_with(it)) {
            build.env_remove(name);
        }
    }
    output(build.stderr(Stdio::inherit()));
    std::fs::copy(
        Path::new(RANKSPAN).with_file_name("examples/libsdk_wrapper.so"),
        folder.join("sdk.so"),
    )?;
    let preloading = |library: &str| format!("mpiexec.openmpi -n 1 -x LD_PRELOAD={library}");
    let mut tracers = vec![
        ("rankspan", "rankspan run -- mpiexec.openmpi -n 1".to_owned()),
        ("EZTrace", "mpiexec.openmpi -n 1 eztrace -t openmpi".into()),
        ("the wrapper", preloading("./sdk.so")),
    ];
    match std::env::var("RANKSPAN_BENCH_MPIP") {
        Ok(library) => tracers.push(("mpiP", preloading(&library))),
        Err(_) => println!("RANKSPAN_BENCH_MPIP names no libmpiP.so, so mpiP is left out."),
    }
    let mut added: BTreeMap<(String, usize), Vec<f64>> = BTreeMap::new();
    for (tracer, (_, launch)) in tracers.iter().enumerate().cycle().take(tracers.len() * LAUNCHES) {
        for (name, [.., traced]) in loops(folder, &format!("{launch} ./calls brief")) {
            added.entry((name, tracer)).or_default().push(Spread::of(traced).median());
        }
        // EZTrace does not write over an earlier trace.
        let _ = std::fs::remove_dir_all(folder.join("calls_trace"));
    }
    for ((name, tracer), theirs) in added.iter().filter(|((_, tracer), _)| *tracer > 0) {
        let (ours, tracer) = (&added[&(name.clone(), 0)], tracers[*tracer].0);
        println!("{name}\n  rankspan / {tracer:15} {:.3}", Spread::of_ratios(ours, theirs));
        println!("  ns added by {tracer:14} {:.0}", Spread::of(theirs.clone()));
    }
    Ok(())
}

/// The agent's share of the CPU samples while two ranks do nothing but reduce.
fn agent_in_allreduce_loop(folder: &Path) {
    let share = |_| {
        let launch =
            format!("{PERF_RECORD} rankspan run --quiet -- mpiexec.openmpi -n 2 ./calls reduce");
        output(&mut command(folder, &launch));
        shares(folder, "calls")[1]
    };
    println!("% of the samples, the agent in an allreduce loop {}", Spread::of((0..3).map(share)));
}

/// Callgrind makes every call long, so this is without the probe's table for short ones.
fn instructions(folder: &Path) -> Result<()> {
    let count = |function: &str| -> Result<f64> {
        let callgrind = format!(
            "valgrind -q --tool=callgrind --callgrind-out-file=counts --toggle-collect={function}"
        );
        output(&mut command(folder, &format!("rankspan run --quiet -- {callgrind} ./calls count")));
        let counts = std::fs::read_to_string(folder.join("counts"))?;
        Ok(counts
            .lines()
            .find_map(|line| line.strip_prefix("totals: "))
            .ok_or("no totals")?
            .parse()?)
    };
    let added = (count("send_traced")? - count("send_bare")?) / COUNTED_CALLS;
    println!("instructions added to MPI_Send {added:.0}");
    Ok(())
}

/// Starts a rank that goes idle. Gives its resident KiB, and what `meanwhile` gives.
fn idle<T>(folder: &Path, prefix: &str, meanwhile: impl FnOnce() -> Result<T>) -> Result<(f64, T)> {
    let mut launch = command(folder, &format!("{prefix}mpiexec.openmpi -n 1 ./calls idle"));
    let mut job =
        launch.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
    let mut line = String::new();
    BufReader::new(job.stdout.take().ok_or("no output")?).read_line(&mut line)?;
    let result = meanwhile();
    job.wait()?;
    Ok((line.trim().parse()?, result?))
}

fn agent_share(folder: &Path) -> Result<f64> {
    let (agent, seconds) = (Agent::of(folder).ok_or("no agent")?, 20);
    // After a burst of calls it stays alert for a while.
    std::thread::sleep(Duration::from_secs(10));
    let before = agent.cpu_seconds()?;
    std::thread::sleep(Duration::from_secs(seconds));
    Ok((agent.cpu_seconds()? - before) / seconds as f64)
}

fn main() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let (folder, compile) = (folder.path(), "mpicc.openmpi -O2 -Wall -Wextra -Werror");
    output(
        command(folder, &format!("{compile} -shared -fPIC -o libfloor.so")).arg(program("floor.c")),
    );
    output(command(folder, &format!("{compile} -o calls")).arg(program("calls.c")).args([
        "-L.",
        "-lfloor",
        "-Wl,-rpath,.",
    ]));
    beside_floor(folder, 1);
    beside_floor(folder, 2);
    agent_in_allreduce_loop(folder);
    instructions(folder)?;
    beside_peers(folder)?;
    let (bare_kib, ()) = idle(folder, "", || Ok(()))?;
    let (traced_kib, share) = idle(folder, "rankspan run -- ", || agent_share(folder))?;
    println!("MiB that a rank grows by     {:.1}", (traced_kib - bare_kib) / 1024.0);
    println!("% of a core, an idle agent   {:.2}", share * 100.0);
    Ok(())
}
