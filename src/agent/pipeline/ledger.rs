//! What stays of each rank when its processes have ended. A rank has one set of totals, however many
//! processes have had its number.

use crate::agent::data::{Losses, RankInfo, RankSnapshot};
use crate::agent::time::Nanos;
use crate::model::ranges::hull;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

#[derive(Default)]
pub struct Ledger {
    ranks: BTreeMap<u32, RankSnapshot>,
    /// From the start of the first process that has ended to the end of the last.
    pub period: Option<Range<Nanos>>,
}

impl Ledger {
    /// Gives the rank's description back if the rank is new.
    pub fn add_rank(&mut self, info: RankInfo) -> Option<Arc<RankInfo>> {
        let (number, info) = (info.identity.rank, Arc::new(info));
        let new = || RankSnapshot { info: info.clone(), ..RankSnapshot::default() };
        Arc::ptr_eq(&self.ranks.entry(number).or_insert_with(new).info, &info).then_some(info)
    }

    /// Forgets a rank, unless it has the totals of a process that has ended.
    pub fn remove_if_unused(&mut self, rank: u32) {
        self.ranks
            .retain(|number, totals| *number != rank || totals.counters.lifetime_seconds > 0.0);
    }

    pub fn first_rank(&self) -> Option<&RankInfo> {
        self.ranks.values().next().map(|rank| &*rank.info)
    }

    pub fn host(&self, rank: u32) -> Option<String> {
        self.ranks.get(&rank)?.info.identity.host.clone()
    }

    pub fn losses(&mut self, rank: u32) -> &mut Losses {
        &mut self.ranks.entry(rank).or_default().losses
    }

    pub fn add_ended(&mut self, rank: u32, totals: &RankSnapshot, lifetime: Range<Nanos>) {
        self.ranks.entry(rank).or_default().add(totals);
        let earlier = self.period.take().unwrap_or(lifetime.clone());
        self.period = Some(hull(&earlier, &lifetime));
    }

    pub fn totals(&self) -> BTreeMap<u32, RankSnapshot> {
        self.ranks.clone()
    }
}
