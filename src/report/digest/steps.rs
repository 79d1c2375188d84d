//! Joins the nodes' samples of steps.

use crate::agent::data::StepSample;
use crate::report::figures::Figures;
use crate::report::site::{Site, Sites};
use crate::report::steps::{Part, Record, Sorter};
use anyhow::{Context, Result};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;

#[derive(Serialize, Deserialize)]
pub struct NodeSteps {
    /// The node's lowest rank, which tells it from the others.
    node: u32,
    sample: StepSample,
}

/// What all nodes together say of one step.
#[derive(Default)]
struct Presence {
    nodes: BTreeSet<u32>,
    is_exception: bool,
    threshold: Option<u64>,
}

impl NodeSteps {
    pub fn new(figures: &Figures, sample: StepSample) -> Self {
        Self { node: figures.ranks.keys().next().copied().unwrap_or(0), sample }
    }
}

/// Nodes thin their samples independently. So an ordinary step counts only if all have it, and with
/// the highest threshold of any.
pub fn records(nodes: &[NodeSteps], sites: &mut Sites) -> Result<Sorter<Record>> {
    let mut presence: FxHashMap<u64, Presence> = FxHashMap::default();
    for NodeSteps { node, sample } in nodes {
        for (step, threshold) in sample.steps() {
            let known = presence.entry(step.id).or_default();
            known.nodes.insert(*node);
            known.is_exception |= step.is_exception;
            known.threshold = known.threshold.max(threshold);
        }
    }
    let (count, mut records) =
        (BTreeSet::from_iter(nodes.iter().map(|it| it.node)).len(), Sorter::default());
    for NodeSteps { sample, .. } in nodes {
        let own_sites = sample.sites.iter().cloned();
        let ids = Vec::from_iter(
            own_sites.map(|(operation, location)| sites.id(Site { operation, location })),
        );
        for (step, _) in sample.steps() {
            let Presence { nodes, is_exception, threshold } = &presence[&step.id];
            if nodes.len() < count && !is_exception {
                continue;
            }
            for mut record in step.records()? {
                match &mut record.part {
                    Part::Call(call) => {
                        call.site = *ids.get(call.site.0).context("a call has no site")?
                    }
                    Part::Row(row) => {
                        (row.threshold, row.is_exception) =
                            (threshold.unwrap_or(0), threshold.is_none());
                    }
                    Part::Root(_) => {}
                }
                records.push(record)?;
            }
        }
    }
    Ok(records)
}
