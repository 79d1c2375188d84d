//! The program's open sessions, and the group of all ranks that they or `MPI_COMM_WORLD` give.

use super::Handle;
use super::arguments::Arguments;
use super::library::{Group, Library};
use std::sync::{Mutex, MutexGuard, PoisonError};

/// A program may use sessions, and never have an `MPI_COMM_WORLD`.
static SESSIONS: Mutex<Vec<Handle>> = Mutex::new(Vec::new());

pub fn world_group(library: &Library) -> Option<Group<'_>> {
    if library.has_world() {
        return library.group(c"PMPI_Comm_group", library.abi.world);
    }
    let session = *sessions().last()?;
    library.world_group_of(session)
}

/// Whether the program has a world or a session that it has not finalized.
pub fn is_in_use(library: &Library) -> bool {
    library.has_world() || !sessions().is_empty()
}

fn sessions() -> MutexGuard<'static, Vec<Handle>> {
    SESSIONS.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn add(arguments: Arguments) {
    let session = arguments.new_handle();
    remove(session);
    sessions().push(session);
}

pub fn remove(session: Handle) {
    sessions().retain(|other| *other != session);
}
