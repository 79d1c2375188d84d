//! `rankspan import --sample off` beside `mawk` summing one column of the same file, and the same
//! import at a tenth of the size, to show that time is linear and memory flat.

mod support;

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;
use support::{Spread, interleave};

const STEPS: u64 = 40_000;

type Generator = fn(&mut dyn Write, u64) -> io::Result<()>;

/// Puts and gets with source lines, and a barrier after every twenty: nearly all lines are events.
fn gasnet_transfers(out: &mut dyn Write, steps: u64) -> io::Result<()> {
    let mut microseconds = 0_u64;
    let mut line = |text: std::fmt::Arguments<'_>| {
        microseconds += 2;
        writeln!(out, "0 {}.{:06}s> {text}", microseconds / 1_000_000, microseconds % 1_000_000)
    };
    for _ in 0..steps {
        for peer in 0..20 {
            line(format_args!(
                "[src/halo.c:81] (P) PUT_NBI: sz = {:6},  peer = TM0:{peer}",
                64 << (peer % 8)
            ))?;
            line(format_args!("[src/halo.c:92] (G) GET: sz =     16,  peer = TM0:{peer}"))?;
        }
        line(format_args!("[src/halo.c:95] (S) WAIT_SYNCNBI: waittime =  0.130us"))?;
        line(format_args!(
            "[src/main.c:40] (B) BARRIER_NOTIFY(team=GASNET_TEAM_ALL,id=0,flags=1)"
        ))?;
        line(format_args!(
            "[src/main.c:41] (B) BARRIER_NOTIFYWAIT: notify-wait interval =  0.210us"
        ))?;
        line(format_args!("[src/main.c:41] (B) BARRIER_WAIT: waittime =  1.702us"))?;
    }
    Ok(())
}

/// The events of the example's first rank, again and again. Most are active messages.
fn gasnet_example(out: &mut dyn Write, steps: u64) -> io::Result<()> {
    let events = include_str!("../examples/gasnet/trace.0")
        .lines()
        .filter_map(|line| line.strip_prefix("0 0."));
    let events: Vec<_> = events.collect();
    (0..steps / 8).try_for_each(|second| {
        events.iter().try_for_each(|event| writeln!(out, "0 {second}.{event}"))
    })
}

fn seconds(command: &mut Command) -> f64 {
    let began = Instant::now();
    let status = command.stdout(Stdio::null()).stderr(Stdio::null()).status();
    assert!(
        status.is_ok_and(|status| status.success()),
        "{command:?} failed; scripts/test installs it"
    );
    began.elapsed().as_secs_f64()
}

fn import<'a>(command: &'a mut Command, path: &Path) -> &'a mut Command {
    command.args(["import", "--sample", "off", "--out"]).arg(path.with_extension("out")).arg(path)
}

fn peak_kib(path: &Path) -> io::Result<f64> {
    let report = path.with_extension("peak");
    seconds(import(
        Command::new("time")
            .args(["-f", "%M", "-o"])
            .arg(&report)
            .arg(env!("CARGO_BIN_EXE_rankspan")),
        path,
    ));
    std::fs::read_to_string(report)?.trim().parse().map_err(io::Error::other)
}

fn main() -> io::Result<()> {
    let formats: [(&str, Generator, u32); 2] =
        [("GASNet, transfers", gasnet_transfers, 8), ("GASNet, the example", gasnet_example, 8)];
    for (name, generate, column) in formats {
        let folder = tempfile::tempdir()?;
        let (large, small) = (folder.path().join("large"), folder.path().join("small"));
        generate(&mut BufWriter::new(File::create(&large)?), STEPS)?;
        generate(&mut BufWriter::new(File::create(&small)?), STEPS / 10)?;
        let ours = |path| seconds(import(&mut Command::new(env!("CARGO_BIN_EXE_rankspan")), path));
        let sum = format!("{{ sum += ${column} }} END {{ print sum }}");
        let mut mawk = || seconds(Command::new("mawk").arg(&sum).arg(&large));
        let [mawk, whole, tenth] =
            interleave(11, [&mut mawk, &mut || ours(&large), &mut || ours(&small)]);
        let megabytes = large.metadata()?.len() as f64 / 1e6;
        println!("{name}, {megabytes:.0} MB");
        println!(
            "  MB/s                       {:.0}",
            Spread::of(whole.iter().map(|seconds| megabytes / seconds))
        );
        println!("  time / mawk's              {}", Spread::of_ratios(&whole, &mawk));
        println!("  time / that of a tenth     {:.1}", Spread::of_ratios(&whole, &tenth));
        println!("  memory / that of a tenth   {:.2}", peak_kib(&large)? / peak_kib(&small)?);
    }
    Ok(())
}
