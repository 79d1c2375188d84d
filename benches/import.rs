//! `rankspan import --sample off` beside `mawk` summing one column of the same file, and the same
//! import at a tenth of the size, to show that time is linear and memory flat. An OTF2 archive
//! stands beside `otf2-print`.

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

/// The example's first rank, again and again: all routines, and ch3's messages.
fn mpich_example(out: &mut dyn Write, steps: u64) -> io::Result<()> {
    let records = include_str!("../examples/mpich/log.0").lines();
    let records = records.filter(|line| line.starts_with("0\t0\t"));
    let records: Vec<_> = records.filter_map(|line| line.split_once("\t0.")).collect();
    (0..steps / 20).try_for_each(|second| {
        records.iter().try_for_each(|(head, rest)| writeln!(out, "{head}\t{second}.{rest}"))
    })
}

/// Four processors in a ring, sorted by time, and a barrier after every five messages.
fn picl_ring(out: &mut dyn Write, steps: u64) -> io::Result<()> {
    let mut microseconds = 0_u64;
    let mut on_all = |head: &str, data: &dyn Fn(u32) -> String| {
        microseconds += 7;
        let (seconds, fraction) = (microseconds / 1_000_000, microseconds % 1_000_000);
        (0..4).try_for_each(|rank| {
            writeln!(out, "{head} {seconds}.{fraction:06} {rank} 0 {}", data(rank))
        })
    };
    for _ in 0..steps {
        for tag in 100..105 {
            on_all("-3 -21", &|rank| format!("3 2 4096 {tag} {}", (rank + 1) % 4))?;
            on_all("-4 -21", &|_| "0".into())?;
            on_all("-3 -52", &|rank| format!("2 2 {tag} {}", (rank + 3) % 4))?;
            on_all("-4 -52", &|rank| format!("3 2 4096 {tag} {}", (rank + 3) % 4))?;
        }
        on_all("-3 -402", &|_| "1 2 -1".into())?;
        on_all("-4 -402", &|_| "0".into())?;
    }
    Ok(())
}

/// The type, the numbers and the times of each record: twenty sends and receives, then a barrier.
fn rlog_records(steps: u64) -> impl Iterator<Item = (i32, Vec<i32>, Vec<f64>)> {
    (0..steps * 41).flat_map(|call| {
        let (state, start) =
            (if call % 41 == 40 { 2 } else { call as i32 % 2 }, call as f64 * 1e-5);
        let half = (state < 2).then(|| (4, vec![1 - state, 0, 1, 7, 16, 0], vec![start + 1e-6]));
        half.into_iter().chain([(2, vec![0, state, 0, 0], vec![start, start + 4e-6])])
    })
}

fn rlog(out: &mut dyn Write, steps: u64) -> io::Result<()> {
    for (id, name) in (0..).zip(["MPI_Send", "MPI_Recv", "MPI_Barrier"]) {
        out.write_all([5, 80, id, 0].map(i32::to_le_bytes).as_flattened())?;
        write!(out, "{:\0<24}{name:\0<40}", "red")?;
    }
    for (kind, numbers, times) in rlog_records(steps) {
        [kind, 40]
            .iter()
            .chain(&numbers)
            .try_for_each(|number| out.write_all(&number.to_le_bytes()))?;
        times.iter().try_for_each(|time| out.write_all(&time.to_le_bytes()))?;
    }
    Ok(())
}

/// `mawk` reads no binary file, so it gets the same records as text.
fn rlog_as_text(out: &mut dyn Write, steps: u64) -> io::Result<()> {
    for (kind, numbers, times) in rlog_records(steps) {
        write!(out, "{kind}")?;
        numbers.iter().try_for_each(|number| write!(out, " {number}"))?;
        times.iter().try_for_each(|time| write!(out, " {time:.6}"))?;
        writeln!(out)?;
    }
    Ok(())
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

/// `small` is a tenth of `large`, which `peer` reads too.
fn compare(name: &str, [large, small]: [&Path; 2], peer: &mut Command) -> io::Result<()> {
    let ours = |path| seconds(import(&mut Command::new(env!("CARGO_BIN_EXE_rankspan")), path));
    let [theirs, whole, tenth] =
        interleave(11, [&mut || seconds(peer), &mut || ours(large), &mut || ours(small)]);
    let files = walkdir::WalkDir::new(large).into_iter().flatten();
    let megabytes = files.flat_map(|it| it.metadata()).map(|it| it.len()).sum::<u64>() as f64 / 1e6;
    let (rates, peer) = (whole.iter().map(|seconds| megabytes / seconds), peer.get_program());
    println!("{name}, {megabytes:.0} MB");
    println!("  MB/s                       {:.0}", Spread::of(rates));
    println!(
        "  time / {:20}{}",
        format!("{}'s", peer.display()),
        Spread::of_ratios(&whole, &theirs)
    );
    println!("  time / that of a tenth     {:.1}", Spread::of_ratios(&whole, &tenth));
    println!("  memory / that of a tenth   {:.2}", peak_kib(large)? / peak_kib(small)?);
    Ok(())
}

/// Four ranks of two threads each, with regions, messages and collectives. `otf2-print --silent` reads
/// every event with the same library, and prints none.
fn compare_otf2() -> io::Result<()> {
    let folder = tempfile::tempdir()?;
    let [writer, large, small] = ["writer", "large", "small"].map(|name| folder.path().join(name));
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/programs/otf2/writer.c");
    let compile = r#"gcc -O2 "$0" -o "$1" $(pkg-config --cflags --libs otf2)"#;
    seconds(Command::new("sh").args(["-c", compile, source]).arg(&writer));
    for (path, steps) in [(&large, 2 * STEPS), (&small, 2 * STEPS / 10)] {
        seconds(Command::new(&writer).arg(path).arg(steps.to_string()));
    }
    let mut print = Command::new("otf2-print");
    compare("OTF2", [&large, &small], print.arg("--silent").arg(large.join("ring.otf2")))
}

fn main() -> io::Result<()> {
    // With what `mawk` reads, where that is another file, and the column that it sums.
    let formats: [(&str, Generator, Option<Generator>, u32); 5] = [
        ("GASNet, transfers", gasnet_transfers, None, 8),
        ("GASNet, the example", gasnet_example, None, 8),
        ("MPICH, the example", mpich_example, None, 5),
        ("RLOG", rlog, Some(rlog_as_text), 6),
        ("PICL", picl_ring, None, 3),
    ];
    let wanted = std::env::args().nth(1).filter(|word| !word.starts_with('-')).unwrap_or_default();
    for (name, generate, as_text, column) in
        formats.into_iter().filter(|(name, ..)| name.contains(&wanted))
    {
        let folder = tempfile::tempdir()?;
        let (large, small) = (folder.path().join("large"), folder.path().join("small"));
        generate(&mut BufWriter::new(File::create(&large)?), STEPS)?;
        generate(&mut BufWriter::new(File::create(&small)?), STEPS / 10)?;
        let text = as_text.map_or(large.clone(), |_| folder.path().join("text"));
        if let Some(as_text) = as_text {
            as_text(&mut BufWriter::new(File::create(&text)?), STEPS)?;
        }
        let sum = format!("{{ sum += ${column} }} END {{ print sum }}");
        compare(name, [&large, &small], Command::new("mawk").arg(&sum).arg(&text))?;
    }
    if "OTF2".contains(&wanted) {
        compare_otf2()?;
    }
    Ok(())
}
