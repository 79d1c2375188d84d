//! Makes a profile small enough to be merged with those of many other nodes.

use super::{CallTree, Entry, Period, RankProfile, StackId, StackProfile};
use rustc_hash::FxHashMap;

/// Each round of coarsening cuts one frame, so this bounds the work for the deepest stacks.
const MOST_ROUNDS: usize = 64;

impl StackProfile {
    /// Moves all samples of these ranks into one period of the first.
    pub fn pool(&mut self, ranks: &[u32]) {
        let Some((first, others)) = ranks.split_first() else { return };
        let (mut all, mut lost_samples) = (Period::default(), 0);
        for rank in ranks {
            let Some(own) = self.ranks.get_mut(rank) else { continue };
            std::mem::take(&mut own.periods).iter().for_each(|period| all.add(period));
            lost_samples += std::mem::take(&mut own.lost_samples);
            own.long_steps.clear();
        }
        for rank in others {
            if let Some(while_stuck) = self.ranks.remove(rank).and_then(|own| own.while_stuck) {
                let stuck = RankProfile { while_stuck: Some(while_stuck), ..Default::default() };
                self.ranks.insert(*rank, stuck);
            }
        }
        if !all.entries.is_empty() {
            let own = self.ranks.entry(*first).or_default();
            (own.periods, own.pooled_ranks) = (vec![all], ranks.len() as u32);
            own.lost_samples = lost_samples;
        }
    }

    /// Leaves each rank about this many entries, and the tree only the stacks that are in use.
    pub fn shrink_to(&mut self, most_entries: usize) {
        let mut tree = CallTree::default();
        let mut ids = FxHashMap::default();
        for rank in self.ranks.values_mut() {
            rank.open_step = Period::default();
            for _ in 0..MOST_ROUNDS {
                if rank.all_periods().map(|it| it.entries.len()).sum::<usize>() <= most_entries {
                    break;
                }
                rank.all_periods().for_each(|period| period.coarsen(&mut self.tree));
            }
            let mut copy =
                |stack: StackId| *ids.entry(stack).or_insert_with(|| tree.copy(&self.tree, stack));
            for period in rank.all_periods() {
                for entry in std::mem::take(&mut period.entries) {
                    period.add_entry(Entry { stack: copy(entry.stack), ..entry });
                }
            }
            rank.recent.iter_mut().for_each(|(_, stack)| *stack = copy(*stack));
            rank.while_stuck = rank.while_stuck.map(copy);
        }
        self.tree = tree;
    }
}
