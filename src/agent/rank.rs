//! What the agent keeps for each rank. A rank has one resource and one set of series, however many
//! processes have had its number.

use super::metrics::{Sample, Scope, Series, Totals};
use super::sites::Site;
use super::traces::SpanRef;
use crate::export::resource::{RankIdentity, Run};
use crate::export::wire::{self, KeyValue, Resource};
use crate::model::attributes::{Value, integer, known};
use crate::model::names;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum DropReason {
    /// The rank overwrote records before the agent had read them.
    Overrun,
    /// The node's budget of spans or of steps was spent.
    Budget,
}

impl DropReason {
    pub fn name(self) -> &'static str {
        match self {
            Self::Overrun => "overrun",
            Self::Budget => "budget",
        }
    }

    pub fn explanation(self) -> &'static str {
        match self {
            Self::Overrun => {
                "the ranks wrote faster than the agent read; lower --sample, narrow --mask, or use --when-full wait. Metrics are still exact"
            }
            Self::Budget => {
                "steps were too large for the node's budget, or too many were slow or failed; narrow --mask, or use --sample all. Metrics are still exact"
            }
        }
    }
}

pub struct Rank {
    pub identity: RankIdentity,
    pub resource: Arc<Resource>,
    /// Of its processes that have ended.
    pub totals: Totals,
    pub start: u64,
    /// An earlier agent has served it.
    pub is_resumed: bool,
    pub series: Series,
    /// For an endpoint that gets the rest as its node's sum.
    pub beside_sum: Series,
}

pub struct Ranks {
    pub run: Run,
    ranks: BTreeMap<u32, Rank>,
    latest_end: u64,
}

impl Rank {
    pub fn offer_exemplar(&mut self, site: &Arc<Site>, time: Range<u64>, span: SpanRef) {
        self.series.offer_exemplar(site, Sample { time, span });
    }
}

/// Prometheus keeps no resource attributes on a series, unless it is told to.
pub fn common_attributes(run: &Run, host: Option<&str>, rank: Option<u32>) -> Vec<KeyValue> {
    wire::key_values(known([
        (names::JOB, Some(Value::Text(&run.job))),
        (names::RUN, Some(Value::Text(&run.id))),
        (names::HOST, host.map(Value::Text)),
        (names::RANK, integer(rank)),
    ]))
}

impl Ranks {
    pub fn new(run: Run) -> Self {
        Self { run, ranks: BTreeMap::new(), latest_end: 0 }
    }

    pub fn add(&mut self, identity: RankIdentity, start: u64, is_resumed: bool) {
        self.ranks.entry(identity.rank).or_insert_with(|| {
            let resource = Resource {
                attributes: self.run.resource(&identity, wire::key_value),
                ..Resource::default()
            };
            let common =
                common_attributes(&self.run, identity.host.as_deref(), Some(identity.rank));
            let [series, beside_sum] = [Scope::Rank, Scope::RankBesideSum]
                .map(|scope| Series::new(common.clone(), start).within(scope, is_resumed));
            let (resource, totals) = (Arc::new(resource), Totals::default());
            Rank { identity, resource, totals, start, is_resumed, series, beside_sum }
        });
    }

    /// Forgets a rank, unless it has the totals of a process that has ended.
    pub fn remove_unless_retired(&mut self, rank: u32) {
        self.ranks.retain(|number, of| *number != rank || of.totals.lifetime_seconds > 0.0);
    }

    /// Every process's rank is added before any of its calls is read.
    pub fn get(&self, rank: u32) -> &Rank {
        &self.ranks[&rank]
    }

    pub fn get_mut(&mut self, rank: u32) -> &mut Rank {
        self.ranks.get_mut(&rank).expect("bug: a process was read before its rank was added")
    }

    pub fn first(&self) -> Option<&Rank> {
        self.ranks.values().next()
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = (&u32, &mut Rank)> {
        self.ranks.iter_mut()
    }

    pub fn count_dropped(&mut self, rank: u32, reason: DropReason, spans: u64) {
        if spans > 0 {
            self.get_mut(rank).totals.count_dropped(reason, spans);
        }
    }

    pub fn retire(&mut self, rank: u32, totals: Totals, end: u64) {
        self.get_mut(rank).totals.add(totals);
        self.latest_end = self.latest_end.max(end);
    }

    pub fn latest_end(&self) -> u64 {
        self.latest_end
    }
}
