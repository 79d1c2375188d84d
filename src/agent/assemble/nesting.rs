//! Finds each call's parent among one rank's calls in one trace.

use crate::agent::data::{Call, SourceKind};
use rustc_hash::FxHashMap;

/// For each call, its parent's place in `calls`. A parent that is in another trace counts as none.
pub fn parents(calls: &[Call], source: SourceKind) -> Vec<Option<usize>> {
    if source == SourceKind::Rank { by_region(calls) } else { by_time(calls) }
}

fn by_region(calls: &[Call]) -> Vec<Option<usize>> {
    if calls.iter().all(|call| call.parent_region == 0) {
        return vec![None; calls.len()];
    }
    let regions = calls.iter().enumerate().filter(|(_, call)| call.region != 0);
    let places = FxHashMap::from_iter(regions.map(|(place, call)| (call.region, place)));
    calls.iter().map(|call| places.get(&call.parent_region).copied()).collect()
}

/// A recording names no parents. But a thread's calls come in the order in which they ended, so a
/// call's children are the latest ones without a parent that lie within it.
fn by_time(calls: &[Call]) -> Vec<Option<usize>> {
    let mut parents = vec![None; calls.len()];
    let mut orphans_by_thread: FxHashMap<u64, Vec<usize>> = FxHashMap::default();
    for (place, Call { time: outer, id, .. }) in calls.iter().enumerate() {
        let orphans = orphans_by_thread.entry(id >> 32).or_default();
        let lies_within = |inner: &mut usize| {
            let inner = &calls[*inner].time;
            outer.start <= inner.start && outer.start < inner.end && inner.end <= outer.end
        };
        while let Some(child) = orphans.pop_if(lies_within) {
            parents[child] = Some(place);
        }
        orphans.push(place);
    }
    parents
}
