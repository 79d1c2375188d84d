//! What the probe adds to an MPI call, with the default settings, beside what the floor adds. Also
//! a rank's extra memory, and the CPU time of an agent that has nothing to do.

#[allow(dead_code, reason = "the contenders take turns within the MPI program")]
mod support;

use std::collections::BTreeMap;
use std::error::Error;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use support::Spread;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

fn command(folder: &Path, line: &str) -> Command {
    let mut words = line
        .split(' ')
        .map(|word| if word == "rankspan" { env!("CARGO_BIN_EXE_rankspan") } else { word });
    let mut command = Command::new(words.next().unwrap_or_default());
    command
        .args(words)
        .current_dir(folder)
        .env("OMPI_ALLOW_RUN_AS_ROOT", "1")
        .env("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1");
    command.env("OMPI_MCA_btl", "self,vader");
    command
}

fn output(command: &mut Command) -> Result<String> {
    let output = command.output()?;
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}

fn compare_calls(folder: &Path, ranks: u32) -> Result<()> {
    let lines = output(&mut command(
        folder,
        &format!("rankspan run -- mpiexec.openmpi -n {ranks} ./calls"),
    ))?;
    let mut loops: BTreeMap<&str, [Vec<f64>; 3]> = BTreeMap::new();
    for (name, times) in lines.lines().filter_map(|line| line.split_once(": ")) {
        let times: Vec<f64> =
            times.split(' ').map(str::parse).collect::<std::result::Result<_, _>>()?;
        let [bare, floor, ours] = loops.entry(name).or_default();
        bare.push(times[0]);
        floor.push(times[1] - times[0]);
        ours.push(times[2] - times[0]);
    }
    for (name, [bare, floor, ours]) in loops {
        println!("{name}\n  rankspan's / the floor's   {}", Spread::of_ratios(&ours, &floor));
        println!("  ns bare                    {:.0}", Spread::of(bare));
        println!("  ns that the floor adds     {:.0}", Spread::of(floor));
        println!("  ns that rankspan adds      {:.0}", Spread::of(ours));
    }
    Ok(())
}

/// Starts a rank that goes idle. Gives its resident KiB, and what `meanwhile` makes of the launch's process id.
fn idle<T>(
    folder: &Path,
    prefix: &str,
    meanwhile: impl FnOnce(u32) -> Result<T>,
) -> Result<(f64, T)> {
    let mut launch = command(folder, &format!("{prefix}mpiexec.openmpi -n 1 ./calls idle"));
    let (mut job, mut line) = (
        launch.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?,
        String::new(),
    );
    BufReader::new(job.stdout.take().ok_or("no output")?).read_line(&mut line)?;
    let result = meanwhile(job.id());
    job.wait()?;
    Ok((line.trim().parse()?, result?))
}

/// The share of one core that the first child of `run`, its agent, takes.
fn agent_share(run: u32) -> Result<f64> {
    let children = std::fs::read_to_string(format!("/proc/{run}/task/{run}/children"))?;
    let agent = children.split(' ').next().unwrap_or_default();
    let cpu_ns = || -> Result<f64> {
        let thread_ns = |task: std::io::Result<std::fs::DirEntry>| -> Result<f64> {
            Ok(std::fs::read_to_string(task?.path().join("schedstat"))?
                .split(' ')
                .next()
                .unwrap_or_default()
                .parse()?)
        };
        std::fs::read_dir(format!("/proc/{agent}/task"))?.map(thread_ns).sum()
    };
    std::thread::sleep(Duration::from_secs(4));
    let (before, began) = (cpu_ns()?, Instant::now());
    std::thread::sleep(Duration::from_secs(10));
    Ok((cpu_ns()? - before) / began.elapsed().as_nanos() as f64)
}

fn main() -> Result<()> {
    let (folder, sources) =
        (tempfile::tempdir()?, Path::new(env!("CARGO_MANIFEST_DIR")).join("benches/programs"));
    let (folder, compile) = (folder.path(), "mpicc.openmpi -O2 -Wall -Wextra -Werror");
    output(
        command(folder, &format!("{compile} -shared -fPIC -o libfloor.so"))
            .arg(sources.join("floor.c")),
    )?;
    output(command(folder, &format!("{compile} -o calls")).arg(sources.join("calls.c")).args([
        "-L.",
        "-lfloor",
        "-Wl,-rpath,.",
    ]))?;
    compare_calls(folder, 1)?;
    compare_calls(folder, 2)?;
    let ((bare_kib, ()), (traced_kib, share)) =
        (idle(folder, "", |_| Ok(()))?, idle(folder, "rankspan run -- ", agent_share)?);
    println!("MiB that a rank grows by     {:.1}", (traced_kib - bare_kib) / 1024.0);
    println!("% of a core, an idle agent   {:.2}", share * 100.0);
    Ok(())
}
