//! What is known of a run when its agent has finished, for the lines that `run` and `import` end with.

use super::metrics::{Series, Totals};
use super::rank::{DropReason, Rank, Ranks};
use super::world::World;
use crate::export::Outcome;
use crate::export::wire::{self, Resource, metrics::Metric};
use crate::model::{attributes::Value, names};
use std::{ops::Range, sync::Arc};

pub struct Summary {
    pub ranks: Vec<(u32, Arc<Resource>, Totals)>,
    pub steps: u64,
    pub exported_steps: u64,
    /// In nanoseconds since 1970.
    pub period: Range<u64>,
    pub outcome: Outcome,
    /// False on all but one of a run's nodes.
    pub speaks_for_run: bool,
}

impl Summary {
    pub(super) fn new(
        mut ranks: Ranks,
        worlds: &[World],
        period: Range<u64>,
        outcome: Outcome,
    ) -> Self {
        let take = |(number, rank): (&u32, &mut Rank)| {
            (*number, rank.resource.clone(), std::mem::take(&mut rank.totals))
        };
        let ranks: Vec<_> = ranks.iter_mut().map(take).collect();
        // A bridged trace has the steps of the ranks' own buffers over again.
        let has_own = worlds.iter().any(|world| !world.is_bridged);
        let worlds: Vec<_> = worlds.iter().filter(|world| world.is_bridged != has_own).collect();
        Self {
            ranks,
            steps: worlds.iter().map(|world| world.steps).fold(0, u64::saturating_add),
            exported_steps: worlds.iter().map(|world| world.exported).sum(),
            speaks_for_run: worlds.iter().any(|world| world.speaks_for(0)),
            period,
            outcome,
        }
    }

    /// Each rank's last metrics, as an output folder would have them.
    pub fn metrics(&self) -> impl Iterator<Item = (&Resource, Vec<Metric>)> {
        self.ranks.iter().map(|(number, resource, totals)| {
            let common = wire::key_values([(names::RANK, Value::Integer((*number).into()))]);
            (&**resource, Series::new(common, self.period.start).metrics(totals, self.period.end))
        })
    }
}

/// What a value of `rankspan.drop.reason` means, and what to do about it.
pub fn explain_drop(reason: &str) -> Option<&'static str> {
    let known =
        [DropReason::Overrun, DropReason::Budget].into_iter().find(|known| known.name() == reason);
    known.map(DropReason::explanation)
}
