//! All that is counted of a node's ranks at one moment.

use super::{Counters, Death, PendingCall, Stall, Usage};
use crate::agent::time::Nanos;
use crate::export::resource::RankIdentity;
use crate::model::settings::Settings;
use crate::procfs::resources::Resources;
use std::collections::BTreeMap;
use std::sync::Arc;

#[derive(Clone)]
pub struct Snapshot {
    pub time: Nanos,
    pub ranks: Vec<RankSnapshot>,
    /// The size of the largest world so far.
    pub world_size: u64,
    /// An import has none.
    pub health: Option<AgentHealth>,
}

/// What stays the same about a rank, however many processes have had its number.
#[derive(Clone, Default)]
pub struct RankInfo {
    pub identity: RankIdentity,
    pub start: Nanos,
    /// An earlier agent has exported for it.
    pub is_resumed: bool,
}

#[derive(Clone, Default)]
pub struct RankSnapshot {
    pub info: Arc<RankInfo>,
    pub counters: Counters,
    pub losses: Losses,
    pub resources: Option<Resources>,
    pub usage: Usage,
    /// Sampled seconds by function. `None` stands for all that have no series of their own.
    pub function_seconds: BTreeMap<Option<String>, f64>,
    /// That of its first process to die.
    pub death: Option<Death>,
    /// One for each thread that is in a call or a polling loop.
    pub pending: Vec<PendingCall>,
    pub stuck: Vec<Stall>,
}

/// What the agent says of itself.
#[derive(Clone)]
pub struct AgentHealth {
    pub settings: Arc<Settings>,
    pub exported_spans: u64,
    pub resources: Resources,
}

/// What was meant to be exported of a rank, and was not.
#[derive(Clone, Default)]
pub struct Losses {
    pub spans: BTreeMap<DropReason, u64>,
    pub links: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum DropReason {
    /// The rank overwrote records before the agent had read them.
    Overrun,
    /// The node's budget of spans or of steps was spent.
    Budget,
}

impl DropReason {
    pub const ALL: [Self; 2] = [Self::Overrun, Self::Budget];

    pub fn name(self) -> &'static str {
        match self {
            Self::Overrun => "overrun",
            Self::Budget => "budget",
        }
    }

    /// The cause, and what to do about it.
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

impl Losses {
    pub fn add_spans(&mut self, reason: DropReason, spans: u64) {
        if spans > 0 {
            let total = self.spans.entry(reason).or_default();
            *total = total.saturating_add(spans);
        }
    }
}

impl RankSnapshot {
    pub fn rank(&self) -> u32 {
        self.info.identity.rank
    }

    /// Adds the figures of another process of this rank, or of another rank for a node's sum.
    pub fn add(&mut self, other: &Self) {
        self.counters.add(&other.counters);
        other
            .losses
            .spans
            .iter()
            .for_each(|(reason, spans)| self.losses.add_spans(*reason, *spans));
        self.losses.links += other.losses.links;
        if let Some(more) = &other.resources {
            self.resources.get_or_insert_default().add(more.clone());
        }
        self.usage.add(&other.usage);
        for (function, seconds) in &other.function_seconds {
            *self.function_seconds.entry(function.clone()).or_default() += seconds;
        }
        let deaths = self.death.take().into_iter().chain(other.death.clone());
        self.death = deaths.min_by_key(|death| death.time);
        self.pending.extend_from_slice(&other.pending);
    }
}
