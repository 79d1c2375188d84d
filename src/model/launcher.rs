//! What launchers and schedulers tell a process about its place in the job.

use super::{hash, variable};
use std::sync::LazyLock;

/// Each launcher's variables for rank and size. Slurm's come last, because ranks that `mpiexec`
/// starts inherit the batch script's own.
const PLACES: [(&str, &str); 6] = [
    ("RANKSPAN_RANK", "RANKSPAN_WORLD_SIZE"),
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),
    ("FLUX_TASK_RANK", "FLUX_JOB_SIZE"),
    ("PMIX_RANK", "SLURM_STEP_NUM_TASKS"),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
];

const SLURM_ATTRIBUTES: [(&str, &str); 5] = [
    ("slurm.job.id", "SLURM_JOB_ID"),
    ("slurm.cluster.name", "SLURM_CLUSTER_NAME"),
    ("slurm.partition", "SLURM_JOB_PARTITION"),
    ("slurm.job.user", "SLURM_JOB_USER"),
    ("slurm.job.account", "SLURM_JOB_ACCOUNT"),
];

/// The id of the `rankspan run` that stands outside this process, or [`EVERY_LAUNCH`].
pub const RUN_VARIABLE: &str = "RANKSPAN_RUN_ID";
/// From `rankspan env`: each launch is a run of its own.
pub const EVERY_LAUNCH: &str = "auto";
/// That `run`'s working folder, in which every node's agent works.
pub const WORKING_FOLDER_VARIABLE: &str = "RANKSPAN_WORKDIR";

/// Whether the user wants no tracing that they have not asked for with `rankspan run`.
pub fn has_opted_out() -> bool {
    variable("RANKSPAN_DISABLE")
        .is_some_and(|value| value != "0" && !value.eq_ignore_ascii_case("false"))
}

fn number(name: &str) -> Option<u32> {
    variable(name)?.trim().parse().ok()
}

pub fn rank() -> u32 {
    PLACES.iter().find_map(|(rank, _)| number(rank)).unwrap_or(0)
}

pub fn world_size() -> Option<u32> {
    PLACES.iter().find_map(|(_, size)| number(size))
}

/// The scheduler's bare job id: PBS appends its server's name, and under Flux each launch within
/// an allocation is a job too.
pub fn job_id() -> Option<String> {
    let pbs = || Some(variable("PBS_JOBID")?.split('.').next()?.to_owned());
    variable("SLURM_JOB_ID")
        .or_else(pbs)
        .or_else(|| variable("LSB_JOBID"))
        .or_else(|| variable("FLUX_ENCLOSING_ID"))
        .or_else(|| variable("FLUX_JOB_ID"))
}

/// Resource attributes that describe the allocation.
pub fn allocation() -> Vec<(&'static str, String)> {
    SLURM_ATTRIBUTES.iter().filter_map(|&(key, name)| Some((key, variable(name)?))).collect()
}

pub fn host_name() -> Option<String> {
    let name = std::fs::read_to_string("/proc/sys/kernel/hostname").ok()?;
    Some(name.trim().to_owned())
}

/// The name that this program was started by.
pub fn program_name() -> Option<String> {
    let path = std::path::PathBuf::from(std::env::args_os().next()?);
    Some(path.file_name()?.to_string_lossy().into_owned())
}

/// An id for one launch: a random number, as 16 hexadecimal digits.
pub fn new_run_id() -> String {
    use std::hash::BuildHasher;
    format!("{:016x}", std::hash::RandomState::new().hash_one(std::process::id()))
}

/// Whether a launcher has started this process as one of several.
pub fn is_one_of_many() -> bool {
    world_size() > Some(1) && launch().is_some()
}

/// Whether `MPI_Comm_spawn` has started this process, in a world that numbers its ranks anew.
pub fn is_spawned() -> bool {
    number("PMI_SPAWNED") == Some(1) || variable("OMPI_PARENT_PORT").is_some()
}

/// Whether this process is one of a launch that has more on other nodes.
pub fn spans_nodes() -> bool {
    let here = number("OMPI_COMM_WORLD_LOCAL_SIZE").or_else(|| number("MPI_LOCALNRANKS"));
    let nodes = || number("FLUX_JOB_NNODES").or_else(|| number("SLURM_STEP_NUM_NODES"));
    is_one_of_many() && if here.is_some() { here < world_size() } else { nodes() > Some(1) }
}

/// The run id of a process that no `rankspan run` stands outside of.
pub fn own_run_id() -> &'static str {
    static ID: LazyLock<String> =
        LazyLock::new(|| launch().map_or_else(new_run_id, |launch| format!("{launch:016x}")));
    &ID
}

/// A number that all ranks of one launch share, on every node, and no other launch has.
pub fn launch() -> Option<u64> {
    let with =
        |name: String, other: &str| format!("{name}/{}", variable(other).unwrap_or_default());
    let in_job = |name: String| format!("{name}/{}", job_id().unwrap_or_default());
    // Open MPI 4's namespace has only 16 bits, but its key is random. The job's id may not reach
    // the other nodes.
    let pmix = variable("PMIX_NAMESPACE").map(|name| match name.starts_with("slurm") {
        true => with(in_job(name), "SLURM_RESTART_COUNT"),
        false => with(name, "OMPI_MCA_orte_precondition_transports"),
    });
    // Hydra's port may come round again, but under Slurm its step does not.
    let hydra = || Some(with(hydra_launch()?, "SLURM_STEP_ID"));
    let flux = || variable("FLUX_TASK_RANK").and(variable("FLUX_JOB_ID"));
    let slurm = || Some(with(variable("SLURM_STEP_ID")?, "SLURM_RESTART_COUNT"));
    let name = pmix.or_else(|| hydra().or_else(flux).or_else(slurm).map(in_job))?;
    Some(hash::text(&name))
}

/// Hydra sets no variable for this, but its proxy, an ancestor of every rank, has it as arguments.
fn hydra_launch() -> Option<String> {
    variable("PMI_RANK")?;
    let parent_of = |pid: &u32| {
        let status = std::fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
        status.lines().find_map(|line| line.strip_prefix("PPid:")?.trim().parse().ok())
    };
    std::iter::successors(Some(std::os::unix::process::parent_id()), parent_of).find_map(|pid| {
        let line = std::fs::read_to_string(format!("/proc/{pid}/cmdline")).ok()?;
        let value_of = |option: &str| line.split('\0').skip_while(|word| *word != option).nth(1);
        Some(format!("{}/{}", value_of("--control-port")?, value_of("--pgid")?))
    })
}
