//! Finds the ranks that wait for each other.

use std::collections::{BTreeMap, BTreeSet};

/// Whom a stuck rank waits for.
pub struct Needs {
    pub ranks: BTreeSet<u32>,
    /// Every one of them must act. Otherwise any one might be enough.
    pub needs_all: bool,
}

/// The ranks that lie on a cycle of waits which nobody outside can break.
pub fn deadlocked(mut doomed: BTreeMap<u32, Needs>) -> BTreeSet<u32> {
    loop {
        let has_hope = |needs: &Needs| {
            let mut free = needs.ranks.iter().map(|rank| !doomed.contains_key(rank));
            if needs.needs_all { free.all(|is_free| is_free) } else { free.any(|is_free| is_free) }
        };
        let hopeful = Vec::from_iter(
            doomed.iter().filter(|(_, needs)| has_hope(needs)).map(|(rank, _)| *rank),
        );
        if hopeful.is_empty() {
            return doomed.keys().copied().filter(|rank| leads_back(*rank, &doomed)).collect();
        }
        doomed.retain(|rank, _| hopeful.binary_search(rank).is_err());
    }
}

fn leads_back(start: u32, waits: &BTreeMap<u32, Needs>) -> bool {
    let (mut seen, mut next) = (BTreeSet::new(), vec![start]);
    while let Some(rank) = next.pop() {
        let Some(needs) = waits.get(&rank) else { continue };
        if needs.ranks.contains(&start) {
            return true;
        }
        next.extend(needs.ranks.iter().filter(|other| seen.insert(**other)));
    }
    false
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
        deadlocked(waits.iter().map(needs).collect()).into_iter().collect()
    }

    #[test]
    fn only_the_ranks_on_the_cycle_are_named() {
        assert_eq!(
            of(&[(0, ANY, &[1]), (1, ANY, &[2]), (2, ANY, &[0]), (3, ALL, &[0, 1, 2])]),
            [0, 1, 2]
        );
        assert_eq!(of(&[(0, ANY, &[0])]), [0]);
    }

    #[test]
    fn a_rank_that_still_computes_may_end_a_wait_for_any_and_not_one_for_all() {
        assert_eq!(of(&[(0, ANY, &[1, 2]), (1, ANY, &[0])]), [0; 0]);
        assert_eq!(of(&[(0, ALL, &[1, 2]), (1, ANY, &[0])]), [0, 1]);
        assert_eq!(of(&[(0, ANY, &[1]), (1, ANY, &[2])]), [0; 0]);
    }
}
