//! Finds each call's parent among one rank's calls in one trace.

use crate::agent::step::ReadCall;
use crate::buffer::record::Role;
use rustc_hash::FxHashMap;

/// For each call, its parent's place in `calls`. A parent that is in another trace counts as none.
pub fn parents(calls: &[ReadCall], replayed: bool) -> Vec<Option<usize>> {
    if replayed { by_time(calls) } else { by_region(calls) }
}

fn by_region(calls: &[ReadCall]) -> Vec<Option<usize>> {
    if calls.iter().all(|read| read.call.parent == 0) {
        return vec![None; calls.len()];
    }
    let region = |(place, read): (usize, &ReadCall)| match read.call.role {
        Role::Region(id) => Some((id, place)),
        _ => None,
    };
    let regions: FxHashMap<u64, usize> = calls.iter().enumerate().filter_map(region).collect();
    calls.iter().map(|read| regions.get(&read.call.parent).copied()).collect()
}

/// A recording names no parents. But a thread's calls come in the order in which they ended, so a
/// call's children are the latest ones without a parent that lie within it.
fn by_time(calls: &[ReadCall]) -> Vec<Option<usize>> {
    let mut parents = vec![None; calls.len()];
    let mut orphans: FxHashMap<u64, Vec<usize>> = FxHashMap::default();
    for (place, ReadCall { call: outer, id, .. }) in calls.iter().enumerate() {
        let orphans = orphans.entry(id >> 32).or_default();
        let lies_within = |inner: &mut usize| {
            let inner = &calls[*inner].call;
            outer.start <= inner.start && outer.start < inner.end && inner.end <= outer.end
        };
        while let Some(child) = orphans.pop_if(lies_within) {
            parents[child] = Some(place);
        }
        orphans.push(place);
    }
    parents
}
