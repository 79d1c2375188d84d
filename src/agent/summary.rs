//! The figures of a whole run, for the few lines that `run` and `import` end with.

use super::metrics::Totals;
use super::rank::Ranks;
use super::world::World;
use crate::export::Outcome;
use std::ops::Range;

pub struct Summary {
    pub job: String,
    pub program: Option<String>,
    /// Each rank with its seconds outside the runtime.
    pub compute_seconds: Vec<(u32, f64)>,
    /// How many ranks the job has, where it says so.
    pub world_size: Option<u32>,
    /// Of all ranks together.
    pub totals: Totals,
    pub steps: u64,
    pub exported_steps: u64,
    /// In nanoseconds since 1970.
    pub period: Range<u64>,
    pub outcome: Outcome,
}

impl Summary {
    pub(super) fn new(
        mut ranks: Ranks,
        worlds: &[World],
        period: Range<u64>,
        outcome: Outcome,
    ) -> Self {
        let (mut totals, mut compute_seconds) = (Totals::default(), Vec::new());
        for (number, rank) in ranks.iter_mut() {
            compute_seconds.push((*number, rank.totals.compute_seconds));
            totals.add(std::mem::take(&mut rank.totals));
        }
        // A bridged trace has the steps of the ranks' own buffers over again.
        let has_own = worlds.iter().any(|world| !world.is_bridged);
        let worlds: Vec<_> = worlds.iter().filter(|world| world.is_bridged != has_own).collect();
        Self {
            program: ranks.first().and_then(|rank| rank.identity.program.clone()),
            world_size: ranks.first().and_then(|rank| rank.identity.world_size),
            job: ranks.run.job,
            compute_seconds,
            totals,
            steps: worlds.iter().map(|world| world.steps).fold(0, u64::saturating_add),
            exported_steps: worlds.iter().map(|world| world.exported).sum(),
            period,
            outcome,
        }
    }
}
