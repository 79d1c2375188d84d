//! Thins metrics to every second snapshot of each resource. They are cumulative, so that loses
//! resolution and no totals.

use super::Filter;
use crate::export::losses::ThinnedPeriod;
use crate::export::{Request, snapshot};
use crate::model::hash;
use prost::Message;
use rustc_hash::{FxHashMap, FxHashSet};

#[derive(Default)]
pub struct SnapshotFilter {
    keeps_first: bool,
    /// By a hash of the resource, oldest first.
    snapshots: FxHashMap<u64, Vec<Snapshot>>,
    /// The positions of the snapshots that stay.
    kept: FxHashSet<usize>,
    /// Counts the snapshots of the current pass.
    position: usize,
}

struct Snapshot {
    position: usize,
    time: u64,
    /// See [`snapshot::state`].
    state: u64,
}

impl SnapshotFilter {
    pub fn new(keeps_first: bool) -> Self {
        Self { keeps_first, ..Self::default() }
    }

    /// The last snapshot in each of half as many equal intervals, and those on both sides of a change of state.
    fn choose(&self, snapshots: &[Snapshot]) -> Vec<usize> {
        let (Some(first), Some(last)) = (snapshots.first(), snapshots.last()) else {
            return Vec::new();
        };
        let width = last.time.saturating_sub(first.time) / (snapshots.len() as u64 / 2).max(1) + 1;
        let interval = |snapshot: &Snapshot| snapshot.time.saturating_sub(first.time) / width;
        let mut kept = vec![last.position];
        kept.extend((self.keeps_first && snapshots.len() > 2).then_some(first.position));
        for (earlier, later) in snapshots.iter().zip(&snapshots[1..]) {
            if earlier.state != later.state {
                kept.extend([earlier.position, later.position]);
            } else if interval(earlier) != interval(later) {
                kept.push(earlier.position);
            }
        }
        kept
    }
}

impl Filter for SnapshotFilter {
    fn survey(&mut self, request: &Request) {
        let Request::Metrics(request) = request else { return };
        for group in &request.resource_metrics {
            let resource = group.resource.as_ref().map_or(0, |it| hash::bytes(&it.encode_to_vec()));
            let metrics = || group.scope_metrics.iter().flat_map(|scope| &scope.metrics);
            let (time, state) = (snapshot::time(metrics()), snapshot::state(metrics()));
            let snapshot = Snapshot { position: self.position, time, state };
            self.snapshots.entry(resource).or_default().push(snapshot);
            self.position += 1;
        }
    }

    fn decide(&mut self) -> Option<ThinnedPeriod> {
        self.kept = self.snapshots.values().flat_map(|all| self.choose(all)).collect();
        let surveyed = std::mem::take(&mut self.position);
        let times = || self.snapshots.values().flatten().map(|snapshot| snapshot.time);
        let time = times().min()?..times().max()?;
        (self.kept.len() < surveyed).then_some(ThinnedPeriod { time, threshold: 0 })
    }

    fn apply(&mut self, request: &mut Request) {
        let Request::Metrics(request) = request else { return };
        request.resource_metrics.retain(|_| {
            self.position += 1;
            self.kept.contains(&(self.position - 1))
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn half_of_the_snapshots_stay_with_the_last_and_both_ends_of_a_stall() {
        let snapshots = Vec::from_iter((0..16).map(|position| Snapshot {
            position,
            time: 10 * position as u64,
            state: (6..=10).contains(&position).into(),
        }));
        let kept =
            std::collections::BTreeSet::from_iter(SnapshotFilter::new(false).choose(&snapshots));
        assert_eq!(Vec::from_iter(kept), [1, 3, 5, 6, 7, 9, 10, 11, 13, 15]);
    }
}
