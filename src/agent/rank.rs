//! What the agent keeps for each rank. A rank has one resource and one set of series, however many
//! processes have had its number.

use super::metrics::{Sample, Series, Totals};
use super::sites::Site;
use super::traces::SpanRef;
use crate::export::resource::{RankIdentity, Run};
use crate::export::wire::{self, Resource};
use crate::export::{Audience, Exporter};
use crate::model::attributes::{Value, integer, known};
use crate::model::names;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum DropReason {
    /// The rank overwrote records before the agent had read them.
    Overrun,
}

impl DropReason {
    pub fn name(self) -> &'static str {
        match self {
            Self::Overrun => "overrun",
        }
    }

    pub fn explanation(self) -> &'static str {
        match self {
            Self::Overrun => {
                "the ranks wrote faster than the agent read; lower --sample or narrow --mask. Metrics are still exact"
            }
        }
    }
}

pub struct Rank {
    pub identity: RankIdentity,
    pub resource: Arc<Resource>,
    /// Of its processes that have ended.
    pub totals: Totals,
    series: Series,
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

    /// `running` has the totals of its processes that are still there.
    pub fn export_metrics(
        &mut self,
        running: impl Iterator<Item = Totals>,
        now: u64,
        exporter: &mut Exporter,
    ) {
        let mut totals = self.totals.clone();
        running.for_each(|more| totals.add(more));
        exporter.metrics(&self.resource, self.series.metrics(&totals, now), Audience::Both);
    }
}

impl Ranks {
    pub fn new(run: Run) -> Self {
        Self { run, ranks: BTreeMap::new(), latest_end: 0 }
    }

    pub fn add(&mut self, identity: RankIdentity, start: u64) {
        self.ranks.entry(identity.rank).or_insert_with(|| {
            let resource = Resource {
                attributes: self.run.resource(&identity, wire::key_value),
                ..Resource::default()
            };
            // Prometheus keeps no resource attributes on a series, unless it is told to.
            let common = known([
                (names::JOB, Some(Value::Text(&self.run.job))),
                (names::RUN, Some(Value::Text(&self.run.id))),
                (names::HOST, identity.host.as_deref().map(Value::Text)),
                (names::RANK, integer(Some(identity.rank))),
            ]);
            let series = Series::new(wire::key_values(common), start);
            Rank { resource: Arc::new(resource), totals: Totals::default(), series, identity }
        });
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
            *self.get_mut(rank).totals.dropped.entry(reason).or_default() += spans;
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
