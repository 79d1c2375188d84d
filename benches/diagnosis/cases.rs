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
    /// The function that the finding must name, where one holds the cause.
    pub function: Option<&'static str>,
}

const TWO: &str = "MPI -n 2 ./cases";
const THREADED: &str = "MPI -n 1 --bind-to none ./cases";
const MANY: &str = "MPI -n 3 --oversubscribe --bind-to none ./cases";
const FOR_TWO: &str = "MPI -n 2 ./cases divided_work";
const ENDS_A_HANG: &str = "RANKSPAN_STUCK_AFTER=1s RANKSPAN_ON_STUCK=abort ";

/// Each function, with the jobs whose cause it holds.
const FUNCTIONS: [(&str, &str); 18] = [
    ("rebuild_neighbours", "extra_function"),
    ("pair_forces", "heavier_function"),
    ("collect_garbage", "slow_function"),
    ("scan_history", "growing_function"),
    ("wait_for_licence", "sleeping_function"),
    ("dump_state", "writing_function"),
    ("converge", "endless_loop"),
    ("read_command", "blocked_read"),
    (
        "compute",
        "late_at_barrier late_without_collectives late_in_short_steps slower_halfway ever_slower one_rank_slows_down one_slow_step",
    ),
    ("late_asleep", "late_asleep"),
    ("late_packing", "late_packing"),
    ("late_with_helper", "late_with_helper"),
    ("most_are_late", "most_are_late"),
    ("sleeping", "sleeping"),
    ("one_rank_writes", "one_rank_writes"),
    ("tiny_writes", "tiny_writes"),
    ("write_through_mpi", "one_rank_in_mpi_io collective_writes tiny_writes_through_mpi"),
    ("LAMMPS_NS::PairLJCut::compute", "lammps_unbalanced"),
];

fn case(name: &str, cause: Option<&'static str>, command: &str, fixed: Option<&str>) -> Case {
    let planted = FUNCTIONS.iter().find(|(_, names)| names.split(' ').any(|it| it == name));
    let (name, command, fixed) = (name.into(), command.into(), fixed.map(Into::into));
    Case {
        name,
        cause,
        command,
        fixed,
        busy_cores: &[],
        phrase: "",
        function: planted.map(|it| it.0),
    }
}

/// Faults in a program's code.
fn in_code() -> impl Iterator<Item = Case> {
    let table = [
        ("late_rank", TWO, "late_at_barrier late_without_collectives late_in_short_steps"),
        (
            "late_rank",
            TWO,
            "late_asleep late_packing extra_function heavier_function sleeping_function",
        ),
        ("late_rank", "MPI -n 2 --bind-to none ./cases", "late_with_helper"),
        ("imbalance", MANY, "most_are_late"),
        ("moving_imbalance", TWO, "late_by_turns late_at_random"),
        ("slowdown", TWO, "slower_halfway ever_slower one_rank_slows_down growing_function"),
        ("slow_step", TWO, "one_slow_step slow_function"),
        ("serialization", TWO, "chain chain_without_collectives"),
        ("transfer", TWO, "large_all_to_all large_halo many_reductions"),
        ("tiny_messages", TWO, "tiny_messages"),
        ("lock_contention", TWO, "held_lock"),
        ("idle_cores", TWO, "sleeping"),
        ("thread_imbalance", THREADED, "serial_section uneven_threads"),
        ("file_io", TWO, "one_rank_writes one_rank_in_mpi_io collective_writes writing_function"),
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
        ("endless_loop", "stuck", "Rank 1 was in"),
        ("blocked_read", "stuck", "Rank 1 was in"),
    ];
    table.into_iter().map(|(name, cause, phrase)| {
        let ends_a_hang = if ["deadlock", "stuck"].contains(&cause) { ENDS_A_HANG } else { "" };
        Case { phrase, ..case(name, Some(cause), &format!("{ends_a_hang}{TWO} {name}"), None) }
    })
}

/// OpenSHMEM, coarrays, and OpenMP with OMPT.
fn other_models() -> Vec<Case> {
    let with_fix = |name: &str, cause, command: &str| {
        case(name, Some(cause), command, Some(&format!("{command} fixed")))
    };
    let mut all = Vec::new();
    for (program, barrier) in [("shmem", "shmem_barrier_all"), ("coarrays", "sync all")] {
        let launch = format!("MPI --mca memory ^patcher -n 2 ./{program}");
        let late = with_fix(&format!("{program}_late"), "late_rank", &format!("{launch} late"));
        let hang = case(
            &format!("{program}_hang"),
            Some("deadlock"),
            &format!("{ENDS_A_HANG}{launch} hang"),
            None,
        );
        let even = case(&format!("{program}_even"), None, &format!("{launch} late fixed"), None);
        all.extend([
            Case { phrase: barrier, function: Some("assemble"), ..late },
            Case { phrase: barrier, ..hang },
            even,
        ]);
    }
    // OMPT needs no stack samples.
    let launch = format!("RANKSPAN_STACKS=off {THREADED}-llvm");
    let threads =
        |name| with_fix(&format!("ompt_{name}"), "thread_imbalance", &format!("{launch} {name}"));
    all.push(Case { phrase: "parallel region at resources.c:", ..threads("uneven_threads") });
    all.push(threads("serial_section"));
    all.push(case("ompt_even", None, &format!("{launch} two_threads"), None));
    all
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
    let water = |launch, options| {
        format!("{launch} gmx_mpi mdrun -s water.tpr -nsteps 700 -dlb no -pin off {options}")
    };
    let silicon = |launch, pools| format!("{launch} pw.x -nk {pools} -in silicon.in");
    let (unbound, wrong) = ("MPI -n 2 --bind-to none", "mpiexec.mpich -n 2");
    let table = [
        ("lammps_unbalanced", Some("late_rank"), slab("no"), Some(slab("yes"))),
        (
            "gromacs_unbalanced",
            Some("late_rank"),
            water(unbound, "-ntomp 1 -dd 1 1 2"),
            Some(water(unbound, "-ntomp 1 -dd 2 1 1")),
        ),
        (
            "gromacs_two_threads_a_core",
            Some("cpu_starved"),
            water("MPI -n 1 --bind-to core", "-ntomp 2"),
            Some(water("MPI -n 1 --bind-to none", "-ntomp 2")),
        ),
        (
            "espresso_uneven_pools",
            Some("late_rank"),
            silicon("MPI -n 2", 2),
            Some(silicon("MPI -n 2", 1)),
        ),
        (
            "espresso_wrong_launcher",
            Some("wrong_launcher"),
            silicon(wrong, 1),
            Some(silicon("MPI -n 2", 1)),
        ),
    ];
    table.map(|(name, cause, command, fixed)| case(name, cause, &command, fixed.as_deref())).into()
}

pub fn all() -> impl Iterator<Item = Case> {
    in_code()
        .chain(in_launch())
        .chain(endings())
        .chain(other_models())
        .chain(healthy())
        .chain(applications())
}
