//! What an agent knows of its node's part of a run, for the analysis.

use super::{RankSnapshot, StepSample};
use crate::export::resource::Run;
use crate::stacks::profile::StackProfile;
use std::collections::BTreeMap;
use std::ops::Range;

#[derive(Clone)]
pub struct NodeState {
    pub run: Run,
    pub ranks: Vec<RankSnapshot>,
    pub kept_steps: KeptSteps,
    /// For each rank that was reported stuck, the last time of that and its snapshot then.
    pub last_stuck: BTreeMap<u32, (u64, RankSnapshot)>,
    pub agent_cpu_seconds: f64,
    /// From the first rank's start to the latest time of any, in nanoseconds since 1970.
    pub period: Range<u64>,
    /// The launches that have ranks on other nodes too, oldest first.
    pub shared_launches: Vec<u64>,
    /// This node has had the first rank of those.
    pub is_leader: bool,
    pub has_running_ranks: bool,
}

/// The part of a node's data that is costly to copy.
#[derive(Clone)]
pub struct NodeSamples {
    pub steps: StepSample,
    pub stacks: StackProfile,
}

#[derive(Clone, Copy, Default, serde::Serialize, serde::Deserialize)]
pub struct KeptSteps {
    pub count: u64,
    pub highest_number: Option<u64>,
}
