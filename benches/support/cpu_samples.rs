//! Divides a job's CPU samples between the job and rankspan.

use super::commands::{command, output};
use std::path::Path;

/// Put it in front of a command.
pub const PERF_RECORD: &str = "perf record --quiet -o perf.data -e cpu-clock -F 4999 --";

/// Percent in the probe, and in all of `run` and its agent, their system calls included. `program` is the name of the ranks.
pub fn shares(folder: &Path, program: &str) -> [f64; 2] {
    let line = "perf report -i perf.data --stdio --quiet --fields sample,comm,dso";
    let (mut ours, mut all) = ([0.0; 2], 0.0);
    for line in output(&mut command(folder, line)).lines() {
        let [samples, thread, object] = Vec::from_iter(line.split_whitespace())[..] else {
            continue;
        };
        let samples: f64 = samples.parse().expect("it is a number");
        all += samples;
        if ![program, "mpiexec.openmpi"].contains(&thread) {
            ours[1] += samples;
        } else if object == "librankspan.so" {
            ours[0] += samples;
        }
    }
    ours.map(|samples| 100.0 * samples / all)
}
