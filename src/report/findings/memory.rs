//! Memory that grows steadily.

use super::{Basis, Finding, subject};
use crate::report::figures::Figures;
use crate::report::numbers::largest;
use crate::report::words::bytes;
use indicatif::HumanDuration;
use std::collections::BTreeMap;
use std::time::Duration;

pub fn growth(figures: &Figures) -> Option<Finding> {
    let growing = || figures.measured().filter(|(_, rank)| rank.usage.memory_growth > 0.0);
    let ((number, fastest), rate) = largest(growing().map(|it| (it, it.1.usage.memory_growth)))?;
    let ranks = Vec::from_iter(growing().map(|(number, _)| number));
    // The ranks of a node use up one limit together.
    let mut nodes: BTreeMap<_, (f64, f64)> = BTreeMap::new();
    for (_, rank) in growing() {
        let Some(left) = rank.usage.memory_left else { continue };
        let node =
            nodes.entry(rank.host.as_deref().unwrap_or("the node")).or_insert((0.0, f64::MAX));
        *node = (node.0 + rank.usage.memory_growth, node.1.min(left as f64));
    }
    let soonest =
        largest(nodes.into_iter().map(|(host, (rate, left))| ((host, left), -left / rate)));
    let limit = soonest.and_then(|((host, left), negated)| {
        let time = HumanDuration(Duration::try_from_secs_f64(-negated).ok()?);
        Some(format!(
            "At that rate the job reaches its limit on {host} in {time}, where {} are left.",
            bytes(left as u64)
        ))
    });
    let peak =
        fastest.peak_memory_bytes.map(|peak| format!("Rank {number} has reached {}.", bytes(peak)));
    let text = format!(
        "{} use{} steadily more memory, up to {} more each second.",
        subject(&ranks).0,
        subject(&ranks).1,
        bytes(rate as u64)
    );
    let advice =
        "Look for memory that each step takes and never frees, for example with heaptrack.";
    Some(
        Finding::new("memory_growth", Basis::Exact, text)
            .because(limit)
            .because(peak)
            .on(ranks)
            .advise(advice),
    )
}
