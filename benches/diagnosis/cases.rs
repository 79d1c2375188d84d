//! The jobs, each with the finding that must come first and with its fix.

/// In a command, `MPI` stands for Open MPI's launcher.
pub struct Case {
    pub name: String,
    /// `None` for a healthy job.
    pub cause: Option<&'static str>,
    pub command: String,
    /// `None` where no time is to be saved.
    pub fixed: Option<String>,
    /// The cores on which another program spins while the faulty job runs.
    pub busy_cores: &'static [u32],
    /// A phrase that the finding must have.
    pub phrase: &'static str,
}

const TWO: &str = "MPI -n 2 ./cases";
const THREADED: &str = "MPI -n 1 --bind-to none ./cases";
const MANY: &str = "MPI -n 3 --oversubscribe --bind-to none ./cases";
const FOR_TWO: &str = "MPI -n 2 ./cases divided_work";

fn case(name: &str, cause: Option<&'static str>, command: &str, fixed: Option<&str>) -> Case {
    let (name, command, fixed) = (name.into(), command.into(), fixed.map(Into::into));
    Case { name, cause, command, fixed, busy_cores: &[], phrase: "" }
}

/// Faults in a program's code.
fn in_code() -> impl Iterator<Item = Case> {
    let table = [
        ("late_rank", TWO, "late_at_barrier late_without_collectives late_in_short_steps"),
        ("late_rank", TWO, "late_asleep late_packing"),
        ("late_rank", "MPI -n 2 --bind-to none ./cases", "late_with_helper"),
        ("imbalance", MANY, "most_are_late"),
        ("moving_imbalance", TWO, "late_by_turns late_at_random"),
        ("slowdown", TWO, "slower_halfway ever_slower one_rank_slows_down"),
        ("slow_step", TWO, "one_slow_step"),
        ("serialization", TWO, "chain chain_without_collectives"),
        ("transfer", TWO, "large_all_to_all large_halo many_reductions"),
        ("tiny_messages", TWO, "tiny_messages"),
        ("lock_contention", TWO, "held_lock"),
        ("idle_cores", TWO, "sleeping"),
        ("thread_imbalance", THREADED, "serial_section uneven_threads"),
        ("file_io", TWO, "one_rank_writes one_rank_in_mpi_io collective_writes"),
        ("tiny_writes", TWO, "tiny_writes tiny_writes_through_mpi"),
        ("startup", TWO, "long_start"),
    ];
    table.into_iter().flat_map(|(cause, launch, names)| {
        let each = move |name| {
            case(
                name,
                Some(cause),
                &format!("{launch} {name}"),
                Some(&format!("{launch} {name} fixed")),
            )
        };
        names.split(' ').map(each)
    })
}

/// Faults in how a job is started.
fn in_launch() -> [Case; 6] {
    let fault = |name, cause, command| case(name, Some(cause), command, Some(FOR_TWO));
    [
        Case { busy_cores: &[1], ..fault("one_core_is_busy", "cpu_starved", FOR_TWO) },
        Case { busy_cores: &[0, 1], ..fault("all_cores_are_busy", "cpu_starved", FOR_TWO) },
        fault(
            "ranks_on_one_core",
            "shared_cores",
            "MPI -n 2 --bind-to none taskset -c 0 ./cases divided_work",
        ),
        fault("wrong_launcher", "wrong_launcher", "mpiexec.mpich -n 2 ./cases divided_work"),
        fault("unused_core", "idle_cores", "SLURM_CPUS_PER_TASK=2 MPI -n 1 ./cases divided_work"),
        case(
            "threads_on_one_core",
            Some("cpu_starved"),
            "MPI -n 1 --bind-to core ./cases two_threads",
            Some(&format!("{THREADED} two_threads")),
        ),
    ]
}

fn endings() -> impl Iterator<Item = Case> {
    let table = [
        ("leak", "memory_growth", "reaches its limit"),
        ("segmentation_fault", "rank_died", "died of SIGSEGV, after MPI_Allreduce"),
        ("killed", "rank_died", "Rank 1 on"),
        ("early_exit", "rank_died", "exited with status 3"),
        ("aborted", "rank_died", "aborted the job"),
        ("different_collectives", "deadlock", "different collectives"),
        ("wrong_tag", "deadlock", "waits for tag 5"),
        ("wrong_communicator", "deadlock", "another communicator"),
    ];
    table.into_iter().map(|(name, cause, phrase)| {
        let ends_a_hang = if cause == "deadlock" {
            "RANKSPAN_STUCK_AFTER=1s RANKSPAN_ON_STUCK=abort "
        } else {
            ""
        };
        Case { phrase, ..case(name, Some(cause), &format!("{ends_a_hang}{TWO} {name}"), None) }
    })
}

fn healthy() -> impl Iterator<Item = Case> {
    let names =
        "halo short_steps pipeline checkpoints long_set_up shared_wrapper work_after_finalize";
    let others = [
        ("farm", format!("{MANY} farm")),
        ("farm_of_one", format!("{TWO} farm")),
        ("hybrid", format!("{THREADED} two_threads")),
        ("two_programs", "MPI -n 1 ./cases coupled : -n 1 ./coupler coupled".into()),
    ];
    let all = names.split(' ').map(|name| (name, format!("{TWO} {name}"))).chain(others);
    all.map(|(name, command)| case(name, None, &command, None))
}

fn applications() -> Vec<Case> {
    let slab = |balance| format!("MPI -n 2 lmp -in slab.lmp -var balance {balance}");
    vec![case("lammps_unbalanced", Some("late_rank"), &slab("no"), Some(&slab("yes")))]
}

pub fn all() -> impl Iterator<Item = Case> {
    in_code().chain(in_launch()).chain(endings()).chain(healthy()).chain(applications())
}
