//! Tells the user when MPI calls go past the probe, so that nobody takes a part for the whole.

use super::library::Library;
use super::targets;
use super::{entry::SYMBOLS, symbol::Binding};
use crate::buffer::{layout::runtime_state, local};
use crate::loader::{self, Scope};
use crate::model::{launcher, say};
use std::collections::BTreeMap;
use std::ffi::CString;

const MAX_NAMES: usize = 4;

/// Names each library, or the program, that defines MPI functions ahead of the probe. Says whether there is one.
pub fn report_earlier_definitions() -> bool {
    let Some(probe) = loader::object_at(report_earlier_definitions as *const () as usize) else {
        return false;
    };
    let mut by_object: BTreeMap<CString, Vec<&str>> = BTreeMap::new();
    let is_usual = |name: &str| name.ends_with("_\0") && !name.ends_with("__\0");
    for symbol in SYMBOLS.iter().filter(|it| it.binding == Binding::C || is_usual(it.name)) {
        let first = Scope::GLOBAL.find(symbol.c_name()).filter(|at| !probe.contains(at.get()));
        if let Some(object) = first.and_then(|address| loader::definer_of(address.get())) {
            by_object.entry(object).or_default().push(symbol.name.trim_end_matches('\0'));
        }
    }
    for (object, names) in &by_object {
        let more = names.len().saturating_sub(MAX_NAMES);
        let more = if more > 0 { format!(" and {more} more") } else { String::new() };
        say(format_args!(
            "{} defines {}{more} ahead of the probe, so the calls that it passes straight to MPI are not counted. \
             To count them, load that tool as a library after the probe in LD_PRELOAD",
            object.to_string_lossy(),
            names[..names.len().min(MAX_NAMES)].join(", "),
        ));
    }
    !by_object.is_empty()
}

/// The loader runs this when any process with the probe in it exits.
#[used]
#[unsafe(link_section = ".fini_array")]
static AT_EXIT: extern "C" fn() = at_exit;

extern "C" fn at_exit() {
    let _ = std::panic::catch_unwind(|| match Library::loaded() {
        Some(library) => note_unseen_finalize(library),
        None => report_unseen_mpi(),
    });
}

/// Without this, a rank whose `MPI_Finalize` another tool has hidden would be taken to have crashed.
fn note_unseen_finalize(library: &Library) {
    if let Some(writer) = local::writers().first()
        && writer.process.runtime_state.get() == runtime_state::INITIALIZED
        && Scope::GLOBAL.or_any_with(c"PMPI_Finalized").is_some()
        && library.is_finalized()
    {
        writer.process.runtime_state.set(runtime_state::FINALIZED);
    }
}

fn report_unseen_mpi() {
    // Shells and launchers come here too, so the first test allocates nothing and takes no lock of ours.
    if !loader::has_library_named(b"/libmpi")
        || Library::loaded().is_some()
        || targets::any_was_called()
        || has_other_runtime()
    {
        return;
    }
    let is_wanted = launcher::wants_tracing();
    let speaks = || match local::agent_folder().filter(|folder| folder.exists()) {
        Some(_) => local::is_first_on_node(local::EXPLAINED_FILE),
        None => launcher::rank() == 0,
    };
    if is_wanted && Library::was_initialized() && speaks() && !report_earlier_definitions() {
        say(
            "this program's MPI calls were not traced, because they go past every preloaded library. \
             It finds MPI's functions with dlsym on the handle from dlopen, opens MPI with RTLD_DEEPBIND, \
             or calls the PMPI_ names. Look them up with dlsym(RTLD_DEFAULT, …) after dlopen with RTLD_GLOBAL",
        );
    }
}

/// OpenSHMEM may start MPI for its own use, through the `PMPI_` names.
fn has_other_runtime() -> bool {
    local::is_recording() && local::writers().iter().any(|it| it.process.runtime_state.get() != 0)
}
