//! Runs jobs with one planted cause each, and healthy ones, and compares the findings with the truth.
//!
//! It needs two idle cores. Words after `--` choose the jobs whose names hold one of them.

mod cases;
#[path = "../support/mod.rs"]
mod support;

use cases::Case;
use serde_json::Value;
use std::path::Path;
use std::process::Output;
use std::time::Instant;
use support::commands::{Result, command, output};

/// An estimate is right if it is within this share of the measured saving.
const TOLERANCE: f64 = 0.2;
/// The findings that tell of the data, and not of the job.
const OF_DATA: [&str; 3] = ["no_late_rank", "dropped_spans", "dropped_links"];

fn prepare(folder: &Path) -> Result<()> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let files =
        root.join("benches/diagnosis/programs").read_dir()?.flatten().map(|entry| entry.path());
    let sources = files.filter(|path| path.extension().is_some_and(|it| it == "c"));
    let sources = Vec::from_iter(sources);
    output(command(folder, "mpicc.openmpi -g -O1 -fopenmp -o cases").args(&sources));
    // LLVM's runtime comes first, and stands in for GNU's.
    let with_llvm = "mpicc.openmpi -g -O1 -fopenmp -o cases-llvm";
    output(command(folder, with_llvm).args(&sources).arg("-l:libomp.so.5"));
    let (models, strict) = (root.join("benches/diagnosis/models"), "-g -O1 -Wall -Wextra -Werror");
    output(command(folder, &format!("oshcc {strict} -o shmem")).arg(models.join("shmem.c")));
    let mut coarrays =
        command(folder, &format!("mpif90.openmpi {strict} -fcoarray=lib -o coarrays"));
    output(coarrays.arg(models.join("coarrays.f90")).arg("-lcaf_openmpi"));
    std::fs::copy(folder.join("cases"), folder.join("coupler"))?;
    support::applications::prepare(folder)?;
    let slab = std::fs::read_to_string(root.join("examples/slab.lmp"))?;
    Ok(std::fs::write(folder.join("slab.lmp"), slab.replace("run 1000", "run 400"))?)
}

/// Runs `line`, which may begin with variables, behind these words of rankspan's.
fn launch(folder: &Path, prefix: &str, line: &str, busy_cores: &[u32]) -> Result<(Output, f64)> {
    let words = Vec::from_iter(
        line.split(' ').map(|word| if word == "MPI" { "mpiexec.openmpi" } else { word }),
    );
    let (variables, words) =
        words.split_at(words.iter().take_while(|word| word.contains('=')).count());
    let mut job = command(folder, &format!("{prefix}{}", words.join(" ")));
    job.envs(variables.iter().filter_map(|pair| pair.split_once('=')));
    let spin = |core| {
        command(folder, &format!("taskset -c {core} sh -c")).arg("while :; do :; done").spawn()
    };
    let others = busy_cores.iter().map(spin).collect::<std::io::Result<Vec<_>>>()?;
    let (began, finished) = (Instant::now(), job.output());
    let seconds = began.elapsed().as_secs_f64();
    for mut other in others {
        other.kill().and_then(|()| other.wait())?;
    }
    Ok((finished?, seconds))
}

/// The job's report, and its closing summary.
fn run(folder: &Path, case: &Case) -> Result<(Value, String)> {
    let out = tempfile::tempdir_in(folder)?;
    let prefix = format!("rankspan run --out {} -- ", out.path().display());
    let (finished, _) = launch(folder, &prefix, &case.command, case.busy_cores)?;
    let report = output(command(folder, "rankspan report --json").arg(out.path()));
    Ok((serde_json::from_str(&report)?, String::from_utf8(finished.stderr)?))
}

/// Prints the job's row. Says whether its cause was right, its saving, and its function.
fn measure(folder: &Path, case: &Case) -> Result<(bool, Option<bool>, Option<bool>)> {
    let (report, summary) = run(folder, case)?;
    let all = report["findings"].as_array().ok_or("no findings")?;
    let findings =
        Vec::from_iter(all.iter().filter(|it| !OF_DATA.iter().any(|kind| it["kind"] == *kind)));
    let first = findings.first().copied().unwrap_or(&Value::Null);
    let agrees = summary.contains(first["text"].as_str().unwrap_or("The job is healthy"));
    let is_right = first["kind"].as_str() == case.cause && first.to_string().contains(case.phrase);
    let kinds = Vec::from_iter(findings.iter().filter_map(|it| it["kind"].as_str())).join(", ");
    print!("{:26} {:5} {kinds:34}", case.name, if is_right { "right" } else { "WRONG" });

    let mut is_near = None;
    if let Some(fixed) = &case.fixed {
        // The true saving is that of the job without rankspan.
        let saved = launch(folder, "", &case.command, case.busy_cores)?.1
            - launch(folder, "", fixed, &[])?.1;
        let estimate = first["gain_seconds"].as_f64().unwrap_or(0.0);
        is_near = Some((estimate / saved - 1.0).abs() <= TOLERANCE);
        print!(" {estimate:5.2} s of {saved:5.2} s, {:+4.0}%", 100.0 * (estimate / saved - 1.0));
    }
    let is_named = case.function.map(|function| first["function"] == function);
    print!("  {}", first["function"].as_str().unwrap_or_default());
    println!("{}", if agrees { "" } else { "  The summary differs." });
    if !is_right || is_named == Some(false) {
        println!("{first}");
    }
    Ok((is_right, is_near, is_named))
}

fn main() -> Result<()> {
    let folder = tempfile::tempdir()?;
    prepare(folder.path())?;
    let wanted = Vec::from_iter(std::env::args().skip(1).filter(|word| !word.starts_with('-')));
    let [mut causes, mut healthy, mut savings, mut functions] = [const { Vec::new() }; 4];
    for case in cases::all()
        .filter(|it| wanted.is_empty() || wanted.iter().any(|word| it.name.contains(word)))
    {
        let (is_right, is_near, is_named) = measure(folder.path(), &case)?;
        if case.cause.is_some() { &mut causes } else { &mut healthy }.push(is_right);
        savings.extend(is_near);
        functions.extend(is_named);
    }
    let totals = [
        ("first finding is the cause", causes),
        ("healthy with no finding", healthy),
        ("saving within 20%", savings),
        ("planted function is named", functions),
    ];
    for (name, results) in totals {
        println!("{name:28} {} of {}", results.iter().filter(|it| **it).count(), results.len());
    }
    Ok(())
}
