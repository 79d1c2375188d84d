//! What the probe adds to an OpenSHMEM call beside an MPI call, and to a program with 100,000 parallel
//! regions a second. It needs two idle cores.

mod support;

use support::commands::{Result, command, output, program};
use support::{Spread, interleave};

/// With the cost of starting and ending it, such a region takes 10 µs.
const REGION_MICROSECONDS: u32 = 9;

fn main() -> Result<()> {
    let temporary = tempfile::tempdir()?;
    let folder = temporary.path();
    output(command(folder, "oshcc -O2 -o shmem").arg(program("shmem.c")));
    let launch = "rankspan run -- mpiexec.openmpi --mca memory ^patcher -n 1 ./shmem";
    let added = output(&mut command(folder, launch));
    let added: Vec<f64> =
        added.split_whitespace().map(str::parse).collect::<std::result::Result<_, _>>()?;
    let [put, message] =
        [0, 1].map(|first| Vec::from_iter(added.iter().copied().skip(first).step_by(2)));
    println!("a put's added time / an MPI call's   {}", Spread::of_ratios(&put, &message));
    println!("  ns added to a put                  {:.0}", Spread::of(put));

    output(
        command(folder, "cc -O2 -fopenmp -o parallel")
            .arg(program("parallel.c"))
            .arg("-l:libomp.so.5"),
    );
    output(command(folder, "cc -O2 -shared -fPIC -o floor.so").arg(program("ompt_floor.c")));
    let region_ns = |prefix: &str| {
        let mut run = command(folder, &format!("{prefix}./parallel {REGION_MICROSECONDS}"));
        output(run.env("OMP_PROC_BIND", "true")).trim().parse().expect("it prints a number")
    };
    let [bare, floor, traced] = interleave(
        41,
        [&mut || region_ns(""), &mut || region_ns("env LD_PRELOAD=./floor.so "), &mut || {
            region_ns("rankspan run -- ")
        }],
    );
    println!("a parallel region, traced / bare     {:.4}", Spread::of_ratios(&traced, &bare));
    println!("  the floor / bare                   {:.4}", Spread::of_ratios(&floor, &bare));
    println!("  traced / the floor                 {:.4}", Spread::of_ratios(&traced, &floor));
    println!("  ns bare                            {:.0}", Spread::of(bare));
    Ok(())
}
