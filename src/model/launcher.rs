//! What launchers and schedulers tell a process about its place in the job.

use super::{hash, hydra, variable};
use std::sync::LazyLock;

/// Each launcher's variables for rank and size. Slurm's come last, because ranks that `mpiexec`
/// starts inherit the batch script's own.
const RANK_VARIABLES: [(&str, &str); 5] = [
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),
    ("FLUX_TASK_RANK", "FLUX_JOB_SIZE"),
    ("PMIX_RANK", "SLURM_STEP_NUM_TASKS"),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
];

/// The launcher that started this process. They are listed from the innermost, which counts when there
/// are several.
#[derive(Clone, Copy, PartialEq)]
enum Launcher {
    Torchrun,
    /// Open MPI's, or another that names its launch in PMIx.
    Pmix,
    IntelHydra,
    Hydra,
    Pals,
    Flux,
    Slurm,
    /// The task of `srun --pty bash`. What it starts has the step's variables, and is no rank of that.
    SlurmShell,
}

const SLURM_ATTRIBUTES: [(&str, &str); 5] = [
    ("slurm.job.id", "SLURM_JOB_ID"),
    ("slurm.cluster.name", "SLURM_CLUSTER_NAME"),
    ("slurm.partition", "SLURM_JOB_PARTITION"),
    ("slurm.job.user", "SLURM_JOB_USER"),
    ("slurm.job.account", "SLURM_JOB_ACCOUNT"),
];

/// The id of the `rankspan run` that stands outside this process, or [`EVERY_LAUNCH`].
pub const RUN_VARIABLE: &str = "RANKSPAN_RUN_ID";
/// The run id that `rankspan env` sets. Each launch is then a run of its own.
pub const EVERY_LAUNCH: &str = "auto";
/// The process id of `rankspan run`, by which its own command is told from the programs that this starts.
pub const PARENT_VARIABLE: &str = "RANKSPAN_PARENT";
/// The working folder of the outer `rankspan run`, in which every node's agent works.
pub const WORKING_FOLDER_VARIABLE: &str = "RANKSPAN_WORKDIR";

/// Begins the line in which `rankspan host` gives a process the folder for its buffers.
pub const HOST_READY: &str = "ready ";

/// Whether the user wants no tracing that they have not asked for with `rankspan run`.
pub fn has_opted_out() -> bool {
    variable("RANKSPAN_DISABLE")
        .is_some_and(|value| value != "0" && !value.eq_ignore_ascii_case("false"))
}

/// Whether this process is part of a `rankspan run`, or `rankspan env` applies to it.
#[allow(dead_code, reason = "only the probe needs it")]
pub fn wants_tracing() -> bool {
    variable(RUN_VARIABLE).is_some_and(|run| run != EVERY_LAUNCH || !has_opted_out())
}

/// Whether `rankspan run` has started this very process.
#[allow(dead_code, reason = "only the probe needs it")]
pub fn is_command_of_run() -> bool {
    variable(PARENT_VARIABLE) == Some(std::os::unix::process::parent_id().to_string())
}

fn number(name: &str) -> Option<u32> {
    variable(name)?.trim().parse().ok()
}

fn launcher() -> Option<Launcher> {
    static FOUND: LazyLock<Option<Launcher>> = LazyLock::new(|| {
        let has = |name| variable(name).is_some();
        let is_pmix = variable("PMIX_NAMESPACE").is_some_and(|name| !name.starts_with("slurm"));
        let signs = [
            (Launcher::Torchrun, has("TORCHELASTIC_RUN_ID") && has("RANK")),
            (Launcher::Pmix, is_pmix && (has("OMPI_COMM_WORLD_RANK") || !has("PALS_APID"))),
            (Launcher::IntelHydra, has("I_MPI_HYDRA_UUID") && has("PMI_RANK")),
            (Launcher::Hydra, ["MPI_LOCALNRANKS", "PMI_RANK", "PMI_FD"].into_iter().all(has)),
            (Launcher::Pals, has("PALS_APID") && has("PALS_RANKID")),
            (Launcher::Flux, has("FLUX_TASK_RANK") && has("FLUX_JOB_ID")),
            (Launcher::SlurmShell, is_under_slurm_shell()),
            (Launcher::Slurm, has("SLURM_STEP_ID")),
        ];
        signs.into_iter().find_map(|(launcher, is_there)| is_there.then_some(launcher))
    });
    *FOUND
}

/// Steps that the shell starts inherit `SLURM_PTY_PORT`, and `srun --pty` may also start real ranks.
/// Only the shell's task has a terminal, has no arguments but options, and is not this process.
fn is_under_slurm_shell() -> bool {
    const INTERACTIVE_STEP: u32 = 0xffff_fffa;
    let is_rank = |task: u32| {
        let read =
            |file| std::fs::read_to_string(format!("/proc/{task}/{file}")).unwrap_or_default();
        let (stat, line) = (read("stat"), read("cmdline"));
        let terminal = stat.rsplit_once(") ").and_then(|(_, fields)| fields.split(' ').nth(4));
        task == std::process::id()
            || terminal.is_none_or(|number| number == "0")
            || line.split_terminator('\0').skip(1).any(|word| !word.starts_with('-'))
    };
    number("SLURM_STEP_ID") == Some(INTERACTIVE_STEP)
        || (variable("SLURM_PTY_PORT").is_some() && !number("SLURM_TASK_PID").is_some_and(is_rank))
}

/// The variables for rank and size that count here, the first of which is the user's own.
fn rank_variables() -> impl Iterator<Item = (&'static str, &'static str)> {
    let of_launcher: &[_] = match launcher() {
        // Other programs use these names too.
        Some(Launcher::Torchrun) => &[("RANK", "WORLD_SIZE")],
        Some(Launcher::Pals) => &[("PALS_RANKID", "PMI_SIZE")],
        Some(Launcher::SlurmShell) => &[],
        _ => &RANK_VARIABLES,
    };
    [("RANKSPAN_RANK", "RANKSPAN_WORLD_SIZE")].into_iter().chain(of_launcher.iter().copied())
}

pub fn rank() -> u32 {
    rank_variables().find_map(|(rank, _)| number(rank)).unwrap_or(0)
}

pub fn world_size() -> Option<u32> {
    rank_variables().find_map(|(_, size)| number(size))
}

/// How many of the launch's ranks are on this node.
pub fn ranks_on_node() -> Option<u32> {
    match launcher() {
        Some(Launcher::Torchrun) => number("LOCAL_WORLD_SIZE"),
        Some(Launcher::Pals) => number("PALS_LOCAL_SIZE"),
        _ => number("OMPI_COMM_WORLD_LOCAL_SIZE").or_else(|| number("MPI_LOCALNRANKS")),
    }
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

/// The name that this program was started by. A Python program has that of its script.
pub fn program_name() -> Option<String> {
    name_in(std::env::args_os().map(|word| word.to_string_lossy().into_owned()))
}

fn name_in(mut command: impl Iterator<Item = String>) -> Option<String> {
    let file_name = |path: String| path.rsplit('/').next().unwrap_or_default().to_owned();
    let program = file_name(command.next()?);
    let mut options = command.take_while(|word| word != "-c");
    let script = options.find(|word| program.starts_with("python") && word.ends_with(".py"));
    Some(script.map_or(program, file_name))
}

/// How many processors Slurm has given each of this node's ranks, if the job says so.
pub fn cores_per_rank() -> Option<u32> {
    number("SLURM_CPUS_PER_TASK")
}

/// How many processors the scheduler has given the job on this node.
pub fn cores_on_node() -> Option<u32> {
    number("SLURM_CPUS_ON_NODE").or_else(|| number("PBS_NUM_PPN"))
}

/// An id for one launch: a random number, as 16 hexadecimal digits.
pub fn new_run_id() -> String {
    use std::hash::BuildHasher;
    format!("{:016x}", std::hash::RandomState::new().hash_one(std::process::id()))
}

/// Whether a launcher has started this process as one of several.
pub fn is_one_of_many() -> bool {
    match launcher() {
        None | Some(Launcher::SlurmShell) => false,
        // PALS may give no world size.
        Some(Launcher::Pals) => world_size() != Some(1),
        Some(_) => world_size() > Some(1),
    }
}

/// Whether `MPI_Comm_spawn` has started this process, in a world that numbers its ranks anew.
pub fn is_spawned() -> bool {
    number("PMI_SPAWNED") == Some(1) || variable("OMPI_PARENT_PORT").is_some()
}

/// Whether this process is one of a launch that has more on other nodes.
pub fn spans_nodes() -> bool {
    if matches!(launcher(), Some(Launcher::Pals)) && world_size().is_none() {
        return true;
    }
    let here = ranks_on_node();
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
    static LAUNCH: LazyLock<Option<u64>> = LazyLock::new(|| Some(hash::text(&launch_name()?)));
    *LAUNCH
}

fn launch_name() -> Option<String> {
    let joined = |names: &[&str]| {
        Vec::from_iter(names.iter().map(|name| variable(name).unwrap_or_default())).join("/")
    };
    let in_job = |name: String| format!("{name}/{}", job_id().unwrap_or_default());
    Some(match launcher()? {
        Launcher::Torchrun => {
            let name = in_job(joined(&["TORCHELASTIC_RUN_ID", "MASTER_ADDR", "MASTER_PORT"]));
            format!("{name}/{}", torchrun_attempt().unwrap_or_default())
        }
        // Open MPI 4's namespace has only 16 bits, but its key is random. The job's id may not reach
        // the other nodes.
        Launcher::Pmix => joined(&["PMIX_NAMESPACE", "OMPI_MCA_orte_precondition_transports"]),
        // A spawned world has its parent's UUID.
        Launcher::IntelHydra => joined(&["I_MPI_HYDRA_UUID", "HYDRA_BSTRAP_PGID"]),
        Launcher::Hydra => in_job(hydra::launch_name()?),
        Launcher::Pals => in_job(joined(&["PALS_APID"])),
        Launcher::Flux => in_job(joined(&["FLUX_JOB_ID"])),
        Launcher::Slurm => in_job(joined(&["SLURM_STEP_ID", "SLURM_RESTART_COUNT"])),
        Launcher::SlurmShell => return None,
    })
}

/// What tells launches apart that have `torchrun`'s default id and port, as far as all their nodes know it.
fn torchrun_attempt() -> Option<String> {
    if spans_nodes() {
        return variable("SLURM_STEP_ID").filter(|_| number("SLURM_STEP_NUM_NODES") > Some(1));
    }
    // The path is `TEMPORARY/attempt_N/LOCAL_RANK/error.json`.
    let file = std::path::PathBuf::from(variable("TORCHELASTIC_ERROR_FILE")?);
    Some(file.ancestors().nth(2)?.display().to_string())
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_python_program_is_named_after_its_script() {
        let name = |line: &str| super::name_in(line.split(' ').map(String::from)).unwrap();
        assert_eq!(name("/usr/bin/python3 -u -m mpi4py jobs/solve.py in.py"), "solve.py");
        assert_eq!([name("python3 -c pass a.py"), name("./app a.py")], ["python3", "app"]);
    }
}
