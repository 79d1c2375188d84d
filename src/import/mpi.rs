//! What the formats that record MPI calls share: a call's name and category, and which calls end a step.

use crate::model::Category;
use crate::model::mpi::{self, Shape};

/// `COMM_RANK` and `Comm_rank` are both `MPI_Comm_rank`. `prefix` is `MPI_` or `MPIX_`.
pub fn plain_name(prefix: &str, rest: &str) -> String {
    let rest = rest.to_ascii_lowercase();
    let mut name = format!("{prefix}{}", rest.strip_suffix("_c").unwrap_or(&rest));
    if let Some(initial) = name.get_mut(prefix.len()..=prefix.len()) {
        initial.make_ascii_uppercase();
    }
    name
}

/// The table of MPI functions leaves out those that take no time, so their category comes from their
/// names.
pub fn category(name: &str) -> Option<Category> {
    if let Some(function) = mpi::function_named(name) {
        return Some(function.category);
    }
    Some(match name.split('_').nth(1)? {
        "Comm" | "Group" | "Cart" | "Graph" | "Dist" | "Intercomm" => Category::Comm,
        "Type" | "Pack" | "Unpack" => Category::Datatype,
        "File" => Category::Io,
        "Win" => Category::Memory,
        _ => return None,
    })
}

/// What a call means for steps.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum StepRole {
    None,
    /// The call ends a step, if its communicator is as large as the world.
    Ends,
    /// The call may make a smaller communicator. From then on, a collective whose communicator is not
    /// recorded may involve only some ranks.
    SplitsWorld,
}

impl StepRole {
    pub fn of(name: &str) -> Self {
        const USUALLY_WHOLE: [&str; 3] = ["MPI_Cart_create", "MPI_Graph_", "MPI_Dist_graph_"];
        let Some(function) = mpi::function_named(name) else { return Self::None };
        match function.shape {
            _ if function.may_end_step() => Self::Ends,
            Shape::NewCommunicator { .. }
                if !USUALLY_WHOLE.iter().any(|start| function.name.starts_with(start)) =>
            {
                Self::SplitsWorld
            }
            _ => Self::None,
        }
    }
}

/// The warning about collectives that came after a [`StepRole::SplitsWorld`].
pub fn unplaced_collectives(count: u64) -> Option<String> {
    (count > 0).then(|| {
        format!(
            "{count} collectives end no step: the program split a communicator, and the trace does not say which one they ran on"
        )
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_gives_the_plain_c_name() {
        for function in mpi::FUNCTIONS {
            let (prefix, rest) = function.name.split_at(function.name.find('_').unwrap() + 1);
            for spelling in [rest.into(), rest.to_uppercase(), format!("{rest}_c")] {
                assert_eq!(plain_name(prefix, &spelling), function.name);
            }
        }
    }
}
