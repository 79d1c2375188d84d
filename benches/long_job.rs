//! What seven days of 128 ranks leave in the output folder. They are imported, so that the clock is the
//! recording's. The limit, the rate of spans and the rate of snapshots are all divided by [`SCALE`].

mod support;

use serde_json::Value;
use std::fs::File;
use std::io::{BufRead, BufReader, BufWriter, Write};
use std::path::Path;
use support::commands::{Result, command, output};

const RANKS: u64 = 128;
const SCALE: u64 = 512;
const DAY: u64 = 86_400;
const DEFAULT_LIMIT: u64 = 2 << 30;
/// The default sampling makes about this many in a node's first hour, and fewer in later ones.
const SPANS_AN_HOUR: u64 = 1_200_000;
/// A root, and for each rank its own span and three calls.
const SPANS_A_STEP: u64 = 1 + 4 * RANKS;
const SLOW_STEP: u64 = 100;

/// Gives each line of a signal's files to `each`, and returns the files' size.
fn read(folder: &Path, signal: &str, mut each: impl FnMut(&str)) -> Result<u64> {
    let mut bytes = 0;
    for entry in folder.read_dir()? {
        let (entry, name) = entry.map(|it| (it.path(), it.file_name().display().to_string()))?;
        if name.starts_with(signal) && name.ends_with(".gz") {
            bytes += entry.metadata()?.len();
            for line in
                BufReader::new(flate2::read::MultiGzDecoder::new(File::open(entry)?)).lines()
            {
                each(&line?);
            }
        }
    }
    Ok(bytes)
}

/// A ring in PICL's format. Rank 5 is late in every step, and one early step takes five times as long.
fn write_week(path: &Path) -> Result<()> {
    let steps = 7 * 24 * SPANS_AN_HOUR / SCALE / SPANS_A_STEP;
    let (mut out, usual) =
        (BufWriter::new(File::create(path)?), (7 * DAY) as f64 / (steps + 4) as f64);
    let (mut start, mut random) = (0.0, fastrand::Rng::with_seed(1));
    for event in ["-3", "-4"] {
        (0..RANKS).try_for_each(|rank| writeln!(out, "{event} -901 0.0 {rank} 0 0"))?;
    }
    for step in 0..steps {
        let length = if step == SLOW_STEP { 5.0 * usual } else { usual };
        for rank in 0..RANKS {
            let (next, previous) = ((rank + 1) % RANKS, (rank + RANKS - 1) % RANKS);
            let events = [
                ("-3 -21", format!("4 2 512 7 {next} 0")),
                ("-4 -21", "0".into()),
                ("-3 -52", format!("2 2 7 {previous}")),
                ("-4 -52", format!("3 2 512 7 {previous}")),
                ("-3 -402", "0".into()),
            ];
            let mut time = start + length * if rank == 5 { 0.9 } else { 0.5 };
            for (event, data) in events {
                time += random.f64();
                writeln!(out, "{event} {time:.6} {rank} 0 {data}")?;
            }
            writeln!(out, "-4 -402 {:.6} {rank} 0 0", start + length)?;
        }
        start += length;
    }
    Ok(out.flush()?)
}

fn week(folder: &Path) -> Result<()> {
    write_week(&folder.join("week.trf"))?;
    let limit = DEFAULT_LIMIT / SCALE;
    let mut import = command(
        folder,
        &format!("rankspan import week.trf --sample all --out week --out-limit {limit}"),
    );
    // An import doubles its interval as it goes, so a quarter gives at least the scaled number of snapshots.
    // Its exit code is 1, because spans are thinned out.
    import.env("OTEL_METRIC_EXPORT_INTERVAL", (60_000 * SCALE / 4).to_string()).output()?;
    let report: Value =
        serde_json::from_str(&output(&mut command(folder, "rankspan report --json week")))?;
    let (coverage, folder) = (&report["coverage"], folder.join("week"));
    let start = coverage["spans"]["period"]["start"].as_f64().ok_or("no spans")?;
    let mut steps_by_day = [0; 7];
    let span_bytes = read(&folder, "traces", |line| {
        for (position, _) in line.match_indices("\"hpc.step.number\"") {
            let time = line[..position]
                .rsplit("startTimeUnixNano\":\"")
                .next()
                .and_then(|it| it.split('"').next());
            let seconds =
                time.and_then(|it| it.parse::<f64>().ok()).expect("a span has a start") / 1e9;
            steps_by_day[((seconds - start) as u64 / DAY).min(6) as usize] += 1;
        }
    })?;
    let bytes = span_bytes + read(&folder, "metrics", |_| ())?;
    println!("share of the limit used    {:.2}", bytes as f64 / limit as f64);
    for signal in ["metrics", "spans"] {
        let of = &coverage[signal];
        let [start, end] = ["start", "end"].map(|key| of["period"][key].as_f64().unwrap_or(0.0));
        let days = (end - start) / DAY as f64;
        println!(
            "{signal:8} {days:.2} days covered, {} thinned, {} lost",
            of["thinned"], of["lost"]
        );
    }
    println!("kept steps by day          {steps_by_day:?} of {} in all", report["steps"]);
    println!("basis, late rank           {}, {}", report["basis"], report["late_rank"]);
    println!(
        "slowest step               {} (the trace's is {SLOW_STEP})",
        report["slowest_steps"][0]["number"]
    );
    assert!(bytes <= limit && !steps_by_day.contains(&0));
    Ok(())
}

fn main() -> Result<()> {
    let folder = tempfile::tempdir()?;
    week(folder.path())
}
