//! The cores that a scheduler has given the job on this node.

use crate::model::launcher;
use crate::procfs::topology;

#[derive(Clone, Copy)]
pub enum Allocation {
    EachRank(f64),
    WholeNode(f64),
}

impl Allocation {
    pub fn of_this_node() -> Option<Self> {
        // A job that has not asked for a core's second hardware thread gets it anyway, and does not waste it.
        let whole =
            |count| Self::WholeNode(f64::from(count) / topology::processors_per_core() as f64);
        let each = launcher::cores_per_rank().map(|count| Self::EachRank(count.into()));
        each.or_else(|| launcher::cores_on_node().map(whole))
    }

    /// The cores of one of this many ranks.
    pub fn share(self, ranks: usize) -> f64 {
        match self {
            Self::EachRank(cores) => cores,
            Self::WholeNode(cores) => cores / ranks.max(1) as f64,
        }
    }
}
