//! The category of each runtime's own classes. `docs/categories.md` is generated from this table.

use super::Category::{self, *};
use super::{Direction, Operation, Runtime, mpi};

pub type Classes = &'static [(&'static str, Category)];

pub const GASNET: Classes = &[
    ("G", Get),
    ("P", Put),
    ("R", Atomic),
    ("S", Sync),
    ("W", Collective),
    ("X", Progress),
    ("B", Barrier),
    ("L", Lock),
    ("A", Am),
    ("I", Internal),
    ("O", Lifecycle),
    ("C", Transport),
    ("D", Internal),
    ("N", Internal),
    ("H", User),
    ("U", Internal),
];

pub const MPICH: Classes = &[
    ("PT2PT", P2p),
    ("BSEND", P2p),
    ("RMA", Put),
    ("COLL", Collective),
    ("REQUEST", Sync),
    ("THREAD", Lock),
    ("COMM", Comm),
    ("DATATYPE", Datatype),
    ("HANDLE", Memory),
    ("REFCOUNT", Memory),
    ("ROMIO", Io),
    ("INIT", Lifecycle),
    ("PM", Lifecycle),
    ("ERRHAND", Error),
    ("ASSERT", Error),
    ("ROUTINE", Internal),
    ("ROUTINE_ENTER", Internal),
    ("ROUTINE_EXIT", Internal),
    ("SYSCALL", Internal),
    ("STRING", Internal),
    ("OTHER", Internal),
    ("CH3", Transport),
    ("CH3_CONNECT", Transport),
    ("CH3_DISCONNECT", Transport),
    ("CH3_PROGRESS", Progress),
    ("CH3_CHANNEL", Transport),
    ("CH3_OTHER", Transport),
    ("CH3_MSG", Transport),
    ("CH4", Transport),
    ("CH4_MAP", Transport),
    ("CH4_COMM", Comm),
    ("CH4_MEMORY", Memory),
    ("CH4_IPC", Transport),
    ("SHM_IPC", Transport),
    ("SHM_IPC_XPMEM", Transport),
    ("NEM_SOCK_FUNC", Transport),
    ("NEM_SOCK_DET", Transport),
    ("SOCK_CONNECT", Transport),
    ("VC", Transport),
];

pub const GASP: Classes = &[
    ("GASP_C_FUNC", User),
    ("GASP_C_MALLOC", Memory),
    ("GASP_C_REALLOC", Memory),
    ("GASP_C_FREE", Memory),
    ("GASP_UPC_COLLECTIVE_EXIT", Lifecycle),
    ("GASP_UPC_NONCOLLECTIVE_EXIT", Lifecycle),
    ("GASP_UPC_NOTIFY", Barrier),
    ("GASP_UPC_WAIT", Barrier),
    ("GASP_UPC_BARRIER", Barrier),
    ("GASP_UPC_FENCE", Sync),
    ("GASP_UPC_FORALL", User),
    ("GASP_UPC_GLOBAL_ALLOC", Memory),
    ("GASP_UPC_ALL_ALLOC", Memory),
    ("GASP_UPC_ALLOC", Memory),
    ("GASP_UPC_FREE", Memory),
    ("GASP_UPC_GLOBAL_LOCK_ALLOC", Lock),
    ("GASP_UPC_ALL_LOCK_ALLOC", Lock),
    ("GASP_UPC_LOCK_FREE", Lock),
    ("GASP_UPC_LOCK", Lock),
    ("GASP_UPC_LOCK_ATTEMPT", Lock),
    ("GASP_UPC_UNLOCK", Lock),
    ("GASP_UPC_MEMCPY", Put),
    ("GASP_UPC_MEMGET", Get),
    ("GASP_UPC_MEMPUT", Put),
    ("GASP_UPC_MEMSET", Put),
    ("GASP_UPC_GET", Get),
    ("GASP_UPC_PUT", Put),
    ("GASP_UPC_NB_GET_INIT", Get),
    ("GASP_UPC_NB_GET_DATA", Get),
    ("GASP_UPC_NB_PUT_INIT", Put),
    ("GASP_UPC_NB_PUT_DATA", Put),
    ("GASP_UPC_NB_SYNC", Sync),
    ("GASP_UPC_CACHE_MISS", Memory),
    ("GASP_UPC_CACHE_HIT", Memory),
    ("GASP_UPC_CACHE_INVALIDATE", Memory),
    ("GASP_UPC_ALL_BROADCAST", Collective),
    ("GASP_UPC_ALL_SCATTER", Collective),
    ("GASP_UPC_ALL_GATHER", Collective),
    ("GASP_UPC_ALL_GATHER_ALL", Collective),
    ("GASP_UPC_ALL_EXCHANGE", Collective),
    ("GASP_UPC_ALL_PERMUTE", Collective),
    ("GASP_UPC_ALL_REDUCE", Collective),
    ("GASP_UPC_ALL_PREFIX_REDUCE", Collective),
    ("GASP_UPC_USEREVT", User),
    ("GASP_BUPC_NB_TRYSYNC", Sync),
    ("GASP_BUPC_NB_MEMGET_INIT", Get),
    ("GASP_BUPC_NB_MEMPUT_INIT", Put),
    ("GASP_BUPC_NB_MEMCPY_INIT", Put),
    ("GASP_BUPC_STATIC_SHARED", Memory),
];

/// Events from 0 up are the user's.
#[rustfmt::skip]
pub const PICL: Classes = &[
    ("-11", Lifecycle), ("-12", Lifecycle), ("-501", Lifecycle), ("-502", Lifecycle),
    ("-503", Lifecycle), ("-901", Lifecycle),
    ("-13", Internal), ("-14", Internal), ("-15", Internal), ("-16", Internal),
    ("-401", Internal), ("-602", Internal), ("-902", Internal), ("-903", Internal),
    ("-904", Internal), ("-905", Internal), ("-912", Internal), ("-913", Internal),
    ("-914", Internal),
    ("-21", P2p), ("-22", P2p), ("-23", P2p), ("-24", P2p),
    ("-27", P2p), ("-33", P2p), ("-39", P2p), ("-45", P2p),
    ("-51", P2p), ("-52", P2p), ("-53", P2p), ("-54", P2p),
    ("-55", P2p), ("-56", P2p), ("-57", P2p),
    ("-28", Sync), ("-29", Sync), ("-30", Sync), ("-31", Sync),
    ("-32", Sync), ("-34", Sync), ("-35", Sync), ("-36", Sync),
    ("-37", Sync), ("-38", Sync), ("-40", Sync), ("-41", Sync),
    ("-42", Sync), ("-43", Sync), ("-44", Sync), ("-46", Sync),
    ("-47", Sync), ("-48", Sync), ("-49", Sync), ("-50", Sync),
    ("-58", Sync), ("-59", Sync), ("-60", Sync), ("-61", Sync),
    ("-62", Sync),
    ("-201", Io), ("-202", Io), ("-221", Io), ("-251", Io),
    ("-402", Barrier),
    ("-601", Progress),
    ("-603", User), ("-911", User),
    ("-756", Datatype), ("-773", Datatype),
    ("-780", Collective), ("-782", Collective), ("-783", Collective), ("-785", Collective),
    ("-786", Collective), ("-790", Collective), ("-791", Collective), ("-792", Collective),
    ("-793", Collective),
    ("-804", Comm), ("-805", Comm), ("-806", Comm), ("-812", Comm),
    ("-826", Comm), ("-827", Comm), ("-841", Comm), ("-846", Comm),
    ("-849", Comm),
];

/// The runtimes that report through GASP, and so share its events.
pub const GASP_MODELS: &[Runtime] =
    &[Runtime::Upc, Runtime::Titanium, Runtime::Caf, Runtime::Shmem];

pub fn classes(runtime: Runtime) -> Classes {
    match runtime {
        Runtime::Gasnet => GASNET,
        Runtime::Mpich => MPICH,
        Runtime::Upc | Runtime::Titanium | Runtime::Caf | Runtime::Shmem => GASP,
        Runtime::Picl => PICL,
        Runtime::App | Runtime::Mpi | Runtime::OpenMp | Runtime::Kokkos => &[],
    }
}

/// The category of an operation that names none itself.
pub fn category(runtime: Runtime, class: Option<&str>, name: &str) -> Category {
    if let (Runtime::Mpi | Runtime::Mpich, Some(function)) = (runtime, mpi::function_named(name)) {
        return function.category;
    }
    let class = class.unwrap_or(name);
    let listed = classes(runtime).iter().find(|(known, _)| known.eq_ignore_ascii_case(class));
    match listed {
        Some(&(_, category)) => category,
        None if runtime == Runtime::App || is_users_class(runtime, class) => User,
        None => Internal,
    }
}

/// A class that the program chose itself, and that is in no table.
pub fn is_users_class(runtime: Runtime, class: &str) -> bool {
    runtime == Runtime::Picl && class.parse::<u32>().is_ok()
}

/// Which way an operation's bytes move, for sources that give a size but no direction.
pub fn direction(operation: &Operation) -> Option<Direction> {
    const RECEIVING: [&str; 4] = ["recv", "receive", "read", "_handler"];
    let name = operation.name.to_ascii_lowercase();
    match operation.category {
        // The sizes of these categories are not payload: nothing leaves or reaches the rank.
        Memory | Datatype => None,
        Get | Sync => Some(Direction::Receive),
        _ if RECEIVING.iter().any(|word| name.contains(word)) => Some(Direction::Receive),
        _ => Some(Direction::Transmit),
    }
}

/// Whether programs call the operation in a loop until something has happened.
pub fn is_poll(operation: &Operation) -> bool {
    const POLLS: [&str; 7] = [
        "MPI_Test",
        "MPI_Iprobe",
        "MPI_Improbe",
        "MPI_Parrived",
        "MPI_Win_test",
        "MPI_Request_get_status",
        "AMPOLL",
    ];
    let name = operation.name.as_str();
    let family = ["any", "some", "all"].iter().find_map(|ending| name.strip_suffix(ending));
    POLLS.contains(&family.unwrap_or(name).trim_end_matches('_'))
        || (operation.runtime == Runtime::Shmem && name.contains("_test"))
        || (operation.runtime == Runtime::Caf && name == "event_query")
        || (operation.category == Progress && name.to_ascii_lowercase().ends_with("poll"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn page() -> String {
        let functions: Vec<_> =
            mpi::FUNCTIONS.iter().map(|function| (function.name, function.category)).collect();
        let sections = [
            ("GASNet letters: target `gasnet`", GASNET),
            ("MPICH classes: target `mpich`", MPICH),
            ("GASP events: target `gasp`", GASP),
            ("PICL events: target `picl`", PICL),
            ("MPI functions: target `mpi`", &functions[..]),
        ];
        let mut page = "# Categories\n\n\
            <!-- Generated. After a change to the table, run: UPDATE_DOCS=1 cargo test --lib table -->\n\n\
            An operation's `hpc.category` is the same in every runtime. An MPI function's name decides it, and\n\
            otherwise the runtime's own class. What is in no table is `internal`, and a region of yours is `user`.\n"
            .to_owned();
        for (heading, classes) in sections {
            page += &format!("\n## {heading}\n\n| Category | Members |\n| --- | --- |\n");
            for category in Category::ALL {
                let members: Vec<_> = classes
                    .iter()
                    .filter(|(_, of)| of == category)
                    .map(|(class, _)| format!("`{class}`"))
                    .collect();
                if !members.is_empty() {
                    page += &format!("| `{}` | {} |\n", category.name(), members.join(", "));
                }
            }
        }
        page
    }

    #[test]
    fn the_documented_table_is_current() {
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/categories.md");
        if std::env::var_os("UPDATE_DOCS").is_some() {
            std::fs::write(path, page()).unwrap();
        }
        assert!(
            std::fs::read_to_string(path).unwrap() == page(),
            "run: UPDATE_DOCS=1 cargo test --lib table"
        );
    }
}
