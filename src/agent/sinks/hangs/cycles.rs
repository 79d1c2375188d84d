//! Finds the ranks that wait for each other.

use petgraph::{Direction::Incoming, algo::kosaraju_scc, graphmap::DiGraphMap};
use rustc_hash::FxBuildHasher;
use std::collections::{BTreeMap, BTreeSet};

/// Whom a stuck rank waits for.
pub struct Needs {
    pub ranks: BTreeSet<u32>,
    /// Every one of them must act. Otherwise any one might be enough.
    pub needs_all: bool,
}

type Waits = DiGraphMap<u32, (), FxBuildHasher>;

/// The ranks that lie on a cycle of waits which nobody outside can break.
pub fn deadlocked(stuck: &BTreeMap<u32, Needs>) -> BTreeSet<u32> {
    let edges = || stuck.iter().flat_map(|(from, of)| of.ranks.iter().map(|to| (*from, *to)));
    let free = able_to_go_on(stuck, &Waits::from_edges(edges()));
    let is_blocked = |(from, to): &(u32, u32)| !free.contains(from) && !free.contains(to);
    let blocked = Waits::from_edges(edges().filter(is_blocked));
    let is_cycle = |ranks: &Vec<u32>| ranks.len() > 1 || blocked.contains_edge(ranks[0], ranks[0]);
    kosaraju_scc(&blocked).into_iter().filter(is_cycle).flatten().collect()
}

/// The ranks that run, and those whose wait they could end, and so on.
fn able_to_go_on(stuck: &BTreeMap<u32, Needs>, waits: &Waits) -> BTreeSet<u32> {
    let helpers = |of: &Needs| if of.needs_all { of.ranks.len() } else { 1 };
    let mut lacking = BTreeMap::from_iter(stuck.iter().map(|(rank, of)| (*rank, helpers(of))));
    let mut next = Vec::from_iter(waits.nodes().filter(|rank| lacking.get(rank) < Some(&1)));
    let mut found = BTreeSet::new();
    while let Some(rank) = next.pop() {
        found.insert(rank);
        for waiter in waits.neighbors_directed(rank, Incoming) {
            if let Some(lack @ 1..) = lacking.get_mut(&waiter) {
                *lack -= 1;
                next.extend((*lack == 0).then_some(waiter));
            }
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    const ALL: bool = true;
    const ANY: bool = false;

    fn of(waits: &[(u32, bool, &[u32])]) -> Vec<u32> {
        let needs = |&(rank, needs_all, ranks): &(u32, bool, &[u32])| {
            (rank, Needs { ranks: ranks.iter().copied().collect(), needs_all })
        };
        deadlocked(&waits.iter().map(needs).collect()).into_iter().collect()
    }

    #[test]
    fn only_the_ranks_on_the_cycle_are_named() {
        assert_eq!(
            of(&[(0, ANY, &[1]), (1, ANY, &[2]), (2, ANY, &[0]), (3, ALL, &[0, 1, 2])]),
            [0, 1, 2]
        );
        assert_eq!(of(&[(0, ANY, &[0])]), [0]);
        assert_eq!(of(&[(0, ALL, &[0, 1]), (1, ANY, &[2]), (2, ANY, &[2])]), [0, 2]);
    }

    #[test]
    fn a_rank_that_still_computes_may_end_a_wait_for_any_and_not_one_for_all() {
        assert_eq!(of(&[(0, ANY, &[1, 2]), (1, ANY, &[0])]), [0; 0]);
        assert_eq!(of(&[(0, ALL, &[1, 2]), (1, ANY, &[0])]), [0, 1]);
        assert_eq!(of(&[(0, ANY, &[1]), (1, ANY, &[2])]), [0; 0]);
    }

    #[test]
    fn a_ring_of_a_large_job_is_one_deadlock() {
        let next = |rank| Needs { ranks: [(rank + 1) % 100_000].into(), needs_all: ANY };
        let ring = (0..100_000).map(|rank| (rank, next(rank))).collect();
        assert_eq!(deadlocked(&ring).len(), 100_000);
    }
}
